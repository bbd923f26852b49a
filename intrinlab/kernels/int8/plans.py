"""Settles, once for each kind of call, how the product kernel is to be called."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab.kernels.common.tiling import task_size
from intrinlab.kernels.common.windows import Windows, make_padder
from intrinlab.kernels.int8.borders import order_by_side
from intrinlab.kernels.int8.groups import first_groups, lay_out_groups
from intrinlab.kernels.int8.packing import PackedWeights, runs_by_pixel
from intrinlab.kernels.int8.product import Variant, build_product
from intrinlab.kernels.int8.quantization import Scaling
from intrinlab.kernels.int8.tiles import RegisterTile, WeightsForm, choose_tile

# Few rows use weights up as fast as memory delivers them. Many rows read one panel again and
# again, and a prefetch would push it out of the L1 cache.
_MOST_ROWS_TO_PREFETCH, _PREFETCH_BYTES = 32, 8192
_CACHED_WEIGHTS = 2**20  # bytes; more will not be in the L2 cache from the last call

# `plan(out, a, weights, bias, scales, row_zero_points)` does the work, on checked arguments.
Plan = Callable[..., None]


class Job(NamedTuple):
    """What every plan is made for."""

    dtype: str  # the data's
    weights: WeightsForm
    zero_point: int
    scaling: Scaling | None
    threads: int
    target: il.Target
    engine: str

    def moved_zero_point(self, tile: RegisterTile) -> int:
        """Data that an instruction wants with the other sign is moved by 128."""
        if tile.data_dtype in (self.dtype, "int16"):
            return self.zero_point
        return self.zero_point + (128 if self.dtype == "int8" else -128)


def _scalars(
    job: Job, variant: Variant, tile: RegisterTile, rows: int, depth: int, overlap: int = 1
) -> Any:
    """The kernel's zero point, size of a task, and distance to prefetch."""
    columns = job.weights.columns
    tile_bytes = tile.rows * depth * np.dtype(tile.data_dtype).itemsize // overlap
    counts = -(-rows // tile.rows), -(-columns // tile.columns)
    work = max(rows, 16) * depth * columns
    task = task_size(
        *counts, tile_bytes, work, job.threads, copies_rows=variant.reading == "staged"
    )
    if variant.fetches_next_panel:  # its kernel takes log2 of a task's tiles, and no distance
        return job.moved_zero_point(tile), *task, task[0].bit_length() - 1
    ahead = _PREFETCH_BYTES // (tile.depth * tile.columns) if rows <= _MOST_ROWS_TO_PREFETCH else 0
    return job.moved_zero_point(tile), *task, ahead


def _row_sums(
    job: Job, ones: Any, sums: Any, plan_for: Callable[[Job], Plan]
) -> Callable[..., Any]:
    """Weights' zero points need the sum of each row of data, which is its product with ones.

    `ones` is their shape, with a column for each group, and `sums` the shape of that product.
    """
    weights = PackedWeights("ones", np.ones(ones, np.int8), None)
    plan = plan_for(job._replace(weights=weights.form, scaling=None))
    no_bias, columns = np.zeros(ones[-1], np.int32), job.weights.columns
    group_of = np.arange(columns, dtype=np.int32) // (columns // ones[-1])

    def arguments(a: np.ndarray, b: PackedWeights, row_zero_points: Any) -> tuple[Any, ...]:
        plan(out := np.empty(sums, np.int32), a, weights, no_bias, (), row_zero_points)
        return b._zero_points, out, group_of

    return arguments


def plan_matrices(
    job: Job,
    shape: tuple[int, ...],
    batch: tuple[int, ...] = (),
    by_row: bool = False,
    saturating: bool = False,
) -> Plan:
    """`shape` is the data's. `batch` is the result's leading axes, if the weights have any."""
    *b_batch, depth, columns = job.weights.shape
    all_rows, matrices = math.prod(shape[:-1]), math.prod(b_batch)
    tile = choose_tile(job.target, job.dtype, job.weights, saturating)
    is_direct = tile.data_dtype == job.dtype and depth % tile.depth == 0 and matrices <= 1
    variant = Variant(
        "direct" if is_direct else "staged", batched=matrices > 1,
        row_zero_points=by_row, weight_zero_points=job.weights.has_zero_points,
    )  # fmt: skip
    kernel = build_product(job.dtype, variant, tile, job.scaling, job.target, job.engine)
    layout = 1, tile.depth, tile.columns, bytes([True])
    out_shape: tuple[int, ...] = all_rows, columns
    tables: list[np.ndarray] = []
    if variant.batched:
        layout = matrices, tile.depth, tile.columns, b""
        out_shape = math.prod(batch), math.prod(shape[-2:-1]), columns
        which = _places(b_batch, batch)
        tables = [_places(shape[:-2], batch), which, which * -(-depth // tile.depth)]
    scalars = _scalars(job, variant, tile, out_shape[-2], depth)
    row_sums = None
    if variant.weight_zero_points:
        row_sums = _row_sums(
            job, (depth, 1), (all_rows, 1), lambda job: plan_matrices(job, shape, (), by_row)
        )
    is_plain = len(shape) == len(job.weights.shape) == 2 and not any(variant[1:])

    def run(out: Any, a: Any, b: PackedWeights, bias: Any, scales: Any, zeros: Any) -> None:
        panels, sums = b._operands.get(layout) or b._lay_out(*layout)
        if is_plain:
            return kernel(out, a, bias, panels, sums, *scalars, *scales)
        inputs = [a.reshape(all_rows, depth), *tables]
        if variant.batched:
            panels = panels.reshape(len(panels), 1, matrices * panels.shape[2], *panels.shape[3:])
        if by_row:
            inputs.append(zeros)
        if row_sums:
            inputs += row_sums(a, b, zeros)
        return kernel(out.reshape(out_shape), *inputs, bias, panels, sums, *scalars, *scales)

    return run


def _places(shape: Any, batch: tuple[int, ...]) -> np.ndarray:
    """For each product of `batch`, which matrix it takes from an operand's batch of `shape`."""
    numbers = np.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    return np.broadcast_to(numbers, batch).flatten()


def plan_windows(job: Job, windows: Windows, groups: int) -> Plan:
    """A convolution is the product whose rows are the windows of an image."""
    height, width, inputs, columns = job.weights.shape
    windows = windows._replace(by_pixel=groups > 1 or runs_by_pixel(inputs))
    rows = math.prod(windows.positions)
    tile = choose_tile(job.target, job.dtype, job.weights, saturating=False)
    if groups > 1 and columns // groups % tile.columns:  # a wide panel would be mostly zeros
        tile = choose_tile(job.target, job.dtype, job.weights._replace(columns=1), False)
    is_large = job.weights.rows * columns > _CACHED_WEIGHTS and rows > _MOST_ROWS_TO_PREFETCH
    variant = Variant(
        "windows", grouped=groups > 1, weight_zero_points=job.weights.has_zero_points,
        fetches_next_panel=is_large and tile.steps == 1,
    )  # fmt: skip
    kernel = build_product(tile.data_dtype, variant, tile, job.scaling, job.target, job.engine)
    pad = make_padder(windows, job.zero_point, job.dtype, tile.data_dtype, job.target, job.engine)
    order = order_by_side(windows, tile.rows)
    tables = list(order)
    layout = windows.runs, tile.depth, tile.columns, order.visible.tobytes()
    first, count = first_groups(columns, groups, tile.columns)
    if variant.grouped:
        tables.append((first * inputs).astype(np.uint32))
    scalars = _scalars(job, variant, tile, rows, job.weights.rows * count, overlap=height)
    row_sums = None
    if variant.weight_zero_points:
        ones = height, width, inputs, groups
        row_sums = _row_sums(
            job, ones, (rows, groups), lambda job: plan_windows(job, windows, groups)
        )

    def run(out: Any, x: Any, w: PackedWeights, bias: Any, scales: Any, _: None) -> None:
        if groups > 1:
            operands = w._operands.get((groups, *layout)) or lay_out_groups(w, groups, *layout)
        else:
            operands = w._operands.get(layout) or w._lay_out(*layout)
        inputs = tables + list(row_sums(x, w, None)) if row_sums else tables
        kernel(out.reshape(rows, columns), pad(x), *inputs, bias, *operands, *scalars, *scales)

    return run
