"""`il.check(kernel)`: a scheduled kernel against its definition."""

import numpy as np
import pytest

import intrinlab as il
from intrinlab import te, tir


def doubled(n, code=None):
    A = te.placeholder((n,), "int32", "A")
    B = te.compute((n,), lambda i: A[i] * 2, "B")
    s = te.create_schedule(B.op)
    outer, inner = s[B].split(B.op.axis[0], 4)
    if code:
        x = te.placeholder((4,), "int32", "x")
        s[B].tensorize(inner, te.decl_tensor_intrin(te.compute((4,), lambda i: x[i] * 2).op, code))
    return s, [A, B], outer, inner


def test_a_right_schedule_passes_on_each_engine_that_can_run_it():
    s, args, _, inner = doubled(te.size_var("n"))
    s[args[1]].vectorize(inner)
    report = il.check(il.build(s, args, "arm64-neon", engine="portable"), trials=24)
    assert report and report.trials >= 24
    assert {"portable", "emulator", "interpreter"} <= {x.split()[-1] for x in report.engines}


def test_a_wrong_intrinsic_gives_a_small_counterexample():
    def code(ins, outs):
        return outs[0].vstore(0, tir.min(ins[0].vload(0, "int32x4"), 1000) * 2)

    s, args, *_ = doubled(te.size_var("n"), code)
    report = il.check(il.build(s, args))
    assert not report
    (a,) = report.counterexample.inputs.values()
    assert len(a) < 9 and a[a != 0].tolist() == [1001]
    assert "the definition gives 2002, the kernel 2000" in repr(report)


def test_a_pass_that_drops_the_ragged_edge_is_caught():
    def whole_tiles_only(body):
        def shorten(loop):
            is_outer = loop.loop_var.name == "i_outer"
            return tir.For(loop.loop_var, 0, n // 4, loop.kind, loop.body) if is_outer else None

        return tir.ir_transform(body, None, shorten, ["For"])

    s, args, *_ = doubled(n := te.size_var("n"))
    report = il.check(il.build(s, args, passes=[whole_tiles_only]))
    assert not report and len(report.counterexample.expected) % 4


def test_a_race_that_only_the_interpreter_sees():
    def all_in_one_place(body):
        def move(store):
            return tir.SeqStmt([store, tir.Store(store.buffer, args[0][0] * 2, [0])])

        return tir.ir_transform(body, None, move, ["Store"])

    s, args, outer, inner = doubled(8)
    s[args[1]].bind(outer, te.thread_axis("blockIdx.x"))
    s[args[1]].bind(inner, te.thread_axis("threadIdx.x"))
    report = il.check(il.build(s, args, passes=[all_in_one_place]), trials=10)
    assert not report and "a race on B[0]" in report.problem


def test_floats_indices_from_data_and_scalars():
    n, scale = te.size_var("n"), te.var("scale", "float32")
    A, J = te.placeholder((n, 9), name="A"), te.placeholder((n,), "int32", "J")
    k = te.reduce_axis((0, 9), "k")
    E = te.compute((n, 9), lambda i, j: te.exp(A[J[i], j]) * scale, "E")
    S = te.compute((n,), lambda i: te.sum(E[i, k], k), "S")
    s = te.create_schedule(S.op)
    s[E].vectorize(E.op.axis[1])
    s[S].reorder(*s[S].split(k, 3)[::-1])
    assert il.check(il.build(s, [A, J, scale, S]), trials=60)


def test_a_gpu_kernel_is_checked_without_a_gpu():
    s, args, outer, inner = doubled(10**5 + 1)
    s[args[1]].bind(outer, te.thread_axis("blockIdx.x"))
    s[args[1]].bind(inner, te.thread_axis("threadIdx.x"))
    report = il.check(il.build(s, args, "cuda", engine="interpreter"), trials=4)
    assert report and "on the engine interpreter" not in report.engines


def test_a_builder_program_has_no_definition():
    ib, x = tir.ir_builder.create(), tir.decl_buffer((1,), "int32", "x")
    ib.buffer_ptr(x)[0] = np.int32(1)
    with pytest.raises(il.ArgumentValueError, match="not built from a schedule"):
        il.check(il.build(ib.get(), [x]))


def test_empty_outputs_prove_nothing():
    a = te.placeholder((4,), "int32")
    wrong = te.decl_tensor_intrin(
        te.compute((4,), lambda i: a[i] + 1).op,
        lambda ins, outs: outs[0].vstore([0], ins[0].vload([0], "int32x4") + 2),
    )
    n = te.size_var("n")
    A = te.placeholder((te.size_var("m"),), "int32", "A")
    T = te.compute((n,), lambda i: A[i + 2000], "T")
    C = te.compute((n,), lambda i: T[i] + 1, "C")
    s = te.create_schedule(C.op)
    s[C].tensorize(s[C].split(C.op.axis[0], 4)[1], wrong)
    assert il.check(il.build(s, [A, C])).counterexample is not None


@pytest.mark.parametrize("term", [te.exp, lambda x: 1 / x])
def test_inexact_terms_in_another_order_are_no_fault(term):
    A = te.placeholder((6, 6, 6), "float32", "A")
    j, k = te.reduce_axis((0, 6), "j"), te.reduce_axis((0, 6), "k")
    C = te.compute((6,), lambda i: te.sum(term(A[i, j, k]), [j, k]), "C")
    s = te.create_schedule(C.op)
    s[C].reorder(k, j)
    assert il.check(il.build(s, [A, C]))
