"""A row that is in order already, one way or the other, needs only to be copied."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from intrinlab import tir
from intrinlab.kernels.common.loops import set_bits, variable
from intrinlab.kernels.sorting.merge_sort import LANES, SCAN, Sorter
from intrinlab.tir import Expr

_SHORT_RUN = 8


@contextlib.contextmanager
def unless_ordered(sorter: Sorter, row: Expr) -> Iterator[None]:
    """Deliver the row if all of it is wanted and it is in order. Otherwise run the block."""
    ib = sorter.ib
    rises, falls = _directions(sorter, row)
    with ib.if_scope(rises & falls):
        yield
    with ib.else_scope():
        with ib.if_scope(falls):
            _copy_backward(sorter, row)
        with ib.else_scope():
            _copy(sorter, row, 0, sorter.n)


def _directions(sorter: Sorter, row: Expr) -> tuple[Expr, Expr]:
    """Whether the keys ever rise, and ever fall. Most rows do both in their first vector."""
    ib, n = sorter.ib, sorter.n
    is_unfit = (n <= SCAN) | (sorter.k < n)
    rises, falls = (variable(ib, name, is_unfit, "bool") for name in ("rises", "falls"))
    seen = variable(ib, "seen", 0)
    with ib.while_loop((seen[0] < n - 1) & ~(rises[0] & falls[0])):
        index = ib.let("index", tir.min(seen[0], n - 1 - SCAN))
        keys, following = (ib.let("keys", sorter.keys_at(row, index + i, SCAN)) for i in (0, 1))
        rises[0] |= tir.any_lane(keys < following)
        falls[0] |= tir.any_lane(keys > following)
        seen[0] += SCAN
    return ib.let("rises", rises[0]), ib.let("falls", falls[0])


def _copy(sorter: Sorter, row: Expr, start: Expr | int, stop: Expr) -> None:
    """Deliver a run of scores, behind as many as follow it in the row."""
    ib, place = sorter.ib, sorter.n - stop
    with ib.for_range(0, stop - start, kind="vectorize") as i:
        sorter.put(row, place + i, sorter.scores_at(row, start + i), start + i)


def _copy_backward(sorter: Sorter, row: Expr) -> None:
    """Go from the end, a run of equal scores at a time, since ties must not be turned around."""
    ib, n = sorter.ib, sorter.n
    left = variable(ib, "left", n)  # scores that are yet to be delivered

    def copy_run(start: Expr) -> None:
        stop = ib.let("stop", left[0])
        has_room = (stop >= _SHORT_RUN) & (start + _SHORT_RUN <= n)
        with ib.if_scope((stop - start <= _SHORT_RUN) & has_room):  # later runs cover the excess
            scores = sorter.scores_at(row, start, _SHORT_RUN)
            sorter.put(row, n - stop, scores, start + LANES[:_SHORT_RUN])
        with ib.else_scope():
            _copy(sorter, row, start, stop)
        left[0] = start

    with ib.for_range(0, (n - 1) // SCAN, "vector") as vector:
        last = ib.let("last", n - 1 - vector * SCAN)
        scores = ib.let("scores", sorter.scores_at(row, last + 1 - SCAN, SCAN)[::-1])
        before = sorter.keys_at(row, last - SCAN, SCAN)[::-1]
        starts = ib.let("starts", tir.mask_to_bits(sorter.ranking.key_of(scores) != before))
        with ib.if_scope((starts == 2**SCAN - 1) & (left[0] == last + 1)):
            sorter.put(row, vector * SCAN, scores, last - LANES)
            left[0] -= SCAN
        with ib.else_scope(), set_bits(ib, starts) as lane:
            copy_run(last - lane)
    with ib.for_range(-((n - 1) % SCAN), 0, "back") as back:
        index = ib.let("index", -back)
        with ib.if_scope(sorter.keys_at(row, index) != sorter.keys_at(row, index - 1)):
            copy_run(index)
    _copy(sorter, row, 0, ib.let("stop", left[0]))
