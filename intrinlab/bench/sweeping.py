"""Builds, checks and times a kernel for every combination of some parameters."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.bench.fairness import ROUNDS, WrongResultError, take_turn, try_out, using_threads
from intrinlab.bench.progress import progress_bar
from intrinlab.bench.sweep_result import Status, Sweep, Variant
from intrinlab.bench.timing import Sampler, check_positive
from intrinlab.errors import check_integer, check_type
from intrinlab.support.differences import arrays_in, check_tolerance, first_difference

_MOST_VARIANTS = 10_000  # every kernel stays in memory until the last round


@dataclass(eq=False)
class _Run:
    """A variant while it is measured. It has a sampler for as long as it has not failed."""

    variant: Variant
    sampler: Sampler | None = None

    def fail(self, status: Status, reason: str) -> None:
        self.sampler = None
        self.variant = replace(self.variant, status=status, reason=reason)

    @contextlib.contextmanager
    def surviving(self, status: Status) -> Iterator[None]:
        try:
            yield
        except WrongResultError as error:
            self.fail("wrong", str(error))
        except Exception as error:
            self.fail(status, f"{type(error).__name__}: {error}")

    def take_turn(self, round_number: int, threads: int) -> None:
        if self.sampler is not None:
            with self.surviving("raised"):
                take_turn(self.sampler, round_number, threads)

    def outcome(self) -> Variant:
        if self.sampler is None or not self.sampler.timing.samples:
            return self.variant
        return replace(self.variant, status="timed", timing=self.sampler.timing)


class _Jury:
    """Holds results against the expected one, or else against the most common one."""

    def __init__(self, expected: Any, tolerance: float | None) -> None:
        self._expected = None
        if expected is not None:
            self._expected = [array.copy() for array in arrays_in("expected", expected)]
        self._tolerance = tolerance
        self._camps: list[tuple[list[np.ndarray], list[_Run]]] = []

    def hear(self, run: _Run, result: list[np.ndarray]) -> None:
        if self._expected is not None:
            if problem := first_difference(result, self._expected, self._tolerance):
                raise WrongResultError(f"its result is not as expected: {problem}")
            return
        for shared, runs in self._camps:
            if first_difference(result, shared, self._tolerance) is None:
                runs.append(run)
                return
        self._camps.append((result, [run]))

    def decide(self) -> None:
        """Fail the variants outside the largest camp, and those inside too if there is a tie."""
        if len(self._camps) < 2:
            return
        camps = sorted(self._camps, key=lambda camp: -len(camp[1]))
        is_tied = len(camps[0][1]) == len(camps[1][1])
        for number in range(0 if is_tied else 1, len(camps)):
            (result, runs), (other, rivals) = camps[number], camps[0 if number else 1]
            problem = first_difference(result, other, self._tolerance)
            reason = f"its result is not that of {rivals[0].variant.name}: {problem}"
            for run in runs:
                run.fail("wrong", reason + ". No result is commonest: pass expected=" * is_tied)


def sweep(
    make_kernel: Callable[..., Callable[..., Any]],
    grid: Mapping[str, Any],
    *args: Any,
    threads: int = 1,
    seconds: float = 0.1,
    expected: Any = None,
    tolerance: float | None = None,
    check: bool = True,
    operations: float | None = None,
    progress: bool = True,
) -> Sweep:
    """Check and time `make_kernel(**parameters)(*args)` for every combination of `grid`'s values.

    Results are checked as in `compare`, against `expected` or else the one that most variants
    give. A variant that fails is kept with its reason. An interrupt returns what was measured.
    """
    values = _checked_grid(make_kernel, grid)
    threads = check_integer("threads", threads, 1, il.Target("native").max_num_threads)
    check_positive("seconds", seconds)
    check_tolerance(tolerance)
    check_type("check", check, bool, "True or False")
    check_type("progress", progress, bool, "True or False")
    if operations is not None:
        check_positive("operations", operations)
    if expected is not None and not check:
        raise il.ArgumentValueError("expected has no use with check=False: leave one of them out")
    jury = _Jury(expected, tolerance)
    points = itertools.product(*values.values())
    runs = [_Run(Variant(dict(zip(values, point, strict=True)))) for point in points]

    def enter(run: _Run) -> None:
        with run.surviving("not built"):
            kernel = make_kernel(**run.variant.parameters)
            check_type("what make_kernel returns", kernel, Callable, "a kernel or a function")
            with run.surviving("raised"):
                trial = try_out("the variant", kernel, args, tolerance, check, "check=False")
                run.variant = replace(run.variant, kernel=kernel, emulated=trial.emulated)
                if trial.result is not None:
                    jury.hear(run, trial.result)
                run.sampler = Sampler(trial.call, seconds, trial.seconds)

    partial = False
    try:
        with using_threads(threads), progress_bar("building", len(runs), progress) as bar:
            for run in runs:
                enter(run)
                run.take_turn(1, threads)  # at once, so that an interrupt has something to return
                bar.update()
            jury.decide()
            bar.set_description_str("timing", refresh=False)
            bar.reset()
            for count, (number, run) in enumerate(itertools.product(range(2, ROUNDS + 1), runs), 1):
                run.take_turn(number, threads)
                bar.update(count // (ROUNDS - 1) - bar.n)
    except KeyboardInterrupt:
        partial = True
        jury.decide()
    return Sweep(values, tuple(run.outcome() for run in runs), threads, operations, check, partial)


def _checked_grid(make_kernel: Any, grid: Any) -> dict[str, list[Any]]:
    check_type("make_kernel", make_kernel, Callable, "a function that returns a kernel")
    if isinstance(make_kernel, il.Kernel):
        raise il.ArgumentTypeError("make_kernel must be a function that returns a kernel, not one")
    check_type("grid", grid, Mapping, "a dict from parameters' names to lists of values")
    if not grid:
        raise il.ArgumentValueError("grid is empty: give at least one parameter")
    values = {}
    for name, given in grid.items():
        check_type("each key of grid", name, str, "a string")
        values[name] = given.tolist() if isinstance(given, np.ndarray) else given
        check_type(f"grid[{name!r}]", values[name], list | tuple | range, "a list of values")
        if not values[name]:
            raise il.ArgumentValueError(f"grid[{name!r}] is empty: give at least one value")
    if math.prod(len(each[: _MOST_VARIANTS + 1]) for each in values.values()) > _MOST_VARIANTS:
        raise il.ArgumentValueError(f"grid has more than {_MOST_VARIANTS:,} combinations")
    try:
        inspect.signature(make_kernel).bind(**values)
    except TypeError as error:
        raise il.ArgumentTypeError(
            f"make_kernel must take the keys of grid ({', '.join(values)}) as keywords: {error}"
        ) from None
    except ValueError:
        pass  # some built-in functions have no signature
    return {name: list(each) for name, each in values.items()}
