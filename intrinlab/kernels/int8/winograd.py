"""Winograd's 3×3 convolution, which makes a *patch* of 2×2 outputs in 16 products and not 36.

Along one axis, two outputs of a filter `a, b, c` on the pixels `p, q, r, s` take four products:

    m0 = (p - r) * 2a         m1 = (q + r) * (a + b + c)
    m3 = (q - s) * 2c         m2 = (r - q) * (a - b + c)
    2 * first = m0 + m1 + m2  2 * second = m1 - m2 - m3

Along both axes that gives four times each output, exactly, from factors that fit in 16 bits. So it
pays on a CPU that multiplies words nearly as fast as bytes, as one without VNNI or `sdot` does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.loops import argument
from intrinlab.kernels.common.tiling import to_panels
from intrinlab.kernels.common.windows import SLACK, Windows, make_padder
from intrinlab.kernels.int8.overflow import is_surely_safe
from intrinlab.kernels.int8.packing import PackedWeights
from intrinlab.kernels.int8.plans import Job, Plan
from intrinlab.kernels.int8.quantization import Scaling, scalar_parameters
from intrinlab.kernels.int8.tiles import RegisterTile, choose_tile
from intrinlab.kernels.microkernels.dot import dot_step, in_every_lane
from intrinlab.tir import Expr

_POINTS = 16  # the products of a patch, for one input and one output channel
_LEAST_CHANNELS, _LEAST_PATCHES = 32, 16  # on fewer, the additions or the larger filter cost more
_MOST_SLOWDOWN = 1.5  # of words against bytes; the rest of the gain pays for the additions
_PATCHES_PER_TILE, _MOST_TILES_PER_TASK, _TASKS_PER_THREAD = 4, 5, 4


def _spread_pixels(p: Any, q: Any, r: Any, s: Any) -> list[Any]:
    return [p - r, q + r, r - q, q - s]


def _spread_filter(a: Any, b: Any, c: Any) -> list[Any]:
    return [a + a, a + b + c, a - b + c, c + c]


def _gather_products(m0: Any, m1: Any, m2: Any, m3: Any) -> list[Any]:
    return [m0 + m1 + m2, m1 - m2 - m3]


def _along_both_axes(step: Callable[..., list[Any]], square: list[list[Any]]) -> list[Any]:
    """Apply `step` to each column and then to each row, and return the result row by row."""
    columns = [step(*column) for column in zip(*square, strict=True)]
    return [value for row in zip(*columns, strict=True) for value in step(*row)]


def _word_tile(job: Job) -> RegisterTile:
    form = job.weights._replace(dtype="int16", pairs_fit=False)
    tile = choose_tile(job.target, job.dtype, form, saturating=False, lanewise=True)
    return tile._replace(rows=_PATCHES_PER_TILE, columns=2 * tile.lanes)


def pays(job: Job, windows: Windows) -> bool:
    """Whether this method fits a layer without groups, and is the quicker one."""
    *_, inputs, outputs = job.weights.shape
    images, height, width = windows.positions
    if (windows.size, windows.stride, windows.dilation) != ((3, 3), (1, 1), (1, 1)):
        return False
    if min(inputs, outputs) < _LEAST_CHANNELS or min(height, width) < 2:
        return False
    direct = choose_tile(job.target, job.dtype, job.weights, saturating=False)
    words = _word_tile(job)
    if words.data_dtype != "int16" or words.lanes * words.depth > SLACK:  # as a user's might be
        return False
    return (
        images * -(-height // 2) * -(-width // 2) >= _LEAST_PATCHES
        and 0 < direct.rate < _MOST_SLOWDOWN * words.rate
        and is_surely_safe(np.zeros(1, np.int32), 4 * job.weights.rows, job.weights.largest)
    )


def plan_winograd(job: Job, windows: Windows) -> Plan:
    tile = _word_tile(job)
    *_, inputs, outputs = job.weights.shape
    kernel = _build(job.dtype, tile, job.scaling, job.target, job.engine)
    pad = make_padder(windows, job.zero_point, job.dtype, job.dtype, job.target, job.engine)
    images, height, width = windows.positions
    # On an odd side, the last patch overlaps the one before it.
    ys, xs = (np.minimum(np.arange(0, side, 2), side - 2) for side in (height, width))
    pixels = np.arange(images * height * width, dtype=np.uint32).reshape(images, height, width)
    corners = pixels[:, ys[:, None], xs].ravel()
    places = np.pad(corners, (0, -len(corners) % tile.rows), "edge").reshape(-1, tile.rows)
    starts = windows.tables()[0][places]
    # A task's patches stay in the cache while the weights pass. Few tasks are cut by panels too.
    blocks = -(-len(places) // _MOST_TILES_PER_TASK)
    groups = 1 if job.threads == 1 else -(-job.threads * _TASKS_PER_THREAD // blocks)
    task = -(-len(places) // blocks), -(-outputs // (tile.columns * groups))
    scalars = inputs, windows.padded[2] * inputs, width, job.zero_point, *task
    layout = "winograd", tile.depth, tile.columns

    def run(out: Any, x: Any, w: PackedWeights, bias: Any, scales: Any, _: None) -> None:
        if layout not in w._operands:
            w._operands[layout] = (_lay_out(w._values(), tile),)
        tables = starts, places, bias, *w._operands[layout]
        kernel(out.reshape(-1, outputs), pad(x), *tables, *scalars, *scales)

    return run


def _lay_out(weights: np.ndarray, tile: RegisterTile) -> np.ndarray:
    """Return `[panel, point, step, column and channel % depth]`. The last panel overlaps."""
    matrix = weights.reshape(-1, weights.shape[-1])
    if ragged := matrix.shape[1] % tile.columns:
        matrix = np.hstack([matrix[:, :-ragged], matrix[:, -tile.columns :]])
    taps = to_panels(matrix, 9, tile.depth, tile.columns)
    panels, _, steps, *_ = taps.shape
    points = il.aligned_empty((panels, _POINTS, steps, tile.columns * tile.depth), np.int16)
    square = [list(row) for row in taps.reshape(panels, 3, 3, steps, -1).transpose(1, 2, 0, 3, 4)]
    return np.stack(_along_both_axes(_spread_filter, square), axis=1, out=points)


@il.cached
def _build(
    dtype: str, tile: RegisterTile, scaling: Scaling | None, target: il.Target, engine: str
) -> il.Kernel:
    pixels, outputs, tiles, steps = map(te.size_var, ["pixels", "outputs", "tiles", "steps"])
    names = "inputs", "image_row", "width", "task_tiles", "task_panels"
    inputs, image_row, width, task_tiles, task_panels = map(te.size_var, names)
    zero_point = te.var("zero_point", "int16")
    rows, columns, depth, lanes = tile.rows, tile.columns, tile.depth, tile.lanes
    words, panels = lanes * depth, (outputs + (columns - 1)) // columns
    ib = tir.ir_builder.create()
    args: list[Any] = []
    out = argument(ib, args, "out", (pixels, outputs), scaling.dtype if scaling else "int32").buffer
    image = argument(ib, args, "image", (te.size_var("size"),), dtype).buffer
    starts = argument(ib, args, "starts", (tiles, rows), "uint32")
    places = argument(ib, args, "places", (tiles, rows), "uint32")
    bias = argument(ib, args, "bias", (outputs,), "int32").buffer
    weights_shape = te.size_var("panels"), _POINTS, steps, columns * depth
    weights = argument(ib, args, "weights", weights_shape, "int16").buffer
    scales = [tir.decl_buffer((outputs,), "int32", name) for name in ("multipliers", "shifts")]
    limits = scalar_parameters()
    multiply_add = dot_step("int16", *tile.instructions)

    def spread_patch(start: Expr, own_tile: Expr, row: Expr) -> None:
        """Past the last channel it reads the next pixel's, which meet weights of zero."""
        with ib.for_range(0, pieces, "piece") as piece:

            def pixel(y: int, x: int) -> Expr:
                at = start + y * image_row + x * inputs + piece * words
                return image.vload([at], f"{dtype}x{words}").astype(f"int16x{words}") - zero_point

            square = [[ib.let("pixel", pixel(y, x)) for x in range(4)] for y in range(4)]
            for point, value in enumerate(_along_both_axes(_spread_pixels, square)):
                ib.emit(data.vstore([own_tile, point, row, piece * words], value))

    def multiply(own_tile: Expr, panel: Expr, point: Expr) -> None:
        """One matrix product for each point, whose totals stay in registers."""
        totals = ib.allocate("int32", (rows, columns), "totals").buffer
        registers = [(row, column) for row in range(rows) for column in range(0, columns, lanes)]
        for at in registers:
            ib.emit(totals.vstore(at, tir.const(0, f"int32x{lanes}")))
        with ib.for_range(0, steps, "step") as step:
            # While the tiles work on this point's weights, each fetches a share of the next one's.
            ahead = (own_tile * steps + step) * share
            ib.emit(tir.prefetch(tir.address_of(weights[panel, point + 1, 0, ahead])))
            for row, column in registers:
                few = data.vload([own_tile, point, row, step * depth], f"int16x{depth}")
                factors = weights.vload([panel, point, step, column * depth], f"int16x{words}")
                before = totals.vload([row, column], f"int32x{lanes}")
                after = multiply_add(before, in_every_lane(few, lanes), factors)
                ib.emit(totals.vstore([row, column], after))
        for at in registers:
            ib.emit(products.vstore([own_tile, point, *at], totals.vload(at, f"int32x{lanes}")))

    def write_patches(own_tile: Expr, first: Expr, column: Expr) -> None:
        """The four pixels of a patch are requantized together."""

        def for_each_pixel(values: tir.Buffer) -> Expr:
            own = values.vload([first + column], f"int32x{lanes}")
            return ib.let(values.name, own[list(range(lanes)) * 4])

        offsets = for_each_pixel(bias)
        scale = [for_each_pixel(each) for each in scales] if scaling else []
        with ib.for_range(0, rows, "row") as row:
            points = [
                products.vload([own_tile, point, row, column], f"int32x{lanes}")
                for point in range(_POINTS)
            ]
            sums = _along_both_axes(_gather_products, [points[i : i + 4] for i in range(0, 16, 4)])
            values = ib.let("sums", (tir.vectorcombine(offsets.dtype, *sums) >> 2) + offsets)
            values = ib.let("values", scaling.apply(values, *scale, *limits) if scaling else values)
            corner = ib.let("corner", places[first_tile + own_tile, row].astype("int64"))
            for i, place in enumerate([0, 1, width, width + 1]):
                part = values[i * lanes : (i + 1) * lanes]
                ib.emit(out.vstore([corner + place, first + column], part))

    def each_tile() -> Any:
        return ib.for_range(0, own_tiles, "tile")

    pieces = (inputs + (words - 1)) // words
    groups = ib.let("groups", (panels + task_panels - 1) // task_panels)
    tasks = (tiles + task_tiles - 1) // task_tiles * groups
    with ib.for_range(0, tasks, "task", kind="parallel") as task:
        first_tile = ib.let("first_tile", task // groups * task_tiles)
        first_panel = ib.let("first_panel", task % groups * task_panels)
        own_tiles = ib.let("own_tiles", tir.min(task_tiles, tiles - first_tile))
        share = ib.let("share", (columns * depth - 1) // own_tiles + 1)
        data = ib.allocate("int16", (task_tiles, _POINTS, rows, pieces * words), "data").buffer
        products = ib.allocate("int32", (task_tiles, _POINTS, rows, columns), "products").buffer
        with each_tile() as i, ib.for_range(0, rows, "row") as row:
            spread_patch(ib.let("start", starts[first_tile + i, row].astype("int64")), i, row)
        end = tir.min(first_panel + task_panels, panels)
        with ib.for_range(first_panel, end, "panel") as panel:
            with ib.for_range(0, _POINTS, "point") as point, each_tile() as i:
                multiply(i, panel, point)
            first = ib.let("first_column", tir.min(panel * columns, outputs - columns))
            with ib.for_range(0, columns // lanes, "vector") as vector, each_tile() as i:
                write_patches(i, first, vector * lanes)

    args += [inputs, image_row, width, zero_point, task_tiles, task_panels]
    args += [*scales, *limits] if scaling else []
    return il.build(ib.get(), args, target, "winograd_int8", engine=engine, checked=False)
