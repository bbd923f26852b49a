"""Vectorized loops become vector statements that touch only what the scalar loop touched."""

import numpy as np
import pytest
from support import assert_same, elementwise, every_way, nodes

import intrinlab as il
from intrinlab import te, tir


def vectorized(n, formula, factor=None, tail="auto", size=None):
    A = te.placeholder((n if size is None else size,), "int32", "A")
    B = te.compute((n,), lambda i: formula(A, i), "B")
    s = te.create_schedule(B.op)
    s[B].vectorize(s[B].split(B.op.axis[0], factor, tail=tail)[1] if factor else B.op.axis[0])
    return s, [A, B]


def stores(program):
    found = nodes(il.lower(*program), tir.Store)
    return [(store.value.dtype.lanes, store.predicate is not None) for store in found]


def by_hand(write):
    ib = tir.ir_builder.create()
    A, B = (ib.buffer_ptr(tir.decl_buffer((8,), "int32", name)) for name in "AB")
    with ib.for_range(0, 8, kind="vectorize") as i:
        write(ib, A, B, i)
    return ib.get(), [A, B]


def test_indices_become_ramps_and_shared_values_broadcasts():
    lowered = il.lower(*vectorized(4, lambda A, i: A[2 * i + 1] + A[0], size=8))
    assert str(lowered.function.body) == "B[ramp(0, 1, 4)] = A[ramp(1, 2, 4)] + broadcast(A[0], 4)"


@pytest.mark.parametrize(
    ("tail", "expected"),
    [("auto", [(8, False), (8, True)]), ("guard", [(8, True)]), ("peel", [(8, False), (1, False)])],
)
def test_each_kind_of_tail(tail, expected):
    program = vectorized(te.size_var("n"), lambda A, i: A[i] + A[0], 8, tail)
    assert stores(program) == expected
    for engine in ("interpreter", "native"):
        kernel = il.build(*program, engine=engine)
        for n in (0, 1, 7, 8, 9, 23):
            a, padded = np.arange(5, n + 5, dtype="int32"), np.full(n + 8, -1, "int32")
            kernel(a, padded[:n])
            assert padded.tolist() == [*(a + 5), *[-1] * 8]


@pytest.mark.parametrize("n", [1003, te.var("n")], ids=str)
def test_a_long_axis_is_strip_mined_and_stays_vector(n):
    program = vectorized(n, lambda A, i: A[n - 1 - i])
    assert all(1 < lanes <= 64 for lanes, _ in stores(program))
    a, b = np.arange(1003, dtype="int32"), np.zeros(1003, "int32")
    il.build(*program)(a, b)
    assert_same(b, a[::-1])


@every_way
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda A, i: te.if_then_else(te.all(A[i] >= 0, A[i] < 5), A[A[i]], 7), [4, 7, 1, 7, -9]),
        (lambda A, i: te.if_then_else(i == 4, 7, A[i + 1]), [-9, 4, 10**9, 1, 7]),
        (lambda A, i: te.if_then_else(A[i] == 0, A[A[3]], 7), [7] * 5),
    ],
    ids=["gather", "else arm", "shared load that no lane makes"],
)
def test_guarded_loads_stay_guarded(way, formula, expected):
    program, b = vectorized(5, formula), np.zeros(5, "int32")
    assert stores(program) == [(5, False)]
    il.build(*program, **way)(np.array([2, -9, 4, 10**9, 1], "int32"), b)
    assert b.tolist() == expected


@every_way
def test_nested_branches_whose_first_arm_changes_the_condition(way):
    def write(ib, A, B, i):
        T = ib.allocate("int32", (1,), "T")
        with ib.if_scope(A[i] > 0):
            A[i] = -A[i]
            T[0] = 1
        with ib.else_scope():
            with ib.if_scope(i % 2):
                T[0] = 2
            with ib.else_scope():
                T[0] = 3
        B[i] = T[0]

    a, b = np.array([5, -1, 0, 2, -7, -7, 1, 0], "int32"), np.zeros(8, "int32")
    il.build(*by_hand(write), **way)(a, b)
    assert a.tolist() == [-5, -1, 0, -2, -7, -7, -1, 0]
    assert b.tolist() == [1, 2, 3, 1, 3, 2, 1, 2]


@every_way
def test_reinterpret_changes_the_lane_count_inside_each_turn(way):
    def swap_bytes(x):
        return tir.reinterpret("uint32", tir.reinterpret("uint8x4", x)[::-1])

    a = np.random.default_rng(0).integers(0, 2**32, 11, "uint32")
    assert_same(elementwise(swap_bytes, a, lanes=4, **way), a.byteswap())


