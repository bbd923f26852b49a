"""Numbers for the sizes and loop variables, at which a false claim is quickly seen to be false.

Most claims that the passes try are false, and a search for a proof takes longest when there is
none. An example can only end a search early, so no proof rests on it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from intrinlab import tir
from intrinlab.arith.polynomial import Polynomial
from intrinlab.tir import Expr, Var
from intrinlab.tir.dtype import INDEX

_SIZES = 1, 67  # so that tiles are ragged, with and without whole ones before them
_OPERATIONS: dict[type, Callable[[int, int], int]] = {
    tir.Add: operator.add, tir.Sub: operator.sub, tir.Mul: operator.mul, tir.Min: min, tir.Max: max,
    tir.FloorDiv: operator.floordiv, tir.FloorMod: operator.mod,
}  # fmt: skip


class Example:
    """One point of a program's run, with every loop in its first turn or every one in its last."""

    def __init__(self, values: dict[Expr, int | None], is_last: bool) -> None:
        self._values = values
        self._is_last = is_last

    def in_loop(self, var: Var, start: Expr, extent: Expr) -> Example:
        turn, count = self.value(start), self.value(extent)
        if turn is not None and count is not None and self._is_last:
            turn += count - 1
        return Example({**self._values, var: turn}, self._is_last)

    def value(self, expr: Any) -> int | None:
        """None stands for what depends on data."""
        if expr not in self._values:
            self._values[expr] = self._compute(expr)
        return self._values[expr]

    def _compute(self, expr: Any) -> int | None:
        if isinstance(expr, tir.IntImm):
            return expr.value
        if type(expr) not in _OPERATIONS or expr.dtype != INDEX:
            return None
        a, b = self.value(expr.a), self.value(expr.b)
        if a is None or b is None or (b == 0 and isinstance(expr, tir.FloorDiv | tir.FloorMod)):
            return None
        result = _OPERATIONS[type(expr)](a, b)
        return result if abs(result) < 2**62 else None

    def refutes(self, claim: Polynomial) -> bool:
        """Whether `claim >= 0` is false here."""
        total = 0
        for monomial, coefficient in claim.terms.items():
            factors: list[Any] = [self.value(atom) for atom in monomial]
            if None in factors:
                return False
            total += coefficient * math.prod(factors)
        return total < 0

    def agrees_with(self, fact: Polynomial) -> bool:
        """Whether `fact >= 0` holds here, or speaks only of data."""
        known = {self.value(atom) is not None for atom in fact.atoms}
        return known != {True, False} and not self.refutes(fact)


def first_examples(variables: Iterable[Var]) -> list[Example]:
    return [Example(dict.fromkeys(variables, n), last) for n in _SIZES for last in (False, True)]
