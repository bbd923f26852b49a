"""The 8-bit product behind `matmul_int8` and `conv2d_int8`: its definition and its schedule."""

from __future__ import annotations

from typing import Any, NamedTuple

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.windows import move_sign
from intrinlab.kernels.int8.borders import SIDES, place_and_skip
from intrinlab.kernels.int8.quantization import Scaling, scalar_parameters
from intrinlab.kernels.int8.tiles import RegisterTile
from intrinlab.kernels.microkernels.dot import dot_from

_MOST_ROWS_UNROLLED = 31  # as many as vector registers could hold


class Variant(NamedTuple):
    """What a kernel is compiled for, besides its dtypes and its tile.

    `reading` says where a row comes from: a matrix as it is ("direct"), a copy of a block of it
    that is converted and padded to whole steps ("staged"), or runs in an image ("windows").
    """

    reading: str
    batched: bool = False  # each product of a batch has its own rows, staged, and weights
    grouped: bool = False  # each panel reads its own part of a pixel
    row_zero_points: bool = False
    weight_zero_points: bool = False
    fetches_next_panel: bool = False  # for weights that come from beyond the L2 cache


@il.cached
def build_product(
    a_dtype: str,
    variant: Variant,
    tile: RegisterTile,
    scaling: Scaling | None,
    target: il.Target,
    engine: str,
) -> il.Kernel:
    """Every size is symbolic, so all shapes with one variant and one tile share a kernel."""
    reading = variant.reading
    M, N, K = map(te.size_var, "MNK")
    batch = [te.size_var("batch")] if variant.batched else []
    depth, columns = tile.depth, tile.columns
    panels = (N + (columns - 1)) // columns
    runs: tir.Expr | int
    steps: tir.Expr
    if reading == "windows":
        runs, steps = te.size_var("runs"), te.size_var("steps")
        image = te.placeholder((te.size_var("size"),), a_dtype, "image")
        starts = te.placeholder((M,), "uint32", "starts")
        offsets = te.placeholder((runs,), "uint32", "offsets")
        places = te.placeholder((M,), "uint32", "places")
        sides = te.placeholder(((M + (tile.rows - 1)) // tile.rows,), "uint8", "sides")
        visible = te.placeholder((len(SIDES), runs), "bool", "visible")
        inputs = [image, starts, offsets, places, sides, visible]
        if variant.grouped:
            inputs.append(channels := te.placeholder((panels,), "uint32", "first_channels"))
    else:
        runs, steps = 1, (K + (depth - 1)) // depth
        A = te.placeholder((te.size_var("all_rows") if batch else M, K), a_dtype, "a")
        inputs = [A]
    if batch:  # these tables do the broadcasting
        tables = [te.placeholder(batch, "uint32", x) for x in ("which_a", "which_b", "first_steps")]
        which_a, which_b, first_steps = tables
        inputs += tables

    # `at` is a row's index m, after its place in any batch.
    def source_row(at: Any) -> tir.Expr:
        if reading == "windows":
            return places[at[0]].astype("int64")
        return which_a[at[0]].astype("int64") * M + at[1] if batch else at[0]

    def matrix(at: Any) -> Any:
        return which_b[at[0]].astype("int64") if batch else 0

    def side(at: Any) -> Any:
        return sides[at[0] // tile.rows].astype("int64") if reading == "windows" else 0

    def stage(*index: tir.Expr) -> tir.Expr:
        *at, k = index
        return te.if_then_else(k < K, move_sign(A[source_row(at), k], tile.data_dtype), 0)

    if reading == "staged":
        data = te.compute((*batch, M, steps * depth), stage, "data")

    def read(at: Any, n: tir.Expr, k: tir.Expr) -> tir.Expr:
        if reading != "windows":
            return data[*at, k] if reading == "staged" else A[source_row(at), k]
        start = starts[at[0]].astype("int64") + offsets[run].astype("int64")
        if variant.grouped:
            start += channels[n // columns].astype("int64")
        return image[start + k]

    all_steps = te.size_var("all_steps") if batch else steps  # a panel has each matrix in turn
    W = te.placeholder((panels, runs, all_steps, columns, depth), tile.weight_dtype, "weights")
    run, step = te.reduce_axis((0, runs), "run"), te.reduce_axis((0, steps), "step")
    j = te.reduce_axis((0, depth), "j")

    def total(*index: tir.Expr) -> Any:
        *at, n = index
        first = first_steps[at[0]].astype("int64") if batch else 0
        weight = W[n // columns, run, first + step, n % columns, j]
        return te.sum(
            read(at, n, step * depth + j).astype("int32") * weight.astype("int32"),
            axis=[run, step, j],
            where=visible[side(at), run] if reading == "windows" else None,
        )

    totals = te.compute((*batch, M, panels * columns), total, "totals")
    bias, multipliers, shifts = (
        te.placeholder((N,), "int32", name) for name in ("bias", "multipliers", "shifts")
    )
    column_sums = te.placeholder((te.size_var(), N), "int32", "column_sums")
    zero_point = te.var("zero_point", "int32")
    scales = [multipliers, shifts, *scalar_parameters()] if scaling else []

    if variant.row_zero_points:
        inputs.append(row_zeros := te.placeholder(A.shape[:1], a_dtype, "row_zero_points"))
    if variant.weight_zero_points:
        weight_zeros = te.placeholder((te.size_var(), N), "int32", "weight_zero_points")
        row_sums = te.placeholder((te.size_var(), te.size_var("groups")), "int32", "row_sums")
        group_of = te.placeholder((N,), "int32", "group_of")
        inputs += [weight_zeros, row_sums, group_of]

    def finish(*index: tir.Expr) -> tir.Expr:
        *at, n = index
        z: Any = zero_point
        if variant.row_zero_points:
            z += row_zeros[source_row(at)].astype("int32")
        # (a - z) @ b is a @ b - z * (the column sums of b, over the runs that were visible).
        value = totals[index] + (bias[n] - z * column_sums[matrix(at) + side(at), n])
        if variant.weight_zero_points:  # likewise for b's, with the row sums of a - z
            group = group_of[n].astype("int64") if variant.grouped else 0
            value -= weight_zeros[matrix(at), n] * row_sums[source_row(at), group]
        return scaling.apply(value, multipliers[n], shifts[n], *scales[2:]) if scaling else value

    def tile_borders(body: tir.Stmt) -> tir.Stmt:
        return place_and_skip(C, places, visible, body)

    C = te.compute((*batch, M, N), finish, "out")
    task_size = te.size_var("tiles"), te.size_var("panels")
    s, task, row_tile = _schedule(C, totals, tile, *task_size)
    fetching = te.size_var("log2_tiles" if variant.fetches_next_panel else "steps_ahead")
    if variant.fetches_next_panel:
        # The first tile would wait for all of a panel. So the tiles before it fetch a part each.
        here, panel = run * steps + step, runs * steps
        s[totals].prefetch(W, step, panel + ((row_tile * panel + here) >> (fetching & 63)) - here)
    elif not batch and tile.steps == 1:
        s[totals].prefetch(W, step, fetching)
    if reading == "staged":
        s[data].compute_at(s[C], task)
        s[data].vectorize(s[data].op.axis[-1])

    args = [C, *inputs, bias, W, column_sums, zero_point, *task_size, fetching, *scales]
    name = "conv2d_int8" if reading == "windows" else "matmul_int8"
    passes = [tile_borders] if reading == "windows" else []
    # The wrapper has checked all that the indices depend on.
    return il.build(s, args, target, name, engine=engine, passes=passes, checked=False)


def _schedule(
    C: te.Tensor, totals: te.Tensor, shape: RegisterTile, tiles: tir.Var, panels: tir.Var
) -> tuple[te.Schedule, te.Axis, te.Axis]:
    """A task is a block of `tiles` row tiles times a group of `panels` panels."""
    s = te.create_schedule(C.op)
    *batch, m, n = C.op.axis
    tile, row = s[C].split(m, shape.rows, names=("tile", "row"))
    panel, column = s[C].split(n, shape.columns, names=("panel", "column"))
    block, tile = s[C].split(tile, tiles, names=("block", "tile"))
    group, panel = s[C].split(panel, panels, names=("group", "panel"))
    s[C].reorder(block, group, panel, tile, row, column)
    task = s[C].fuse(*batch, block, group, name="task")
    s[C].parallel(task)
    if shape.rows <= _MOST_ROWS_UNROLLED:
        s[C].unroll(row)
    s[C].vectorize(column)

    # One tile of totals stays in registers for the whole reduction.
    s[totals].compute_at(s[C], tile)
    row, column = totals.op.axis[-2:]
    run, step, j = totals.op.reduce_axis
    vector, lane = s[totals].split(column, shape.lanes, names=("vector", "lane"))
    within = [lane]
    if shape.height > 1:
        row, own_row = s[totals].split(row, shape.height, names=("rows", "row"))
        within.insert(0, own_row)
    if shape.steps > 1:
        step, own_step = s[totals].split(step, shape.steps, names=("steps", "step"))
        j = s[totals].fuse(own_step, j, name="k")
    s[totals].reorder(run, step, row, vector, *within, j)
    s[totals].unroll(row)
    s[totals].unroll(vector)
    if shape.height > 1:
        s[totals].tensorize(within[0], shape.instructions[0])
    elif shape.instructions:
        microkernel = dot_from("dot", shape.lanes, shape.weight_dtype, *shape.instructions)
        s[totals].tensorize(lane, microkernel)
    else:
        s[totals].vectorize(lane)
    return s, task, tile
