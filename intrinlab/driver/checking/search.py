"""Searches edge and random values for a disagreement, and then shrinks the input."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from intrinlab.driver.checking.report import Counterexample, indices_of

Inputs = dict[str, np.ndarray]

_MOST_EDGE_COMBINATIONS = 400


@dataclass(frozen=True)
class Experiment:
    """`run` gives `(expected, got)` for inputs that have the shapes and dtypes of `template`."""

    label: str
    template: Inputs
    run: Callable[[Inputs], tuple[np.ndarray, np.ndarray]]
    constants: Inputs = field(default_factory=dict)  # inputs that were compiled in
    exact_floats: bool = False  # use floats whose sums are the same in any order
    ranges: dict[str, tuple[int, int]] = field(default_factory=dict)  # each includes 0, or is fixed


def _edges(dtype: np.dtype, exact_floats: bool) -> np.ndarray:
    if dtype.kind == "b":
        return np.array([True, False])
    if dtype.kind == "f":
        info = np.finfo(dtype)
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
    if style == 1 or (exact_floats and dtype.kind == "f"):
        return np.asarray(rng.integers(0 if dtype.kind == "u" else -8, 9, shape)).astype(dtype)
    if style == 2 and dtype.kind == "f":
        return np.asarray(rng.normal(0, 10, shape)).astype(dtype)
    return np.frombuffer(rng.bytes(like.nbytes), dtype).reshape(shape).copy()


def _samples(experiment: Experiment, trials: int, seed: int) -> Iterator[Inputs]:
    """Every lane at one edge value first, since overflows need many large values at once."""
    template = experiment.template
    exact = experiment.exact_floats
    combinations = itertools.product(*(_edges(like.dtype, exact) for like in template.values()))
    edge_cases = list(itertools.islice(combinations, min(trials // 2, _MOST_EDGE_COMBINATIONS)))
    for values in edge_cases:
        yield {
            name: np.full_like(template[name], x) for name, x in zip(template, values, strict=True)
        }
    rng = np.random.default_rng(seed)
    for trial in range(trials - len(edge_cases)):
        yield {name: _random(rng, like, trial % 4, exact) for name, like in template.items()}


def _within(inputs: Inputs, ranges: dict[str, tuple[int, int]]) -> Inputs:
    for name in inputs.keys() & ranges.keys():
        low, high = ranges[name]
        inputs[name][...] = low + (inputs[name].astype(np.int64) - low) % (high - low + 1)
    return inputs


def _differs(expected: np.ndarray, got: np.ndarray, ulps: float) -> np.ndarray:
    if expected.dtype.kind != "f":
        return expected != got
    gap = np.abs(expected.astype(np.float64) - got)
    close = gap <= ulps * np.spacing(np.abs(expected) / 2).astype(np.float64) * 2
    return ~(close | (expected == got) | (np.isnan(expected) & np.isnan(got)))


def find_counterexample(
    experiment: Experiment, trials: int, ulps: float, seed: int
) -> Counterexample | None:
    def wrong_lanes(inputs: Inputs) -> np.ndarray:
        return _differs(*experiment.run(inputs), ulps)

    with np.errstate(all="ignore"):
        samples = (_within(x, experiment.ranges) for x in _samples(experiment, trials, seed))
        failing = next((x for x in samples if wrong_lanes(x).any()), None)
        if failing is None:
            return None
        _shrink(failing, lambda: bool(wrong_lanes(failing).any()))
        lanes = indices_of(wrong_lanes(failing))
        return Counterexample(failing | experiment.constants, *experiment.run(failing), lanes)


def _shrink(inputs: Inputs, still_fails: Callable[[], bool]) -> None:
    """Zero ever shorter runs of lanes, and then move those that are left toward zero."""

    def attempt(lanes: np.ndarray, where: slice | int, value: object) -> bool:
        before = lanes[where].copy()
        lanes[where] = value
        if not (kept := still_fails()):
            lanes[where] = before
        return kept

    flat = [values.reshape(-1) for values in inputs.values()]
    for lanes in flat * 2:  # zeroing one operand can free lanes of an earlier one
        for width in (2**power for power in range(lanes.size.bit_length(), -1, -1)):
            for start in reversed(range(0, lanes.size, width)):
                if lanes[start : start + width].any():
                    attempt(lanes, slice(start, start + width), 0)
    for lanes in flat:
        for lane in map(int, np.flatnonzero(lanes)):
            if lanes.dtype.kind == "f":
                any(attempt(lanes, lane, simpler) for simpler in (1, np.round(lanes[lane])))
                continue
            passing = 0
            while abs(int(lanes[lane]) - passing) > 1:
                middle = (int(lanes[lane]) + passing) // 2
                passing = passing if attempt(lanes, lane, middle) else middle
