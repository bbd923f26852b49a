"""A block sorts a tile of records in shared memory, by merging.

To merge two runs in parallel, each thread searches for where its own few results begin in both of
them, and merges on from there. No two records are equal, so the order of ties takes no care.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from intrinlab import tir
from intrinlab.kernels.common.loops import variable
from intrinlab.kernels.sorting.records import Record, RecordFormat
from intrinlab.tir import Expr
from intrinlab.tir.ir_builder import IRBuilder


class Records:
    """An array of records, with a plane for each field. In registers, it has the shape ()."""

    def __init__(
        self, ib: IRBuilder, form: RecordFormat, shape: tuple[Any, ...], name: str, scope: str
    ) -> None:
        self.fields = range(form.fields)
        self.planes = ib.allocate(form.dtype, (form.fields, *shape), name, scope)

    def __getitem__(self, index: Any) -> Record:
        index = index if isinstance(index, tuple) else (index,)
        return tuple(self.planes[field, *index] for field in self.fields)

    def __setitem__(self, index: Any, record: Any) -> None:
        index = index if isinstance(index, tuple) else (index,)
        for field, value in zip(self.fields, record, strict=True):
            self.planes[field, *index] = value


def named(ib: IRBuilder, record: Record) -> Record:
    return tuple(ib.let("r", field) for field in record)


def choose(condition: Expr, yes: Any, no: Any) -> Record:
    return tuple(tir.select(condition, *pair) for pair in zip(yes, no, strict=True))


def records_of_a_thread(form: RecordFormat) -> int:
    """An odd number, so that the threads of a warp start in different banks of shared memory."""
    return 7 if form.is_wide else 9


class Tile(Records):
    def __init__(self, ib: IRBuilder, form: RecordFormat, thread: Expr, threads: int) -> None:
        self.ib, self.form = ib, form
        self.thread, self.threads = thread, threads
        self.items = records_of_a_thread(form)
        self.size = threads * self.items
        self.own = thread.astype("int32") * self.items  # where this thread's results go
        super().__init__(ib, form, (self.size,), "tile", "shared")
        self.held = Records(ib, form, (self.items,), "held", "local")

    @contextlib.contextmanager
    def places(self) -> Iterator[Expr]:
        """Loop over the tile so that a warp's accesses are adjacent."""
        with self.ib.for_range(0, self.items, "item") as item:
            yield item * self.threads + self.thread

    def fill(self, record_at: Callable[[Expr], Record]) -> None:
        """All of a thread's loads start before it waits for the first."""
        with self.ib.for_range(0, self.items, "item") as item:
            self.held[item] = record_at(item * self.threads + self.thread)
        self._put(self.thread, self.threads)

    def sort(self, count: Any) -> None:
        """Sort the tile, which holds only padding after its first `count` records."""
        ib, held = self.ib, self.held
        with ib.for_range(0, self.items, "item") as item:
            held[item] = self[self.own + item]
        # Odd and even neighbours trade places by turns.
        with ib.for_range(0, self.items, "turn") as turn, ib.for_range(0, self.items // 2) as pair:
            i = 2 * pair + turn % 2
            a, b = named(ib, held[i]), named(ib, held[i + 1])
            in_order = ib.let("in_order", self.form.precedes(a, b))
            held[i], held[i + 1] = choose(in_order, a, b), choose(in_order, b, a)
        self._put(self.own, 1)
        width = variable(ib, "width", 1, "int32")  # the threads that hold one run
        with ib.while_loop(width[0] * self.items < count):
            first = ib.let("first", (self.thread.astype("int32") & -2 * width[0]) * self.items)
            run = ib.let("run", width[0] * self.items)
            self.merge(first, first + run, first + 2 * run)
            width[0] *= 2

    def merge(self, first: Any, middle: Any, end: Any) -> None:
        """Make one run of the two between `first` and `end`, where this thread's places lie."""
        ib = self.ib
        with ib.new_scope():
            left = variable(ib, "left", self._cut(first, middle, end), "int32")
            right = variable(ib, "right", middle + self.own - left[0], "int32")
            heads = Records(ib, self.form, (2,), "heads", "local")
            heads[0], heads[1] = self._clamped(left[0]), self._clamped(right[0])
            with ib.for_range(0, self.items, "item") as item:
                is_next = (right[0] == end) | self.form.precedes(heads[0], heads[1])
                from_left = ib.let("from_left", (left[0] < middle) & is_next)
                self.held[item] = choose(from_left, heads[0], heads[1])
                left[0] += from_left.astype("int32")
                right[0] += (~from_left).astype("int32")
                new = named(ib, self._clamped(tir.select(from_left, left[0], right[0])))
                heads[0] = choose(from_left, new, heads[0])
                heads[1] = choose(from_left, heads[1], new)
        ib.emit(tir.barrier())
        self._put(self.own, 1)

    def _clamped(self, place: Expr) -> Record:
        return self[tir.min(place, self.size - 1)]

    def _cut(self, first: Any, middle: Any, end: Any) -> Expr:
        """How far into the left run the results before this thread's reach, by halving."""
        ib = self.ib
        low = variable(ib, "low", tir.max(first, self.own - (end - middle)), "int32")
        high = variable(ib, "high", tir.min(self.own, middle), "int32")
        with ib.while_loop(low[0] < high[0]):
            probe = ib.let("probe", low[0] + high[0] >> 1)
            rival = self[middle + self.own - 1 - probe]
            is_before = ib.let("is_before", self.form.precedes(self[probe], rival))
            low[0] = tir.select(is_before, probe + 1, low[0])
            high[0] = tir.select(is_before, high[0], probe)
        return low[0]

    def _put(self, first: Expr, step: int) -> None:
        with self.ib.for_range(0, self.items, "item") as item:
            self[first + item * step] = self.held[item]
        self.ib.emit(tir.barrier())
