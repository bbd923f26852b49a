"""Sizes that are int32, and axes of one element that stretch."""

import numpy as np
import pytest

import intrinlab as il


@pytest.mark.parametrize("lowered", [False, True])
def test_an_int32_size_is_read_off_an_array_and_stays_int32(tvm, te, lowered):
    n = te.var("n", "int32")
    A = te.placeholder((n,), "int32", "A")
    shifted = te.compute((n + 1,), lambda i: te.if_then_else(i > 0, A[i - 1], n))
    B = te.compute((n + 1,), lambda i: shifted[i] * n, "B")
    s = te.create_schedule(B.op)
    s[B].vectorize(s[B].split(B.op.axis[0], 4)[1])
    module = tvm.build(tvm.lower(s, [A, B])) if lowered else tvm.build(s, [A, B])
    b = np.zeros(6, "int32")
    module(np.int32([1, 2, 3, 4, 6]), b)
    assert b.tolist() == [25, 5, 10, 15, 20, 30]
    with pytest.raises(il.Error, match="B"):
        module(np.int32([1, 2]), b)


def test_an_int32_size_may_still_be_passed(tvm, te):
    n = te.var("n", "int32")
    B = te.compute((n,), lambda i: n - i)
    b = np.zeros(3, "int32")
    tvm.build(te.create_schedule(B.op), [n, B])(3, b)
    assert b.tolist() == [3, 2, 1]


def test_an_int32_variable_matches_any_stride(tvm, te, run):
    X = te.placeholder((2, 4))
    Y = te.compute((2, 4), lambda i, j: X[i, j])
    strides = [te.var("row", "int32"), 1]

    def copy(ins, outs):
        rows = [outs[0].vstore([i, 0], ins[0].vload([i, 0], "float32x4")) for i in range(2)]
        return tvm.tir.SeqStmt([*rows, tvm.tir.Evaluate(0)])

    intrin = te.decl_tensor_intrin(Y.op, copy, default_buffer_params={"strides": strides})
    A = te.placeholder((2, 8))
    B = te.compute((2, 8), lambda i, j: A[i, j])
    s = te.create_schedule(B.op)
    s[B].tensorize(s[B].tile(*B.op.axis, 2, 4)[2], intrin)
    a = np.arange(16, dtype="float32").reshape(2, 8)
    np.testing.assert_array_equal(run([A, B], a, schedule=s), a)


@pytest.mark.parametrize("asked", [False, True])
def test_a_variable_axis_of_one_element_stretches(tvm, te, asked):
    A, B = (te.placeholder((te.var(), te.var()), name=name) for name in "AB")
    C = te.compute((te.var(), te.var()), lambda i, j: A[i, j] - B[i, j])
    s = te.create_schedule(C.op)
    s[C].vectorize(s[C].split(C.op.axis[1], 4)[1])
    buffers = {t: tvm.tir.decl_buffer(t.shape, buffer_type="auto_broadcast") for t in (A, B, C)}
    module = tvm.build(s, [A, B, C], binds=buffers if asked else None)
    assert s[C].op is C.op
    full = np.arange(15, dtype="float32").reshape(3, 5) ** 2
    c = np.zeros_like(full)
    for a, b in [(full, full[:1]), (full[:, 1:2], full), (full[2:, 4:], full[1:2])]:
        module(a, b, c)
        np.testing.assert_array_equal(c, np.broadcast_to(a - b, c.shape))
    with pytest.raises(il.Error, match="B"):
        module(full, full[:2], c)


def test_a_constant_axis_stretches_only_if_asked(tvm, te, run):
    A = te.placeholder((1,), name="A")
    B = te.compute((3,), lambda i: A[i] + i)
    binds = {A: tvm.tir.decl_buffer((1,), buffer_type="auto_broadcast")}
    assert run([A, B], np.float32([7]), binds=binds).tolist() == [7, 8, 9]
    with pytest.raises(il.Error, match="A"):
        run([A, B], np.float32([7]))
