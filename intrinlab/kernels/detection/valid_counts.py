"""Moves the boxes that are worth looking at to the front, and counts them. In the builder's IR."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice, check_integer, check_number
from intrinlab.kernels.common.arguments import as_floats, checked_target
from intrinlab.kernels.common.loops import argument, variable, where
from intrinlab.tir import Expr

_SCAN_THREADS = 64
_SHORT_ROW = 16  # fields
_PART = 16  # fields loaded at a time


class _Compactor:
    def __init__(self, dtype: str, fields: int, id_index: int, score_index: int) -> None:
        self.ib = tir.ir_builder.create()
        self.batch, self.n = te.size_var("batch"), te.size_var("n")
        self.fields, self.id_index, self.score_index = fields, id_index, score_index
        self.args: list[tir.Buffer] = []
        self.data = argument(self.ib, self.args, "data", (self.batch, self.n, fields), dtype)
        self.threshold = argument(self.ib, self.args, "threshold", (1,), dtype)
        self.count = argument(self.ib, self.args, "count", (self.batch,), "int32")
        self.boxes = argument(self.ib, self.args, "boxes", self.data.shape, dtype)
        self.indices = argument(self.ib, self.args, "indices", (self.batch, self.n), "int32")

    def _is_valid(self, b: Expr, i: Expr) -> Expr:
        is_valid = self._field(b, i, self.score_index) > self.threshold[0]
        return is_valid if self.id_index < 0 else is_valid & (self._field(b, i, self.id_index) >= 0)

    def _field(self, b: Expr, i: Expr, field: int) -> Expr:
        """Of a vector of short rows, it is quicker to load all and shuffle than to gather."""
        if not isinstance(i, tir.Ramp) or self.fields > _SHORT_ROW:
            return self.data[b, i, field]
        start = (b * self.n + i.base) * self.fields
        parts = range(0, i.lanes * self.fields, _PART)
        everything = tuple(self.data[tir.Ramp(start + x, i.stride, _PART)] for x in parts)
        return tir.Shuffle(everything, tuple(range(field, i.lanes * self.fields, self.fields)))

    def _copy_row(self, b: Expr, to: Expr, source: Expr) -> None:
        kind = "unroll" if self.fields <= _SHORT_ROW else "serial"
        with self.ib.for_range(0, self.fields, "field", kind=kind) as field:
            self.boxes[b, to, field] = self.data[b, source, field]

    def fused(self) -> tir.Stmt:
        """One pass for a CPU: find the valid rows, copy them, and fill the rest."""
        ib, n = self.ib, self.n
        with ib.for_range(0, self.batch, "b") as b:
            found = variable(ib, "found", 0)
            with where(ib, n, lambda i: self._is_valid(b, i)) as i:
                self.indices[b, found[0]] = i.astype("int32")
                self._copy_row(b, found[0], i)
                found[0] += 1
            count = ib.let("count", found[0])
            self.count[b] = count.astype("int32")
            for array, width in ((self.indices, 1), (self.boxes, self.fields)):
                start, stop = (b * n + count) * width, (b + 1) * n * width
                with ib.for_range(start, stop, kind="vectorize") as i:
                    array[i] = -1
        return ib.get()

    @contextlib.contextmanager
    def _launch(self, blocks: Any, threads: int) -> Iterator[tuple[Expr, Expr]]:
        block, thread = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x")
        with self.ib.new_scope():
            self.ib.scope_attr(block, "thread_extent", blocks)
            self.ib.scope_attr(thread, "thread_extent", threads)
            yield block, thread

    @contextlib.contextmanager
    def _a_thread_each(self, count: Expr, threads: int) -> Iterator[Expr]:
        with (
            self._launch((count + (threads - 1)) // threads, threads) as (block, thread),
            self.ib.if_scope(block * threads + thread < count),
        ):
            yield block * threads + thread

    def scan(self, threads: int) -> tir.Stmt:
        """Four launches for a GPU: zero the counts, flag and count, scan, and scatter."""
        ib, n = self.ib, self.n
        flags = ib.allocate("int32", (self.batch, n), "flags", scope="global")
        places = ib.allocate("int32", (self.batch, n), "places", scope="global")
        # In the same launch as the additions, a late zero could erase some of them.
        with self._a_thread_each(self.batch, threads) as b:
            self.count[b] = 0
        with self._a_thread_each(self.batch * n, threads) as box:
            b, i = box // n, box % n
            flags[b, i] = self._is_valid(b, i).astype("int32")
            with ib.if_scope(flags[b, i] == 1):
                ib.emit(tir.atomic_add(tir.address_of(self.count[b]), 1))
        self._exclusive_scan(flags, places)
        with self._a_thread_each(self.batch * n, threads) as box:
            b, i = box // n, box % n
            with ib.if_scope(flags[b, i] == 1):
                self._copy_row(b, ib.let("to", places[b, i]), i)
                self.indices[b, places[b, i]] = i.astype("int32")
            with ib.if_scope(i >= self.count[b]):
                self.indices[b, i] = -1
                with ib.for_range(0, self.fields, "field") as field:
                    self.boxes[b, i, field] = -1
        return ib.get()

    def _exclusive_scan(self, flags: Any, places: Any) -> None:
        """A block for each batch. Its threads add up a stretch each, and then each other's sums."""
        ib = self.ib
        length = (self.n + (_SCAN_THREADS - 1)) // _SCAN_THREADS
        with self._launch(self.batch, _SCAN_THREADS) as (b, thread):
            sums = ib.allocate("int32", (_SCAN_THREADS,), "sums", scope="shared")
            total = variable(ib, "total", 0, "int32")
            stop = tir.min((thread + 1) * length, self.n)
            with ib.for_range(thread * length, stop) as i:
                places[b, i] = total[0]
                total[0] += flags[b, i]
            own = ib.let("own", total[0])
            for distance in (2**step for step in range(_SCAN_THREADS.bit_length() - 1)):
                sums[thread] = total[0]
                ib.emit(tir.barrier())
                total[0] += tir.if_then_else(thread >= distance, sums[thread - distance], 0)
                ib.emit(tir.barrier())
            with ib.for_range(thread * length, stop) as i:
                places[b, i] += total[0] - own


