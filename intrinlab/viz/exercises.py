"""Exercises that check themselves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import tir
from intrinlab.bench.checking import arrays_in, check_tolerance, first_difference, unwritten
from intrinlab.errors import check_type
from intrinlab.viz.assembly_loops import clean, mnemonics
from intrinlab.viz.display import GREEN, GREY, RED, View, message


@dataclass(frozen=True, repr=False)
class Verdict(View):
    """True only if the answer is right."""

    passed: bool

    def __bool__(self) -> bool:
        return self.passed


def exercise(
    answer: Any, expected: Any, *args: Any, uses: str | None = None, tolerance: float | None = None
) -> Verdict:
    """Hold an answer against `expected`, and name the first element that is wrong.

    `answer` is an array, a function to call with `args`, a kernel to call with `args` and a fresh
    output, or None while unsolved. `uses` is a mnemonic that the kernels it runs must contain.
    """
    wanted = arrays_in("expected", expected)
    check_type("uses", uses, str | None, "a mnemonic")
    check_tolerance(tolerance)
    try:
        with il.record() as ran:
            result = _run(answer, args, wanted)
        if result is None or result is ...:
            returned = " The function returned None." * callable(answer)
            return _verdict(f"Not solved yet.{returned} Fill in the answer and run again.", GREY)
        problem = first_difference(arrays_in("the answer", result), wanted, tolerance)
        if problem is None and uses is not None:
            problem = _missing_instruction(ran, uses)
    except il.Error as error:
        problem = str(error)
    if problem is not None:
        return _verdict(f"✗ Not yet: {problem}", RED)
    return _verdict(f"✓ Correct, and it uses {uses}." if uses else "✓ Correct.", GREEN)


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


def _missing_instruction(ran: list[il.Kernel], mnemonic: str) -> str | None:
    if not ran:
        return f"the values are right, but no kernel ran, so nothing used {mnemonic}"
    found = (name for kernel in ran for name in mnemonics(clean(kernel.get_source("asm"))))
    if any(mnemonic in name for name in found):
        return None
    return f"the values are right, but the assembly has no {mnemonic}: look with viz.assembly"


def _verdict(text: str, colour: str) -> Verdict:
    return Verdict(text, message(text, colour).html, colour == GREEN)
