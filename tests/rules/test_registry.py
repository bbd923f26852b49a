"""Users' lowering rules: which one fires, for how long, and what happens to its result."""

import contextlib

import numpy as np
import pytest
from support import elementwise, every_way

import intrinlab as il
from intrinlab import te, tir

X = np.array([0.5, 1, 2, 4, 9], "float32")


@pytest.fixture
def register():
    """Registers rules, and removes them all at the end."""
    with contextlib.ExitStack() as stack:

        def register(name, f, target="default", **options):
            rule = il.register_intrin_lowering(name, target, f=f, **options)
            stack.callback(rule.remove)
            return rule

        yield register


def mine(x):
    return tir.call_intrin(x.dtype, "tir.mine", x)


def answer(function=mine, **options):
    """What `function` gives for 4."""
    return elementwise(function, X[3:4], **options)[0]


def giving(number):
    return lambda call: number


@every_way
@pytest.mark.parametrize("lanes", [None, 4])
def test_a_users_mylog(way, lanes):
    def run():
        return elementwise(
            lambda x: tir.call_intrin(x.dtype, "tir.mylog", x), X, lanes=lanes, **way
        )

    missing = r'no lowering rule for tir.mylog .* il.register_intrin_lowering\("tir.mylog"'
    with pytest.raises(il.CompileError, match=missing):
        run()

    @il.register_intrin_lowering("tir.mylog", target="default")
    def mylog(call):
        assert call.op.name == "tir.mylog"
        return tir.log2(call.args[0]) * float(np.log(2))

    with mylog:
        np.testing.assert_allclose(run(), np.log(X), 1e-6)
    with pytest.raises(il.CompileError, match=missing):
        run()


@pytest.mark.parametrize(
    ("target", "order"),
    [("x86-avx2", [4, 3, 2, 1]), ("arm64-neon", [5, 3, 2, 1]), ("armv7-neon", [6, 3, 2, 1]),
     ("c", [7, 1])],
)  # fmt: skip
def test_the_most_specific_key_wins_and_then_the_highest_level(register, target, order):
    places = {3: ("llvm", 20), 1: ("default", 99), 4: ("llvm.x86", -5), 2: ("llvm", 10),
              5: ("llvm.aarch64", 1), 6: ("llvm.arm", 1), 7: ("c", 1)}  # fmt: skip
    rules = {n: register("tir.mine", giving(n), key, level=at) for n, (key, at) in places.items()}
    for number in order:
        assert answer(target=target, engine="interpreter" if target == "c" else "auto") == number
        rules[number].remove()


@every_way
@pytest.mark.parametrize("decline", [lambda call: call, lambda call: None])
def test_a_rule_replaces_a_built_in_one_except_where_it_declines(register, way, decline):
    key = "c" if way.get("target") == "c" else "llvm"
    register("tir.sqrt", lambda call: -1 if call.dtype == "float64" else decline(call), key)
    assert answer(tir.sqrt, **way) == 2
    assert answer(lambda x: tir.sqrt(x.astype("float64")), **way) == -1


def test_when_all_decline_the_error_names_them(register):
    def only_doubles(call):
        return None

    register("tir.mine", only_doubles)
    with pytest.raises(il.CompileError, match=r"tir.mine of float32 .*\(only_doubles declined\)"):
        answer()


@every_way
def test_results_and_arguments_are_lowered_again(register, way):
    register("tir.mine", lambda call: tir.call_intrin(call.dtype, "tir.other", *call.args) + 1)
    register("tir.other", lambda call: tir.sqrt(call.args[0]))
    assert answer(lambda x: mine(mine(x) * 3), **way) == 4


def test_a_rule_may_use_its_own_intrinsic_on_something_simpler(register):
    register("tir.mine", lambda call: call.args[0] * 2, level=1)

    def by_halves(call):
        (x,), half = call.args, call.dtype.lanes // 2
        return tir.vectorcombine(call.dtype, mine(x[:half]), mine(x[half:])) if half else None

    register("tir.mine", by_halves)
    np.testing.assert_array_equal(elementwise(mine, X, lanes=8), X * 2)


@pytest.mark.parametrize(
    "step",
    [lambda x: mine(x) + 1, lambda x: mine(x + 1), lambda x: tir.call_intrin(x.dtype, "tir.b", x)],
    ids=["itself", "growing", "through another"],
)
def test_a_loop_of_rules_is_reported(register, step):
    def looping(call):
        return step(call.args[0])

    register("tir.mine", looping)
    register("tir.b", lambda call: mine(call.args[0]))
    with pytest.raises(
        il.CompileError, match=r"(?s)go round in a loop.*<rule looping for tir.mine"
    ):
        answer()


