"""cache_read and cache_write."""

import numpy as np
from support import assert_same, every_way, nodes, random_values

import intrinlab as il
from intrinlab import te, tir


@every_way
def test_a_register_tile_with_a_cached_panel(way):
    A, B = te.placeholder((5, 6), "int32", "A"), te.placeholder((6, 11), "int32", "B")
    k = te.reduce_axis((0, 6))
    C = te.compute((5, 11), lambda i, j: te.sum(A[i, k] * B[k, j], k), "C")
    plain = str(il.lower(te.create_schedule(C.op), [A, B, C]))
    s = te.create_schedule(C.op)
    tile = s.cache_write(C, "local")
    panel = s.cache_read(B, "local", [tile])
    i_outer, j_outer, _, _ = s[C].tile(*s[C].op.axis, 2, 4)
    s[C].reorder(j_outer, i_outer)
    s[panel].compute_at(s[C], j_outer)
    s[tile].compute_at(s[C], i_outer)
    s[tile].reorder(*s[tile].op.reduce_axis, *s[tile].op.axis)
    s[tile].vectorize(s[tile].op.axis[1])
    allocations = nodes(il.lower(s, [A, B, C])["loops"], tir.Allocate)
    assert {str(x.buffer) for x in allocations} == {"B_local: int32[6, 4]", "C_local: int32[2, 4]"}
    rng = np.random.default_rng(0)
    a, b, c = (random_values(rng, "int32", shape) for shape in [(5, 6), (6, 11), (5, 11)])
    il.build(s, [A, B, C], **way)(a, b, c)
    assert_same(c, a @ b)
    assert str(il.lower(te.create_schedule(C.op), [A, B, C])) == plain


def test_only_the_listed_readers_use_the_cache_and_tuples_are_cached_together():
    A = te.placeholder((5,), "int32", "A")
    B = te.compute((5,), lambda i: A[i] + 1, "B")
    C, D = te.compute((5,), lambda i: (A[i] * B[i], A[i] - B[i]), "C")
    s = te.create_schedule(C.op)
    cache = s.cache_read(A, "local", [B])
    assert (s[B].op.input_tensors, s[C].op.input_tensors) == ((cache,), (A, B))
    _, second = s.cache_write(C, "local")
    s[second].compute_at(s[C], s[C].split(C.op.axis[0], 2)[0])
    a, (c, d) = np.arange(5, dtype="int32"), np.zeros((2, 5), "int32")
    il.build(s, [A, C, D], engine="interpreter")(a, c, d)
    assert (c.tolist(), d.tolist()) == ([0, 2, 6, 12, 20], [-1] * 5)
