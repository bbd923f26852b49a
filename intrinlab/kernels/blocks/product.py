"""The product of floats and weights in blocks, in the builder's IR.

    x · w = the sum, over blocks, of x's scale × w's scale × (x's integers · w's integers)

The weights' integers are used as they are stored, which is too large by an offset. That is put
right with one number for each block of x: x · (q - offset) is x · q - offset × sum(x).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_type
from intrinlab.kernels.blocks.dots import Dot, choose_dot, joined
from intrinlab.kernels.blocks.formats import BLOCK, as_float32, checked_cpu, to_q8_0
from intrinlab.kernels.blocks.packing import (
    DEPTH,
    LINE,
    PANEL,
    BlocksForm,
    PackedBlocks,
    lines_per_block,
)
from intrinlab.kernels.common.tiling import task_size
from intrinlab.tir import Expr

# A quantized block of x is ten 32-bit words: its bytes, then its scale, then its correction.
_SCALE, _CORRECTION, _WORDS = 8, 9, 10
_BYTES_AHEAD = 8192
_ROWS_WORTH_A_READ = 15  # fetching a weight from memory takes about as long as using it so often


class _Digit(NamedTuple):
    """`split` gives the weights that a line holds: for the block's first half, or for each half."""

    split: Callable[[Expr], list[Expr]]
    place_value: int = 1


def _digits(format: str, dot: Dot) -> tuple[list[_Digit], int]:
    """Return the weights in a form that `dot` takes, and the offset that they then have."""
    if format == "Q4_0":
        return [_Digit(lambda line: [line & 15, line >> 4])], 8
    if dot.widen:  # 16 bits could overflow, so each byte is taken as two nibbles
        return [_Digit(lambda line: [line & 15]), _Digit(lambda line: [line >> 4 ^ 8], 16)], 128
    offset = 128 if dot.weights.startswith("uint") else 0
    return [_Digit(lambda line: [line ^ offset])], offset


