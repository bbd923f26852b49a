"""The depthwise convolution, in which each channel has one filter of its own.

A dot product wants its terms side by side in a lane, but a pixel holds one term each of many sums.
`lines.py` and `pairs.py` are two ways to bring them together, and this is the kernel around either.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.loops import argument
from intrinlab.kernels.common.windows import Windows
from intrinlab.kernels.int8.depthwise.layer import Filter, Layer, Sizes
from intrinlab.kernels.int8.depthwise.lines import CHANNELS, Lines
from intrinlab.kernels.int8.depthwise.pairs import Pairs
from intrinlab.kernels.int8.packing import PackedWeights
from intrinlab.kernels.int8.plans import Job, Plan
from intrinlab.kernels.int8.quantization import Scaling, scalar_parameters
from intrinlab.kernels.int8.tiles import RegisterTile, choose_tile
from intrinlab.tir import Expr

_LEAST_WORK_TO_SHARE = 2**18  # multiply-adds


def plan_depthwise(job: Job, windows: Windows) -> Plan:
    # A weight less its zero point needs nine bits.
    dtype = "int16" if job.weights.has_zero_points else job.weights.dtype
    form = job.weights._replace(dtype=dtype, pairs_fit=False)
    tile = choose_tile(job.target, job.dtype, form, saturating=False, lanewise=True)
    images, height, width = windows.positions
    in_rows = *windows.image[:2], windows.image[2] * form.columns
    reader: type[Lines | Pairs] = Lines
    pixels = max(2, job.target.vector_bits // 128)  # their bytes fill a register
    register = max(CHANNELS, job.target.vector_bits // tir.as_dtype(tile.data_dtype).bits)
    takes_pairs = (tile.data_dtype, tile.depth) == ("int16", 2) and tile.lanes in (4, 8)
    if takes_pairs and form.columns >= 4 * tile.lanes:  # AVX-512's block would waste too much
        reader, tile, pixels = Pairs, tile._replace(weight_dtype="int16"), 1
    shape = Filter(
        windows.size[0], windows.size[1], windows.stride[1], windows.dilation[1],
        pixels if width >= pixels else 1, register if in_rows[2] >= register else CHANNELS,
    )  # fmt: skip
    kernel = _build(job.dtype, reader, shape, tile, job.scaling, job.target, job.engine)
    is_shared = images * height * width * form.rows * form.columns >= _LEAST_WORK_TO_SHARE
    tasks = 2 * job.threads if is_shared and job.threads > 1 else 1
    top, left, _, right = windows.padding
    band = max(1, -(-images * height // tasks))  # of rows, for a task
    sizes = windows.stride[0], windows.dilation[0], top, left, right, windows.image[2], band
    scalars = *sizes, job.zero_point, job.moved_zero_point(tile)
    layout = reader, tile.depth, tile.lanes, tile.weight_dtype

    def run(out: Any, x: Any, w: PackedWeights, bias: Any, scales: Any, _: None) -> None:
        if layout not in w._operands:
            weights = w._values()[:, :, 0].astype(tile.weight_dtype)
            w._operands[layout] = reader.lay_out(weights, tile), weights.sum((0, 1), np.int32)
        kernel(out, x.reshape(in_rows), bias, *w._operands[layout], *scalars, *scales)

    return run


@il.cached
def _build(
    dtype: str,
    reader_type: type[Lines | Pairs],
    shape: Filter,
    tile: RegisterTile,
    scaling: Scaling | None,
    target: il.Target,
    engine: str,
) -> il.Kernel:
    images, height, length, band = map(te.size_var, ["images", "height", "length", "band"])
    out_height, out_width = te.size_var("out_height"), te.size_var("out_width")
    sizes = Sizes(*map(te.size_var, Sizes._fields))
    channels, pixels = sizes.channels, shape.pixels
    fill, zero_point = te.var("fill", dtype), te.var("zero_point", "int32")
    ib = tir.ir_builder.create()
    args: list[Any] = []
    out_dtype = scaling.dtype if scaling else "int32"
    out = argument(ib, args, "out", (images, out_height, out_width, channels), out_dtype).buffer
    x = argument(ib, args, "x", (images, height, length), dtype).buffer
    bias = argument(ib, args, "bias", (channels,), "int32").buffer
    taps_shape = tuple(map(te.size_var, ["steps", "places", "terms"]))
    taps = argument(ib, args, "weights", taps_shape, tile.weight_dtype).buffer
    sums = argument(ib, args, "sums", (channels,), "int32").buffer
    scales = [tir.decl_buffer((channels,), "int32", name) for name in ("multipliers", "shifts")]
    limits = scalar_parameters()

    def write_row(reader: Lines | Pairs, image: Expr, y: Expr) -> None:
        """The last block of channels overlaps the one before it, as the last pixels do."""
        count = len(reader.order)
        in_order = [reader.order.index(i) for i in range(count)]

        def for_each_pixel(values: tir.Buffer) -> Expr:
            own = values.vload([channel], f"int32x{count}")
            return ib.let(values.name, own[reader.order * pixels])

        with ib.for_range(0, (channels + (count - 1)) // count, "block") as block:
            channel = ib.let("channel", tir.min(block * count, channels - count))
            start = for_each_pixel(bias) - zero_point * for_each_pixel(sums)
            scale = [for_each_pixel(each) for each in scales] if scaling else []
            with ib.for_range(0, (out_width + (pixels - 1)) // pixels, "tile") as i:
                first = ib.let("first", tir.min(i * pixels, out_width - pixels))
                totals = ib.allocate("int32", (pixels * count,), "totals").buffer
                ib.emit(totals.vstore([0], start))
                reader.add_products(totals, taps, first, block, channel)
                values = totals.vload([0], start.dtype)
                values = ib.let(
                    "values", scaling.apply(values, *scale, *limits) if scaling else values
                )
                for pixel in range(pixels):
                    part = values[[pixel * count + lane for lane in in_order]]
                    ib.emit(out.vstore([image, y, first + pixel, channel], part))

    all_rows = images * out_height
    with ib.for_range(0, (all_rows + band - 1) // band, "task", kind="parallel") as task:
        reader = reader_type(Layer(ib, x, fill, shape, sizes, tile))
        with ib.for_range(task * band, tir.min(task * band + band, all_rows), "row") as row:
            image, y = ib.let("image", row // out_height), ib.let("y", row % out_height)
            reader.start_row(image, y * sizes.stride - sizes.top)
            write_row(reader, image, y)

    args += [*sizes[:-1], band, fill, zero_point, *([*scales, *limits] if scaling else [])]
    return il.build(ib.get(), args, target, "depthwise_int8", engine=engine, checked=False)
