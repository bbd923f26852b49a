"""The 8-bit product behind `matmul_int8` and `conv2d_int8`: its definition and its schedule."""

from __future__ import annotations

from typing import Any

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.windows import move_sign
from intrinlab.kernels.int8.borders import SIDES, place_and_skip
from intrinlab.kernels.int8.quantization import Scaling, scalar_parameters
from intrinlab.kernels.int8.tiles import RegisterTile
from intrinlab.kernels.microkernels.dot import dot_from


@il.cached
def build_product(
    a_dtype: str,
    reading: str,
    tile: RegisterTile,
    scaling: Scaling | None,
    target: il.Target,
    engine: str,
) -> il.Kernel:
    """Every size is symbolic, so all shapes with one way of reading and one tile share a kernel.

    `reading` says where a row comes from: a matrix as it is ("direct"), a copy of a block of it
    that is converted and padded to whole steps ("staged"), or runs in an image ("windows").
    """
    M, N, K = map(te.size_var, "MNK")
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
    else:
        runs, steps = 1, (K + (depth - 1)) // depth
        data = A = te.placeholder((M, K), a_dtype, "a")
        inputs = [A]
    if reading == "staged":
        data = te.compute(
            (M, steps * depth),
            lambda m, k: te.if_then_else(k < K, move_sign(A[m, k], tile.data_dtype), 0),
            "data",
        )

    def side(m: tir.Expr) -> Any:
        return sides[m // tile.rows].astype("int64") if reading == "windows" else 0

    def read(m: tir.Expr, k: tir.Expr) -> tir.Expr:
        if reading != "windows":
            return data[m, k]
        return image[starts[m].astype("int64") + offsets[run].astype("int64") + k]

    W = te.placeholder((panels, runs, steps, columns, depth), tile.weight_dtype, "weights")
    run, step = te.reduce_axis((0, runs), "run"), te.reduce_axis((0, steps), "step")
    j = te.reduce_axis((0, depth), "j")
    totals = te.compute(
        (M, panels * columns),
        lambda m, n: te.sum(
            read(m, step * depth + j).astype("int32")
            * W[n // columns, run, step, n % columns, j].astype("int32"),
            axis=[run, step, j],
            where=visible[side(m), run] if reading == "windows" else None,
        ),
        "totals",
    )
    bias, multipliers, shifts = (
        te.placeholder((N,), "int32", name) for name in ("bias", "multipliers", "shifts")
    )
    column_sums = te.placeholder((te.size_var(), N), "int32", "column_sums")
    zero_point = te.var("zero_point", "int32")
    scales = [multipliers, shifts, *scalar_parameters()] if scaling else []

    def finish(m: tir.Expr, n: tir.Expr) -> tir.Expr:
        # (a - z) @ b is a @ b - z * (the column sums of b, over the runs that were visible).
        value = totals[m, n] + (bias[n] - zero_point * column_sums[side(m), n])
        return scaling.apply(value, multipliers[n], shifts[n], *scales[2:]) if scaling else value

    def tile_borders(body: tir.Stmt) -> tir.Stmt:
        return place_and_skip(C, places, visible, body)

    C = te.compute((M, N), finish, "out")
    task_size = te.size_var("tiles"), te.size_var("panels")
    s, task = _schedule(C, totals, tile, *task_size)
    s[totals].prefetch(W, step, steps_ahead := te.size_var("steps_ahead"))
    if reading == "staged":
        s[data].compute_at(s[C], task)
        s[data].vectorize(s[data].op.axis[1])

    args = [C, *inputs, bias, W, column_sums, zero_point, *task_size, steps_ahead, *scales]
    name = "conv2d_int8" if reading == "windows" else "matmul_int8"
    passes = [tile_borders] if reading == "windows" else []
    # The wrapper has checked all that the indices depend on.
    return il.build(s, args, target, name, engine=engine, passes=passes, checked=False)


def _schedule(
    C: te.Tensor, totals: te.Tensor, shape: RegisterTile, tiles: tir.Var, panels: tir.Var
) -> tuple[te.Schedule, te.Axis]:
    """A task is a block of `tiles` row tiles times a group of `panels` panels."""
    s = te.create_schedule(C.op)
    tile, row = s[C].split(C.op.axis[0], shape.rows, names=("tile", "row"))
    panel, column = s[C].split(C.op.axis[1], shape.columns, names=("panel", "column"))
    block, tile = s[C].split(tile, tiles, names=("block", "tile"))
    group, panel = s[C].split(panel, panels, names=("group", "panel"))
    s[C].reorder(block, group, panel, tile, row, column)
    task = s[C].fuse(block, group, name="task")
    s[C].parallel(task)
    s[C].unroll(row)
    s[C].vectorize(column)

    # One tile of totals stays in registers for the whole reduction.
    s[totals].compute_at(s[C], tile)
    row, column = totals.op.axis
    run, step, j = totals.op.reduce_axis
    vector, lane = s[totals].split(column, shape.lanes, names=("vector", "lane"))
    s[totals].reorder(run, step, row, vector, lane, j)
    s[totals].unroll(row)
    s[totals].unroll(vector)
    if shape.instructions:
        microkernel = dot_from("dot", shape.lanes, shape.weight_dtype, *shape.instructions)
        s[totals].tensorize(lane, microkernel)
    else:
        s[totals].vectorize(lane)
    return s, task
