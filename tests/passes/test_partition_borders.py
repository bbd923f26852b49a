"""The middle of a loop loses its clamps and padding tests. The fuzzer tries more schedules."""

import numpy as np
import pytest
from support import nodes

import intrinlab as il
from intrinlab import te, tir, viz

EDGES = {
    "edge": lambda A, i, x, n: A[i, te.min(te.max(x, 0), n - 1)],
    "constant": lambda A, i, x, n: te.if_then_else((x < 0) | (x >= n), 0, A[i, x]),
}


def blur(mode, width, lanes=8, parallel=False):
    A = te.placeholder((2, width), "int32", "A")
    read = EDGES[mode]
    B = te.compute(A.shape, lambda i, j: read(A, i, j - 1, width) + read(A, i, j + 2, width), "B")
    s = te.create_schedule(B.op)
    outer, inner = s[B].split(B.op.axis[1], lanes)
    s[B].vectorize(inner)
    if parallel:
        s[B].parallel(outer)
    return s, [A, B]


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("mode", EDGES)
def test_every_width_has_the_right_borders(mode, parallel):
    kernel = il.build(*blur(mode, te.size_var("n"), parallel=parallel))
    for width in range(1, 36):
        a = np.arange(2 * width, dtype="int32").reshape(2, width) ** 2 + 1
        kernel(a, out := np.empty_like(a))
        padded = np.pad(a, [(0, 0), (1, 2)], mode)
        np.testing.assert_array_equal(out, padded[:, :-3] + padded[:, 3:])


@pytest.mark.parametrize("width", [te.size_var("n"), 512], ids=["symbolic", "constant"])
@pytest.mark.parametrize("mode", EDGES)
def test_the_hot_loop_is_that_of_a_padded_image_and_nothing_gathers(mode, width):
    kernel = il.build(*blur(mode, width), "x86-avx2")
    loop = viz.assembly(kernel)
    assert loop.counts.total() <= 8 and "maskmov" not in loop
    assert not {"vpgatherqd", "vpinsrd"} & viz.assembly(kernel, full=True).counts.keys()


def test_copies_stay_few_however_many_axes_are_clamped():
    A = te.placeholder((16,) * 6, "int32", "A")
    B = te.compute(A.shape, lambda *at: te.if_then_else(te.all(*(x > 0 for x in at)), A[at], 0))
    lowered = il.lower(te.create_schedule(B.op), [A, B])
    assert len(nodes(lowered["independence"], tir.Store)) == 1
    assert 1 < len(nodes(lowered, tir.Store)) <= 7


def test_a_clamp_that_no_inner_loop_feels_is_no_reason_to_copy():
    A = te.placeholder((64, 64), "int32", "A")
    B = te.compute(A.shape, lambda i, j: A[te.max(i - 1, 0), j])
    lowered = il.lower(te.create_schedule(B.op), [A, B])
    assert lowered["partition_borders"] is lowered["independence"]
