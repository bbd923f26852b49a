"""The 8-bit matrix product: its definition, its schedule, and the function that users call."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice, check_integer
from intrinlab.kernels.packing import BYTE_NAMES, PackedWeights, as_bytes
from intrinlab.kernels.results import Result
from intrinlab.kernels.routes import LANES, Route, Summary, choose_route

_BLOCK_BYTES = 256 * 1024  # of `a`; it stays in the L2 cache while every panel passes over it
_LEAST_WORK_TO_SHARE = 2**20  # multiply-adds; on less, waking a thread costs more than it saves
_TASKS_PER_THREAD = 4
_PREFETCH_STEPS = 8  # with few rows, the weights come from memory as fast as they are used
_RANGES = {"int8": (-128, 127), "uint8": (0, 255)}


@il.cached
def _build(
    a_dtype: str, b_dtype: str, route: Route, staged: bool, target: il.Target, engine: str
) -> il.Kernel:
    """Every size is symbolic, so no new shape compiles again."""
    M, N, K = map(te.size_var, "MNK")
    depth, columns = route.depth, route.columns
    steps, panels = (K + (depth - 1)) // depth, (N + (columns - 1)) // columns
    A = te.placeholder((M, K), a_dtype, "a")
    W = te.placeholder((panels, steps, columns, depth), b_dtype, "weights")
    bias, column_sums = (te.placeholder((N,), "int32", name) for name in ("bias", "column_sums"))
    zero_point = te.var("zero_point", "int32")
    data_dtype = route.data_dtype(b_dtype)

    def convert(m: tir.Expr, k: tir.Expr) -> tir.Expr:
        # Flipping a byte's top bit moves it by 128 into the other sign's range.
        flips = data_dtype not in (a_dtype, "int16")
        value = (A[m, k].astype("uint8") ^ 128 if flips else A[m, k]).astype(data_dtype)
        return te.if_then_else(k < K, value, 0)

    data = te.compute((M, steps * depth), convert, "data") if staged else A
    step, j = te.reduce_axis((0, steps), "step"), te.reduce_axis((0, depth), "j")
    totals = te.compute(
        (M, panels * columns),
        lambda m, n: te.sum(
            data[m, step * depth + j].astype("int32")
            * W[n // columns, step, n % columns, j].astype("int32"),
            axis=[step, j],
        ),
        "totals",
    )
    # (a - z) @ b is a @ b - z * (the column sums of b).
    C = te.compute(
        (M, N), lambda m, n: totals[m, n] + (bias[n] - zero_point * column_sums[n]), "out"
    )

    # A task is a block of row tiles times a group of panels. The caller chooses how many of each.
    tiles_per_block, panels_per_group = te.size_var("tiles"), te.size_var("panels")
    s = te.create_schedule(C.op)
    tile, row = s[C].split(C.op.axis[0], route.rows, names=("tile", "row"))
    panel, column = s[C].split(C.op.axis[1], columns, names=("panel", "column"))
    block, tile = s[C].split(tile, tiles_per_block, names=("block", "tile"))
    group, panel = s[C].split(panel, panels_per_group, names=("group", "panel"))
    s[C].reorder(block, group, panel, tile, row, column)
    task = s[C].fuse(block, group, name="task")
    s[C].parallel(task)
    s[C].unroll(row)
    s[C].vectorize(column)

    # One tile of totals stays in registers for the whole reduction.
    s[totals].compute_at(s[C], tile)
    row, column = s[totals].op.axis
    vector, lane = s[totals].split(column, LANES, names=("vector", "lane"))
    s[totals].reorder(step, row, vector, lane, j)
    s[totals].unroll(row)
    s[totals].unroll(vector)
    if (microkernel := route.microkernel(b_dtype)) is not None:
        s[totals].tensorize(lane, microkernel)
    else:
        s[totals].vectorize(lane)
    s[totals].prefetch(W, step, _PREFETCH_STEPS)
    if staged:
        s[data].compute_at(s[C], task)
        s[data].vectorize(s[data].op.axis[1])

    args = [A, W, bias, column_sums, C, zero_point, tiles_per_block, panels_per_group]
    # The wrapper has checked all that the indices depend on.
    return il.build(s, args, target, "matmul_int8", engine=engine, checked=False)


def _tasks(rows: int, depth: int, columns: int, route: Route, threads: int) -> tuple[int, int]:
    """Return how many row tiles and how many panels one task takes."""
    tiles, panels = max(1, -(-rows // route.rows)), max(1, -(-columns // route.columns))
    tile_bytes = route.rows * max(1, depth) * (1 if route.depth == 4 else 2)
    blocks = -(-tiles // max(1, _BLOCK_BYTES // tile_bytes))
    if threads == 1 or max(rows, 16) * depth * columns < _LEAST_WORK_TO_SHARE:
        return -(-tiles // blocks), panels
    # Sharing out panels gives each thread its own weights; rows are cut only if that is too few.
    groups = min(panels, -(-threads * _TASKS_PER_THREAD // blocks))
    blocks = max(blocks, -(-threads * _TASKS_PER_THREAD // groups))
    return -(-tiles // blocks), -(-panels // groups)


def _room_for_bias(depth: int, a_dtype: str, b_dtype: str, zero_point: int) -> tuple[int, int]:
    """Return the range of what can be added to any sum of products without overflow."""
    products = [(x - zero_point) * w for x in _RANGES[a_dtype] for w in _RANGES[b_dtype]]
    low, high = min(products), max(products)
    limit = min((2**31 - 1) // max(high, 1), 2**31 // max(-low, 1))
    if depth > limit:
        raise il.ArgumentValueError(
            f"K = {depth} could overflow int32: for {a_dtype} times {b_dtype} with "
            f"input_zero_point {zero_point}, K may be at most {limit}"
        )
    return -(2**31) - depth * low, 2**31 - 1 - depth * high


class _Plan(NamedTuple):
    kernel: il.Kernel
    route: Route
    scalars: tuple[int, ...]
    room_for_bias: tuple[int, int]


@il.cached
def _plan(
    rows: int,
    a_dtype: str,
    weights: Summary,
    zero_point: int,
    saturating: bool,
    threads: int,
    target: il.Target,
    engine: str,
) -> _Plan:
    """Do all that depends only on types and shapes, so that a repeated call need not."""
    depth, columns, b_dtype, _ = weights
    if saturating and (a_dtype, b_dtype) != ("uint8", "int8"):
        raise il.ArgumentTypeError(
            f"saturating=True needs a of uint8 and b of int8, not {a_dtype} and {b_dtype}"
        )
    room = _room_for_bias(depth, a_dtype, b_dtype, zero_point)
    route = choose_route(target, weights, saturating)
    data_dtype = route.data_dtype(b_dtype)
    if data_dtype not in (a_dtype, "int16"):  # the kernel moves the data by 128
        zero_point += 128 if a_dtype == "int8" else -128
    staged = data_dtype != a_dtype or depth % route.depth != 0
    kernel = _build(a_dtype, b_dtype, route, staged, target, engine)
    return _Plan(kernel, route, (zero_point, *_tasks(rows, depth, columns, route, threads)), room)


def _checked_bias(bias: Any, columns: int, room: tuple[int, int]) -> np.ndarray:
    values = il.as_array("bias", bias, np.int32)
    if values.shape != (columns,):
        raise il.ArgumentValueError(f"bias must have shape {(columns,)}, not {values.shape}")
    if columns and not room[0] <= int(values.min()) <= int(values.max()) <= room[1]:
        raise il.ArgumentValueError(
            f"bias could overflow int32 when it is added to the products: for this K it must lie "
            f"between {room[0]} and {room[1]}"
        )
    return values


def matmul_int8(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    input_zero_point: int = 0,
    saturating: bool = False,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Return `(a - input_zero_point) @ b + bias` exactly, as int32.

    `a` is `(..., K)`, and `b` is `(K, N)` or from `pack_weights`; each is int8 or uint8. `bias`
    is int32 of shape `(N,)`. `saturating=True`, for uint8 times int8 on x86 targets, gives what
    `pmaddubsw` does instead: each pair of products along K saturates at 16 bits.
    """
    data = as_bytes("a", a, prefer="uint8")
    weights = b if isinstance(b, PackedWeights) else PackedWeights("b", b)
    (depth, columns), a_dtype = weights.shape, BYTE_NAMES[data.dtype.char]
    if data.shape[-1:] != (depth,):
        raise il.ArgumentValueError(
            f"a must have shape (..., {depth}) to multiply b of shape {weights.shape}, "
            f"not {data.shape}"
        )
    zero_point = check_integer("input_zero_point", input_zero_point, *_RANGES[a_dtype])
    check_choice("engine", engine, il.ENGINES)
    shape, rows = (*data.shape[:-1], columns), math.prod(data.shape[:-1])
    settings = bool(saturating), il.get_num_threads(), il.Target(target), engine
    kernel, route, scalars, room = _plan(rows, a_dtype, weights._summary, zero_point, *settings)
    added = weights._no_bias if bias is None else _checked_bias(bias, columns, room)
    operands = weights._panels(route), added, weights._column_sums
    if data is a and data.ndim == 2 and type(out) is np.ndarray:
        kernel(data, *operands, out, *scalars)  # which checks `out` itself, and sooner than we can
        return out
    result = Result(out, np.int32, shape, a=a, bias=bias)
    kernel(data.reshape(rows, depth), *operands, result.buffer.reshape(rows, columns), *scalars)
    return result.finish()
