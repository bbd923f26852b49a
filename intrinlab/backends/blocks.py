"""Takes the threads of one block in turn, for the interpreter, and lets them meet.

A thread runs until it stops at a barrier, where it waits for its block, or at a warp instruction,
where it waits for its warp.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from intrinlab import tir
from intrinlab.backends.races import RaceDetector
from intrinlab.errors import KernelError
from intrinlab.tir.launch import WARP
from intrinlab.tir.printer import excerpt
from intrinlab.tir.semantics import Value


class Stop(NamedTuple):
    """Where a thread waits. At a warp instruction, it brings `operands` and is sent its result."""

    statement: tir.Stmt
    operands: Sequence[Value] | None = None
    turns: tuple[int, ...] = ()  # of the loops around a warp instruction


Steps = Generator[Stop, Value, None]
# Gives each thread's result, from the call and each thread's operands.
WarpCall = Callable[[Any, list[Any]], Sequence[Value]]


class Thread(NamedTuple):
    number: int
    name: str
    steps: Steps


def run_block(threads: list[Thread], detector: RaceDetector, warp_call: WarpCall) -> None:
    detector.begin_block()
    while threads:
        detector.begin_phase()
        places: dict[tir.Stmt | None, str] = {}
        for first in range(0, len(threads), WARP):
            warp = threads[first : first + WARP]
            for thread, stop in zip(warp, _run_warp(warp, detector, warp_call), strict=True):
                places.setdefault(stop.statement if stop else None, thread.name)
        if len(places) > 1:
            waiting, other = sorted(places, key=lambda place: place is None)[:2]
            raise KernelError(
                f"a divergent barrier: the thread with {places[waiting]} waits at one, but that "
                f"with {places[other]} {'has ended' if other is None else 'waits at another'}"
            )
        if None in places:
            return


def _run_warp(warp: list[Thread], detector: RaceDetector, warp_call: WarpCall) -> list[Stop | None]:
    """Run each thread up to its next barrier or its end."""

    def resume(thread: Thread, result: Value) -> Stop | None:
        detector.thread = thread.number, thread.name
        try:
            return thread.steps.send(result)
        except StopIteration:
            return None

    results: Sequence[Value] = [None] * len(warp)
    while True:
        stops = list(map(resume, warp, results))
        calling = [(x, stop) for x, stop in zip(warp, stops, strict=True) if _is_call(stop)]
        if not calling:
            return stops
        caller, place = calling[0]
        assert place and isinstance(place.statement, tir.LetStmt)
        call = place.statement.value
        if len(warp) < WARP:
            raise KernelError(
                f"a partial warp: the thread with {caller.name} waits at a warp instruction, but "
                f"its warp has {len(warp)} threads of {WARP}, in\n{_shown(call)}"
            )
        for thread, stop in zip(warp, stops, strict=True):
            if not stop or stop.statement is not place.statement or stop.turns != place.turns:
                raise KernelError(
                    f"a divergent warp: the thread with {caller.name} waits at a warp instruction, "
                    f"but that with {thread.name} {_doing(stop, place)}, in\n{_shown(call)}"
                )
        results = warp_call(call, [stop.operands for stop in stops if stop])


def _shown(call: tir.Expr) -> str:
    return excerpt(call, limit=1)


def _is_call(stop: Stop | None) -> bool:
    return stop is not None and stop.operands is not None


def _doing(stop: Stop | None, place: Stop) -> str:
    if stop is None:
        return "has ended"
    if stop.statement is place.statement:
        return "is in another turn of a loop"
    return "waits at another" if _is_call(stop) else "waits at a barrier"
