"""`sort_scores` and `top_k` on a GPU: a merge sort, and a selection that sorts only a few.

The scores are `(outer, n, inner)`, and a row is the `n` that share an outer and an inner index.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.loops import argument, variable
from intrinlab.kernels.common.placement import empty_beside
from intrinlab.kernels.gpu.threads import THREADS, WARP, ballot, ceil_div, launch
from intrinlab.kernels.gpu.tile_sort import Records, Tile, choose, named, records_of_a_thread
from intrinlab.kernels.sorting.records import INDEX_BITS, Ranking, Record, RecordFormat
from intrinlab.tir import Expr

_COLUMNS = 16  # the groups that one block scans
_IN_FLIGHT = 8  # the loads that a thread starts before it waits for one


def best_on_gpu(
    scores: Any, k: int, axis: int, ranking: Ranking, target: il.Target, engine: str
) -> tuple[Any, Any]:
    """`top_k`, for arguments that have been checked."""
    before, n, after = scores.shape[:axis], scores.shape[axis], scores.shape[axis + 1 :]
    values = empty_beside(scores, (*before, k, *after), scores.dtype)
    indices = empty_beside(scores, values.shape, np.int64)
    if values.size:
        is_long = n > 2**INDEX_BITS
        form = RecordFormat.of(ranking, is_long, target)
        threads = WARP if n <= WARP * records_of_a_thread(form) else THREADS
        size = threads * records_of_a_thread(form)
        selects = 2 * k <= size < n and not is_long
        kernel = _build(ranking, form, threads, selects, target, engine)
        outer, inner = math.prod(before), math.prod(after)
        arrays = (x.reshape(outer, -1, inner) for x in (scores, values, indices))
        kernel(*arrays, (ceil_div(n, size) - 1).bit_length())
    return values, indices


@il.cached
def _build(
    ranking: Ranking,
    form: RecordFormat,
    threads: int,
    selects: bool,
    target: il.Target,
    engine: str,
) -> il.Kernel:
    sorter = _Sorter(ranking, form, threads)
    body, name = (sorter.select(), "top_k") if selects else (sorter.sort(), "sort_scores")
    # The wrapper has checked that k is from 1 to n, and has counted the levels.
    return il.build(body, [*sorter.args, sorter.levels], target, name, engine=engine, checked=False)


class _Row(NamedTuple):
    number: Expr
    outer: Expr
    inner: Expr

    def at(self, place: Expr) -> tuple[Expr, Expr, Expr]:
        return self.outer, place, self.inner


class _Sorter:
    def __init__(self, ranking: Ranking, form: RecordFormat, threads: int) -> None:
        self.ib = ib = tir.ir_builder.create()
        self.ranking, self.form, self.threads = ranking, form, threads
        self.size = threads * records_of_a_thread(form)  # of a tile
        self.padding = tuple(tir.const(field, form.dtype) for field in form.last)
        outer, self.n, self.k, self.inner = map(te.size_var, ["outer", "n", "k", "inner"])
        self.rows = outer * self.inner
        self.levels = te.size_var("levels")  # of merging, until the tiles are one run
        self.args: list[tir.Buffer] = []
        self.scores = argument(ib, self.args, "scores", (outer, self.n, self.inner), ranking.dtype)
        self.values = argument(ib, self.args, "values", (outer, self.k, self.inner), ranking.dtype)
        self.indices = argument(ib, self.args, "indices", self.values.shape, "int64")

    def _row(self, number: Expr) -> _Row:
        """A GPU has no instruction to divide, so each thread does it only here."""
        number = self.ib.let("row", number)
        outer = self.ib.let("outer", number // self.inner)
        return _Row(number, outer, self.ib.let("inner", number - outer * self.inner))

    def _read(self, row: _Row, index: Expr) -> Record:
        """The record of a score, or padding past the end. With no branch, loads can overlap."""
        score = self.ib.let("score", self.scores[row.at(tir.min(index, self.n - 1))])
        record = self.form.pack(self.ranking.key_of(score), index)
        return choose(index < self.n, record, self.padding)

    @contextlib.contextmanager
    def _several(self, row: _Row, first: Expr, step: int) -> Iterator[Record]:
        """Loop over the records of a few scores, which are all loaded before the first turn."""
        loaded = Records(self.ib, self.form, (_IN_FLIGHT,), "loaded", "local")
        with self.ib.for_range(0, _IN_FLIGHT) as i:
            loaded[i] = self._read(row, first + i * step)
        with self.ib.for_range(0, _IN_FLIGHT) as i:
            yield loaded[i]

    def _deliver(self, row: _Row, tile: Tile, first: Any) -> None:
        """Write a sorted tile to the results, from the place `first` on."""
        ranking = self.ranking
        with tile.places() as place, self.ib.if_scope(first + place < self.k):
            key, index = named(self.ib, self.form.unpack(tile[place]))
            original = self.scores[row.at(index)]
            score = tir.if_then_else(ranking.is_shared(key), original, ranking.score_of(key))
            self.values[row.at(first + place)] = score
            self.indices[row.at(first + place)] = index

    def sort(self) -> tir.Stmt:
        """One launch sorts each tile, and one for each level merges the runs in pairs."""
        ib, size, levels = self.ib, self.size, self.levels
        tiles = ceil_div(self.n, size)
        # Each level reads one side, and writes the other.
        runs = Records(
            ib, self.form, (tir.min(levels, 2), self.rows, tiles * size), "runs", "global"
        )

        def hand_on(row: _Row, tile: Tile, first: Expr, level: Any) -> None:
            with ib.if_scope(level == levels):
                self._deliver(row, tile, first)
            with ib.else_scope(), tile.places() as place:
                runs[level % 2, row.number, first + place] = tile[place]

        with launch(ib, self.rows * tiles, self.threads) as (block, thread):
            row = self._row(block // tiles)
            first = ib.let("first", block % tiles * size)
            tile = Tile(ib, self.form, thread, self.threads)
            tile.fill(lambda place: self._read(row, first + place))
            tile.sort(tir.min(self.n, size))
            hand_on(row, tile, first, 0)
        if self.threads == WARP:  # the rows are short
            return ib.get()
        with ib.for_range(0, levels, "level") as level:
            wanted = tir.select(level + 1 == levels, ceil_div(self.k, size), tiles)
            with launch(ib, self.rows * wanted, self.threads) as (block, thread):
                row = self._row(block // wanted)
                first = ib.let("first", block % wanted * size)
                tile = Tile(ib, self.form, thread, self.threads)
                self._merge(tile, runs, (level % 2, row.number), first, level)
                hand_on(row, tile, first, level + 1)
        return ib.get()

    def _merge(self, tile: Tile, runs: Records, source: Any, first: Expr, level: Expr) -> None:
        """Fill the tile with the records that lie from `first` on, once two runs are merged.

        One warp finds where they begin in the left run, and another where they end. Each tries 32
        places at a time, since every step waits for the device's memory.
        """
        ib, size = self.ib, self.size
        total = runs.planes.shape[-1]
        run = ib.let("run", size << level)
        start = ib.let("start", (first // size >> level + 1) * 2 * run)
        middle = ib.let("middle", tir.min(start + run, total))
        end = ib.let("end", tir.min(middle + run, total))
        warp, lane = tile.thread // WARP, tile.thread % WARP
        edge = first + warp * size
        low = variable(ib, "low", tir.max(start, edge - (end - middle)))
        span = variable(ib, "span", run)
        with ib.while_loop(span[0] > 0):
            span[0] //= WARP
            probe = ib.let("probe", low[0] + (lane + 1) * (span[0] + 1) - 1)
            is_before = self.form.precedes(
                runs[*source, probe], runs[*source, middle + edge - 1 - probe]
            )
            is_inside = (warp < 2) & (probe < tir.min(edge, middle))
            passed = ballot(ib, ib.let("is_before", tir.if_then_else(is_inside, is_before, False)))
            low[0] += tir.popcount(passed).astype("int64") * (span[0] + 1)
        cuts = ib.allocate("int64", (2,), "cuts", scope="shared")
        with ib.if_scope((warp < 2) & (lane == 0)):
            cuts[warp] = low[0]
        ib.emit(tir.barrier())
        left, lefts = ib.let("left", cuts[0]), ib.let("lefts", cuts[1] - cuts[0])
        right = middle + first - left
        tile.fill(lambda i: runs[*source, tir.select(i < lefts, left, right - lefts) + i])
        tile.merge(0, lefts.astype("int32"), size)

    def select(self) -> tir.Stmt:
        """Deal a row out to as many groups as a tile holds, and find the best of each.

        The k-th best of those is a bound, since k scores are at least as good. Only k groups can
        hold a score that reaches it, and usually few more than k scores do. One block sorts those.
        """
        ib, size, rows = self.ib, self.size, self.rows
        bests = Records(ib, self.form, (rows, size), "bests", "global")
        bounds = Records(ib, self.form, (rows,), "bounds", "global")
        found = Records(ib, self.form, (rows, self.k * ceil_div(self.n, size)), "found", "global")
        counts = ib.allocate("int32", (rows,), "counts", "global")
        self._find_bests(bests)
        with launch(ib, rows, self.threads) as (block, thread):
            tile = Tile(ib, self.form, thread, self.threads)
            tile.fill(lambda place: bests[block, place])
            tile.sort(size)
            with ib.if_scope(thread == 0):
                bounds[block] = tile[self.k - 1]
                counts[block] = 0
        stretch = self.threads * _IN_FLIGHT
        stretches = ceil_div(self.n, stretch)
        with launch(ib, rows * stretches, self.threads) as (block, thread):
            row = self._row(block // stretches)
            first = block % stretches * stretch + thread
            bound = named(ib, bounds[row.number])
            with (
                self._several(row, first, self.threads) as record,
                ib.if_scope(~self.form.precedes(bound, record)),
            ):
                place = ib.let("place", tir.atomic_add(tir.address_of(counts[row.number]), 1))
                found[row.number, place] = record
        self._sort_found(found, counts)
        return ib.get()

    def _find_bests(self, bests: Records) -> None:
        """A score's group is its index modulo their number. Several threads share each group."""
        ib, size = self.ib, self.size
        sharers, blocks = self.threads // _COLUMNS, size // _COLUMNS
        with launch(ib, self.rows * blocks, self.threads) as (block, thread):
            row = self._row(block // blocks)
            group = block % blocks * _COLUMNS + thread % _COLUMNS
            best = Records(ib, self.form, (), "best", "local")
            best[()] = self.padding

            def offer(record: Record) -> None:
                best[()] = named(ib, choose(self.form.precedes(record, best[()]), record, best[()]))

            with ib.for_range(0, ceil_div(self.n, _IN_FLIGHT * sharers * size), "turn") as turn:
                first = (turn * _IN_FLIGHT * sharers + thread // _COLUMNS) * size + group
                with self._several(row, first, sharers * size) as record:
                    offer(record)
            each = Records(ib, self.form, (self.threads,), "each", "shared")
            each[thread] = best[()]
            ib.emit(tir.barrier())
            with ib.if_scope(thread < _COLUMNS):
                with ib.for_range(1, sharers, "sharer") as sharer:
                    offer(each[sharer * _COLUMNS + thread])
                bests[row.number, group] = best[()]

    def _sort_found(self, found: Records, counts: Any) -> None:
        """If they overflow a tile, its best k stay, and the next ones take the others' places."""
        ib = self.ib
        with launch(ib, self.rows, self.threads) as (row, thread):
            tile = Tile(ib, self.form, thread, self.threads)
            count = ib.let("count", counts[row].astype("int64"))
            seen = variable(ib, "seen", 0)
            with ib.while_loop(seen[0] < count):
                kept = ib.let("kept", tir.min(seen[0], self.k))
                filled = ib.let("filled", tir.min(kept + count - seen[0], self.size))
                with tile.places() as place, ib.if_scope(place >= kept):
                    record = found[row, tir.min(seen[0] + place - kept, count - 1)]
                    tile[place] = choose(place < filled, record, self.padding)
                ib.emit(tir.barrier())
                tile.sort(filled)
                seen[0] += filled - kept
            self._deliver(self._row(row), tile, 0)
