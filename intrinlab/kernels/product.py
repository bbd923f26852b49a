"""The 8-bit product behind `matmul_int8` and `conv2d_int8`: its definition and its schedule."""

from __future__ import annotations

from typing import Any

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.borders import SIDES, border_pass
from intrinlab.kernels.quantization import Variant, scalar_parameters
from intrinlab.kernels.routes import Route
from intrinlab.kernels.windows import move_sign


@il.cached
def build_product(
    a_dtype: str,
    b_dtype: str,
    reading: str,
    route: Route,
    requantize: Variant | None,
    target: il.Target,
    engine: str,
) -> il.Kernel:
    """Every size is symbolic, so no new shape compiles again.

    `reading` says where a row comes from: a matrix as it is ("direct"), a copy of a block of it
    that is converted and padded to whole steps ("staged"), or runs in an image ("windows").
    """
    M, N, K = map(te.size_var, "MNK")
    depth, columns = route.depth, route.columns
    panels = (N + (columns - 1)) // columns
    runs: tir.Expr | int
    steps: tir.Expr
    if reading == "windows":
        runs, steps = te.size_var("runs"), te.size_var("steps")
        image = te.placeholder((te.size_var("size"),), a_dtype, "image")
        starts = te.placeholder((M,), "uint32", "starts")
        offsets = te.placeholder((runs,), "uint32", "offsets")
        places = te.placeholder((M,), "uint32", "places")
        sides = te.placeholder(((M + (route.rows - 1)) // route.rows,), "uint8", "sides")
        visible = te.placeholder((len(SIDES), runs), "bool", "visible")
        inputs = [image, starts, offsets, places, sides, visible]
    else:
        runs, steps = 1, (K + (depth - 1)) // depth
        data = A = te.placeholder((M, K), a_dtype, "a")
        inputs = [A]
    if reading == "staged":
        dtype = route.data_dtype(b_dtype)
        data = te.compute(
            (M, steps * depth),
            lambda m, k: te.if_then_else(k < K, move_sign(A[m, k], dtype), 0),
            "data",
        )

    def side(m: tir.Expr) -> Any:
        return sides[m // route.rows].astype("int64") if reading == "windows" else 0

    def read(m: tir.Expr, k: tir.Expr) -> tir.Expr:
        if reading != "windows":
            return data[m, k]
        return image[starts[m].astype("int64") + offsets[run].astype("int64") + k]

    W = te.placeholder((panels, runs, steps, columns, depth), b_dtype, "weights")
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
    zero_point, scalars = te.var("zero_point", "int32"), scalar_parameters()

    def finish(m: tir.Expr, n: tir.Expr) -> tir.Expr:
        # (a - z) @ b is a @ b - z * (the column sums of b, over the runs that were visible).
        value = totals[m, n] + (bias[n] - zero_point * column_sums[side(m), n])
        return requantize.apply(value, multipliers[n], shifts[n], *scalars) if requantize else value

    C = te.compute((M, N), finish, "out")
    task_size = te.size_var("tiles"), te.size_var("panels")
    s, task = _schedule(C, totals, route, b_dtype, *task_size)
    s[totals].prefetch(W, step, steps_ahead := te.size_var("steps_ahead"))
    if reading == "staged":
        s[data].compute_at(s[C], task)
        s[data].vectorize(s[data].op.axis[1])

    args: list[Any] = [C, *inputs, bias, W, column_sums, zero_point, *task_size, steps_ahead]
    args += [multipliers, shifts, *scalars] if requantize else []
    name = "conv2d_int8" if reading == "windows" else "matmul_int8"
    passes = [border_pass(C, places, visible, run)] if reading == "windows" else []
    # The wrapper has checked all that the indices depend on.
    return il.build(s, args, target, name, engine=engine, passes=passes, checked=False)


def _schedule(
    C: te.Tensor, totals: te.Tensor, route: Route, b_dtype: str, tiles: tir.Var, panels: tir.Var
) -> tuple[te.Schedule, te.Axis]:
    """A task is a block of `tiles` row tiles times a group of `panels` panels."""
    s = te.create_schedule(C.op)
    tile, row = s[C].split(C.op.axis[0], route.rows, names=("tile", "row"))
    panel, column = s[C].split(C.op.axis[1], route.columns, names=("panel", "column"))
    block, tile = s[C].split(tile, tiles, names=("block", "tile"))
    group, panel = s[C].split(panel, panels, names=("group", "panel"))
    s[C].reorder(block, group, panel, tile, row, column)
    task = s[C].fuse(block, group, name="task")
    s[C].parallel(task)
    s[C].unroll(row)
    s[C].vectorize(column)

    # One tile of totals stays in registers for the whole reduction.
    s[totals].compute_at(s[C], tile)
    (row, column), (run, step, j) = totals.op.axis, totals.op.reduce_axis
    microkernel = route.microkernel(b_dtype)
    lanes = route.columns if microkernel is None else microkernel.op.axis[0].extent
    vector, lane = s[totals].split(column, lanes, names=("vector", "lane"))
    s[totals].reorder(run, step, row, vector, lane, j)
    s[totals].unroll(row)
    s[totals].unroll(vector)
    if microkernel is None:
        s[totals].vectorize(lane)
    else:
        s[totals].tensorize(lane, microkernel)
    return s, task
