"""A fair race: answers are checked first, and then the entries take turns on equal threads."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import intrinlab as il
from intrinlab.bench.ceiling import Peak
from intrinlab.bench.comparison import Comparison
from intrinlab.bench.fairness import ROUNDS, Conditions
from intrinlab.bench.load import LoadMeter
from intrinlab.bench.timing import Sampler, check_positive
from intrinlab.errors import check_choice, check_type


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
    """Check that each `entry(*args)` is right, time each, and return a `Comparison`.

    `entries` maps names to functions or kernels. Each gets about `seconds`, on as many `threads`.

    An entry's result is what it returns or, if that is None, its last argument. It must equal
    `expected`, or else the result of `baseline`, which is the first entry unless named. Integers
    must be exact, and floats within the relative `tolerance`. `unchecked` names entries to excuse.

    `operations` counts the work in one call. `ceiling` is a `Peak`, or operations per second.

    >>> entries = {"add": lambda x: x + x, "multiply": lambda x: 2 * x}
    >>> bench.compare(entries, np.arange(1000), seconds=0.01).speedup("add")
    1.0
    """
    _check_entries(entries, unchecked)
    baseline = next(iter(entries)) if baseline is None else baseline
    check_choice("baseline", baseline, entries)
    conditions = Conditions(args, threads, seconds, expected, tolerance, operations)
    if ceiling is not None and operations is None:
        raise il.ArgumentValueError("ceiling needs operations, the amount of work in one call")
    if not isinstance(ceiling, Peak | None):
        check_positive("ceiling", ceiling)

    load = LoadMeter()
    with conditions.on_equal_threads():
        trials = {}
        for name in sorted(entries, key=lambda name: name != baseline):
            excuse = f"unchecked=[{name!r}]"
            trial = conditions.try_out(repr(name), entries[name], name not in unchecked, excuse)
            trials[name] = trial._replace(result=None)  # results may be large
            if conditions.expected is None and trial.result is not None:
                conditions.expected = trial.result
                conditions.authority = f"that of {name!r}"
        samplers = [trial.sampler for trial in trials.values()]
        if isinstance(ceiling, Peak):  # measured again, because a CPU's clock drifts
            samplers.append(Sampler(ceiling.run, seconds))
        for share, sampler in itertools.product(ROUNDS, samplers):
            sampler.sample_until(share, threads)
    busy = load.was_busy(threads)

    ceiling_name = "ceiling"
    if isinstance(ceiling, Peak):
        ceiling_name = ceiling.name + (" peak (emulated)" if ceiling.emulated else " peak")
        ceiling = threads * ceiling.operations / samplers[-1].timing().median
    timings = {name: trials[name].sampler.timing(busy) for name in entries}
    emulated = tuple(name for name in trials if trials[name].emulated)
    return Comparison(
        timings, baseline, threads, operations, ceiling, ceiling_name, emulated, tuple(unchecked)
    )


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
