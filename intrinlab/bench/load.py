"""Notices when other programs take the CPU that a timing needs.

The samples cannot tell: a steady load slows every one of them alike, so their spread stays small.
"""

from __future__ import annotations

import os
import time
from typing import Any

BUSY_NOTE = "The machine was busy with other work, so do not trust these times."
_TICK_SECONDS = 0.016  # the system counts CPU time in steps no longer than this
_HARMLESS_CORES = 0.5  # a browser and Jupyter's own server stay below this


class LoadMeter:
    """Counts the CPU time of other programs from now on. Without psutil, it sees none."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._others_before, self._cores = _seconds_of_others()

    def was_busy(self, threads: int) -> bool:
        elapsed = time.perf_counter() - self._start
        others = _seconds_of_others()[0] - self._others_before - self._cores * _TICK_SECONDS
        return is_too_much(others / elapsed, self._cores, threads)


def is_too_much(taken: float, cores: int, threads: int) -> bool:
    """Whether `taken` cores leave too few. Half must be free, as two often share one's units."""
    spare = max(0, cores - max(threads, cores // 2 + 1))
    return taken > spare + _HARMLESS_CORES


def _seconds_of_others() -> tuple[float, int]:
    """The time that went to others, of the cores that we may use, and the number of those."""
    try:
        import psutil
    except ModuleNotFoundError:  # `time` works with the core alone
        return 0.0, 1
    cores = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity"):
        allowed = os.sched_getaffinity(0)
        cores = [core for number, core in enumerate(cores) if number in allowed] or cores
    own = os.times()
    own_seconds = time.process_time() + own.children_user + own.children_system
    return sum(map(_working_seconds, cores)) - own_seconds, len(cores)


def _working_seconds(core: Any) -> float:
    """`steal` is what the host of a virtual machine gave to its neighbours."""
    return sum(getattr(core, kind, 0.0) for kind in ("user", "nice", "system", "steal"))
