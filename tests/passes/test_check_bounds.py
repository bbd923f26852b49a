"""Each access is proved in bounds, checked on entry, or checked in place."""

import numpy as np
import pytest
from support import every_way, nodes

import intrinlab as il
from intrinlab import te, tir


def shifted(m, n):
    A = te.placeholder((m,), "int32", "A")
    B = te.compute((n,), lambda i: A[i + 1], "B")
    return te.create_schedule(B.op), [A, B]


def gather(dtype="int64", lanes=False):
    A, J = te.placeholder((2, 5), "int32", "A"), te.placeholder((4,), dtype, "J")
    B = te.compute((4,), lambda i: A[0, J[i]], "B")
    s = te.create_schedule(B.op)
    if lanes:
        s[B].vectorize(B.op.axis[0])
    return s, [A, J, B]


def test_what_is_proved_costs_no_check():
    n = te.size_var("n")
    assert not nodes(il.lower(*shifted(n + 1, n)), tir.Require | tir.Assert)
    assert nodes(il.lower(*gather()), tir.Require)
    assert not nodes(il.lower(*gather(), checked=False), tir.Require)


def test_constant_sizes_are_checked_when_building():
    with pytest.raises(il.CompileError, match=r"`i \+ 1` is out of bounds for A, of size 4"):
        il.lower(*shifted(4, 4))


@every_way
def test_symbolic_sizes_are_checked_before_anything_is_written(way):
    kernel = il.build(*shifted(te.var("m"), te.var("n")), **way)
    a, b = np.arange(4, dtype="int32"), np.zeros(4, "int32")
    with pytest.raises(il.KernelError, match="out of bounds for A"):
        kernel(a, b)
    assert not b.any()
    kernel(a[:0], b[:0])
    kernel(a, b[:3])
    assert b.tolist() == [1, 2, 3, 0]


@every_way
@pytest.mark.parametrize(("dtype", "lanes"), [("int64", False), ("int8", True), ("uint64", True)])
def test_an_index_from_data_is_checked_against_its_own_axis(way, dtype, lanes):
    kernel, info = il.build(*gather(dtype, lanes), **way), np.iinfo(dtype)
    a, b = np.arange(10, dtype="int32").reshape(2, 5), np.zeros(4, "int32")
    for bad in {5, info.max, info.min, max(-1, info.min)} - {0}:
        with pytest.raises(il.KernelError, match="out of bounds for axis 1 of A"):
            kernel(a, np.array([0, 1, bad, 2], dtype), b)
    kernel(a, np.array([4, 0, 3, 3], dtype), b)
    assert b.tolist() == [4, 0, 3, 3]


@every_way
@pytest.mark.parametrize("kind", ["serial", "parallel", "vectorize"])
def test_a_bad_store_writes_nothing_outside(way, kind):
    ib = tir.ir_builder.create()
    J, B = (ib.buffer_ptr(tir.decl_buffer((4,), "int32", name)) for name in "JB")
    with ib.for_range(0, 4, kind=kind) as i:
        B[J[i]] = 1
    padded = np.zeros(6, "int32")
    with pytest.raises(il.KernelError, match="out of bounds for B"):
        il.build(ib.get(), [J, B], **way)(np.array([0, 4, -1, 2], "int32"), padded[1:5])
    assert padded[0] == padded[5] == 0


@every_way
def test_a_test_of_memory_is_forgotten_once_that_memory_is_written(way):
    ib = tir.ir_builder.create()
    A = ib.buffer_ptr(tir.decl_buffer((4,), "int64", "A"))
    with ib.if_scope(tir.all(A[0] >= 0, A[0] < 4)):
        A[0] += 1
        A[1] = A[A[0]]
    with pytest.raises(il.KernelError, match="out of bounds for A"):
        il.build(ib.get(), [A], **way)(np.full(5, 3, "int64")[:4])


@pytest.mark.parametrize(
    "written", [lambda i, j: j != 2, lambda i, j: i == 0], ids=["gap", "stale"]
)
def test_the_interpreter_finds_a_read_of_unwritten_memory(written):
    ib = tir.ir_builder.create()
    B = ib.buffer_ptr(tir.decl_buffer((2,), "int64", "B"))
    with ib.for_range(0, 2) as i:
        T = ib.allocate("int64", (4,), "T")
        with ib.for_range(0, 4, "j") as j, ib.if_scope(written(i, j)):
            T[j] = j
        B[i] = T[i + 1]
    with pytest.raises(il.KernelError, match=r"T\[2\] is read before it is written, when i = 1"):
        il.build(ib.get(), [B], engine="interpreter")(np.zeros(2, "int64"))
