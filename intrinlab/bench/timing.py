"""Timing one function."""

from __future__ import annotations

import functools
import math
import numbers
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from intrinlab.errors import ArgumentValueError, check_type

SAMPLES = 30  # enough for steady quartiles


@dataclass(frozen=True, repr=False)
class Timing:
    """The seconds that one call takes. Each sample is the mean over one batch of calls."""

    samples: tuple[float, ...]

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
        if len(self.samples) == 1:
            return f"{format_seconds(self.median)} per call (1 sample)"
        low, high = map(format_seconds, self.quartiles)
        return (
            f"{format_seconds(self.median)} per call (middle half {low} to {high}, "
            f"best {format_seconds(self.best)}, {len(self.samples)} samples)"
        )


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


class Sampler:
    """Spends about `seconds` timing `call`, whose latest warm call took `estimate` seconds."""

    def __init__(self, call: Callable[[], Any], seconds: float, estimate: float) -> None:
        self._call, self._timer, self._seconds = call, timeit.Timer(call), seconds
        self._samples: list[float] = []
        self._spent, self._batch = 0.0, 1
        self._is_quick = estimate < seconds / SAMPLES
        if estimate >= seconds:  # that one call has used up the budget, so it is the sample
            self._samples, self._spent = [estimate], estimate
        elif self._is_quick:
            self._batch = self._batch_lasting(seconds / SAMPLES)

    def _batch_lasting(self, seconds: float) -> int:
        """Reading the clock costs as much as a short call, so short calls are timed in batches."""
        calls = 1
        while (elapsed := self._timer.timeit(calls)) < seconds / 4:
            calls *= 4
        return max(1, round(calls * seconds / elapsed))

    def is_behind(self, share: float) -> bool:
        """Whether less than this share of the budget is spent."""
        return self._spent < share * self._seconds

    def sample_until(self, share: float) -> None:
        if self._is_quick:
            self._call()  # refills the caches and wakes the workers
        while self.is_behind(share):
            elapsed = self._timer.timeit(self._batch)
            self._samples.append(elapsed / self._batch)
            self._spent += elapsed

    @property
    def timing(self) -> Timing:
        return Timing(tuple(self._samples))


def warm_estimate(call: Callable[[], Any]) -> float:
    """Time the second call, because the first may compile code or touch new memory."""
    call()
    return timeit.timeit(call, number=1)


def time(f: Callable[..., Any], *args: Any, seconds: float = 0.2) -> Timing:
    """Time `f(*args)` for about `seconds`, after warming it up."""
    check_type("f", f, Callable, "a function or a kernel")
    check_positive("seconds", seconds)
    call = functools.partial(f, *args)
    sampler = Sampler(call, seconds, warm_estimate(call))
    sampler.sample_until(1)
    return sampler.timing
