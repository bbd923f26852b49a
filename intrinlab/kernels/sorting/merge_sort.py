"""The kernel behind `sort_scores` and `top_k`, in the builder's IR.

It collects the scores that beat a threshold as records, and sorts them whenever its buffer is
full. It then keeps the best k, and the last of those is the new threshold. A full sort is the
case in which the buffer holds everything.
"""

from __future__ import annotations

from typing import Any

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.loops import set_bits, variable
from intrinlab.kernels.sorting.network import Network
from intrinlab.kernels.sorting.records import Ranking, Record, RecordFormat
from intrinlab.tir import Expr

_SCAN = 32  # scores tested at a time
_ALL = 2**_SCAN - 1
SPARE = 256  # records after the buffer's capacity, for the last scores and for padding


@il.cached
def build_sort(
    ranking: Ranking, is_long: bool, target: il.Target, engine: str
) -> tuple[il.Kernel, RecordFormat]:
    sorter = _Sorter(ranking, RecordFormat.of(ranking, is_long, target), target)
    # The wrapper has checked that k is from 1 to n, and that the buffer has room.
    kernel = il.build(sorter.write(), sorter.args, target, "top_k", engine=engine, checked=False)
    return kernel, sorter.form


class _Sorter:
    def __init__(self, ranking: Ranking, form: RecordFormat, target: il.Target) -> None:
        self.ib = tir.ir_builder.create()
        self.ranking = ranking
        self.form = form
        self.lanes = target.vector_bits // 64
        self.block = self.lanes * (16 if target.vector_registers >= 32 and not form.is_wide else 8)
        self.rows, self.n, self.k, self.size = map(te.size_var, ["rows", "n", "k", "size"])
        self.scores = tir.decl_buffer((self.rows, self.n), ranking.dtype, "scores")
        self.values = tir.decl_buffer((self.rows, self.k), ranking.dtype, "values")
        self.indices = tir.decl_buffer((self.rows, self.k), "int64", "indices")
        # Each merge reads one side, and writes the other.
        self.records = tir.decl_buffer((2, form.fields, self.size), form.dtype, "records")
        self.args = [self.scores, self.values, self.indices, self.records]

    def _load(self, side: Any, start: Any, lanes: int = 1) -> Record:
        dtype = self.records.dtype.with_lanes(lanes)
        return tuple(self.records.vload([side, f, start], dtype) for f in range(self.form.fields))

    def _store(self, side: Any, start: Any, *registers: Any) -> None:
        for number, record in enumerate(registers):
            for f, field in enumerate(record):
                self.ib.emit(self.records.vstore([side, f, start + number * self.lanes], field))

    def _registers(self, side: Any, start: Any, count: int) -> list[Record]:
        loads = (self._load(side, start + i, self.lanes) for i in range(0, count, self.lanes))
        return [tuple(self.ib.let("r", field) for field in load) for load in loads]

    def write(self) -> tir.Stmt:
        ib, form = self.ib, self.form
        key_dtype = self.ranking.key_dtype
        with ib.for_range(0, self.rows, "row") as row:
            count, seen, side = (variable(ib, name, 0) for name in ("count", "seen", "side"))
            threshold = variable(ib, "threshold", 0, key_dtype)
            with ib.while_loop(seen[0] < self.n):
                self._collect(row, seen, count, threshold[0])
                self._sort(count[0], side)
                with ib.if_scope(seen[0] < self.n):
                    with ib.for_range(0, self.k) as i:
                        self._store(0, i, self._load(side[0], i))
                    count[0] = self.k
                    threshold[0] = form.unpack(self._load(0, self.k - 1))[0].astype(key_dtype)
            self._deliver(row, side[0])
        return ib.get()

    def _deliver(self, row: Expr, side: Expr) -> None:
        """Take the scores out of the keys, since fetching them by index would miss the cache."""
        ib = self.ib

        def fetch(place: Expr) -> None:
            index = ib.let("index", self.form.unpack(self._load(side, place))[1])
            ib.buffer_ptr(self.indices)[row, place] = index
            ib.buffer_ptr(self.values)[row, place] = self.scores[row, index]

        with ib.for_range(0, self.k // _SCAN, "vector") as vector:
            keys, indices = self.form.unpack(self._load(side, vector * _SCAN, _SCAN))
            keys = ib.let("keys", keys)
            ib.emit(self.indices.vstore([row, vector * _SCAN], indices))
            ib.emit(self.values.vstore([row, vector * _SCAN], self.ranking.score_of(keys)))
            with set_bits(ib, tir.mask_to_bits(self.ranking.is_shared(keys))) as lane:
                fetch(vector * _SCAN + lane)
        with ib.for_range(self.k // _SCAN * _SCAN, self.k) as place:
            fetch(place)

    def _collect(self, row: Expr, seen: Any, count: Any, threshold: Expr) -> None:
        """Append records until the scores end or the buffer is full. A later tie cannot win."""
        ib = self.ib
        key_of = self.ranking.key_of
        # There is no threshold before the first sort, since every key may be some integer's.
        unopposed = ib.let("unopposed", tir.select(seen[0] == 0, tir.const(_ALL, "uint64"), 0))

        def append(index: Expr, keys: Expr) -> None:
            self._store(0, count[0], self.form.pack(keys, index))
            count[0] += keys.dtype.lanes

        with ib.while_loop((seen[0] + _SCAN <= self.n) & (count[0] < self.size - SPARE)):
            scores = self.scores.vload([row, seen[0]], self.scores.dtype.with_lanes(_SCAN))
            keys = ib.let("keys", key_of(scores))
            better = ib.let("better", tir.mask_to_bits(keys < threshold) | unopposed)
            with ib.if_scope(better == _ALL):
                append(seen[0] + tir.const(list(range(_SCAN)), "int64"), keys)
            with ib.else_scope(), set_bits(ib, better) as lane:
                append(seen[0] + lane, key_of(self.scores[row, seen[0] + lane]))
            seen[0] += _SCAN
        with ib.if_scope(seen[0] + _SCAN > self.n):
            with ib.for_range(seen[0], self.n, "index") as index:
                append(index, key_of(self.scores[row, index]))
            seen[0] = self.n

    def _sort(self, count: Expr, side: Any) -> None:
        """Sort side 0, leaving the result on `side`.

        Two runs are merged as soon as both exist, while they are still in the cache.
        """
        ib, block = self.ib, self.block
        total = ib.let("total", (count + (block - 1)) // block * block)
        with ib.for_range(count, total) as i:
            self._store(0, i, self.form.last)
        with ib.for_range(0, total // block, "block") as number:
            start, end = number * block, (number + 1) * block
            self._store(0, start, *Network(ib, self.form, self._registers(0, start, block)).sort())
            run = variable(ib, "run", block)
            side[0] = 0
            is_due = (end & 2 * run[0] - 1 == 0) | (end == total)
            with ib.while_loop((run[0] < total) & is_due):
                first = ib.let("first", start & -2 * run[0])
                middle = ib.let("middle", tir.min(first + run[0], end))
                self._join(ib.let("side", side[0]), first, middle, end)
                side[0] = 1 - side[0]
                run[0] = 2 * run[0]

    def _join(self, side: Expr, first: Expr, middle: Expr, end: Expr) -> None:
        """Make one run of two, on the other side. If they do not interleave, a copy will do."""
        ib = self.ib

        def precedes(a: Expr, b: Expr) -> Expr:
            return self.form.precedes(self._load(side, a), self._load(side, b))

        def copy(start: Expr, stop: Expr, to: Expr) -> None:
            with ib.for_range(0, (stop - start) // self.block) as i:
                registers = self._registers(side, start + i * self.block, self.block)
                self._store(1 - side, to + i * self.block, *registers)

        are_swapped = ib.let("are_swapped", precedes(end - 1, first))
        with ib.if_scope((middle == end) | precedes(middle - 1, middle) | are_swapped):
            cut = ib.let("cut", tir.select(are_swapped, middle, first))
            copy(cut, end, first)
            copy(first, cut, first + end - cut)
        with ib.else_scope():
            self._merge(side, first, middle, end)

    def _merge(self, side: Expr, first: Expr, middle: Expr, end: Expr) -> None:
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

        hold(self._registers(side, first, step))
        left, right = variable(ib, "left", first + step), variable(ib, "right", middle)
        with ib.for_range(0, (end - first) // step - 1, "step") as turn:
            is_next = form.precedes(self._load(side, left[0]), self._load(side, right[0]))
            from_left = ib.let("from_left", (left[0] < middle) & (is_next | (right[0] == end)))
            incoming = self._registers(side, tir.select(from_left, left[0], right[0]), step)
            left[0] += step * from_left.astype("int64")
            right[0] += step * (~from_left).astype("int64")
            merged = Network(ib, form, recall() + incoming).merge()
            self._store(1 - side, first + turn * step, *merged[: len(half)])
            hold(merged[len(half) :])
        self._store(1 - side, end - step, *recall())
