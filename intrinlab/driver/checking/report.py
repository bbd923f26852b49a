"""What a check found."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_MOST_LANES_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class Counterexample:
    """Inputs on which the code `got` something else than `expected`, at the indices `lanes`.

    >>> with il.register_intrin_lowering("tir.abs", "llvm", f=lambda call: call.args[0]) as rule:
    ...     found = il.check(rule, dtype="int8").counterexample
    >>> bool(found.got[found.lanes[0]] < 0)
    True
    """

    inputs: dict[str, np.ndarray]
    expected: np.ndarray
    got: np.ndarray
    lanes: list[tuple[int, ...]]
    sides: tuple[str, str] = ("expected", "got")

    def __repr__(self) -> str:
        lines = ["Inputs (lanes that are not shown are 0):"]
        for name, values in self.inputs.items():
            cells = [f"{name}{_index(at)} = {values[at]!s}" for at in indices_of(values != 0)]
            lines.append(f"    {', '.join(_first(cells)) or f'{name} is all 0'}")
        wrong = [
            f"lane {_index(at) or '[0]'}: {self.sides[0]} {self.expected[at]!s}, "
            f"{self.sides[1]} {self.got[at]!s}"
            for at in self.lanes
        ]
        return "\n".join([*lines, "Result:", *(f"    {line}" for line in _first(wrong))])


def indices_of(mask: np.ndarray) -> list[tuple[int, ...]]:
    return [tuple(map(int, at)) for at in np.argwhere(mask)]


def _index(at: tuple[int, ...]) -> str:
    return str(list(at)) if at else ""


def _first(items: list[str]) -> list[str]:
    hidden = len(items) - _MOST_LANES_SHOWN
    return [*items[:_MOST_LANES_SHOWN], f"and {hidden} more"] if hidden > 0 else items


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """True if the code ran and agreed with its meaning on all `trials` inputs.

    Otherwise `problem` says why not, and `counterexample` holds an input if there is one. With no
    trials, nothing could be run here: an x86 instruction needs a CPU that has it.

    >>> with il.register_intrin_lowering("tir.abs", "llvm", f=lambda call: call.args[0]) as rule:
    ...     bool(il.check(rule, dtype="int8"))
    False
    """

    subject: str
    trials: int
    problem: str | None = None
    counterexample: Counterexample | None = None
    engines: tuple[str, ...] = ()  # where a kernel was run

    def __bool__(self) -> bool:
        return self.problem is None

    def __repr__(self) -> str:
        if self.problem is None:
            where = f": {', '.join(self.engines)}" if self.engines else ""
            return f"{self.subject} agrees with its meaning on {self.trials} inputs{where}."
        details = "" if self.counterexample is None else f"\n{self.counterexample}"
        return f"{self.subject} {self.problem}.{details}"
