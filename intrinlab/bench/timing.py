"""Timing one function."""

from __future__ import annotations

import functools
import math
import numbers
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter, process_time, sleep
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab.bench.load import BUSY_NOTE, LoadMeter
from intrinlab.errors import ArgumentValueError, check_type

_SAMPLES = 30  # enough for steady quartiles
_NAP_SECONDS = 0.02
_MOST_NAPS = 15


@dataclass(frozen=True, repr=False)
class Timing:
    """The seconds that one call takes. Each of `samples` is the mean over one batch of calls.

    `busy` says that other programs took the CPU meanwhile. `copying` is the share of the time that
    went on copies between the host and a device.

    >>> bench.Timing((0.003, 0.001, 0.002))
    2.00 ms per call (middle half 1.50 ms to 2.50 ms, best 1.00 ms, 3 samples)
    """

    samples: tuple[float, ...]
    busy: bool = False
    copying: float = 0.0

    @property
    def median(self) -> float:
        return float(np.median(self.samples))

    @property
    def best(self) -> float:
        return min(self.samples)

    @property
    def quartiles(self) -> tuple[float, float]:
        """The times between which the middle half of the samples lie."""
        low, high = np.percentile(self.samples, [25, 75])
        return float(low), float(high)

    def __repr__(self) -> str:
        details = format_spread(self)
        if len(self.samples) > 1:
            best = format_seconds(self.best)
            details = f"middle half {details}, best {best}, {len(self.samples)} samples"
        text = f"{format_seconds(self.median)} per call ({details})"
        if self.copying:
            text += f", of which {format_copying(self)} in copies to and from the device"
        return f"{text}. {BUSY_NOTE}" if self.busy else text


def format_spread(timing: Timing) -> str:
    if len(timing.samples) == 1:
        return "1 sample"
    return " to ".join(map(format_seconds, timing.quartiles))


def format_copying(timing: Timing) -> str:
    return format_seconds(timing.copying * timing.median) if timing.copying else "none"


def format_threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def format_number(value: float) -> str:
    """Three significant digits, and never an exponent for a large number."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{format_number(seconds / size)} {unit}"
    return f"{format_number(seconds * 1e9)} ns"


def check_positive(name: str, value: Any) -> None:
    check_type(name, value, numbers.Real, "a number")
    if not 0 < value < math.inf:
        raise ArgumentValueError(f"{name} must be positive and finite, not {value}")


def _clock() -> float:
    """A call on a device only queues its work, so the time is read once that is done."""
    il.synchronize()
    return perf_counter()


class Sample(NamedTuple):
    seconds: float
    copying_seconds: float


def measure(call: Callable[[], Any], calls: int = 1) -> Sample:
    before = il.device_copies().seconds
    return Sample(
        timeit.Timer(call, timer=_clock).timeit(calls), il.device_copies().seconds - before
    )


class Sampler:
    """Spends about `seconds` timing `call`, of which `warm` is the latest warm call."""

    def __init__(self, call: Callable[[], Any], seconds: float, warm: Sample | None = None) -> None:
        self._call = call
        if warm is None:
            call()  # the first call may compile code or touch new memory
            warm = measure(self._call)
        estimate = warm.seconds
        self._seconds = seconds
        self._is_quick = estimate < seconds / _SAMPLES
        self._batch = self._batch_lasting(seconds / _SAMPLES) if self._is_quick else 1
        # A call that has used up the budget is the only sample.
        self._samples = [estimate] if estimate >= seconds else []
        self._spent = sum(self._samples)
        self._copying = warm.copying_seconds if self._samples else 0.0

    def _batch_lasting(self, seconds: float) -> int:
        """Reading the clock costs as much as a short call, so short calls are timed in batches."""
        calls = 1
        while (elapsed := measure(self._call, calls).seconds) < seconds / 4:
            calls *= 4
        return max(1, round(calls * seconds / elapsed))

    def sample_until(self, share: float, threads: int = 1) -> None:
        """Go on until this share of the budget is spent."""
        if self._spent < share * self._seconds:
            if threads > 1:
                _wait_for_spinning_threads()
            if self._is_quick:
                self._call()  # refills the caches and wakes the workers
        while self._spent < share * self._seconds:
            elapsed, copying = measure(self._call, self._batch)
            self._copying += copying
            self._samples.append(elapsed / self._batch)
            self._spent += elapsed

    def timing(self, busy: bool = False) -> Timing:
        return Timing(tuple(self._samples), busy, self._copying and self._copying / self._spent)


def _wait_for_spinning_threads() -> None:
    """A library's idle workers spin for a while, which would take cores from the next entry."""
    for _ in range(_MOST_NAPS):
        before = process_time()
        sleep(_NAP_SECONDS)
        if process_time() - before < _NAP_SECONDS / 10:
            return


def time(f: Callable[..., Any], *args: Any, seconds: float = 0.2) -> Timing:
    """Time `f(*args)` for about `seconds`, after warming it up, and return a `Timing`.

    Work that it queues on a device counts until it is done.

    >>> timing = bench.time(np.sort, np.arange(1000), seconds=0.01)
    >>> timing.best <= timing.median
    True
    """
    check_type("f", f, Callable, "a function or a kernel")
    check_positive("seconds", seconds)
    load = LoadMeter()
    sampler = Sampler(functools.partial(f, *args), seconds)
    sampler.sample_until(1)
    return sampler.timing(load.was_busy(threads=1))
