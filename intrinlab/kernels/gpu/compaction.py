"""`get_valid_counts` for a GPU, in two launches and with no atomic operation.

Each block has a stretch of an image's rows. The first launch counts the valid ones in it. In the
second, the counts of the earlier stretches say where they go.
"""

from __future__ import annotations

from typing import Any

from intrinlab import te, tir
from intrinlab.kernels.common.loops import argument, variable
from intrinlab.kernels.detection.formulas import RowLayout
from intrinlab.kernels.gpu.threads import THREADS, Votes, block_sum, launch, shared_out
from intrinlab.tir import Expr


def compaction(dtype: tir.DType, layout: RowLayout, threshold: Expr) -> tuple[tir.Stmt, list[Any]]:
    """Return the launches, and their arrays."""
    ib = tir.ir_builder.create()
    batch, n, fields = te.size_var("batch"), te.size_var("n"), layout.fields
    args: list[Any] = []
    data = argument(ib, args, "data", (batch, n, fields), dtype)
    count = argument(ib, args, "count", (batch,), "int32")
    boxes = argument(ib, args, "boxes", data.shape, dtype)
    indices = argument(ib, args, "indices", (batch, n), "int32")
    # An image has at most a block for each thread of a block, so one step adds up their counts.
    turns = n // THREADS**2 + 1
    stretches = n // (turns * THREADS) + 1
    counts = ib.allocate("int32", (batch, stretches), "counts", "global")

    def is_valid(b: Expr, i: Expr) -> Expr:
        passes = layout.is_valid(lambda field: data[b, i, field], threshold)
        return ib.let("is_valid", tir.if_then_else(i < n, passes, False))

    with launch(ib, batch * stretches, THREADS) as (block, thread):
        b, stretch = ib.let("b", block // stretches), ib.let("stretch", block % stretches)
        own = variable(ib, "own", 0, "int32")
        with ib.for_range(0, turns, "turn") as turn:
            own[0] += is_valid(b, (stretch * turns + turn) * THREADS + thread).astype("int32")
        total = block_sum(ib, own[0], thread, THREADS)
        with ib.if_scope(thread == 0):
            counts[b, stretch] = total

    with launch(ib, batch * stretches, THREADS) as (block, thread):
        b, stretch = ib.let("b", block // stretches), ib.let("stretch", block % stretches)
        counted = ib.let("counted", tir.if_then_else(thread < stretches, counts[b, thread], 0))
        total = block_sum(ib, counted, thread, THREADS)
        earlier = block_sum(ib, tir.select(thread < stretch, counted, 0), thread, THREADS)
        done = variable(ib, "done", earlier.astype("int64"))
        with ib.if_scope((stretch == 0) & (thread == 0)):
            count[b] = total
        votes = Votes(ib, "valid", thread, THREADS)
        sources = ib.allocate("int32", (THREADS,), "sources", "shared")
        with ib.for_range(0, turns, "turn") as turn:
            first = ib.let("first", (stretch * turns + turn) * THREADS)
            votes.cast(valid := is_valid(b, first + thread))
            with ib.if_scope(valid):
                place = votes.before()
                sources[place] = indices[b, done[0] + place] = (first + thread).astype("int32")
            ib.emit(tir.barrier())
            # A thread for each field, and not for each row, makes a warp's stores adjacent.
            found = votes.total().astype("int64")
            with shared_out(ib, found * fields, thread, THREADS) as i:
                boxes[(b * n + done[0]) * fields + i] = data[b, sources[i // fields], i % fields]
            done[0] += found
            start, stop = tir.max(first, total), tir.min(first + THREADS, n)
            for array, width in ((indices, 1), (boxes, fields)):
                with shared_out(ib, (stop - start) * width, thread, THREADS) as i:
                    array[(b * n + start) * width + i] = -1
    return ib.get(), args
