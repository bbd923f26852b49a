"""Finds two threads that touch one element, one of them writing, with nothing to order them.

Blocks run one after another, and so do the phases between a block's barriers. Accesses are numbered
in the order in which they happen, so a number alone tells whether it was this block's, or this
phase's. A warp instruction orders nothing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from intrinlab.errors import RaceError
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
        self._block_start = self._phase_start = 1
        self.thread = (0, "")  # the number and the name of the one that is running
        # For each element and kind of access: the first, the first of this phase and its thread,
        # and the first of this phase by any other thread.
        self._shadows: dict[tuple[Any, str], tuple[np.ndarray, ...]] = {}

    def begin_turn(self, name: str) -> None:
        self.thread = (0, name)
        self.begin_block()

    def begin_block(self) -> None:
        self._block_start = self._phase_start = len(self._accesses)

    def begin_phase(self) -> None:
        self._phase_start = len(self._accesses)

    def record(self, storage: Any, offsets: np.ndarray, kind: str, statement: Stmt) -> None:
        thread, name = self.thread
        access = _Access(name, statement)
        for other in _CONFLICTS[kind]:
            if (shadow := self._shadows.get((storage, other))) is None:
                continue
            first, recent, owner, second = (numbers[offsets] for numbers in shadow)
            rival = np.where(owner == thread, second, recent)
            in_another_block = (first > 0) & (first < self._block_start)
            if (clashes := in_another_block | (rival >= self._phase_start)).any():
                lane = clashes.argmax()
                earlier = self._accesses[first[lane] if in_another_block[lane] else rival[lane]]
                raise _race(storage, offsets[lane], (earlier, access), (other, kind))
        if (storage, kind) not in self._shadows:
            self._shadows[storage, kind] = tuple(np.zeros((4, storage.data.size), np.int64))
        first, recent, owner, second = self._shadows[storage, kind]
        number = len(self._accesses)
        is_new = recent[offsets] < self._phase_start
        if is_new.any():
            new = offsets[is_new]
            first[new[first[new] == 0]] = number
            recent[new] = number
            owner[new] = thread
        second[offsets[(owner[offsets] != thread) & (second[offsets] < self._phase_start)]] = number
        self._accesses.append(access)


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
