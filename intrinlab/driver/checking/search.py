"""Searches edge and random values for a disagreement, and then shrinks the input."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from intrinlab.driver.checking.report import Counterexample, indices_of
from intrinlab.support.floats import float_info, kind_of

Inputs = dict[str, np.ndarray]

_MOST_EDGE_COMBINATIONS = 400


@dataclass(frozen=True)
class Experiment:
    """`run` gives `(expected, got)` for inputs that have the shapes and dtypes of `template`.

    It gives None for inputs on which nothing is expected.
    """

    label: str
    template: Inputs
    run: Callable[[Inputs], tuple[np.ndarray, np.ndarray] | None]
    constants: Inputs = field(default_factory=dict)  # inputs that were compiled in
    exact_floats: bool = False  # use floats whose sums are the same in any order
    ranges: dict[str, tuple[int, int]] = field(default_factory=dict)  # each includes 0, or is fixed
    sides: tuple[str, str] = ("the meaning gives", "the code")
    cancels: bool = False  # a small float may be as inexact as the largest
    engine: str = ""
    trials: int | None = None  # if a run is too slow for as many as were asked for
    shrinks: int = 10**5
    terms: int = 1  # of a sum in another order, whose error grows as their root


def _edges(dtype: np.dtype, exact_floats: bool) -> np.ndarray:
    if dtype.kind == "b":
        return np.array([True, False])
    if kind_of(dtype) == "f":
        info = float_info(dtype)
        extremes = [np.inf, -np.inf, np.nan, info.max, info.min, info.tiny, info.smallest_subnormal]
        return np.array([1, -1, 0, -0.0, 0.5, 2.5, *([] if exact_floats else extremes)], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([high, low, 0, 1, -1 if low else high // 2 + 1, high - 1, low + 2], dtype)


def _random(
    rng: np.random.Generator, like: np.ndarray, style: int, exact_floats: bool
) -> np.ndarray:
    dtype, shape = like.dtype, like.shape
    if style == 0 or dtype.kind == "b":
        return np.asarray(rng.choice(_edges(dtype, exact_floats), shape))
    if style == 1 or (exact_floats and kind_of(dtype) == "f"):
        return np.asarray(rng.integers(0 if dtype.kind == "u" else -8, 9, shape)).astype(dtype)
    if style == 2 and kind_of(dtype) == "f":
        return np.asarray(rng.normal(0, 10, shape)).astype(dtype)
    return np.frombuffer(rng.bytes(like.nbytes), dtype).reshape(shape).copy()


def _samples(experiment: Experiment, trials: int, seed: int) -> Iterator[Inputs]:
    """Every lane at one edge value first, since overflows need many large values at once."""
    template = experiment.template
    exact = experiment.exact_floats
    combinations = itertools.product(*(_edges(like.dtype, exact) for like in template.values()))
    edge_cases = list(itertools.islice(combinations, min(trials // 3, _MOST_EDGE_COMBINATIONS)))
    for values in edge_cases:
        yield {
            name: np.full_like(template[name], x) for name, x in zip(template, values, strict=True)
        }
    rng = np.random.default_rng(seed)
    for trial in range(trials - len(edge_cases)):
        yield {name: _random(rng, like, (trial + 1) % 4, exact) for name, like in template.items()}


def _within(inputs: Inputs, ranges: dict[str, tuple[int, int]]) -> Inputs:
    for name in inputs.keys() & ranges.keys():
        low, high = ranges[name]
        inputs[name][...] = low + (inputs[name].astype(np.int64) - low) % (high - low + 1)
    return inputs


def _differs(expected: np.ndarray, got: np.ndarray, ulps: float, usual: float | None) -> np.ndarray:
    """If terms may cancel, a result is as inexact as the largest, or as one of the `usual` size."""
    if kind_of(expected.dtype) != "f":
        return expected != got
    size = np.abs(expected)
    if usual is not None:
        size = np.maximum(size, max(_largest(size), usual))
    gap = np.abs(expected.astype(np.float64) - got)
    close = gap <= ulps * np.spacing(size / 2).astype(np.float64) * 2
    return ~(close | (expected == got) | (np.isnan(expected) & np.isnan(got)))


def _largest(values: np.ndarray) -> float:
    return float(np.abs(values).max(initial=0, where=np.isfinite(values)))


@np.errstate(all="ignore")
def find_counterexample(
    experiment: Experiment, trials: int, ulps: float, seed: int
) -> tuple[int, Counterexample | None]:
    """Also return how many inputs could be tried."""
    ulps *= experiment.terms**0.5
    usual = None

    def wrong_lanes(inputs: Inputs) -> np.ndarray | None:
        results = experiment.run(inputs)
        return None if results is None else _differs(*results, ulps, usual)

    tried = 0
    for sample in _samples(experiment, experiment.trials or trials, seed):
        failing = _within(sample, experiment.ranges)
        if (results := experiment.run(failing)) is None:
            continue
        tried += 1
        if usual is None and experiment.cancels:  # the first inputs are all ones
            usual = _largest(results[0])
        if _differs(*results, ulps, usual).any():
            break
    else:
        return tried, None
    original = {name: values.copy() for name, values in failing.items()}
    attempts = itertools.count()
    _shrink(failing, lambda: next(attempts) < experiment.shrinks and np.any(wrong_lanes(failing)))
    again = experiment.run(failing)
    if again is not None and _differs(*again, ulps, usual).any():
        results = again
    else:  # it does not fail every time
        failing = original
    lanes = indices_of(_differs(*results, ulps, usual))
    return tried, Counterexample(failing | experiment.constants, *results, lanes, experiment.sides)


def _shrink(inputs: Inputs, still_fails: Callable[[], object]) -> None:
    """Zero ever shorter runs of lanes, and then move those that are left toward zero."""

    def attempt(lanes: np.ndarray, where: slice | int, value: object) -> bool:
        before = lanes[where].copy()
        lanes[where] = value
        if not (kept := still_fails()):
            lanes[where] = before
        return bool(kept)

    flat = [values.reshape(-1) for values in inputs.values()]
    for lanes in flat * 2:  # zeroing one operand can free lanes of an earlier one
        for width in (2**power for power in range(lanes.size.bit_length(), -1, -1)):
            for start in reversed(range(0, lanes.size, width)):
                if lanes[start : start + width].any():
                    attempt(lanes, slice(start, start + width), 0)
    for lanes in flat:
        for lane in map(int, np.flatnonzero(lanes)):
            if kind_of(lanes.dtype) == "f":
                any(attempt(lanes, lane, simpler) for simpler in (1, np.round(lanes[lane])))
                continue
            passing = 0
            while abs(int(lanes[lane]) - passing) > 1:
                middle = (int(lanes[lane]) + passing) // 2
                passing = passing if attempt(lanes, lane, middle) else middle
