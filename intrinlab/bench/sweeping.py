"""Builds, checks and times a kernel for every combination of some parameters."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.bench.fairness import ROUNDS, Conditions, WrongResultError
from intrinlab.bench.load import LoadMeter
from intrinlab.bench.progress import progress_bar
from intrinlab.bench.sweep_result import Status, Sweep, Variant
from intrinlab.bench.timing import Sampler
from intrinlab.errors import check_type
from intrinlab.support.differences import first_difference

_MOST_VARIANTS = 10_000  # every kernel stays in memory until the last round


@dataclass(eq=False)
class _Candidate:
    """A variant while it is measured. It has a sampler for as long as it has not failed."""

    variant: Variant
    sampler: Sampler | None = None
    result: list[np.ndarray] = field(default_factory=list)  # kept by the first to give it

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

    def take_turn(self, share: float, threads: int) -> None:
        if self.sampler is not None:
            with self.surviving("raised"):
                self.sampler.sample_until(share, threads)

    def outcome(self, busy: bool) -> Variant:
        if self.sampler is None or not self.sampler.timing().samples:
            return self.variant
        return replace(self.variant, status="timed", timing=self.sampler.timing(busy))


def _fail_minorities(groups: list[list[_Candidate]], tolerance: float | None) -> None:
    """Each group agrees on a result. Fail all but the largest, and that too if there is a tie."""
    groups = sorted(groups, key=len, reverse=True)
    is_tied = len(groups) > 1 and len(groups[0]) == len(groups[1])
    advice = ". No result is commonest: pass expected=" if is_tied else ""
    for group in groups if is_tied else groups[1:]:
        rival = next(other[0] for other in groups if other is not group)
        problem = first_difference(group[0].result, rival.result, tolerance)
        reason = f"its result is not that of {rival.variant.name}: {problem}{advice}"
        for candidate in group:
            candidate.fail("wrong", reason)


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

    Results are checked against `expected`, or else the one that most variants give, unless
    `check` is false. `threads`, `seconds`, `tolerance` and `operations` are those of `compare`.
    `progress` shows a bar.

    The `Sweep` keeps a variant that fails, with its reason. An interrupt returns what was measured.

    >>> def make_kernel(kind):
    ...     return lambda x: np.sort(x, kind=kind)
    >>> grid = {"kind": ["stable", "no such sort"]}
    >>> bench.sweep(make_kernel, grid, np.arange(100), seconds=0.01, progress=False).best
    {'kind': 'stable'}
    """
    values = _checked_grid(make_kernel, grid)
    conditions = Conditions(args, threads, seconds, expected, tolerance, operations)
    check_type("check", check, bool, "True or False")
    check_type("progress", progress, bool, "True or False")
    if expected is not None and not check:
        raise il.ArgumentValueError("expected has no use with check=False: leave one of them out")
    return run_sweep(make_kernel, values, conditions, check, progress)


def run_sweep(
    make_kernel: Callable[..., Any],
    values: dict[str, list[Any]],
    conditions: Conditions,
    check: bool,
    progress: bool,
    deadline: float = math.inf,
) -> Sweep:
    """After the first variant, build only those that can be timed by the clock's `deadline`."""
    threads, tolerance = conditions.threads, conditions.tolerance
    points = itertools.product(*values.values())
    candidates = [_Candidate(Variant(dict(zip(values, point, strict=True)))) for point in points]
    groups: list[list[_Candidate]] = []

    def join_group(candidate: _Candidate, result: list[np.ndarray]) -> None:
        for group in groups:
            if first_difference(result, group[0].result, tolerance) is None:
                group.append(candidate)
                return
        candidate.result = result
        groups.append([candidate])

    def build(candidate: _Candidate) -> None:
        with candidate.surviving("not built"):
            kernel = make_kernel(**candidate.variant.parameters)
            check_type("what make_kernel returns", kernel, Callable, "a kernel or a function")
            candidate.variant = replace(candidate.variant, kernel=kernel)
            with candidate.surviving("raised"):
                trial = conditions.try_out("the variant", kernel, check, "check=False")
                candidate.variant = replace(candidate.variant, emulated=trial.emulated)
                if conditions.expected is None and trial.result is not None:
                    join_group(candidate, trial.result)
                candidate.sampler = trial.sampler

    load = LoadMeter()
    partial = False
    try:
        with conditions.on_equal_threads(), progress_bar(len(candidates), progress) as bar:
            start = time.perf_counter()
            for count, candidate in enumerate(candidates, 1):
                build(candidate)
                candidate.take_turn(ROUNDS[0], threads)  # so that an interrupt finds something
                each = (time.perf_counter() - start) / count + conditions.seconds
                bar.total = int(max(count, min(len(candidates), (deadline - start) / each)))
                bar.update()
                if count == bar.total:
                    break
            _fail_minorities(groups, tolerance)
            bar.set_description_str("timing", refresh=False)
            bar.reset()
            turns = itertools.product(ROUNDS[1:], candidates[: bar.total])
            for count, (share, candidate) in enumerate(turns, 1):
                candidate.take_turn(share, threads)
                bar.update(count // len(ROUNDS[1:]) - bar.n)
    except KeyboardInterrupt:
        partial = True
        _fail_minorities(groups, tolerance)
    busy = load.was_busy(threads)
    variants = tuple(candidate.outcome(busy) for candidate in candidates)
    return Sweep(values, variants, threads, conditions.operations, check, partial)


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
