"""A fair race: answers are checked first, and then the entries take turns on equal threads."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.bench.ceiling import Peak
from intrinlab.bench.checking import arrays_in, check_tolerance, first_difference, unwritten
from intrinlab.bench.comparison import Comparison
from intrinlab.bench.timing import Sampler, check_positive, warm_estimate
from intrinlab.errors import check_choice, check_integer, check_type
from intrinlab.extras import require

_ROUNDS = 10
# A library's idle workers spin for a while, which would take cores from the next entry.
_SETTLING_SECONDS = 0.04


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
    with _using_threads(threads):
        for name in sorted(entries, key=lambda name: name != baseline):
            call = functools.partial(entries[name], *args)
            with il.record() as ran:
                if name in unchecked:
                    estimate = warm_estimate(call)
                else:
                    result, estimate = _own_result(name, call, args, tolerance)
                    if reference is None:
                        reference, authority = result, f"that of {name!r}"
                    if problem := first_difference(result, reference, tolerance):
                        raise il.Error(f"the result of {name!r} is not {authority}: {problem}")
            if any(kernel.engine != "native" for kernel in ran):
                emulated.append(name)
            samplers[name] = Sampler(call, seconds, estimate)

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


@contextlib.contextmanager
def _using_threads(count: int) -> Iterator[None]:
    before = il.get_num_threads()
    with require("threadpoolctl").threadpool_limits(count):
        try:
            il.set_num_threads(count)
            yield
        finally:
            il.set_num_threads(before)


def _own_result(
    name: str, call: Callable[[], Any], args: tuple[Any, ...], tolerance: float | None
) -> tuple[list[np.ndarray], float]:
    """Return an entry's result and the seconds it took, making sure that it is not left over.

    The first call shows where the result goes. That memory is spoiled before the second call.
    """
    outputs = _outputs(name, call(), args)
    first = [output.copy() for output in outputs]
    inputs = [arg for arg in args[:-1] if isinstance(arg, np.ndarray)]
    spoiled = [
        (output, saved)
        for output, saved in zip(outputs, first, strict=True)
        if output.flags.writeable and not any(np.may_share_memory(output, x) for x in inputs)
    ]
    try:
        for output, saved in spoiled:
            output[...] = unwritten(saved)
        start = time.perf_counter()
        returned = call()
        elapsed = time.perf_counter() - start
        second = [output.copy() for output in _outputs(name, returned, args)]
    finally:
        for output, saved in spoiled:
            output[...] = saved
    if problem := first_difference(second, first, tolerance):
        raise il.Error(
            f"{name!r} does not write its whole result afresh on each call: once its output was "
            f"spoiled, {problem}. If it works in place, pass unchecked=[{name!r}]"
        )
    return second, elapsed


def _outputs(name: str, returned: Any, args: tuple[Any, ...]) -> list[np.ndarray]:
    if returned is None and not args:
        raise il.ArgumentValueError(
            f"{name!r} returned None and has no arguments, so there is no result to check: "
            f"return its output, or pass unchecked=[{name!r}]"
        )
    return arrays_in(f"the result of {name!r}", args[-1] if returned is None else returned)


def _take_turns(samplers: list[Sampler], threads: int) -> None:
    """Time in rounds, so that a change in the machine's speed falls on every entry alike."""
    for finished in range(1, _ROUNDS + 1):
        for sampler in samplers:
            if sampler.is_behind(finished / _ROUNDS):
                if threads > 1:
                    time.sleep(_SETTLING_SECONDS)
                sampler.sample_until(finished / _ROUNDS)
