"""The depthwise convolution, in which each channel has one filter of its own.

A dot product wants its terms side by side in a lane, but a pixel holds one term each of many sums.
So for each row of the output, the rows under the filter are first interleaved into a *line*:

    line[x, channel] = the bytes of that channel at x in rows y, y + 1, y + 2 (and y + 3)

One `vpdpbusd` then takes a whole column of the filter for 16 channels, and 3×3 takes three of them.
The line holds the padding too, so the image is never copied whole.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.loops import argument
from intrinlab.kernels.common.transposing import interleave
from intrinlab.kernels.common.windows import Windows, move_sign
from intrinlab.kernels.int8.packing import PackedWeights
from intrinlab.kernels.int8.plans import Job, Plan
from intrinlab.kernels.int8.quantization import Scaling, scalar_parameters
from intrinlab.kernels.int8.tiles import RegisterTile, choose_tile
from intrinlab.kernels.microkernels.dot import dot_step
from intrinlab.tir import Expr

CHANNELS = 16  # that are worked on together. The last such block overlaps the one before it.
_MOST_TAPS_TO_UNROLL = 16
_LEAST_WORK_TO_SHARE = 2**18  # multiply-adds


class _Filter(NamedTuple):
    """The part of the geometry that is compiled in, so that neighbouring pixels share loads."""

    height: int
    width: int
    stride: int  # along a row, as is the dilation
    dilation: int
    pixels: int  # that are worked on together
    piece: int  # how many bytes of each row are interleaved at once


def plan_depthwise(job: Job, windows: Windows) -> Plan:
    # A weight less its zero point needs nine bits.
    dtype = "int16" if job.weights.has_zero_points else job.weights.dtype
    form = job.weights._replace(dtype=dtype, pairs_fit=False)
    tile = choose_tile(job.target, job.dtype, form, saturating=False, lanewise=True)
    images, height, width = windows.positions
    pixels = max(2, job.target.vector_bits // 128)  # their bytes fill a register
    in_rows = *windows.image[:2], windows.image[2] * form.columns
    register = max(CHANNELS, job.target.vector_bits // tir.as_dtype(tile.data_dtype).bits)
    shape = _Filter(
        windows.size[0], windows.size[1], windows.stride[1], windows.dilation[1],
        pixels if width >= pixels else 1, register if in_rows[2] >= register else CHANNELS,
    )  # fmt: skip
    kernel = _build(job.dtype, shape, tile, job.scaling, job.target, job.engine)
    is_shared = images * height * width * form.rows * form.columns >= _LEAST_WORK_TO_SHARE
    tasks = 2 * job.threads if is_shared and job.threads > 1 else 1
    top, left, _, right = windows.padding
    band = max(1, -(-images * height // tasks))  # of rows, for a task
    sizes = windows.stride[0], windows.dilation[0], top, left, right, band
    scalars = *sizes, job.zero_point, job.moved_zero_point(tile)
    layout = "depthwise", tile.depth, dtype

    def run(out: Any, x: Any, w: PackedWeights, bias: Any, scales: Any, _: None) -> None:
        if layout not in w._operands:
            w._operands[layout] = _lay_out(w._values()[:, :, 0].astype(dtype), tile.depth)
        kernel(out, x.reshape(in_rows), bias, *w._operands[layout], *scalars, *scales)

    return run


def _lay_out(weights: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `[row // depth, column, channel and row % depth]`, and each channel's sum."""
    height, width, channels = weights.shape
    padded = np.pad(weights, [(0, -height % depth), (0, 0), (0, 0)])
    taps = il.aligned_empty((len(padded) // depth, width, channels, depth), weights.dtype)
    taps[...] = padded.reshape(-1, depth, width, channels).transpose(0, 2, 3, 1)
    return taps.reshape(len(taps), width, -1), weights.sum(axis=(0, 1), dtype=np.int32)


@il.cached
def _build(
    dtype: str,
    shape: _Filter,
    tile: RegisterTile,
    scaling: Scaling | None,
    target: il.Target,
    engine: str,
) -> il.Kernel:
    images, height, length, channels = map(te.size_var, ["images", "height", "length", "channels"])
    out_height, out_width = te.size_var("out_height"), te.size_var("out_width")
    names = "stride", "dilation", "top", "left", "right", "band"
    stride, dilation, top, left, right, band = sizes = [te.size_var(x) for x in names]
    fill, zero_point = te.var("fill", dtype), te.var("zero_point", "int32")
    depth, steps, pixels = tile.depth, -(-shape.height // tile.depth), shape.pixels
    lanes = tile.lanes
    ib = tir.ir_builder.create()
    args: list[Any] = []
    out_dtype = scaling.dtype if scaling else "int32"
    out = argument(ib, args, "out", (images, out_height, out_width, channels), out_dtype).buffer
    x = argument(ib, args, "x", (images, height, length), dtype).buffer
    bias = argument(ib, args, "bias", (channels,), "int32").buffer
    taps_shape = steps, shape.width, channels * depth
    taps = argument(ib, args, "weights", taps_shape, tile.weight_dtype).buffer
    sums = argument(ib, args, "sums", (channels,), "int32").buffer
    scales = [tir.decl_buffer((channels,), "int32", name) for name in ("multipliers", "shifts")]
    limits = scalar_parameters()

    def store_interleaved(step: int, place: Expr, rows: list[Expr]) -> None:
        """Where the filter has no more rows, its weights are zero and any data will do."""
        for i, part in enumerate(interleave([rows[k % len(rows)] for k in range(depth)])):
            at = place * depth + i * part.dtype.lanes
            ib.emit(line.vstore([step, at], move_sign(part, tile.data_dtype)))

    def fill_sides() -> None:
        for start, count in [(0, left * channels), (left * channels + length, right * channels)]:
            with ib.for_range(0, (count + (CHANNELS - 1)) // CHANNELS) as i:
                for step in range(steps):
                    store_interleaved(step, start + i * CHANNELS, [tir.Broadcast(fill, CHANNELS)])

    def copy_rows(image: Expr, step: int, rows: list[Any], are_inside: bool) -> None:
        padding = tir.Broadcast(fill, shape.piece)
        with ib.for_range(0, (length + (shape.piece - 1)) // shape.piece) as i:
            place = ib.let("place", tir.min(i * shape.piece, length - shape.piece))
            values = [x.vload([image, row, place], padding.dtype) for row in rows]
            if not are_inside:
                values = [
                    tir.if_then_else((row >= 0) & (row < height), value, padding)
                    for row, value in zip(rows, values, strict=True)
                ]
            store_interleaved(step, left * channels + place, [ib.let("bytes", v) for v in values])

    def fill_line(image: Expr, y: Expr) -> None:
        for step in range(steps):
            under = range(step * depth, min(step * depth + depth, shape.height))
            rows = [ib.let("row", y * stride + k * dilation - top) for k in under]
            with ib.if_scope((rows[0] >= 0) & (rows[-1] < height)):
                copy_rows(image, step, rows, are_inside=True)
            with ib.else_scope():
                copy_rows(image, step, rows, are_inside=False)

    def multiply_add(totals: Expr, data: Expr, weights: Expr) -> Expr:
        if not tile.instructions:
            return totals + data.astype(totals.dtype) * weights.astype(totals.dtype)
        return dot_step(tile.weight_dtype, *tile.instructions)(totals, data, weights)

    def add_products(totals: tir.Buffer, first_pixel: Expr, channel: Expr) -> None:
        kind = "unroll" if steps * shape.width <= _MOST_TAPS_TO_UNROLL else "serial"
        with (
            ib.for_range(0, steps, "step", kind=kind) as step,
            ib.for_range(0, shape.width, "tap", kind=kind) as tap,
        ):
            for pixel, lane in np.ndindex(pixels, CHANNELS // lanes):
                column = (first_pixel + pixel) * shape.stride + tap * shape.dilation
                place, at = (channel + lane * lanes) * depth, pixel * CHANNELS + lane * lanes
                data = line.vload(
                    [step, column * channels * depth + place], f"{line.dtype}x{lanes * depth}"
                )
                weights = taps.vload([step, tap, place], f"{taps.dtype}x{lanes * depth}")
                before = totals.vload([at], f"int32x{lanes}")
                ib.emit(totals.vstore([at], multiply_add(before, data, weights)))

    def for_each_pixel(values: tir.Buffer, channel: Expr) -> Expr:
        block = values.vload([channel], f"int32x{CHANNELS}")
        return ib.let(values.name, block[list(range(CHANNELS)) * pixels])

    def write_row(image: Expr, y: Expr) -> None:
        with ib.for_range(0, (channels + (CHANNELS - 1)) // CHANNELS, "block") as block:
            channel = ib.let("channel", tir.min(block * CHANNELS, channels - CHANNELS))
            start = for_each_pixel(bias, channel) - zero_point * for_each_pixel(sums, channel)
            scale = [for_each_pixel(each, channel) for each in scales] if scaling else []
            with ib.for_range(0, (out_width + (pixels - 1)) // pixels, "tile") as i:
                first = ib.let("first", tir.min(i * pixels, out_width - pixels))
                totals = ib.allocate("int32", (pixels * CHANNELS,), "totals").buffer
                ib.emit(totals.vstore([0], start))
                add_products(totals, first, channel)
                values = totals.vload([0], start.dtype)
                values = ib.let(
                    "values", scaling.apply(values, *scale, *limits) if scaling else values
                )
                for pixel in range(pixels):
                    part = values[pixel * CHANNELS : (pixel + 1) * CHANNELS]
                    ib.emit(out.vstore([image, y, first + pixel, channel], part))

    all_rows = images * out_height
    with ib.for_range(0, (all_rows + band - 1) // band, "task", kind="parallel") as task:
        room = ((left + right) * channels + length + CHANNELS) * depth
        line = ib.allocate(tile.data_dtype, (steps, room), "line").buffer
        fill_sides()
        with ib.for_range(task * band, tir.min(task * band + band, all_rows), "row") as row:
            image, y = ib.let("image", row // out_height), ib.let("y", row % out_height)
            fill_line(image, y)
            write_row(image, y)

    args += [*sizes, fill, zero_point, *([*scales, *limits] if scaling else [])]
    return il.build(ib.get(), args, target, "depthwise_int8", engine=engine, checked=False)
