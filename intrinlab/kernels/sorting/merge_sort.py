"""What the sorting kernels share, in the builder's IR: a merge sort of records, and its delivery.

`selection.py` and `buckets.py` bring it the records.
"""

from __future__ import annotations

from typing import Any

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.loops import set_bits, variable
from intrinlab.kernels.sorting.network import Network
from intrinlab.kernels.sorting.records import Ranking, Record, RecordFormat
from intrinlab.tir import Expr

SCAN = 32  # scores handled at a time
LANES = tir.const(list(range(SCAN)), "int64")
LARGEST_BLOCK = 128  # records that a network sorts at once


class Sorter:
    """A `side` is a place in `records`. Each merge reads one side, and writes the other."""

    name: str  # the kernel's

    def __init__(self, ranking: Ranking, is_long: bool, target: il.Target) -> None:
        self.ib = tir.ir_builder.create()
        self.ranking = ranking
        self.form = form = RecordFormat.of(ranking, is_long, target)
        self.lanes = target.vector_bits // 64
        self.block = self.lanes * (16 if target.vector_registers >= 32 and not form.is_wide else 8)
        self.rows, self.n, self.k, self.size = map(te.size_var, ["rows", "n", "k", "size"])
        self.scores = tir.decl_buffer((self.rows, self.n), ranking.dtype, "scores")
        self.values = tir.decl_buffer((self.rows, self.k), ranking.dtype, "values")
        self.indices = tir.decl_buffer((self.rows, self.k), "int64", "indices")
        self.records = tir.decl_buffer((form.fields, self.size), form.dtype, "records")
        self.parts = te.size_var("parts")  # one for each thread that is worth using
        self.args = [self.scores, self.values, self.indices, self.records, self.parts]

    def write(self) -> tir.Stmt:
        raise NotImplementedError

    def scores_at(self, row: Expr, index: Any, lanes: int = 1) -> Expr:
        return self.scores.vload([row, index], self.scores.dtype.with_lanes(lanes))

    def keys_at(self, row: Expr, index: Any, lanes: int = 1) -> Expr:
        return self.ranking.key_of(self.scores_at(row, index, lanes))

    def put(self, row: Expr, place: Any, scores: Expr, indices: Expr) -> None:
        """Write to the results."""
        self.ib.emit(self.values.vstore([row, place], scores))
        self.ib.emit(self.indices.vstore([row, place], indices))

    def load(self, place: Any, lanes: int = 1) -> Record:
        dtype = self.records.dtype.with_lanes(lanes)
        return tuple(self.records.vload([f, place], dtype) for f in range(self.form.fields))

    def store(self, place: Any, *registers: Any) -> None:
        for number, record in enumerate(registers):
            for f, field in enumerate(record):
                self.ib.emit(self.records.vstore([f, place + number * self.lanes], field))

    def _registers(self, place: Any, count: int) -> list[Record]:
        loads = (self.load(place + i, self.lanes) for i in range(0, count, self.lanes))
        return [tuple(self.ib.let("r", field) for field in load) for load in loads]

    def deliver(self, side: Expr, count: Expr, row: Expr, first: Expr | int) -> None:
        """Take the scores out of the keys, since fetching them by index would miss the cache."""
        ib = self.ib

        def fetch(i: Expr) -> None:
            index = ib.let("index", self.form.unpack(self.load(side + i))[1])
            self.put(row, first + i, self.scores_at(row, index), index)

        with ib.for_range(0, count // SCAN, "vector") as vector:
            keys, indices = self.form.unpack(self.load(side + vector * SCAN, SCAN))
            keys = ib.let("keys", keys)
            self.put(row, first + vector * SCAN, self.ranking.score_of(keys), indices)
            with set_bits(ib, tir.mask_to_bits(self.ranking.is_shared(keys))) as lane:
                fetch(vector * SCAN + lane)
        with ib.for_range(count // SCAN * SCAN, count) as i:
            fetch(i)

    def sort(self, home: Expr, spare: Expr, count: Expr) -> Expr:
        """Sort the records at `home`, and return the side that they end on.

        Both sides need room for whole blocks. Two runs are merged as soon as both exist, while they
        are still in the cache.
        """
        ib, block = self.ib, self.block
        total = ib.let("total", (count + (block - 1)) // block * block)
        side = variable(ib, "side", home)
        with ib.for_range(count, total) as i:
            self.store(home + i, self.form.last)
        with ib.for_range(0, total // block, "block") as number:
            start, end = number * block, (number + 1) * block
            network = Network(ib, self.form, self._registers(home + start, block))
            self.store(home + start, *network.sort())
            run = variable(ib, "run", block)
            side[0] = home
            is_due = (end & 2 * run[0] - 1 == 0) | (end == total)
            with ib.while_loop((run[0] < total) & is_due):
                first = ib.let("first", start & -2 * run[0])
                middle = tir.min(first + run[0], end)
                other = ib.let("other", home + spare - side[0])
                places = side[0] + first, side[0] + middle, side[0] + end, other + first
                self._join(*map(ib.let, ("first", "middle", "end", "to"), places))
                side[0] = other
                run[0] = 2 * run[0]
        return ib.let("side", side[0])

    def _join(self, first: Expr, middle: Expr, end: Expr, to: Expr) -> None:
        """Make one run of two, at `to`. If they do not interleave, a copy will do."""
        ib = self.ib

        def precedes(a: Expr, b: Expr) -> Expr:
            return self.form.precedes(self.load(a), self.load(b))

        def copy(start: Expr, stop: Expr, to: Expr) -> None:
            with ib.for_range(0, (stop - start) // self.block) as i:
                self.store(
                    to + i * self.block, *self._registers(start + i * self.block, self.block)
                )

        are_swapped = ib.let("are_swapped", precedes(end - 1, first))
        are_in_order = precedes(middle - 1, tir.min(middle, end - 1))
        with ib.if_scope((middle == end) | are_in_order | are_swapped):
            cut = ib.let("cut", tir.select(are_swapped, middle, first))
            copy(cut, end, to)
            copy(first, cut, to + end - cut)
        with ib.else_scope():
            self._merge(first, middle, end, to)

    def _merge(self, first: Expr, middle: Expr, end: Expr, to: Expr) -> None:
        """Each step merges what is held with the next records, and holds the larger half.

        So there is one choice between the runs for a whole step, not one for every record.
        """
        ib, form = self.ib, self.form
        step = self.block // 2
        half = range(step // self.lanes)
        held = ib.allocate(f"{form.dtype}x{self.lanes}", (len(half), form.fields), "held")

        def hold(registers: list[Record]) -> None:
            for i in half:
                for f, field in enumerate(registers[i]):
                    held[i, f] = field

        def recall() -> list[Record]:
            return [tuple(ib.let("r", held[i, f]) for f in range(form.fields)) for i in half]

        hold(self._registers(first, step))
        left, right = variable(ib, "left", first + step), variable(ib, "right", middle)
        with ib.for_range(0, (end - first) // step - 1, "step") as turn:
            rival = self.load(tir.min(right[0], end - 1))  # what follows may be another thread's
            is_next = form.precedes(self.load(left[0]), rival)
            from_left = ib.let("from_left", (left[0] < middle) & (is_next | (right[0] == end)))
            incoming = self._registers(tir.select(from_left, left[0], right[0]), step)
            left[0] += step * from_left.astype("int64")
            right[0] += step * (~from_left).astype("int64")
            merged = Network(ib, form, recall() + incoming).merge()
            self.store(to + turn * step, *merged[: len(half)])
            hold(merged[len(half) :])
        self.store(to + end - first - step, *recall())


@il.cached
def build_sorter(
    kind: type[Sorter], ranking: Ranking, is_long: bool, target: il.Target, engine: str
) -> tuple[il.Kernel, RecordFormat]:
    sorter = kind(ranking, is_long, target)
    # The wrapper has checked the sizes, and that the buffer has room.
    kernel = il.build(sorter.write(), sorter.args, target, kind.name, engine=engine, checked=False)
    return kernel, sorter.form
