"""What makes timings comparable: a result of one's own, equal threads, and taking turns."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab.bench.timing import Sampler, warm_estimate
from intrinlab.extras import require
from intrinlab.support.differences import arrays_in, first_difference, unwritten

ROUNDS = 10
_NAP_SECONDS, _MOST_NAPS = 0.02, 15


class WrongResultError(il.Error):
    """A function ran, and its result cannot be accepted."""


class Trial(NamedTuple):
    """What the first calls of a function showed. An unchecked one has no `result`."""

    call: Callable[[], Any]
    result: list[np.ndarray] | None
    seconds: float
    emulated: bool


@contextlib.contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = il.get_num_threads()
    with require("threadpoolctl").threadpool_limits(count):
        try:
            il.set_num_threads(count)
            yield
        finally:
            il.set_num_threads(before)


def try_out(
    name: str,
    f: Callable[..., Any],
    args: tuple[Any, ...],
    tolerance: float | None,
    is_checked: bool,
    excuse: str,
) -> Trial:
    """Call `f(*args)` twice. Errors call it `name`, and offer `excuse` to turn checking off."""
    call = functools.partial(f, *args)
    with il.record() as ran:
        if is_checked:
            result, seconds = _own_result(name, call, args, tolerance, excuse)
        else:
            result, seconds = None, warm_estimate(call)
    return Trial(call, result, seconds, any(kernel.engine != "native" for kernel in ran))


def _own_result(
    name: str, call: Callable[[], Any], args: tuple[Any, ...], tolerance: float | None, excuse: str
) -> tuple[list[np.ndarray], float]:
    """Return a call's result and the seconds it took, making sure that it is not left over.

    The first call shows where the result goes. That memory is spoiled before the second call.
    """
    outputs = _outputs(name, call(), args, excuse)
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
        second = [output.copy() for output in _outputs(name, returned, args, excuse)]
    finally:
        for output, saved in spoiled:
            output[...] = saved
    if problem := first_difference(second, first, tolerance):
        raise WrongResultError(
            f"{name} does not write its whole result afresh on each call: once its output was "
            f"spoiled, {problem}. If it works in place, pass {excuse}"
        )
    return second, elapsed


def _outputs(name: str, returned: Any, args: tuple[Any, ...], excuse: str) -> list[np.ndarray]:
    if returned is None and not args:
        raise il.ArgumentValueError(
            f"{name} returned None and has no arguments, so there is no result to check: "
            f"return its output, or pass {excuse}"
        )
    return arrays_in(f"the result of {name}", args[-1] if returned is None else returned)


def take_turn(sampler: Sampler, round_number: int, threads: int) -> None:
    """Time one of `ROUNDS`, so that a change in the machine's speed falls on every entry alike."""
    if sampler.is_behind(round_number / ROUNDS):
        if threads > 1:
            _wait_for_spinning_threads()
        sampler.sample_until(round_number / ROUNDS)


def _wait_for_spinning_threads() -> None:
    """A library's idle workers spin for a while, which would take cores from the next entry."""
    for _ in range(_MOST_NAPS):
        before = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - before < _NAP_SECONDS / 10:
            return
