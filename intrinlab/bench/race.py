"""A fair race: answers are checked first, and then the entries take turns on equal threads."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import intrinlab as il
from intrinlab.bench.ceiling import Peak
from intrinlab.bench.comparison import Comparison
from intrinlab.bench.fairness import ROUNDS, take_turn, try_out, using_threads
from intrinlab.bench.timing import Sampler, check_positive, warm_estimate
from intrinlab.errors import check_choice, check_integer, check_type
from intrinlab.support.differences import arrays_in, check_tolerance, first_difference


def compare(
    entries: Mapping[str, Callable[..., Any]],
    *args: Any,
    baseline: str | None = None,
    threads: int = 1,
    seconds: float = 0.2,
    expected: Any = None,
    tolerance: float | None = None,
    unchecked: Collection[str] = (),
    operations: float | None = None,
    ceiling: Peak | float | None = None,
) -> Comparison:
    """Check that each `entry(*args)` is right, and time each for about `seconds`.

    An entry's result is what it returns or, if that is None, its last argument. It must equal
    `expected`, or else the result of `baseline`, which is the first entry unless named. Integers
    must be exact, and floats within the relative `tolerance`. `unchecked` names entries to excuse.

    `operations` counts the work in one call. `ceiling` is a `Peak`, or operations per second.
    """
    _check_entries(entries, unchecked)
    baseline = next(iter(entries)) if baseline is None else baseline
    check_choice("baseline", baseline, entries)
    threads = check_integer("threads", threads, 1, il.Target("native").max_num_threads)
    check_positive("seconds", seconds)
    check_tolerance(tolerance)
    _check_ceiling(operations, ceiling)
    reference = None if expected is None else [x.copy() for x in arrays_in("expected", expected)]
    authority = "as expected"

    samplers, emulated = {}, []
    with using_threads(threads):
        for name in sorted(entries, key=lambda name: name != baseline):
            excuse = f"unchecked=[{name!r}]"
            trial = try_out(
                repr(name), entries[name], args, tolerance, name not in unchecked, excuse
            )
            if trial.result is not None:
                if reference is None:
                    reference, authority = trial.result, f"that of {name!r}"
                if problem := first_difference(trial.result, reference, tolerance):
                    raise il.Error(f"the result of {name!r} is not {authority}: {problem}")
            if trial.emulated:
                emulated.append(name)
            samplers[name] = Sampler(trial.call, seconds, trial.seconds)

        ceiling_name = "ceiling"
        if isinstance(ceiling, Peak):  # measured again, because a CPU's clock drifts
            probe = Sampler(ceiling.run, seconds, warm_estimate(ceiling.run))
            _take_turns([*samplers.values(), probe], threads)
            ceiling_name = f"{ceiling.name} peak{' (emulated)' * ceiling.emulated}"
            ceiling = threads * ceiling.operations / probe.timing.median
        else:
            _take_turns(list(samplers.values()), threads)

    timings = {name: samplers[name].timing for name in entries}
    return Comparison(
        timings, baseline, threads, operations, ceiling, ceiling_name,
        tuple(emulated), tuple(unchecked),
    )  # fmt: skip


def _check_entries(entries: Mapping[str, Any], unchecked: Collection[str]) -> None:
    check_type("entries", entries, Mapping, "a dict from names to functions")
    if not entries:
        raise il.ArgumentValueError("entries is empty: give at least one function to time")
    for name, entry in entries.items():
        check_type("each key of entries", name, str, "a string")
        check_type(f"the entry {name!r}", entry, Callable, "a function or a kernel")
    check_type("unchecked", unchecked, list | tuple | set, "a list of entries' names")
    for name in unchecked:
        check_choice("each of unchecked", name, entries)


def _check_ceiling(operations: float | None, ceiling: Peak | float | None) -> None:
    if operations is not None:
        check_positive("operations", operations)
    elif ceiling is not None:
        raise il.ArgumentValueError("ceiling needs operations, the amount of work in one call")
    if not isinstance(ceiling, Peak | None):
        check_positive("ceiling", ceiling)


def _take_turns(samplers: list[Sampler], threads: int) -> None:
    for number in range(1, ROUNDS + 1):
        for sampler in samplers:
            take_turn(sampler, number, threads)
