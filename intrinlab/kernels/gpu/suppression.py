"""Non-maximum suppression on a GPU, with no matrix of all the pairs.

The sorted boxes are taken a chunk at a time, in two launches. The first tests each against the
boxes kept so far, and notes its rivals: the better ones in its chunk that overlap it too much. The
second settles the chunk. The count of kept boxes stays on the device.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.loops import argument, variable
from intrinlab.kernels.detection.formulas import LARGEST_CLASS, corners, overlap, real_for
from intrinlab.kernels.gpu.threads import (
    THREADS,
    WARP,
    Votes,
    a_thread_each,
    ballot,
    ceil_div,
    launch,
    shared_out,
)
from intrinlab.tir import Expr

_LARGEST_CHUNK = 1024


class Inputs(NamedTuple):
    """The dtypes of the arrays, and the options that a kernel is compiled for."""

    boxes: tir.DType
    scores: tir.DType
    classes: tir.DType | None
    box_format: str
    has_quota: bool


@il.cached
def build_suppression(inputs: Inputs, target: il.Target, engine: str) -> il.Kernel:
    suppressor = _Suppressor(inputs, min(_LARGEST_CHUNK, target.max_num_threads))
    # The wrapper has checked the shapes, and the order comes from our own sort.
    return il.build(
        suppressor.write(), suppressor.args, target, "nms", engine=engine, checked=False
    )


class _Suppressor:
    def __init__(self, inputs: Inputs, chunk: int) -> None:
        self.ib = ib = tir.ir_builder.create()
        self.inputs, self.chunk = inputs, chunk
        self.n, self.most = n, most = te.size_var("n"), te.size_var("most")
        real = real_for(inputs.boxes)
        self.args: list[Any] = []
        self.boxes = argument(ib, self.args, "boxes", (n, 4), inputs.boxes)
        self.scores = argument(ib, self.args, "sorted_scores", (n,), inputs.scores)
        self.order = argument(ib, self.args, "order", (n,), "int64")
        self.result = argument(ib, self.args, "result", (most,), "int64")
        # The boxes that are kept, and the classes that are not whole numbers.
        self.counts = argument(ib, self.args, "counts", (2,), "int32")
        self.threshold, self.quota = te.var("threshold", real), te.var("quota", "int64")
        self.floor = te.var("score_threshold", real_for(inputs.scores))
        self.has_floor = te.var("has_score_threshold", "bool")
        self.args += [self.threshold, self.quota, self.floor, self.has_floor]
        if inputs.classes:
            self.classes = argument(ib, self.args, "classes", (n,), inputs.classes)

        self.ranked = ib.allocate(f"{real}x4", (n,), "ranked", "global")
        self.kept = ib.allocate(f"{real}x4", (most,), "kept", "global")
        self.labels = ib.allocate("int64", (n,), "labels", "global")
        self.kept_labels = ib.allocate("int64", (most,), "kept_labels", "global")
        self.defeats = ib.allocate("int32", (n,), "defeats", "global")
        self.taken = ib.allocate("int32", (n,), "taken", "global")  # by kept boxes of its class
        # For each box of a chunk, a bit for each better one.
        self.rivals = ib.allocate("uint32", (chunk // WARP, chunk), "rivals", "global")
        self.classmates = ib.allocate("uint32", self.rivals.shape, "classmates", "global")

    def write(self) -> tir.Stmt:
        self._gather()
        with self.ib.for_range(0, ceil_div(self.n, self.chunk), "chunk") as number:
            self._compare(number * self.chunk)
            self._settle(number * self.chunk)
        return self.ib.get()

    def _gather(self) -> None:
        """Put the boxes in order. One whose score is too low or NaN starts out defeated."""
        ib = self.ib
        with a_thread_each(ib, self.n) as rank:
            index = ib.let("index", self.order[rank])
            self.ranked[rank] = corners(self.boxes.buffer, index, self.inputs.box_format)
            score = ib.let("score", self.scores[rank].astype(self.floor.dtype))
            is_valid = tir.select(self.has_floor, score > self.floor, score == score)
            self.defeats[rank] = (~is_valid).astype("int32")
            if self.inputs.classes:
                self.labels[rank] = self.classes[index].astype("int64")
            if self.inputs.has_quota:
                self.taken[rank] = 0
            with ib.if_scope(rank == 0):
                self.counts[0] = 0
                self.counts[1] = 0

    def _compare(self, first: Expr) -> None:
        """A block for each box of the chunk."""
        ib, threads = self.ib, min(THREADS, self.chunk)
        with launch(ib, tir.min(self.n - first, self.chunk), threads) as (place, thread):
            rank = first + place
            box = ib.let("box", self.ranked[rank])
            label = ib.let("label", self.labels[rank]) if self.inputs.classes else None

            def judge(boxes: Any, labels: Any, other: Expr) -> tuple[Expr, Expr]:
                """Whether that better box is of this one's class, and whether it defeats it."""
                is_mate = ib.let("is_mate", True if label is None else labels[other] == label)
                meet, ratio = overlap(ib.let("other", boxes[other]), box)
                defeats = tir.if_then_else(is_mate & meet, ratio > self.threshold, False)
                return is_mate, ib.let("defeats", defeats)

            defeats, mates = (variable(ib, name, 0, "int32") for name in ("defeats", "mates"))
            with shared_out(
                ib, ib.let("count", self.counts[0].astype("int64")), thread, threads
            ) as i:
                is_mate, is_rival = judge(self.kept, self.kept_labels, i)
                mates[0] += is_mate.astype("int32")
                defeats[0] += is_rival.astype("int32")
            self._add(self.defeats[rank], defeats[0])
            if self.inputs.has_quota:
                self._add(self.taken[rank], mates[0])

            with ib.for_range(0, self.chunk // threads, "part", kind="unroll") as part:
                other = part * threads + thread
                is_mate, is_rival = judge(self.ranked, self.labels, first + tir.min(other, place))
                self._note(self.rivals, other, place, is_rival)
                if self.inputs.has_quota:
                    self._note(self.classmates, other, place, is_mate)

    def _add(self, total: Expr, count: Expr) -> None:
        with self.ib.if_scope(count > 0):
            self.ib.emit(tir.atomic_add(tir.address_of(total), count))

    def _note(self, masks: Any, other: Expr, place: Expr, holds: Expr) -> None:
        word = ballot(self.ib, holds & (other < place))
        with self.ib.if_scope(other % WARP == 0):
            masks[other // WARP, place] = word

    def _settle(self, first: Expr) -> None:
        """One block starts with every undefeated box kept, and then keeps those with no kept rival.

        After r rounds the first r are right, and a few rounds are usually enough for all.
        """
        ib = self.ib
        with launch(ib, 1, self.chunk) as (_, place):
            rank = first + place
            count = ib.let("count", self.counts[0])
            stands = ib.let(
                "stands", tir.if_then_else(rank < self.n, self.defeats[rank] == 0, False)
            )
            kept, changed = (Votes(ib, name, place, self.chunk) for name in ("kept", "changed"))

            def kept_among(masks: Any) -> Expr:
                ones = variable(ib, "ones", 0, "int32")
                with ib.if_scope(stands), ib.for_range(0, place // WARP + 1, "word") as word:
                    ones[0] += tir.popcount(masks[word, place] & kept.words[word]).astype("int32")
                return ones[0]

            is_kept = variable(ib, "is_kept", stands, "bool")
            changes = variable(ib, "changes", 1, "int32")
            with ib.while_loop(changes[0] > 0):
                kept.cast(is_kept[0])
                stays = ib.let("stays", stands & (kept_among(self.rivals) == 0))
                changed.cast(stays != is_kept[0])
                is_kept[0] = stays
                changes[0] = changed.total()
            if self.inputs.has_quota:  # a box past the quota defeats only others that are past it
                before = kept_among(self.classmates) + self.taken[tir.min(rank, self.n - 1)]
                is_kept[0] &= before < self.quota
                kept.cast(is_kept[0])

            slot = ib.let("slot", count + kept.before())
            with ib.if_scope(is_kept[0] & (slot < self.most)):
                self.result[slot] = self.order[rank]
                self.kept[slot] = self.ranked[rank]
                if self.inputs.classes:
                    self.kept_labels[slot] = self.labels[rank]
            with ib.if_scope(place == 0):
                self.counts[0] = tir.min(count + kept.total(), self.most).astype("int32")
            if self.inputs.classes and self.inputs.classes.is_float:
                with ib.if_scope(rank < self.n):
                    label = ib.let(
                        "label", self.classes[rank].astype(real_for(self.inputs.classes))
                    )
                    is_whole = (tir.floor(label) == label) & (abs(label) < LARGEST_CLASS)
                    self._add(self.counts[1], (~is_whole).astype("int32"))