@il.cached
def _build(
    dtype: str, row: tuple[int, int, int], method: str, target: il.Target, engine: str
) -> il.Kernel:
    """`row` holds the number of fields, and which are the id and the score."""
    compactor = _Compactor(dtype, *row)
    body = compactor.fused() if method == "fused" else compactor.scan(target.max_num_threads)
    # The wrapper has checked the two columns, and no count can pass n.
    return il.build(body, compactor.args, target, "get_valid_counts", engine=engine, checked=False)


def get_valid_counts(
    data: Any,
    score_threshold: float = 0,
    id_index: int = 0,
    score_index: int = 1,
    *,
    method: str | None = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `(count, boxes, indices)` for float `data` of shape `(batch, boxes, fields)`.

    A row is valid if its field `score_index` is above `score_threshold` and its field `id_index` is
    not negative; a negative `id_index` means that there are no ids. `count` is `(batch,)`, `boxes`
    is like `data`, and `indices` is `(batch, boxes)`. The valid rows and their indices come first,
    in their old order, and all the rest is -1. `method` is "fused" on a CPU, and "scan" on a GPU.
    `target` and `engine` are as for `il.build`.

    >>> count, boxes, indices = kernels.get_valid_counts([[[0, 0.1], [0, 0.9], [-1, 0.8]]], 0.5)
    >>> count.tolist(), indices.tolist()
    ([1], [[1, -1, -1]])
    """
    rows = as_floats("data", data)
    target = checked_target(target, engine)
    if rows.ndim != 3 or not rows.shape[2] or rows.shape[1] >= 2**31:
        raise il.ArgumentValueError(
            f"data must have shape (batch, boxes, fields), with under 2**31 boxes, not {rows.shape}"
        )
    batch, n, fields = rows.shape
    id_index = check_integer("id_index", id_index, -(2**63), fields - 1)
    score_index = check_integer("score_index", score_index, 0, fields - 1)
    score_threshold = check_number("score_threshold", score_threshold)
    method = method or ("scan" if target.is_gpu else "fused")
    check_choice("method", method, ("scan",) if target.is_gpu else ("fused", "scan"))
    threshold = il.as_array("score_threshold", [score_threshold], rows.dtype)
    results = np.empty(batch, np.int32), np.empty_like(rows), np.empty((batch, n), np.int32)
    kernel = _build(rows.dtype.name, (fields, id_index, score_index), method, target, engine)
    kernel(rows, threshold, *results)
    return results