def _tile_shape(target: il.Target) -> tuple[int, int]:
    """Rows and columns: two vectors to share each load of x, and sums in half of the registers."""
    columns = max(PANEL, 2 * target.vector_bits // 32)
    row_bits = columns * tir.as_dtype(choose_dot(target).sums).total_bits
    return max(1, target.vector_registers // 2 * target.vector_bits // row_bits), columns


class _ProductWriter:
    def __init__(self, format: str, target: il.Target) -> None:
        self.ib = tir.ir_builder.create()
        self.dot = choose_dot(target)
        self.rows, self.columns = _tile_shape(target)
        self.digits, self.offset = _digits(format, self.dot)
        self.lines = lines_per_block(format)
        self.has_fma = target.arch == "aarch64" or target.has("fma")
        names = ["M", "N", "K", "panels", "blocks", "task_tiles", "task_strips"]
        self.M, self.N, K, self.panels, self.blocks, *self.task = map(te.size_var, names)
        self.out = tir.decl_buffer((self.M, self.N), "float32", "out")
        self.x = tir.decl_buffer((self.M, K), "float32", "x")
        counts = self.panels, self.blocks
        self.integers = tir.decl_buffer((*counts, self.lines), f"uint8x{LINE}", "integers")
        self.scales = tir.decl_buffer(counts, f"float16x{PANEL}", "scales")
        self.args = [self.out, self.x, self.integers, self.scales, *self.task]

    def write(self) -> tir.Stmt:
        """A task is some tiles of rows times some strips of columns. A strip is whole panels."""
        ib, rows = self.ib, self.rows
        tiles = (self.M + (rows - 1)) // rows
        self.data = ib.allocate("int32", (tiles, self.blocks, rows, _WORDS), "data")
        with ib.for_range(0, tiles, "tile", kind="parallel") as tile:
            self._quantize(tile)
        task_tiles, task_strips = self.task
        strips = (self.N + (self.columns - 1)) // self.columns
        bands = (tiles + task_tiles - 1) // task_tiles
        groups = (strips + task_strips - 1) // task_strips
        with ib.for_range(0, bands * groups, "task", kind="parallel") as task:
            first_tile = ib.let("first_tile", task // groups * task_tiles)
            first_strip = ib.let("first_strip", task % groups * task_strips)
            last_strip = tir.min(first_strip + task_strips, strips)
            with (
                ib.for_range(first_strip, last_strip, "strip") as strip,
                ib.for_range(first_tile, tir.min(first_tile + task_tiles, tiles), "tile") as tile,
            ):
                with ib.if_scope((tile + 1) * rows <= self.M):
                    self._multiply(strip, tile, 0, rows)
                with ib.else_scope(), ib.for_range(0, self.M - tile * rows, "row") as row:
                    self._multiply(strip, tile, row, 1)
        return ib.get()

    def _quantize(self, tile: Expr) -> None:
        ib, first = self.ib, tile * self.rows
        with (
            ib.for_range(0, tir.min(self.rows, self.M - first), "row") as row,
            ib.for_range(0, self.blocks, "block") as block,
        ):
            values = self.x.vload([first + row, block * BLOCK], f"float32x{BLOCK}")
            scale, integers = to_q8_0(ib, ib.let("values", values))
            words = tir.reinterpret(f"int32x{BLOCK // DEPTH}", integers.astype("int8"))
            ib.emit(self.data.buffer.vstore([tile, block, row, 0], words))
            self.data[tile, block, row, _SCALE] = tir.reinterpret("int32", scale.astype("float32"))
            self.data[tile, block, row, _CORRECTION] = -self.offset * tir.reduce_sum(integers)

    def _multiply(self, strip: Expr, tile: Expr, first: Expr | int, count: int) -> None:
        """Make a strip's outputs for `count` rows of a tile, from its row `first` on."""
        ib, width = self.ib, self.columns // PANEL
        last = self.panels - 1  # which a partial strip repeats
        panels = [ib.let("panel", tir.min(strip * width + i, last)) for i in range(width)]
        totals = ib.allocate(f"float32x{self.columns}", (count,), "totals")
        for row in range(count):
            totals[row] = 0
        with ib.for_range(0, self.blocks, "block") as block:
            for panel in panels:
                self._prefetch(panel, block, width)

            def word(row: int, place: Expr | int) -> Expr:
                return self.data[tile, block, first + row, place]

            def line(number: Expr) -> Expr:
                return joined([self.integers[panel, block, number] for panel in panels])

            dots = self._dots(word, line, count)
            halves = joined([self.scales[panel, block] for panel in panels])
            scales = ib.let("weight_scales", halves.astype("float32"))
            for row in range(count):
                both = scales * tir.reinterpret("float32", word(row, _SCALE))
                dot, total = dots[row].astype("float32"), totals[row]
                totals[row] = tir.fma(dot, both, total) if self.has_fma else dot * both + total
        self._store(totals, tile * self.rows + first, strip * self.columns, count)

    def _prefetch(self, panel: Expr, block: Expr, width: int) -> None:
        """Past a panel's end, the next to be read in its place is `width` panels on."""
        ahead = block + _BYTES_AHEAD // (width * self.lines * LINE)
        skipped = tir.select(ahead < self.blocks, 0, (width - 1) * self.blocks)
        ahead = self.ib.let("ahead", ahead + skipped)
        places = [self.integers[panel, ahead, line] for line in range(self.lines)]
        for place in [*places, self.scales[panel, ahead]]:
            self.ib.emit(tir.prefetch(tir.address_of(place)))

    def _dots(self, word: Callable[..., Expr], line: Callable[[Expr], Expr], count: int) -> Any:
        """The exact dot products of one block of each column with that of each row."""
        ib, dot, columns = self.ib, self.dot, self.columns
        dots = ib.allocate(f"int32x{columns}", (count,), "dots")
        for row in range(count):
            dots[row] = word(row, _CORRECTION)
        # Given several rows unrolled, LLVM reorders their sums and runs out of registers.
        kind = "unroll" if count == 1 else "serial"
        for digit in self.digits:
            sums = dots
            if dot.widen:
                each = tir.as_dtype(dot.sums)
                sums = ib.allocate(each.with_lanes(each.lanes * columns), (count,), "sums")
                for row in range(count):
                    sums[row] = 0
            with ib.for_range(0, self.lines, "line", kind=kind) as number:
                for half, part in enumerate(digit.split(line(number))):
                    weights = ib.let("weights", part.astype(dot.weights))
                    for row in range(count):
                        four = tir.Broadcast(word(row, number + half * self.lines), columns)
                        data = tir.reinterpret(f"int8x{DEPTH * columns}", four)
                        sums[row] = dot.add(sums[row], weights, data)
            if dot.widen:
                for row in range(count):
                    dots[row] += dot.widen(sums[row]) * digit.place_value
        return dots

    def _store(self, totals: Any, m: Expr, n: Expr, count: int) -> None:
        ib = self.ib
        with ib.if_scope(n + self.columns <= self.N):
            for row in range(count):
                ib.emit(self.out.vstore([m + row, n], totals[row]))
        with ib.else_scope():  # the copy lets the totals stay in registers
            saved = ib.allocate("float32", (count, self.columns), "saved")
            for row in range(count):
                ib.emit(saved.buffer.vstore([row, 0], totals[row]))
            with ib.for_range(0, count, "i") as i, ib.for_range(0, self.N - n, "j") as j:
                ib.buffer_ptr(self.out)[m + i, n + j] = saved[i, j]


@il.cached
def _build_product(format: str, target: il.Target, engine: str) -> il.Kernel:
    """Every size is symbolic, so no new shape compiles again."""
    writer = _ProductWriter(format, target)
    # The wrapper has checked all that the indices depend on.
    return il.build(
        writer.write(), writer.args, target, "matmul_blocks", engine=engine, checked=False
    )


def _convert(x: Any, packed: Any, target: Any, engine: str, threads: int) -> dict[str, Any]:
    checked_cpu(target, engine)
    check_type("packed", packed, PackedBlocks, "what kernels.pack_blocks returns")
    return {"x": as_float32("x", x), "packed": packed}


def _prepare(x: Any, form: BlocksForm, target: Any, engine: str, threads: int) -> tuple[Any, ...]:
    N, K = form.shape
    if x.shape[-1:] != (K,):
        raise il.ArgumentValueError(
            f"x must have shape (..., {K}), for weights of shape {form.shape}, not {x.shape}"
        )
    target = il.Target(target)
    kernel = _build_product(form.format, target, engine)
    M = math.prod(x.shape[:-1])
    rows, columns = _tile_shape(target)
    work = (M + _ROWS_WORTH_A_READ) * N * K
    tiles, strips = task_size(-(-M // rows), -(-N // columns), rows * K, work, threads)

    def run(out: np.ndarray, x: np.ndarray, packed: PackedBlocks) -> None:
        kernel(out.reshape(M, N), x.reshape(M, K), packed._integers, packed._scales, tiles, strips)

    return np.float32, (*x.shape[:-1], N), run


_matmul = il.prepared(_convert, _prepare)


def matmul_blocks(
    x: Any,
    packed: PackedBlocks,
    *,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Return `x @ w.T` as float32 `(..., N)`, where `packed` holds `w`, from `pack_blocks`.

    The floats `x`, of shape `(..., K)`, are quantized to Q8_0. Each pair of blocks gives an exact
    integer, which is multiplied by their two scales and added in float32. The result goes to `out`
    if that is given. `target` and `engine` are as for `il.build`.

    >>> packed = kernels.pack_blocks(kernels.quantize_blocks([[1] * 32, [-2] * 32], "Q4_0"), "Q4_0")
    >>> kernels.matmul_blocks([127] * 32, packed)
    array([ 4064., -8128.], dtype=float32)
    """
    return _matmul((out, x, packed), target, engine, il.get_num_threads())
