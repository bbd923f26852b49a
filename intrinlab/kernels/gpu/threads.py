"""For the builder: launches, and what the threads of a block work out together."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from intrinlab import te, tir
from intrinlab.kernels.common.loops import variable
from intrinlab.kernels.microkernels.dot import declared
from intrinlab.tir import Expr
from intrinlab.tir.ir_builder import IRBuilder

WARP = 32
THREADS = 256  # of a block: as many as OpenCL is sure to have


def ceil_div(count: Any, size: Any) -> Any:
    return (count + (size - 1)) // size


@contextlib.contextmanager
def launch(ib: IRBuilder, blocks: Any, threads: int) -> Iterator[tuple[Expr, Expr]]:
    """Give the numbers of the block and of the thread."""
    block, thread = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x")
    with ib.new_scope():
        ib.scope_attr(block, "thread_extent", blocks)
        ib.scope_attr(thread, "thread_extent", threads)
        yield block, thread


@contextlib.contextmanager
def a_thread_each(ib: IRBuilder, count: Expr) -> Iterator[Expr]:
    with (
        launch(ib, ceil_div(count, THREADS), THREADS) as (block, thread),
        ib.if_scope(block * THREADS + thread < count),
    ):
        yield block * THREADS + thread


@contextlib.contextmanager
def shared_out(ib: IRBuilder, count: Expr, thread: Expr, threads: int) -> Iterator[Expr]:
    """Loop over `count` places with a whole block, so that neighbours take neighbouring places."""
    with ib.for_range(0, ceil_div(count - thread, threads), "turn") as turn:
        yield turn * threads + thread


def ballot(ib: IRBuilder, condition: Expr) -> Expr:
    return ib.let("ballot", declared("ballot")(condition))


def block_sum(ib: IRBuilder, value: Expr, thread: Expr, threads: int) -> Expr:
    """Give every thread the sum of all the threads' int32 `value`."""
    total = variable(ib, "total", value, "int32")
    with ib.for_range(0, WARP.bit_length() - 1, "step") as step:
        total[0] += declared("shfl_xor_s32")(total[0], 1 << step.astype("int32"))
    sums = ib.allocate("int32", (threads // WARP,), "sums", scope="shared")
    with ib.if_scope(thread % WARP == 0):
        sums[thread // WARP] = total[0]
    ib.emit(tir.barrier())
    return ib.let("sum", sum(sums[warp] for warp in range(threads // WARP)))


class Votes:
    """One bit for each thread of a block, which all of them can read: a word for each warp."""

    def __init__(self, ib: IRBuilder, name: str, thread: Expr, threads: int) -> None:
        self.ib = ib
        self.warp, self.lane = thread // WARP, thread % WARP
        self.words = ib.allocate("uint32", (threads // WARP,), name, scope="shared")

    def cast(self, condition: Expr) -> None:
        word = ballot(self.ib, condition)
        self.ib.emit(tir.barrier())  # some thread may still be reading the last votes
        with self.ib.if_scope(self.lane == 0):
            self.words[self.warp] = word
        self.ib.emit(tir.barrier())

    def _ones(self, words: Any) -> Expr:
        ones = variable(self.ib, "ones", 0, "int32")
        with self.ib.for_range(0, words, "word") as word:
            ones[0] += tir.popcount(self.words[word]).astype("int32")
        return self.ib.let("ones", ones[0])

    def total(self) -> Expr:
        return self._ones(self.words.shape[0])

    def before(self) -> Expr:
        """How many of the threads before this one said yes."""
        lower_lanes = (1 << self.lane.astype("uint32")) - 1
        own_warp = tir.popcount(self.words[self.warp] & lower_lanes).astype("int32")
        return self.ib.let("before", self._ones(self.warp) + own_warp)
