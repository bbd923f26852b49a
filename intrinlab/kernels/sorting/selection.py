"""The kernel behind `top_k`, and `sort_scores` of short rows, in the builder's IR.

It collects the scores that reach a threshold as records, and sorts them whenever its buffer is
full. It then keeps the best k, and the last of those sets the new threshold. A full sort is the
case in which the buffer holds everything.
"""

from __future__ import annotations

from intrinlab import tir
from intrinlab.kernels.common.loops import set_bits, variable
from intrinlab.kernels.sorting.merge_sort import LANES, LARGEST_BLOCK, SCAN, Sorter
from intrinlab.kernels.sorting.ordered import unless_ordered
from intrinlab.tir import Expr
from intrinlab.tir.ir_builder import BufferPtr

_LEAST_CAPACITY = 2048 - SCAN  # with one more scan, the records still fill a power of two
_SPARE = 2 * LARGEST_BLOCK  # after the buffer's capacity, for the last scores and for padding


def room_to_select(n: int, k: int) -> int:
    """How many records each part needs: two sides, of whole cache lines."""
    capacity = min(n, max(4 * k, _LEAST_CAPACITY))
    return 2 * (-(-capacity // 8) * 8 + _SPARE)


class Selector(Sorter):
    """Its caller has checked that k is from 1 to n."""

    name = "top_k"

    def write(self) -> tir.Stmt:
        ib, rows, parts = self.ib, self.rows, self.parts
        room = ib.let("room", self.size // (2 * parts))
        with (
            ib.for_range(0, parts, "part", kind="parallel") as part,
            ib.for_range(rows * part // parts, rows * (part + 1) // parts, "row") as row,
            unless_ordered(self, row),
        ):
            self._select(row, ib.let("home", 2 * part * room), room)
        return ib.get()

    def _select(self, row: Expr, home: Expr, room: Expr) -> None:
        ib, key_dtype = self.ib, self.ranking.key_dtype
        count, seen = variable(ib, "count", 0), variable(ib, "seen", 0)
        threshold = self._first_threshold(row)
        with ib.while_loop(seen[0] < self.n):
            self._collect(row, seen, threshold[0], home, count, room - _SPARE)
            side = self.sort(home, home + room, count[0])
            worst = ib.let("worst", self.form.unpack(self.load(side + self.k - 1))[0])
            is_unbeatable = worst == key_dtype.limits[0]
            with ib.if_scope((seen[0] == self.n) | is_unbeatable):
                self.deliver(side, self.k, row, 0)
                ib.break_loop()
            with ib.for_range(0, self.k) as i:
                self.store(home + i, self.load(side + i))
            count[0] = self.k
            threshold[0] = (worst - 1).astype(key_dtype)  # a later tie cannot win

    def _first_threshold(self, row: Expr) -> BufferPtr:
        """The worst of the last k scores. Without it, scores that rise would all be collected."""
        ib, key_dtype = self.ib, self.ranking.key_dtype
        threshold = variable(ib, "threshold", key_dtype.limits[1], key_dtype)
        with ib.if_scope(self.k < self.n):
            threshold[0] = key_dtype.limits[0]
            with ib.for_range(self.n - self.k, self.n, "index") as index:
                threshold[0] = tir.max(threshold[0], self.keys_at(row, index))
        return threshold

    def _collect(
        self,
        row: Expr,
        seen: BufferPtr,
        threshold: Expr,
        home: Expr,
        count: BufferPtr,
        capacity: Expr,
    ) -> None:
        """Append records until the scores end or the buffer is full."""
        ib = self.ib

        def append(index: Expr, keys: Expr) -> None:
            self.store(home + count[0], self.form.pack(keys, index))
            count[0] += keys.dtype.lanes

        with ib.while_loop((seen[0] + SCAN <= self.n) & (count[0] < capacity)):
            keys = ib.let("keys", self.keys_at(row, seen[0], SCAN))
            better = ib.let("better", tir.mask_to_bits(keys <= threshold))
            with ib.if_scope(better == 2**SCAN - 1):
                append(seen[0] + LANES, keys)
            with ib.else_scope(), set_bits(ib, better) as lane:
                append(seen[0] + lane, self.keys_at(row, seen[0] + lane))
            seen[0] += SCAN
        with ib.if_scope(seen[0] + SCAN > self.n):
            with ib.for_range(seen[0], self.n, "index") as index:
                append(index, self.keys_at(row, index))
            seen[0] = self.n
