"""Computations and externs under the default schedule."""

import ctypes

import numpy as np
import pytest
from support import assert_same, every_way

import intrinlab as il
from intrinlab import te, tir

A, k = te.placeholder((4, 4), "int32", "A"), te.reduce_axis((0, 4))


@every_way
def test_one_kernel_serves_every_symbolic_shape(way):
    m, n = te.var("m"), te.var("n")
    X, bias = te.placeholder((m, n), "int16", "X"), te.placeholder((n,), "int16", "bias")
    T = te.compute((n, m), lambda j, i: X(i, j) + bias[j], "T")
    Y = te.compute((n * m,), lambda p: T[p // m][p % m] * 300, "Y")
    kernel = il.build(te.create_schedule(Y.op), [X, bias, Y], **way)
    for shape in [(0, 3), (3, 0), (1, 1), (5, 7)]:
        x = np.random.default_rng(0).integers(-999, 999, shape, "int16")
        b, y = np.arange(shape[1], dtype="int16"), np.zeros(x.size, "int16")
        kernel(x, b, y)
        assert_same(y, ((x + b).T * 300).ravel())


@every_way
def test_rank_zero_and_several_outputs_of_a_shared_stage(way):
    S = te.compute((), lambda: te.sum(A[k, k], k), "S")
    Q, R = te.compute(A.shape, lambda *at: (S() // A[at], S() % A[at]), "QR")
    a = np.arange(1, 17, dtype="int32").reshape(4, 4)
    trace, q, r = np.zeros((), "int32"), np.zeros_like(a), np.zeros_like(a)
    il.build(te.create_schedule([S.op, Q.op]), [A, S, Q, R], **way)(a, trace, q, r)
    assert trace == 34
    assert_same(np.stack([q, r]), np.stack(divmod(34, a)))


def test_a_tensor_describes_itself():
    B = te.compute((4,), lambda row: te.sum(A[row, k].astype("int64"), k), "B")
    assert (B.dtype, [int(size) for size in B.shape]) == ("int64", [4])
    assert [axis.name for axis in (*B.op.axis, *B.op.reduce_axis)] == ["row", "k"]
    assert B.op.input_tensors == (A,)


@every_way
def test_extern_between_two_computations(way):
    def running_sum(ins, outs):
        ib = tir.ir_builder.create()
        out = ib.buffer_ptr(outs[0])
        with ib.for_range(0, n) as i:
            out[i] = ins[0][i] + tir.if_then_else(i > 0, out[i - 1], 0)
        return ib.get()

    n = te.size_var("n")
    squares = te.compute((n,), lambda i: i * i, "squares")
    sums = te.extern((n,), [squares], running_sum)
    B = te.compute((n,), lambda i: sums[n - 1 - i], "B")
    b = np.zeros(7, "int64")
    il.build(te.create_schedule(B.op), [B], **way)(b)
    assert b.tolist() == np.cumsum(np.arange(7) ** 2)[::-1].tolist()


@every_way
def test_extern_calls_the_users_function(way):
    pointer = ctypes.POINTER(ctypes.c_int32)

    @ctypes.CFUNCTYPE(None, pointer, pointer)
    def reverse(source, target):
        for i in range(4):
            target[i] = source[3 - i]

    def call(ins, outs):
        pointers = ins[0].access_ptr("r", offset=4), outs[0].access_ptr("w")
        return tir.call_extern("void", "reverse", *pointers)

    B, b = te.extern((4,), [A], call), np.zeros(4, "int32")
    kernel = il.build(te.create_schedule(B.op), [A, B], externs={"reverse": reverse}, **way)
    kernel(np.arange(16, dtype="int32").reshape(4, 4), b)
    assert b.tolist() == [7, 6, 5, 4]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: te.compute((4, 4), lambda i: i), "takes 1 indices, but shape has 2"),
        (lambda: te.compute((4,), lambda i: A[i]), "2 axes, but got 1"),
        (lambda: te.compute((4,), lambda i: A[i] + 1), "2 axes, but got 1"),
        (lambda: te.compute((4,), lambda i: te.sum(A[i], k)), "2 axes, but got 1"),
        (lambda: te.compute((4,), lambda i: None), "not NoneType"),
        (lambda: te.compute((4.5,), lambda i: i), "must be an integer"),
        (lambda: te.compute((4,), lambda i: A[i, k]), "outside a reduction"),
        (lambda: te.compute((4,), lambda i: te.sum(A[i, k], k) + 1), "must be the whole"),
        (lambda: te.compute((4,), lambda i: (te.sum(A[i, k], k), i)), "one reduction"),
        (lambda: te.compute((4,), lambda i: te.sum(A[i, i], i)), "from te.reduce_axis"),
        (lambda: te.sum(A[k, k], [k, k]), "twice"),
        (lambda: te.extern((4,), [A], lambda ins, _: ins[0].vstore([0, 0], 1)), "writes its input"),
        (lambda: te.extern((4,), [A], lambda *_: tir.SeqStmt([])), "never writes its output"),
        (lambda: te.extern((4,), [], lambda _, outs: outs[0].vstore(0, 1)), "dtype is needed"),
    ],
)
def test_refused(make, reason):
    with pytest.raises(il.Error, match=reason):
        make()