def test_two_vectorized_loops_make_one_vector():
    A = te.placeholder((3, 5), "int32", "A")
    B = te.compute((5, 3), lambda i, j: A[j, i], "B")
    s = te.create_schedule(B.op)
    for axis in B.op.axis:
        s[B].vectorize(axis)
    assert stores((s, [A, B])) == [(15, False)]
    a, b = np.arange(15, dtype="int32").reshape(3, 5), np.zeros((5, 3), "int32")
    il.build(s, [A, B])(a, b)
    assert_same(b, a.T)


def one_element(ib, A, B, i):
    B[0] += A[i]


def carried(ib, A, B, i):
    with ib.if_scope(i > 0):
        B[i] = B[i - 1] + A[i]


def uneven_loop(ib, A, B, i):
    with ib.for_range(0, i, "j") as j:
        B[i] += A[j]


def while_loop(ib, A, B, i):
    with ib.while_loop(B[i] > 0):
        B[i] -= 1


def effect(ib, A, B, i):
    ib.emit(tir.atomic_add(tir.address_of(B[0]), 1))


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (one_element, "every turn writes one element of B"),
        (carried, "a turn 1 away also uses"),
        (uneven_loop, "range of j differs from lane to lane"),
        (while_loop, "while loop"),
        (effect, "has an effect"),
    ],
)
def test_a_loop_is_never_silently_left_scalar(write, reason):
    with pytest.raises(il.CompileError, match=f"(?s)cannot vectorize i: .*{reason}.*<-- here"):
        il.lower(*by_hand(write))


@pytest.mark.parametrize(
    "places",
    [
        lambda A, i: (i // 2, i // 2),
        lambda A, i: (A[i], A[i]),
        lambda A, i: (i, 0),
        lambda A, i: (i, 7 - i),
    ],
    ids=["pairs", "histogram", "first element", "mirror"],
)
def test_turns_that_use_what_another_writes_are_refused(places):
    def write(ib, A, B, i):
        target, source = places(A, i)
        B[target] = B[source] + 1

    with pytest.raises(il.CompileError, match="cannot vectorize i"):
        il.lower(*by_hand(write))


def mirror_in_a_branch(ib, A, B, i):
    with ib.if_scope(i != 3):
        B[i] = B[7 - i] + 1


def mirror_in_a_choice(ib, A, B, i):
    B[i] = tir.if_then_else(i > 5, B[7 - i], 0) + 1


def two_stores(ib, A, B, i):
    B[i] = 1
    B[7 - i] = 2


def gather_from_what_is_written(ib, A, B, i):
    B[i] = B[A[i]] + 1


def histogram_through_a_name(ib, A, B, i):
    B[ib.let("place", A[i])] += 1


@pytest.mark.parametrize(
    "write",
    [
        mirror_in_a_branch, mirror_in_a_choice, two_stores, gather_from_what_is_written,
        histogram_through_a_name,
    ],
)  # fmt: skip
def test_branches_and_names_do_not_hide_a_shared_element(write):
    with pytest.raises(il.CompileError, match=r"cannot vectorize i: .* another turn"):
        il.lower(*by_hand(write))


def test_a_branch_that_keeps_turns_apart_is_vectorized():
    def write(ib, A, B, i):
        with ib.if_scope(i % 2 == 0):
            B[i] = B[7 - i] + 1

    b = np.arange(8, dtype="int32") * 10
    il.build(*by_hand(write))(b.copy(), b)
    assert b.tolist() == [71, 10, 51, 30, 31, 50, 11, 70]


@pytest.mark.parametrize("count", [-3, 0, 5, 64, 70])
def test_a_range_that_comes_from_data_has_whole_vectors_without_masks(count):
    ib = tir.ir_builder.create()
    n, out = tir.decl_buffer((1,), "int64", "n"), tir.decl_buffer((80,), "int32", "out")
    with ib.for_range(2, 2 + n[0], kind="vectorize") as i:
        ib.buffer_ptr(out)[i] = 1
    kernel = il.build(ib.get(), [n, out])
    kernel([count], result := np.zeros(80, "int32"))
    assert np.flatnonzero(result).tolist() == list(range(2, 2 + count))
    assert [x.predicate is None for x in nodes(kernel.lowered, tir.Store)] == [True, False]
