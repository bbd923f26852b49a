"""Exercises that check themselves, and mistakes that are made on purpose."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import tir
from intrinlab.errors import check_choice, check_type
from intrinlab.support.differences import arrays_in, check_tolerance, first_difference, unwritten
from intrinlab.support.views import View
from intrinlab.viz.assembly_loops import clean, mnemonics
from intrinlab.viz.display import GREEN, GREY, RED, message


@dataclass(frozen=True, repr=False)
class Verdict(View):
    """True only if the answer is right."""

    passed: bool

    def __bool__(self) -> bool:
        return self.passed


def _as_bytes(value: np.generic) -> str:
    return f"the bytes {list(value.tobytes())}"


def _as_hex(value: np.generic) -> str:
    return f"0x{value.tobytes()[::-1].hex()}"


def _as_bits(value: np.generic) -> str:
    return "0b" + "_".join(f"{byte:08b}" for byte in value.tobytes()[::-1])


_NOTATIONS = {"bytes": _as_bytes, "hex": _as_hex, "bits": _as_bits}


def exercise(
    answer: Any,
    expected: Any,
    *args: Any,
    uses: str | None = None,
    tolerance: float | None = None,
    requires: Mapping[str, bool | Callable[[il.Kernel], bool]] | None = None,
    show: str | Callable[[Any], str] | None = None,
    explain: Callable[[Any], str] | None = None,
) -> Verdict:
    """Hold an answer against `expected`. The verdict is true, or names what is wrong.

    `answer` is an array, a function to call with `args`, a kernel to call with `args` and a fresh
    output, or None while unsolved. Floats must agree within the relative `tolerance`.

    `show` writes a wrong value as "bytes", "hex" or "bits", or is a function that writes it.
    `explain` takes the first wrong index, and returns a line to add.

    Right values may not be enough. `uses` is a regular expression for a mnemonic in a kernel that
    the answer runs. `requires` maps complaints to the conditions that avoid them, each a bool or a
    function of the last kernel that ran.

    >>> viz.exercise(np.uint16([7, 513]), np.uint16([7, 258]), show="bytes")
    ✗ Not yet: index [1] is the bytes [1, 2], expected the bytes [2, 1] (1 of 2 wrong)
    """
    wanted = arrays_in("expected", expected)
    check_type("uses", uses, str | None, "a mnemonic")
    check_type("requires", requires, Mapping | None, "a dict from complaints to conditions")
    check_type("explain", explain, Callable | None, "a function of an index")
    check_tolerance(tolerance)
    if show is not None and not callable(show):
        check_choice("show", show, _NOTATIONS)
        show = _NOTATIONS[show]
    try:
        pattern = re.compile(uses or "")
    except re.error as error:
        raise il.ArgumentValueError(f"uses is not a regular expression: {error}") from None

    try:
        with il.record() as ran:
            result = _run(answer, args, wanted)
        if result is None or result is ...:
            returned = " The function returned None." if callable(answer) else ""
            return _verdict(f"Not solved yet.{returned} Fill in the answer and run again.", GREY)
        got = arrays_in("the answer", result)
        if problem := first_difference(got, wanted, tolerance, show or str, explain):
            raise il.Error(problem)
        praise = f", and it uses {_find_mnemonic(ran, pattern)}" if uses else ""
        _check_conditions(ran, requires or {})
    except il.Error as error:
        return _verdict(f"✗ Not yet: {error}", RED)
    return _verdict(f"✓ Correct{praise}.", GREEN)


@contextlib.contextmanager
def refused(kind: type[Exception] = il.Error) -> Iterator[None]:
    """Run a `with` block that should raise `kind`, and print the message. It fails if none comes.

    >>> with viz.refused():
    ...     viz.vectors({})
    rows is empty: give at least one array to draw
    """
    try:
        yield
    except kind as error:
        print(error)
    else:
        raise AssertionError("this was meant to be refused, and it was accepted")


def _run(answer: Any, args: tuple[Any, ...], wanted: list[np.ndarray]) -> Any:
    # Copies keep a wrong answer from spoiling the inputs of the next attempt.
    inputs = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
    if not isinstance(answer, il.Kernel):
        return answer(*inputs) if callable(answer) else answer
    params = answer.lowered.function.params[-len(wanted) :]
    outputs = [_fresh_output(param, array) for param, array in zip(params, wanted, strict=False)]
    answer(*inputs, *outputs)
    return outputs


def _fresh_output(param: tir.Buffer | tir.Var, expected: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return unwritten(expected.astype(param.dtype.numpy, order="C"))


def _find_mnemonic(ran: list[il.Kernel], wanted: re.Pattern[str]) -> str:
    if not ran:
        raise il.Error(f"the values are right, but no kernel ran, so nothing used {wanted.pattern}")
    for kernel in ran:
        for name in mnemonics(clean(kernel.get_source("asm"))):
            if wanted.search(name):
                return name
    raise il.Error(
        f"the values are right, but the assembly has no {wanted.pattern}: look with viz.assembly"
    )


def _check_conditions(ran: list[il.Kernel], conditions: Mapping[str, Any]) -> None:
    for complaint, condition in conditions.items():
        if callable(condition) and not ran:
            raise il.Error("the values are right, but no kernel ran")
        if not (condition(ran[-1]) if callable(condition) else condition):
            raise il.Error(f"the values are right, but {complaint}")


def _verdict(text: str, colour: str) -> Verdict:
    return Verdict(text, message(text, colour).html, colour == GREEN)
