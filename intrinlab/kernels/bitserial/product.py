"""The bit-serial product of windows and weights, in the builder's IR.

    x · w = the sum, over each plane j of x and each plane i of w, of popcount(x_j & w_i) << (i + j)

Counts gather in narrow registers, and are widened to int32 before they could overflow and before
they are shifted. So the result is exact for any number of bits and any length.
"""

from __future__ import annotations

import itertools
from typing import Any

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.bitserial.counters import SHARED_BITS, BitCounter
from intrinlab.kernels.common.loops import variable
from intrinlab.tir import Expr


@il.cached
def build_bit_product(
    counter: BitCounter, plus_minus: bool, target: il.Target, engine: str
) -> il.Kernel:
    """Sizes and bit widths are symbolic, so no new shape compiles again."""
    writer = _ProductWriter(counter, plus_minus)
    # The wrapper has checked all that the indices depend on.
    return il.build(writer.write(), writer.args, target, "bitserial", engine=engine, checked=False)


class _ProductWriter:
    def __init__(self, counter: BitCounter, plus_minus: bool) -> None:
        self.ib = tir.ir_builder.create()
        self.counter, self.plus_minus = counter, plus_minus
        self.M, self.N, self.panels, self.runs, self.steps, self.w_bits, size = map(
            te.size_var, ["M", "N", "panels", "runs", "steps", "w_bits", "size"]
        )
        scalars = list(map(te.size_var, ["a_bits", "plane", "run_bytes", "tiles", "group"]))
        self.a_bits, self.plane, self.run_bytes, self.block_tiles, self.group_panels = scalars
        self.out = tir.decl_buffer((self.M, self.N), "int32", "out")
        self.data = tir.decl_buffer((size,), "uint8", "data")
        self.starts = tir.decl_buffer((self.M,), "uint32", "starts")
        self.offsets = tir.decl_buffer((self.runs,), "uint32", "offsets")
        shape = (self.w_bits, self.panels, self.runs, self.steps, counter.registers, counter.parts)
        self.weights = tir.decl_buffer(shape, f"uint8x{counter.part_bytes}", "weights")
        self.table = tir.decl_buffer(SHARED_BITS.shape, "uint8", "shared_bits")
        buffers = self.out, self.data, self.starts, self.offsets, self.weights, self.table
        self.args = [*buffers, *scalars]

    def write(self) -> tir.Stmt:
        """A task is a block of row tiles times a group of panels."""
        ib = self.ib
        rows, columns = self.counter.rows, self.counter.columns
        tiles = (self.M + (rows - 1)) // rows
        blocks = (tiles + self.block_tiles - 1) // self.block_tiles
        groups = (self.panels + self.group_panels - 1) // self.group_panels
        with ib.for_range(0, blocks * groups, "task", kind="parallel") as task:
            first_tile = task // groups * self.block_tiles
            first_panel = task % groups * self.group_panels
            count = tir.min(self.block_tiles, tiles - first_tile)
            sums = self._row_sums(first_tile * rows, count * rows) if self.plus_minus else None
            last_panel = tir.min(first_panel + self.group_panels, self.panels)
            with (
                ib.for_range(first_panel, last_panel, "panel") as panel,
                ib.for_range(0, count, "tile") as tile,
            ):
                first_row = (first_tile + tile) * rows
                self._prefetch_result(first_row, panel * columns)
                totals = self._tile(first_row, panel)
                with ib.for_range(0, tir.min(rows, self.M - first_row), "row") as row:
                    row_sum = None if sums is None else sums[tile * rows + row]
                    self._store(totals, row, first_row + row, panel * columns, row_sum)
        return ib.get()

    def _prefetch_result(self, first_row: Expr, first_column: Expr) -> None:
        """The rows of a tile lie far apart, where the CPU does not think to fetch them."""
        for row in range(self.counter.rows):
            for column in range(0, self.counter.columns, 16):
                place = self.out[first_row + row, first_column + column]
                self.ib.emit(tir.prefetch(tir.address_of(place)))

    def _run_start(self, row: Expr, plane: Expr, run: Expr) -> Expr:
        window = self.starts[tir.min(row, self.M - 1)]  # a last, partial tile repeats a row
        return plane * self.plane + window.astype("int64") + self.offsets[run].astype("int64")

    def _tile(self, first_row: Expr, panel: Expr) -> Any:
        ib, counter = self.ib, self.counter
        tile = list(itertools.product(range(counter.rows), range(counter.registers)))
        totals = ib.allocate(f"int32x{counter.lanes}", (counter.rows, counter.registers), "totals")
        for place in tile:
            totals[place] = 0
        with (
            ib.for_range(0, self.w_bits, "i") as i,
            ib.for_range(0, self.a_bits, "j") as j,
            ib.for_range(0, self.runs, "run") as run,
            ib.for_range(0, (self.steps - 1) // counter.most_steps + 1, "chunk") as chunk,
        ):
            counts = ib.allocate(counter.totals, totals.shape, "counts")
            for place in tile:
                counts[place] = 0
            starts = [self._run_start(first_row + row, j, run) for row in range(counter.rows)]
            first = chunk * counter.most_steps
            last = tir.min(first + counter.most_steps, self.steps)
            with ib.for_range(first, last, "step") as step:
                for row, n in tile:
                    start = starts[row] + step * counter.depth
                    data = self.data.vload(start, f"uint8x{counter.depth}")
                    parts = [self.weights[i, panel, run, step, n, p] for p in range(counter.parts)]
                    counts[row, n] = counter.add(counts[row, n], data, parts, self.table)
            self._widen(counts, totals, (i + j).astype("int32"))
        return totals

    def _widen(self, counts: Any, totals: Any, shift: Expr) -> None:
        """Go through memory in a loop: unrolled, this would need more registers than there are."""
        ib, counter = self.ib, self.counter
        saved = ib.allocate(counter.totals, totals.shape, "saved")
        for place in itertools.product(range(counter.rows), range(counter.registers)):
            saved[place] = counts[place]
        with ib.for_range(0, counter.rows * counter.registers, "register") as register:
            place = register // counter.registers, register % counter.registers
            totals[place] += saved[place].astype("int32") << (shift & 15)

    def _row_sums(self, first_row: Expr, count: Expr) -> Any:
        """The sum of the values in each window."""
        ib = self.ib
        sums = ib.allocate("int32", (count,), "sums")
        with ib.for_range(0, count, "row") as row:
            total = variable(ib, "total", 0, "uint64")
            with (
                ib.for_range(0, self.a_bits, "j") as j,
                ib.for_range(0, self.runs, "run") as run,
                ib.for_range(0, (self.run_bytes + 7) // 8, "word") as word,
            ):
                start = self._run_start(first_row + row, j, run) + 8 * word
                bits = tir.reinterpret("uint64", self.data.vload(start, "uint8x8"))
                past_the_run = tir.max(8 * (word + 1) - self.run_bytes, 0).astype("uint64")
                total[0] += tir.popcount(bits << 8 * past_the_run) << j.astype("uint64")
            sums[row] = total[0].astype("int32")
        return sums

    def _store(self, totals: Any, row: Expr, m: Expr, first: Expr, row_sum: Expr | None) -> None:
        ib = self.ib
        columns = self.counter.columns

        def copy(count: Expr | int, kind: str) -> None:
            with ib.for_range(0, count, "column", kind=kind) as column:
                value = tir.Load(totals.buffer, (row * columns + column,), flat=True)
                if row_sum is not None:  # a weight w stands for 2 * w - (2**w_bits - 1)
                    value = 2 * value - ((1 << self.w_bits) - 1).astype("int32") * row_sum
                ib.buffer_ptr(self.out)[m, first + column] = value

        with ib.if_scope(first + columns <= self.N):
            copy(columns, "vectorize")
        with ib.else_scope():
            copy(self.N - first, "serial")