@pytest.mark.parametrize(
    ("f", "found"), [(lambda call: call.args[0].astype("int32"), "int32"), (giving("x"), "str")]
)
def test_a_result_of_another_type_is_refused(register, f, found):
    register("tir.mine", f)
    with pytest.raises(il.ArgumentTypeError, match=f"expression of float32, not {found}"):
        answer()


def test_an_exception_in_a_rule_says_which_rule_and_which_call(register):
    register("tir.mine", lambda call: call.args[1])
    with pytest.raises(IndexError, match=r"raised by <rule .* while lowering .*mine\("):
        answer()


def test_with_blocks_nest_and_restore_even_after_an_exception(register):
    register("tir.mine", giving(1))
    with il.register_intrin_lowering("tir.mine", f=giving(2)):
        with contextlib.suppress(KeyError), il.register_intrin_lowering("tir.mine", f=giving(3)):
            assert answer() == 3
            raise KeyError
        assert answer() == 2
    assert answer() == 1


def test_a_rule_is_in_force_in_every_with_block_that_names_it(register):
    scoped = register("tir.mine", giving(2))
    for between in (3, 4):
        with scoped:
            assert answer() == 2
        register("tir.mine", giving(between))
        assert answer() == between


def test_a_rule_that_was_removed_while_replaced_does_not_come_back(register):
    outer = register("tir.sqrt", giving(7), "llvm")
    with register("tir.sqrt", giving(8), "llvm"):
        outer.remove()
        assert answer(tir.sqrt) == 8
    assert answer(tir.sqrt) == 2


def test_running_a_cell_again_replaces_its_rule(register):
    first = register("tir.sqrt", giving(7), "llvm")
    second = register("tir.sqrt", giving(8), "llvm")
    first.remove()
    assert answer(tir.sqrt) == 8
    second.remove()
    second.remove()
    assert answer(tir.sqrt) == 2


def test_decorators_stack(register):
    rule = register("tir.other", register("tir.mine", giving(5)))
    assert answer(lambda x: mine(x) + tir.call_intrin(x.dtype, rule.intrinsic, x)) == 10


def test_the_lowered_program_tells_who_fired_and_who_lost(register):
    passing = register("tir.sqrt", giving(None), "llvm", level=30)
    winner = register("tir.sqrt", lambda call: tir.floor(call.args[0]), "llvm", level=20)
    loser = register("tir.sqrt", giving(0), "default", level=99)
    A = te.placeholder((4,), name="A")
    B = te.compute((4,), lambda i: tir.sqrt(A[i]))
    root, floor = il.lower(te.create_schedule(B.op), [A, B]).rules
    assert (root.call.op.name, root.declined, root.fired) == ("tir.sqrt", (passing,), winner)
    assert [rule for rule in root.outranked if not rule.built_in] == [loser]
    assert root.result is floor.call and floor.fired.built_in
    with pytest.raises(il.Error, match="cannot be removed"):
        floor.fired.remove()


def test_caches_notice_and_built_kernels_do_not(register):
    @il.cached
    def kernel():
        A = te.placeholder((1,), name="A")
        B = te.compute((1,), lambda i: tir.sqrt(A[i]))
        return il.build(te.create_schedule(B.op), [A, B])

    def run(f):
        f([4], out := np.zeros(1, "float32"))
        return out[0]

    before = kernel()
    assert kernel() is before
    register("tir.sqrt", giving(7), "llvm")
    with register("tir.sqrt", giving(8), "llvm") as inner:
        assert (run(kernel()), run(before)) == (8, 2)
        inner.remove()
        assert run(kernel()) == 2
    assert run(kernel()) == 7


def test_the_librarys_kernels_notice(register):
    expected = il.kernels.exp(X)
    with register("tir.exp", giving(7), "llvm"):
        assert (il.kernels.exp(X) == 7).all()
    np.testing.assert_array_equal(il.kernels.exp(X), expected)


def test_a_rule_can_ask_for_the_target(register):
    register("tir.mine", lambda call: il.Target.current().vector_bits)
    assert [answer(target=name) for name in ("x86-avx2", "x86-vnni")] == [256, 512]
    with pytest.raises(il.Error, match="only while a kernel is being lowered"):
        il.Target.current()


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"op_name": tir.exp}, "op_name must be a string"), ({"op_name": "llvm.exp"}, "LLVM's own"),
     ({"target": "x86-avx2"}, "target must be one of .*'llvm.x86'"), ({"f": 1}, "f must be"),
     ({"level": 1.5}, "level must be an integer")],
)  # fmt: skip
def test_a_wrong_registration_is_refused(changes, message):
    with pytest.raises(il.Error, match=message):
        il.register_intrin_lowering(**{"op_name": "tir.mine", "f": giving(1)} | changes)
