"""Each loop primitive gives the loops that it promises and the same result, or says why not."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same, nodes, random_values

import intrinlab as il
from intrinlab import te, tir


def matmul(m=5, n=7, depth=6):
    A, B = te.placeholder((m, depth), "int32", "A"), te.placeholder((depth, n), "int32", "B")
    k = te.reduce_axis((0, depth))
    P = te.compute(A.shape, lambda i, j: A[i, j] + 1, "P")
    C = te.compute((m, n), lambda i, j: te.sum(P[i, k] * B[k, j], k), "C")
    s, (i, j) = te.create_schedule(C.op), C.op.axis
    return SimpleNamespace(A=A, B=B, P=P, C=C, s=s, c=s[C], p=s[P], i=i, j=j, k=k, args=[A, B, C])


# What to do, and the loops around C's update afterwards.
SCHEDULES = {
    "split": (lambda t: t.c.split(t.j, 4), "5 2 min(4, 7 - j_outer * 4) 6"),
    "split past the extent": (lambda t: t.c.split(t.j, 16, tail="guard"), None),
    "nparts": (lambda t: t.c.split(t.k, nparts=2), "5 7 2 3"),
    "more parts than turns": (lambda t: t.c.split(t.i, nparts=9), None),
    "split a split": (lambda t: t.c.split(t.c.split(t.j, 5)[1], 3, tail="peel"), None),
    "fuse": (lambda t: t.c.fuse(t.i, t.j), "35 6"),
    "fuse a ragged split": (lambda t: t.c.fuse(t.i, *t.c.split(t.j, 4)), "40 6"),
    "reorder": (lambda t: t.c.reorder(t.k, t.i), "6 7 5"),
    "tile": (lambda t: t.c.tile(t.j, t.k, 4, 3), "5 2 2 min(4, 7 - j_outer * 4) 3"),
    "vectorize": (lambda t: t.c.vectorize(t.j), "5 vectorized:7 6"),
    "unroll": (lambda t: t.c.unroll(t.c.split(t.k, 4)[1]), "5 7 2 unrolled:4"),
    "parallel": (
        lambda t: t.c.parallel(t.c.split(t.j, 4)[0]),
        "5 parallel:2 min(4, 7 - j_outer * 4) 6",
    ),
    "bind": (lambda t: t.c.bind(t.c.split(t.i, nparts=2)[0], te.thread_axis("vthread")), None),
    "vectorize a fused tile": (
        lambda t: t.c.vectorize(t.c.split(t.c.fuse(t.i, t.j), 4)[1]),
        "9 vectorized:4 6",
    ),
    "inline": (lambda t: t.p.compute_inline(), None),
    "compute_at": (lambda t: t.p.compute_at(t.c, t.c.split(t.k, 4)[0]), None),
}


@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
def test_the_result_is_unchanged(name, symbolic):
    t = matmul(*map(te.var, "mnk")) if symbolic else matmul()
    SCHEDULES[name][0](t)
    kernel = il.build(t.s, t.args, engine="native" if symbolic else "interpreter")
    rng = np.random.default_rng(0)
    for m, n, depth in [(5, 7, 6), *[(1, 1, 1), (0, 3, 2), (3, 2, 0), (8, 33, 9)] * symbolic]:
        a, b, c = (random_values(rng, "int32", s) for s in [(m, depth), (depth, n), (m, n)])
        kernel(a, b, c)
        assert_same(c, (a + 1) @ b)


@pytest.mark.parametrize("name", [name for name in SCHEDULES if SCHEDULES[name][1]])
def test_the_loops_are_those_asked_for(name):
    t, (apply, expected) = matmul(), SCHEDULES[name]
    apply(t)
    loops = [
        f"{loop.kind.value}:{loop.extent}".removeprefix("range:")
        for loop in reversed(nodes(il.lower(t.s, t.args)["loops"], tir.For))
        if any(load.buffer is t.B for load in nodes(loop, tir.Load))
    ]
    assert " ".join(loops) == expected


def test_compute_root_undoes_compute_inline():
    t = matmul()
    t.p.compute_inline()
    assert not nodes(il.lower(t.s, t.args), tir.Allocate)
    t.p.compute_root()
    assert [node.buffer for node in nodes(il.lower(t.s, t.args), tir.Allocate)] == [t.P]


def test_a_factor_given_at_run_time():
    t, factor = matmul(), te.var("factor")
    t.c.split(t.j, factor)
    kernel = il.build(t.s, [*t.args, factor])
    a, b, c = (np.ones(shape, "int32") for shape in [(5, 6), (6, 7), (5, 7)])
    kernel(a, b, c, 3)
    assert (c == 12).all()
    with pytest.raises(il.KernelError, match="not positive"):
        kernel(a, b, c, 0)


ILLEGAL = [
    (lambda t: t.c.bind(t.k, te.thread_axis("vthread")), "k is a reduction axis"),
    (lambda t: t.c.bind(t.i, te.thread_axis((0, 2), "vthread")), "2 threads, but i has extent 5"),
    (lambda t: (t.c.split(t.i, 2), t.c.split(t.i, 2)), "already split into i_outer, i_inner"),
    (lambda t: (t.c.fuse(t.i, t.j), t.c.unroll(t.j)), "already fused into i_j_fused"),
    (lambda t: (t.c.vectorize(t.j), t.c.split(t.j, 2)), "already marked as vectorized"),
    (lambda t: (t.c.unroll(t.j), t.c.parallel(t.j)), "already marked as unrolled"),
    (lambda t: t.p.split(t.i, 2), "belongs to another stage"),
    (lambda t: t.c.split(t.i), "either factor or nparts"),
    (lambda t: t.c.split(t.i, 2, 2), "either factor or nparts"),
    (lambda t: t.c.split(t.i, 0), "factor must be between 1"),
    (lambda t: t.c.split(t.i, nparts=2.5), "nparts must be an integer"),
    (lambda t: t.c.split(t.i, 2, tail="mask"), "'auto', 'guard', 'peel'"),
    (lambda t: t.c.split(0, 2), "must be an axis"),
    (lambda t: t.c.fuse(t.j, t.i), "adjacent and in order"),
    (lambda t: t.c.fuse(t.j, t.k), "mixes reduction axes"),
    (lambda t: t.c.reorder(t.i, t.i), "listed twice"),
    (lambda t: t.c.tile(t.i, t.i, 2, 2), "two different axes"),
    (lambda t: t.s[t.A].compute_inline(), "only a te.compute"),
    (lambda t: t.c.compute_inline(), "a reduction needs loops"),
    (lambda t: (t.p.compute_inline(), t.p.unroll(t.P.op.axis[0])), "inlined, so it has no loops"),
    (lambda t: (t.p.compute_inline(), t.args.append(t.P)), "P is in args"),
    (lambda t: t.c.compute_at(t.c, t.i), "another stage of the same schedule"),
    (lambda t: t.p.compute_at(t.C, t.i), r"a stage, such as s\[C\]"),
    (lambda t: (t.c.split(t.i, 2), t.p.compute_at(t.c, t.i)), r"compute_at.*already split"),
    (lambda t: t.c.prefetch(t.A, t.i, 1), "nothing inside that loop reads A"),
    (lambda t: t.s[matmul().C], "not in this schedule"),
    (lambda t: t.args.remove(t.B), "lacks the input B"),
    (lambda t: t.args.remove(t.C), "lacks the output C"),
    (lambda t: t.args.append(t.A), "A twice"),
    (lambda t: t.s.cache_read(t.A, "local", [t.C]), "C is not a te.compute that reads A"),
    (lambda t: t.s.cache_read(t.B, "L1", [t.C]), "scope must be one of"),
    (lambda t: t.s.cache_write(t.A, "local"), "A is not a te.compute"),
    (lambda t: t.s.cache_write([t.C, t.P], "local"), "the outputs of one te.compute"),
]


@pytest.mark.parametrize(("apply", "reason"), ILLEGAL, ids=[reason for _, reason in ILLEGAL])
def test_an_illegal_schedule_is_refused_with_its_reason(apply, reason):
    t = matmul()
    with pytest.raises(il.Error, match=reason):
        apply(t)
        il.build(t.s, t.args)


def test_a_loop_cannot_move_outside_the_one_that_sets_its_extent():
    B = te.compute((4,), lambda i: te.sum(1, te.reduce_axis((0, i))), "B")
    s = te.create_schedule(B.op)
    s[B].reorder(*B.op.reduce_axis, *B.op.axis)
    with pytest.raises(il.ScheduleError, match="extent of k depends on a loop"):
        il.lower(s, [B])


def test_an_axis_is_bound_once():
    B = te.compute((4,), lambda i: i, "B")
    stage = te.create_schedule(B.op)[B]
    for _ in range(2):  # a cell may be run again
        stage.bind(B.op.axis[0], te.thread_axis("threadIdx.x"))
    with pytest.raises(il.ScheduleError, match=r"i is already bound to threadIdx\.x"):
        stage.bind(B.op.axis[0], te.thread_axis("cthread"))
