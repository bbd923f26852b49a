"""What makes timings comparable: a result of one's own, equal threads, and taking turns."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab.bench.timing import Sampler, check_positive, measure
from intrinlab.errors import check_integer
from intrinlab.support.differences import arrays_in, check_tolerance, first_difference, unwritten
from intrinlab.support.extras import require

# Entries take turns, so that a change in the machine's speed falls on all alike.
# This is the share of its budget that each has spent after a round.
ROUNDS = [number / 10 for number in range(1, 11)]


class WrongResultError(il.Error):
    """A function ran, and its result cannot be accepted."""


class Trial(NamedTuple):
    """What the first calls of a function showed. An unchecked one has no `result`."""

    sampler: Sampler
    result: list[np.ndarray] | None
    emulated: bool


@dataclass
class Conditions:
    """The options that `compare` and `sweep` share, which hold for every entry."""

    args: tuple[Any, ...]
    threads: int
    seconds: float
    expected: Any
    tolerance: float | None
    operations: float | None
    authority: str = "as expected"

    def __post_init__(self) -> None:
        most_threads = il.Target("native").max_num_threads
        self.threads = check_integer("threads", self.threads, 1, most_threads)
        check_positive("seconds", self.seconds)
        check_tolerance(self.tolerance)
        if self.operations is not None:
            check_positive("operations", self.operations)
        if self.expected is not None:
            self.expected = _copies(_arrays("expected", self.expected))

    @contextlib.contextmanager
    def on_equal_threads(self) -> Iterator[None]:
        before = il.get_num_threads()
        with require("threadpoolctl").threadpool_limits(self.threads):
            try:
                il.set_num_threads(self.threads)
                yield
            finally:
                il.set_num_threads(before)

    def try_out(self, name: str, f: Callable[..., Any], is_checked: bool, excuse: str) -> Trial:
        """Call `f` twice. Errors call it `name`, and offer `excuse` to turn checking off."""
        call = functools.partial(f, *self.args)
        with il.record() as ran:
            returned = call()
        emulated = any(kernel.engine != "native" for kernel in ran)
        if not is_checked:
            return Trial(Sampler(call, self.seconds, measure(call)), None, emulated)

        # The first call showed where the result goes. Spoil it, so that none is left over.
        outputs = self._outputs(name, returned, excuse)
        first = _copies(outputs)
        with self._spoiled(outputs, first):
            again: list[Any] = []
            warm = measure(lambda: again.append(call()))
            result = _copies(self._outputs(name, again[0], excuse))
        if problem := first_difference(result, first, self.tolerance):
            raise WrongResultError(
                f"{name} does not write its whole result afresh on each call: once its output was "
                f"spoiled, {problem}. If it works in place, pass {excuse}"
            )
        if self.expected and (problem := first_difference(result, self.expected, self.tolerance)):
            raise WrongResultError(f"the result of {name} is not {self.authority}: {problem}")
        return Trial(Sampler(call, self.seconds, warm), result, emulated)

    @contextlib.contextmanager
    def _spoiled(self, outputs: list[Any], copies: list[np.ndarray]) -> Iterator[None]:
        with contextlib.ExitStack() as afterwards:
            for output, copy in zip(outputs, copies, strict=True):
                if _can_be_spoiled(output, self.args[:-1]):
                    afterwards.callback(output.__setitem__, ..., copy)
                    output[...] = unwritten(copy)
            yield

    def _outputs(self, name: str, returned: Any, excuse: str) -> list[Any]:
        if returned is None and not self.args:
            raise il.ArgumentValueError(
                f"{name} returned None and has no arguments, so there is no result to check: "
                f"return its output, or pass {excuse}"
            )
        return _arrays(f"the result of {name}", self.args[-1] if returned is None else returned)


def _is_on_device(value: Any) -> bool:
    return il.device_of(array=value) is not None


def _arrays(name: str, result: Any) -> list[Any]:
    """Those that are on a device stay there."""
    parts = result if isinstance(result, tuple | list) else [result]
    if any(map(_is_on_device, parts)):
        return [il.as_array(name, part, keep_device=True) for part in parts]
    return arrays_in(name, result)


def _copies(arrays: list[Any]) -> list[np.ndarray]:
    return [x.numpy() if isinstance(x, il.DeviceArray) else x.copy() for x in arrays]


def _can_be_spoiled(output: Any, args: tuple[Any, ...]) -> bool:
    """It must be writable, and no part of an input."""
    if isinstance(output, il.DeviceArray):
        try:
            inputs = {f"input {n}": x for n, x in enumerate(args) if _is_on_device(x)}
            il.as_output("the result", output, output.dtype, **inputs)
        except il.ArgumentValueError:
            return False
        return True
    arrays = (arg for arg in args if isinstance(arg, np.ndarray))
    return output.flags.writeable and not any(np.may_share_memory(output, x) for x in arrays)
