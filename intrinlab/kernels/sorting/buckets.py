"""The kernel behind `sort_scores` of long rows, in the builder's IR.

Merging a long row would carry it through memory a dozen times. So the keys' range is cut into equal
bins, which are counted, and neighbouring bins join into buckets that fit the cache. One pass deals
the records out to those, and each is then sorted by itself. Threads share every pass.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from intrinlab import tir
from intrinlab.kernels.common.loops import variable
from intrinlab.kernels.sorting.merge_sort import LANES, LARGEST_BLOCK, SCAN, Sorter
from intrinlab.kernels.sorting.ordered import unless_ordered
from intrinlab.tir import Expr
from intrinlab.tir.ir_builder import BufferPtr

_BIN_BITS = 16  # at most
_LEAST_BUCKET = 2048  # records that a bucket may take. One crowded bin can bring it more
_FULL_BUCKETS = 512  # at most, so that the cache holds the line that each is being filled at
_MOST_BUCKETS = 2 * _FULL_BUCKETS + 2  # any two neighbours hold more than a full one
_BUCKETS_PER_TASK = 16


def room_for_buckets(n: int) -> int:
    """How many records it needs: two sides, on which each bucket is padded to whole blocks."""
    buckets = min(2 * n // _LEAST_BUCKET + 2, _MOST_BUCKETS)
    return 2 * LARGEST_BLOCK * (n // LARGEST_BLOCK + buckets)


class _Bins(NamedTuple):
    """Each is `2**shift` keys wide. Distances are unsigned, as a signed one could overflow."""

    lowest: Expr
    shift: Expr
    total: Expr

    def of(self, keys: Expr) -> Expr:
        return ((keys.astype(self.lowest.dtype) - self.lowest) >> self.shift).astype("int32")


class BucketSorter(Sorter):
    """Its caller has checked that k is n, and that n fills a scan."""

    name = "sort"

    def write(self) -> tir.Stmt:
        with self.ib.for_range(0, self.rows, "row") as row, unless_ordered(self, row):
            self._sort_by_buckets(row, self._bins_between(*self._extremes(row)))
        return self.ib.get()

    def _each_vector(self, part: Expr, visit: Callable[[Expr, int], None]) -> None:
        """Call `visit(index, lanes)` for a part of the row: on vectors, and then on the rest."""
        ib = self.ib
        start, stop = (ib.let("edge", self.n * i // self.parts) for i in (part, part + 1))
        with ib.for_range(0, (stop - start) // SCAN, "vector") as vector:
            visit(start + vector * SCAN, SCAN)
        with ib.for_range(stop - (stop - start) % SCAN, stop, "index") as index:
            visit(index, 1)

    def _extremes(self, row: Expr) -> tuple[Expr, Expr]:
        """The lowest key and the highest."""
        ib, dtype = self.ib, self.ranking.key_dtype
        found = ib.allocate(dtype, (self.parts, 2), "found")
        with ib.for_range(0, self.parts, "part", kind="parallel") as part:
            first = ib.let("first", self.keys_at(row, 0, SCAN))
            low, high = (variable(ib, name, first, first.dtype) for name in ("low", "high"))

            def widen(index: Expr, lanes: int) -> None:
                keys = ib.let("keys", self.keys_at(row, index, lanes))
                low[0], high[0] = tir.min(low[0], keys), tir.max(high[0], keys)

            self._each_vector(part, widen)
            found[part, 0], found[part, 1] = tir.reduce_min(low[0]), tir.reduce_max(high[0])
        with ib.for_range(1, self.parts, "part") as part:
            found[0, 0] = tir.min(found[0, 0], found[part, 0])
            found[0, 1] = tir.max(found[0, 1], found[part, 1])
        return found[0, 0], found[0, 1]

    def _bins_between(self, lowest: Expr, highest: Expr) -> _Bins:
        ib, unsigned = self.ib, f"uint{lowest.dtype.bits}"

        def bit_length(x: Expr) -> Expr:
            return 64 - tir.count_leading_zeros(x.astype("uint64")).astype("int64")

        lowest = ib.let("lowest", lowest.astype(unsigned))
        span = ib.let("span", highest.astype(unsigned) - lowest)
        bits = tir.min(bit_length(self.n // 16), _BIN_BITS)
        shift = ib.let("shift", tir.max(bit_length(span) - bits, 0).astype(unsigned))
        return _Bins(lowest, shift, ib.let("bins", (span >> shift).astype("int64") + 1))

    def _sort_by_buckets(self, row: Expr, bins: _Bins) -> None:
        ib = self.ib
        bucket_of = ib.allocate("uint16", (bins.total,), "bucket_of")
        # For each part and bucket: first how many records it has, and then where the next goes.
        cursors = ib.allocate("int64", (self.parts, _MOST_BUCKETS), "cursors")
        buckets = self._join_bins(self._count(row, bins), bins, bucket_of, cursors)
        # Where each bucket starts in the records, and in the result.
        homes, firsts = (ib.allocate("int64", (buckets + 1,), x) for x in ("homes", "firsts"))
        homes[0] = firsts[0] = 0
        with ib.for_range(0, buckets, "bucket") as bucket:
            size = variable(ib, "size", 0)
            with ib.for_range(0, self.parts, "part") as part:
                own = ib.let("own", cursors[part, bucket])
                cursors[part, bucket] = homes[bucket] + size[0]
                size[0] += own
            homes[bucket + 1] = homes[bucket] + (size[0] + (self.block - 1) & -self.block)
            firsts[bucket + 1] = firsts[bucket] + size[0]
        self._deal(row, bins, bucket_of, cursors)
        tasks = (buckets + (_BUCKETS_PER_TASK - 1)) // _BUCKETS_PER_TASK
        with ib.for_range(0, tasks, "task", kind="parallel") as task:
            start = task * _BUCKETS_PER_TASK
            spare = ib.let("spare", self.size // 2 + homes[start])  # which stays in the cache
            with ib.for_range(start, tir.min(start + _BUCKETS_PER_TASK, buckets), "bucket") as i:
                count = ib.let("count", firsts[i + 1] - firsts[i])
                side = self._sort_bucket(ib.let("home", homes[i]), spare, count)
                self.deliver(side, count, row, ib.let("first", firsts[i]))

    def _sort_bucket(self, home: Expr, spare: Expr, count: Expr) -> Expr:
        """Dealing keeps the order, so a bucket of ties, however large, is sorted already."""
        ib = self.ib
        side = variable(ib, "side", home)
        with ib.for_range(home + 1, home + count, "place") as place:
            is_misplaced = self.form.precedes(self.load(place), self.load(place - 1))
            with ib.if_scope(is_misplaced):
                side[0] = self.sort(home, spare, count)
                ib.break_loop()
        return ib.let("side", side[0])

    def _count(self, row: Expr, bins: _Bins) -> BufferPtr:
        """How many keys each part has in each bin."""
        ib = self.ib
        counts = ib.allocate("int64" if self.form.is_wide else "int32", (self.parts, bins.total))
        with ib.for_range(0, self.parts, "part", kind="parallel") as part:
            with ib.for_range(0, bins.total, kind="vectorize") as i:
                counts[part, i] = 0

            def count(index: Expr, lanes: int) -> None:
                found = self._in_memory(bins.of(self.keys_at(row, index, lanes)))
                with ib.for_range(0, lanes, "lane") as lane:
                    counts[part, ib.let("bin", found[lane])] += 1

            self._each_vector(part, count)
        return counts

    def _join_bins(
        self, counts: BufferPtr, bins: _Bins, bucket_of: BufferPtr, sizes: BufferPtr
    ) -> Expr:
        """Fill each bucket until the next bin does not fit. Return how many there are."""
        ib = self.ib
        capacity = ib.let("capacity", tir.max(self.n // _FULL_BUCKETS + 1, _LEAST_BUCKET))
        with ib.for_range(0, self.parts * _MOST_BUCKETS, kind="vectorize") as i:
            sizes[i] = 0
        bucket, filled = variable(ib, "bucket", 0), variable(ib, "filled", 0)
        with ib.for_range(0, bins.total, "bin") as each:
            total = variable(ib, "total", 0)
            with ib.for_range(0, self.parts, "part") as part:
                total[0] += counts[part, each]
            with ib.if_scope(total[0] > 0):
                with ib.if_scope((filled[0] > 0) & (filled[0] + total[0] > capacity)):
                    bucket[0] += 1
                    filled[0] = 0
                filled[0] += total[0]
                bucket_of[each] = bucket[0].astype("uint16")
                with ib.for_range(0, self.parts, "part") as part:
                    sizes[part, bucket[0]] += counts[part, each]
        return ib.let("buckets", bucket[0] + 1)

    def _deal(self, row: Expr, bins: _Bins, bucket_of: BufferPtr, cursors: BufferPtr) -> None:
        ib = self.ib
        with ib.for_range(0, self.parts, "part", kind="parallel") as part:

            def deal(index: Expr, lanes: int) -> None:
                keys = ib.let("keys", self.keys_at(row, index, lanes))
                found = self._in_memory(bins.of(keys))
                record = self.form.pack(keys, index + LANES if lanes > 1 else index)
                fields = [self._in_memory(field) for field in record]
                with ib.for_range(0, lanes, "lane") as lane:
                    bucket = ib.let("bucket", bucket_of[found[lane]].astype("int64"))
                    place = ib.let("place", cursors[part, bucket])
                    cursors[part, bucket] = place + 1
                    self.store(place, [field[lane] for field in fields])
                    for f in range(self.form.fields):  # no CPU follows so many streams by itself
                        ib.emit(tir.prefetch(tir.address_of(self.records[f, place + 8]), rw=1))

            self._each_vector(part, deal)

    def _in_memory(self, vector: Expr) -> BufferPtr:
        """A vector's lanes, where a loop can index them."""
        array = self.ib.allocate(vector.dtype.scalar, (vector.dtype.lanes,), "lanes")
        self.ib.emit(array.buffer.vstore([0], vector))
        return array
