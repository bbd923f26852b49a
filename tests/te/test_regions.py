"""Bound inference: compute_at and prefetch cover just the box that a loop reads."""

import numpy as np
import pytest
from support import assert_same, nodes

import intrinlab as il
from intrinlab import te, tir


def boxes(s, args):
    found = nodes(il.lower(s, args)["loops"], tir.Allocate)
    return {node.buffer.name: [int(size) for size in node.buffer.shape] for node in found}


@pytest.mark.parametrize(
    ("read", "size"),
    [
        (lambda P, i, _: P[i], 4),
        (lambda P, i, _: P[i] + P[i + 2], 6),
        (lambda P, i, _: P[2 * i + 1], 7),
        (lambda P, i, _: P[29 - i], 4),
        (lambda P, i, _: P[i // 2], 2),
        (lambda P, i, _: P[i % 3], 3),
        (lambda P, i, _: P[7], 1),
        (lambda P, i, maximum: P[maximum(i - 1, 0)], 4),
    ],
    ids=["same", "stencil", "strided", "reversed", "halved", "cyclic", "fixed", "clamped"],
)
def test_the_box_of_a_ragged_tile(read, size):
    A = te.placeholder((30,), "int32", "A")
    P = te.compute((30,), lambda i: A[i] * 3, "P")
    B = te.compute((15,), lambda i: read(P, i, tir.max), "B")
    s = te.create_schedule(B.op)
    s[P].compute_at(s[B], s[B].split(B.op.axis[0], 4)[0])
    assert boxes(s, [A, B]) == {"P": [size]}
    a, b = np.arange(30, dtype="int32") ** 2, np.zeros(15, "int32")
    il.build(s, [A, B], engine="interpreter")(a, b)
    assert b.tolist() == [read(a * 3, i, max) for i in range(15)]


@pytest.mark.parametrize("engine", ["interpreter", "native"])
def test_a_padded_blur_in_nested_tiles(engine):
    m, n = te.size_var("m"), te.size_var("n")
    A, r = te.placeholder((m, n), "int32", "A"), te.reduce_axis((-1, 2))
    P = te.compute((m, n), lambda y, x: A[y, x] * 2, "P")
    X = te.compute((m, n), lambda y, x: P[y, x] + te.if_then_else(x + 1 < n, P[y, x + 1], 0), "X")
    Y = te.compute(
        (m, n), lambda y, x: te.sum(X[y + r, x], r, where=te.all(y + r >= 0, y + r < m)), "Y"
    )
    s = te.create_schedule(Y.op)
    _, tile, _, lanes = s[Y].tile(*Y.op.axis, 2, 4)
    s[X].compute_at(s[Y], tile)
    s[P].compute_at(s[X], X.op.axis[0])
    s[Y].vectorize(lanes)
    s[X].vectorize(X.op.axis[1])
    assert boxes(s, [A, Y]) == {"X": [4, 4], "P": [1, 5]}
    kernel = il.build(s, [A, Y], engine=engine)
    for shape in [(1, 1), (4, 8), (5, 7)]:
        a, y = np.random.default_rng(0).integers(-99, 99, (2, *shape), "int32")
        kernel(a, y)
        p = np.pad(2 * a, [(1, 1), (0, 1)])
        x = p[:, :-1] + p[:, 1:]
        assert_same(y, x[:-2] + x[1:-1] + x[2:])


def test_a_byte_bounds_a_table_but_an_int32_does_not():
    def lookup(dtype):
        A, P = te.placeholder((4,), dtype, "A"), te.compute((1000,), lambda i: i * i, "P")
        B = te.compute((4,), lambda i: P[A[i]], "B")
        s = te.create_schedule(B.op)
        s[P].compute_at(s[B], B.op.axis[0])
        return s, [A, B]

    assert boxes(*lookup("uint8")) == {"P": [256]}
    with pytest.raises(il.ScheduleError, match="cannot tell which part of P"):
        il.lower(*lookup("int32"))


def test_a_reader_outside_the_loop_is_refused():
    P = te.compute((4,), lambda i: i * i, "P")
    B, C = (te.compute((4,), lambda i: P[i], name) for name in "BC")
    s = te.create_schedule([B.op, C.op])
    s[P].compute_at(s[B], B.op.axis[0])
    with pytest.raises(il.ScheduleError, match="P is also read outside that loop"):
        il.lower(s, [B, C])


@pytest.mark.parametrize("engine", ["interpreter", "native"])
def test_prefetch_asks_for_each_line_of_a_later_row_even_past_the_end(engine):
    A = te.placeholder((3, 40), "int32", "A")
    B = te.compute(A.shape, lambda i, j: A[i, j] + 1, "B")
    s = te.create_schedule(B.op)
    s[B].prefetch(A, B.op.axis[0], 2)
    hints = nodes(il.lower(s, [A, B])["unroll"], tir.AddressOf)
    in_turn_one = [tir.substitute(h.offset, dict.fromkeys(h.variables, 1)) for h in hints]
    assert list(map(int, in_turn_one)) == [120, 136, 152]
    a, b = np.arange(120, dtype="int32").reshape(3, 40), np.zeros((3, 40), "int32")
    kernel = il.build(s, [A, B], engine=engine)
    kernel(a, b)
    assert_same(b, a + 1)
    assert "llvm.prefetch" in kernel.get_source()
