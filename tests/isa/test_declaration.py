"""Declaring, calling, replacing and removing an instruction, as from a notebook cell."""

import numpy as np
import pytest
from support import as_users_hold_it, assert_same, on_vectors

import intrinlab as il
from intrinlab import isa, te, tir

A = np.array([1, -2, 3, 2**31 - 1], "int32")
BYTES = np.arange(16, dtype="uint8")


@pytest.fixture(autouse=True)
def remove_declarations():
    yield
    for instruction in isa.instructions():
        if not instruction.built_in:
            instruction.remove()


def declare(meaning=lambda a, lane: a[lane] + 1, llvm_name=None, **options):
    defaults = {"operands": ["int32x4"], "result": "int32x4", "name": "mine"}
    return isa.instruction(llvm_name, **defaults | options)(meaning)


@pytest.mark.parametrize("engine", ["auto", "portable", "interpreter"])
def test_each_form_of_meaning_runs(engine):
    rotate = declare(
        lambda a, count, lane: a[(lane + count.astype("int64")) % 4],
        operands=["int32x4", isa.Immediate("uint8", 0, 3)],
    )
    assert_same(rotate.evaluate(A, 3, engine=engine), np.roll(A, -3))
    gather = declare(lambda a, index, lane: a[index[lane] & 3], operands=["int32x4"] * 2)
    assert_same(gather.evaluate(A, [7, 0, -2, 1], engine=engine), A[[3, 0, 2, 1]])
    assert_same(declare(lambda a: a[::-1]).evaluate(A, engine=engine), A[::-1])
    scalar = declare(
        lambda a, b: tir.reduce_max(a) - b, operands=["int32x4", "int32"], result="int32"
    )
    assert scalar.evaluate([A, -A], [1, 2], engine=engine).tolist() == [2**31 - 2, 0]


def test_a_users_arm_instruction_runs_as_machine_code():
    halving_add = declare(
        lambda a, b, lane: (a[lane].astype("int64") + b[lane] >> 1).astype("int32"),
        "llvm.aarch64.neon.shadd.v4i32",
        operands=["int32x4"] * 2, needs="neon", mnemonic="shadd",
    )  # fmt: skip
    assert (halving_add.arch, halving_add.target) == ("aarch64", "arm64-neon")
    assert isa.lookup("llvm.aarch64.neon.shadd.v4i32") is halving_add
    for engine in ("emulator", "portable"):
        assert_same(halving_add.evaluate(A, A, engine=engine), A)
    assert il.check(halving_add, trials=50)


def test_declaring_again_replaces_and_removing_forgets():
    first, count = declare(), len(isa.instructions())
    second = declare(lambda a, lane: a[lane] - 1)
    assert isa.lookup("mine") is second and len(isa.instructions()) == count
    assert_same(first.evaluate(A), A + 1)
    assert_same(second.evaluate(A), A - 1)
    first.remove()
    assert isa.lookup("mine") is second
    second.remove()
    second.remove()
    assert isa.lookup("mine") is None


def test_removing_a_replacement_restores_the_built_in_and_caches_notice():
    built_in, builds = isa.lookup("cnt_64"), []
    cached = il.cached(lambda: builds.append(isa.lookup("cnt_64")))
    cached()
    mine = declare(name="cnt_64")
    cached()
    mine.remove()
    cached()
    cached()
    assert builds == [built_in, mine, built_in]
    with pytest.raises(il.ArgumentValueError, match="built in"):
        built_in.remove()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"llvm_name": "x86.pavg"}, "llvm"),
        ({"operands": "int32x4"}, "operands must be a list"),
        ({"operands": ["int32x4"] * 2}, "operands has 2 entries"),
        ({"operands": ["int33x4"]}, "int33"),
        ({"operands": ["handle"]}, "numbers or bools"),
        ({"result": "int16x4"}, "must be int16, for one lane"),
        ({"needs": "avx2"}, "arch must be one of"),
        ({"needs": "avx3", "arch": "x86"}, "no x86 feature 'avx3'.*avx2"),
        ({"needs": ["neon", "neon+dotprd"], "arch": "aarch64"}, "dotprd.*dotprod"),
        ({"needs": 2}, "needs must be"),
        ({"arch": "z80"}, "arch must be one of"),
        ({"mnemonic": 3}, "mnemonic must be"),
        ({"meaning": "a + 1"}, "must be a function"),
        ({"meaning": lambda a: a[0]}, "its whole result"),
        ({"meaning": lambda a, lane: a[lane] + te.var("n", "int32")}, "only its operands"),
        ({"meaning": lambda a, lane: te.placeholder((4,), "int32")[lane]}, "only its operands"),
    ],
)
def test_a_bad_declaration_is_refused_and_leaves_no_trace(options, message):
    with pytest.raises(il.Error, match=message):
        declare(**options)
    assert isa.lookup("mine") is None


@pytest.mark.parametrize(
    "args",
    [("float32", 0, 1), ("int8x4", 0, 1), ("uint8", -1, 1), ("uint8", 0, 256), ("int8", 3, 2)],
)
def test_a_bad_immediate_is_refused(args):
    with pytest.raises(il.Error, match=r"scalar integer|must be between"):
        isa.Immediate(*args)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, x: f(x, x), "takes 3 operands, not 2"),
        (lambda f, x: f(x, x, 8), "between 0 and 7, not 8"),
        (lambda f, x: f(x, x, x[0]), "is an immediate"),
        (lambda f, x: f(x, x.astype("int8"), 0), "must be uint8x16, not int8x16.*reinterpret"),
        (lambda f, x: f(x[:8], x, 0), "must be uint8x16, not uint8x8"),
        (lambda f, _: f.evaluate(BYTES, BYTES), "takes 3 operands"),
        (lambda f, _: f.evaluate(BYTES, BYTES, -1), "between 0 and 7"),
        (lambda f, _: f.evaluate(BYTES, BYTES, 1.0), "must be an integer"),
        (lambda f, _: f.evaluate(BYTES[:8], BYTES, 0), "16 lanes"),
        (lambda f, _: f.evaluate(BYTES.view("int8"), BYTES, 0), "dtype uint8"),
        (lambda f, _: f.evaluate([256] * 16, BYTES, 0), "does not fit"),
        (lambda f, _: f.evaluate([BYTES] * 2, [BYTES] * 3, 0), "number of rows"),
        (lambda f, _: f.evaluate(BYTES, BYTES, 0, engine="emulator"), "runs Arm code"),
    ],
)
def test_a_bad_call_is_refused(call, message):
    with pytest.raises(il.Error, match=message):
        call(isa.lookup("mpsadbw_128"), tir.Var("x", "uint8x16"))


def test_a_target_that_lacks_the_instruction_is_refused():
    with pytest.raises(il.CompileError, match="dotprod"):
        on_vectors(lambda x: isa.lookup("udot_128")(0, x, x), BYTES, target="arm64-neon")


def test_evaluate_takes_any_batch_in_any_form():
    pmaddwd = isa.lookup("pmaddwd_128")
    words = np.arange(48, dtype="int16").reshape(2, 3, 8)
    expected = (words.astype("int32") ** 2).reshape(2, 3, 4, 2).sum(axis=3, dtype="int32")
    for label, held in as_users_hold_it(words).items():
        assert_same(pmaddwd.evaluate(held, held), expected, label)
    assert pmaddwd.evaluate(words[:0], words[:0]).shape == (0, 3, 4)
