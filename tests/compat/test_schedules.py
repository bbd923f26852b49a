"""The primitives, passes and rules that only TVM has, and its tuner."""

import json

import numpy as np
import pytest

import intrinlab as il

X = np.arange(8, dtype="float32")


def test_hints_say_that_they_do_nothing(tvm, doubling):
    s, (_, B) = doubling
    (i,) = s[B].leaf_iter_vars
    for hint in (
        s[B].double_buffer,
        lambda: s[B].storage_align(i, 4, 1),
        lambda: s[B].pragma(i, "auto_unroll_max_step", 16),
        lambda: tvm.transform.PassContext(config={"tir.noalias": False}),
    ):
        with pytest.warns(UserWarning, match="does nothing"):
            hint()


def test_only_unscheduled_formulas_are_inlined(te, run):
    A = te.placeholder((8,))
    k = te.reduce_axis((0, 8))
    plain = te.compute((8,), lambda i: A[i] + 1)
    unrolled = te.compute((8,), lambda i: plain[7 - i])
    total = te.compute((), lambda: te.sum(unrolled[k], axis=k))
    out = te.compute((8,), lambda i: plain[i] * total())
    s = te.create_schedule(out.op)
    s[unrolled].pragma(unrolled.op.axis[0], "unroll")
    te.schedule.AutoInlineInjective(s)
    assert [stage.op for stage in s.stages if stage.inlined] == [plain.op]
    assert np.array_equal(run([A, out], X, schedule=s), (X + 1) * 36)


def test_passes_run_in_the_order_of_their_phases(tvm, te, run):
    tir = tvm.tir
    A = te.placeholder((8,), name="A")
    B = te.compute((8,), lambda i: A[i])

    @tir.transform.prim_func_pass(opt_level=0)
    class ChangeLoads:
        def __init__(self, change):
            self.change = change

        def transform_function(self, f, mod, ctx):
            assert mod["default_function"] is f and ctx is tvm.transform.PassContext.current()
            return f.with_body(
                tir.stmt_functor.ir_transform(f.body, None, self.change, ["tir.Load"])
            )

    def mirror_and_add(load):
        assert isinstance(load, tir.Load) and load.buffer_var.name == "A"
        return tir.Load("float32", load.buffer_var, 7 - load.index) + 1

    passes = [(2, ChangeLoads(lambda load: load * 2)), (1, ChangeLoads(mirror_and_add))]
    with tvm.transform.PassContext(config={"tir.add_lower_pass": passes}):
        assert np.array_equal(run([A, B], X), X[::-1] * 2 + 1)
    assert np.array_equal(run([A, B], X), X)


def test_a_new_intrinsic_and_its_effect(tvm, te, run):
    tir = tvm.tir
    A = te.placeholder((8,))
    tvm.ir.register_op_attr("tir.cube", "TCallEffectKind", tir.CallEffectKind.Pure)
    tvm.ir.register_op_attr("tir.draw", "TCallEffectKind", tir.CallEffectKind.Opaque)
    assert tir.call_intrin("int32", "tir.draw").has_effects
    B = te.compute((8,), lambda i: tir.call_pure_intrin("float32", "tir.cube", A[i]))
    assert "cube" in str(tvm.lower(te.create_schedule(B.op), [A, B]))
    with tvm.ir.register_intrin_lowering("tir.cube", target="llvm", f=lambda x: x.args[0] ** 3):
        assert np.array_equal(run([A, B], X), X**3)


def test_the_choices_of_a_split(tvm):
    def sizes(length, **options):
        config = tvm.autotvm.get_config()
        config.define_split("x", config.axis(length), **options)
        return [list(choice.size[1:]) for choice in config.space["x"]]

    assert sizes(6, num_outputs=2) == [[1], [2], [3], [6]]
    assert sizes(6, policy="power2", num_outputs=2) == [[1], [2], [4]]
    assert sizes(6, policy="verbose", num_outputs=2, max_factor=4) == [[1], [2], [3], [4]]
    assert sizes(4, num_outputs=3, filter=lambda x: x.size[-1] == 2) == [[1, 2], [2, 2]]
    assert sizes(9, policy="candidate", num_outputs=2, candidate=[[-1, 5]]) == [[5]]


def test_tuning_logs_every_trial_and_the_fastest_is_applied(tvm, te, run, tmp_path):
    autotvm = tvm.autotvm

    @autotvm.template("tests/increment")
    def increment(n):
        A = te.placeholder((n,))
        B = te.compute((n,), lambda i: A[i] + 1)
        s = te.create_schedule(B.op)
        config = autotvm.get_config()
        config.define_split("tile", B.op.axis[0], num_outputs=2, max_factor=2)
        config.define_knob("mark", ["unroll", "bind"])  # the second lacks an argument
        getattr(s[B], config["mark"].val)(config["tile"].apply(s, B, B.op.axis[0])[1])
        return s, [A, B]

    def tile(n):
        s, args = increment(n)
        return int(s[args[1]].relations[0].size)

    log = tmp_path / "trials.log"
    task = autotvm.task.create("tests/increment", args=(8,), target="llvm")
    assert len(task.config_space) == 4
    tuner = autotvm.tuner.RandomTuner(task)
    option = autotvm.measure_option(builder="local", runner=autotvm.LocalRunner(number=5))
    for _ in range(3):
        tuner.tune(3, option, callbacks=[autotvm.callback.log_to_file(log)])
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert sorted(record["error_no"] for record in records) == [0, 0, 1, 1]
    with autotvm.apply_history_best(log), tvm.target.Target("llvm"):
        assert tile(8) == tuner.best_config["tile"].size[1]
        s, args = increment(8)
    assert np.array_equal(run(args, X, schedule=s), X + 1)

    for record in records:
        record["costs"] = record["costs"] and [2 - record["config"]["tile"]]
    log.write_text("\n".join(map(json.dumps, records)))
    with autotvm.apply_history_best(log):
        assert (tile(8), tile(16)) == (2, 1)
    log.write_text('{"input": []}')
    with pytest.raises(il.Error, match="log_to_file wrote"), autotvm.apply_history_best(log):
        pass
