"""Programs written with the builder, run against plain Python."""

import numpy as np
import pytest
from support import assert_same, every_way, random_values

import intrinlab as il
from intrinlab import te, tir


def start(shape, dtype="int32"):
    ib = tir.ir_builder.create()
    return ib, ib.buffer_ptr(tir.decl_buffer(shape, dtype, "A"))


@every_way
def test_insertion_sort_with_while_let_and_a_guarded_load(way):
    n = te.size_var("n")
    ib, A = start((n,))
    with ib.for_range(1, n) as i:
        key, j = ib.let("key", A[i]), ib.allocate("int64", (1,), "j")
        j[0] = i
        with ib.while_loop(tir.all(j[0] > 0, A[j[0] - 1] > key)):
            A[j[0]] = A[j[0] - 1]
            j[0] -= 1
        A[j[0]] = key
    sort = il.build(ib.get(), [A], **way)
    for size in (0, 1, 19):
        a = random_values(np.random.default_rng(size), "int32", size)
        expected = np.sort(a)
        sort(a)
        assert_same(a, expected)


@every_way
def test_break_leaves_only_the_innermost_loop(way):
    ib, A = start((4, 5))
    with ib.for_range(0, 4) as i, ib.for_range(0, 100, "j") as j:
        with ib.if_scope(j > i):
            ib.break_loop()
        with ib.else_scope():
            A[i, j] = 1
    a = np.zeros((4, 5), "int32")
    il.build(ib.get(), [A], **way)(a)
    assert_same(a, np.tri(4, 5, dtype="int32"))


@every_way
def test_collatz_with_break_in_while(way):
    ib, A = start((2,), "int64")
    with ib.while_loop(True):
        with ib.if_scope(A[0] == 1):
            ib.break_loop()
        with ib.if_scope(A[0] % 2):
            A[0] = 3 * A[0] + 1
        with ib.else_scope():
            A[0] //= 2
        A[1] += 1
    a = np.array([27, 0], "int64")
    il.build(ib.get(), [A], **way)(a)
    assert a.tolist() == [1, 111]


@every_way
@pytest.mark.parametrize("kind", ["serial", "vectorize"])
def test_bounds_read_from_memory_are_evaluated_once(way, kind):
    ib, A = start((6,))
    with ib.for_range(A[1], A[2], kind=kind) as i:
        A[i] = 0
    a = np.array([9, 1, 5, 9, 9, 9], "int32")
    il.build(ib.get(), [A], **way)(a)
    assert a.tolist() == [9, 0, 0, 0, 0, 9]


@every_way
def test_vector_accumulator_scalar_argument_and_flat_index(way):
    ib, A = start((3, 4))
    scale, total = te.var("scale", "int32"), ib.allocate("int32x4", (1,), "total")
    total[0] = 0
    with ib.for_range(0, 3) as i:
        total[0] += A.buffer.vload([i, 0], "int32x4") * scale
    ib.emit(A.buffer.vstore([0, 0], total[0]))
    A[11] = tir.reduce_sum(total[0])
    a = np.arange(12, dtype="int32").reshape(3, 4)
    expected = a.copy()
    expected[0], expected[2, 3] = -3 * a.sum(0), -3 * a.sum()
    il.build(ib.get(), [A, scale], **way)(a, -3)
    assert_same(a, expected)


def else_without_if(ib, A):
    A[0] = 1
    ib.else_scope()


def get_inside_a_block(ib, A):
    with ib.for_range(0, 4):
        ib.get()


def variable_after_its_loop(ib, A):
    with ib.for_range(0, 4) as i:
        A[i] = 0
    A[i] = 1


def buffer_after_its_block(ib, A):
    with ib.if_scope(A[0]):
        T = ib.allocate("int32", (1,), "T")
    A[0] = T[0]


def break_in_parallel(ib, A):
    with ib.for_range(0, 4, kind="parallel"):
        ib.break_loop()


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (else_without_if, "directly after an if_scope"),
        (get_inside_a_block, "inside a `with` block"),
        (variable_after_its_loop, "variable i has no value"),
        (buffer_after_its_block, "T is used, but"),
        (break_in_parallel, "break must be"),
        (lambda ib, A: ib.break_loop(), "break must be"),
        (lambda ib, A: A.__setitem__(0, A[1] * 0.5), "cannot store float32 in A.*astype"),
        (lambda ib, A: A[0, 1], "1 axes, but got 2"),
        (lambda ib, A: A[0.5], "an index of A must be an integer"),
        (lambda ib, A: ib.emit(3), "statement or a call"),
    ],
)
def test_refused(write, reason):
    ib, A = start((4,))
    with pytest.raises(il.Error, match=reason):
        write(ib, A)
        il.lower(ib.get(), [A])
