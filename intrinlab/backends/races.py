"""Finds two threads that touch one element, one of them writing, with nothing to order them.

Threads are run one after another, from barrier to barrier. So accesses can be numbered in the order
in which they happen, and a number alone tells whether it was this thread's, or this block's.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from intrinlab.errors import KernelError, RaceError
from intrinlab.tir import Stmt
from intrinlab.tir.printer import excerpt

# What each kind of access cannot happen beside.
_CONFLICTS = {
    "reads": ("writes", "atomically adds to"),
    "writes": ("writes", "atomically adds to", "reads"),
    "atomically adds to": ("writes", "reads"),
}


class _Access(NamedTuple):
    thread: str
    statement: Stmt


class RaceDetector:
    """Watches one launch, or one parallel loop, whose turns count as blocks of one thread."""

    def __init__(self) -> None:
        self._accesses: list[Any] = [None]  # so that 0 means "never"
        self._block_start = self._phase_start = self._thread_start = 1
        self._thread = ""
        # For each element: the first access of a kind, and the first since the latest barrier.
        self._shadows: dict[tuple[Any, str], tuple[np.ndarray, np.ndarray]] = {}

    def begin_turn(self, name: str) -> None:
        self._thread = name
        self._block_start = self._phase_start = self._thread_start = len(self._accesses)

    def run_block(self, threads: dict[str, Iterator[Stmt]]) -> None:
        """Run each thread up to its next barrier, until all have ended."""
        self._block_start = len(self._accesses)
        while threads:
            self._phase_start = len(self._accesses)
            stops: dict[Stmt | None, str] = {}
            for name, thread in threads.items():
                self._thread = name
                self._thread_start = len(self._accesses)
                stops.setdefault(next(thread, None), name)
            if len(stops) > 1:
                waiting, other = sorted(stops, key=lambda stop: stop is None)[:2]
                raise KernelError(
                    f"a divergent barrier: the thread with {stops[waiting]} waits at one, but that "
                    f"with {stops[other]} {'has ended' if other is None else 'waits at another'}"
                )
            if None in stops:
                return

    def record(self, storage: Any, offsets: np.ndarray, kind: str, statement: Stmt) -> None:
        for other in _CONFLICTS[kind]:
            if (shadow := self._shadows.get((storage, other))) is None:
                continue
            first, recent = shadow[0][offsets], shadow[1][offsets]
            in_another_block = (first > 0) & (first < self._block_start)
            in_this_phase = (recent >= self._phase_start) & (recent < self._thread_start)
            if (clashes := in_another_block | in_this_phase).any():
                lane = clashes.argmax()
                earlier = self._accesses[first[lane] if in_another_block[lane] else recent[lane]]
                later = _Access(self._thread, statement)
                raise _race(storage, offsets[lane], (earlier, later), (other, kind))
        if (storage, kind) not in self._shadows:
            self._shadows[storage, kind] = tuple(np.zeros((2, storage.data.size), np.int64))
        for numbers, since in zip(
            self._shadows[storage, kind], (1, self._phase_start), strict=True
        ):
            numbers[offsets[numbers[offsets] < since]] = len(self._accesses)
        self._accesses.append(_Access(self._thread, statement))


def _race(
    storage: Any, offset: int, accesses: tuple[_Access, ...], kinds: tuple[str, ...]
) -> RaceError:
    index = tuple(map(int, np.unravel_index(offset, storage.shape)))
    statements = tuple(excerpt(access.statement, limit=1).splitlines()[0] for access in accesses)
    lines = [f"a race on {storage.name}{list(index)}: nothing orders these two."]
    for access, kind, statement in zip(accesses, kinds, statements, strict=True):
        lines += [f"The thread with {access.thread} {kind} it in", statement]
    error = RaceError("\n".join(lines))
    error.buffer = storage.name
    error.index = index
    error.threads = tuple(access.thread for access in accesses)
    error.statements = tuple(statement.strip() for statement in statements)
    return error
