"""Sums of products with integer coefficients: the normal form of index arithmetic."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable

from intrinlab.tir import Expr, IntImm
from intrinlab.tir.dtype import INDEX

# A product of atoms in creation order. An atom is whatever is not a sum or a product: a variable,
# a division, a load. The empty product is 1.
Monomial = tuple[Expr, ...]


def _serial(atom: Expr) -> int:
    return atom.serial


class Polynomial:
    """A mapping from monomials to their coefficients, none of which is zero."""

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        totals: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            totals[monomial] = totals.get(monomial, 0) + coefficient
        self.terms = {monomial: total for monomial, total in totals.items() if total}

    @staticmethod
    def of(value: Polynomial | Expr | int) -> Polynomial:
        """Return a number as a constant, and an expression as a single atom."""
        if isinstance(value, Polynomial):
            return value
        return Polynomial([((), value) if isinstance(value, int) else ((value,), 1)])

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial([*self.terms.items(), *Polynomial.of(other).terms.items()])

    def __neg__(self) -> Polynomial:
        return Polynomial((monomial, -c) for monomial, c in self.terms.items())

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial(
            (tuple(sorted(left + right, key=_serial)), a * b)
            for left, a in self.terms.items()
            for right, b in Polynomial.of(other).terms.items()
        )

    @property
    def constant(self) -> int | None:
        """The value, if there are no atoms."""
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def atoms(self) -> set[Expr]:
        return {atom for monomial in self.terms for atom in monomial}

    def partition(self, test: Callable[[Monomial, int], bool]) -> tuple[Polynomial, Polynomial]:
        """Return the terms that pass `test`, and the others."""
        passed = Polynomial(term for term in self.terms.items() if test(*term))
        return passed, self - passed

    def divide(self, factors: Monomial, number: int = 1) -> tuple[Polynomial, Polynomial]:
        """Return `q, r` where `self == q * factors * number + r`, and no term of `r` divides."""
        quotient, remainder = [], []
        for monomial, coefficient in self.terms.items():
            rest = _without(monomial, factors)
            if rest is None or coefficient % number:
                remainder.append((monomial, coefficient))
            else:
                quotient.append((rest, coefficient // number))
        return Polynomial(quotient), Polynomial(remainder)

    def tightened(self) -> Polynomial:
        """Return a polynomial with smaller coefficients that is negative exactly when this is."""
        divisor = math.gcd(*(c for monomial, c in self.terms.items() if monomial)) or 1
        return Polynomial((monomial, c // divisor) for monomial, c in self.terms.items())

    def to_expr(self) -> Expr:
        """Write the sum with its largest steps first, as one writes an address."""

        def order(term: tuple[Monomial, int]) -> tuple[object, ...]:
            monomial, c = term
            return c < 0, -len(monomial), -abs(c), [atom.serial for atom in monomial]

        total: Expr | None = None
        for monomial, c in sorted(self.terms.items(), key=order):
            scale = IntImm(
                INDEX, c if total is None or (not monomial and c == -(2**63)) else abs(c)
            )
            product = functools.reduce(operator.mul, [*monomial, scale])
            if total is None:
                total = product
            else:
                total = total + product if scale.value == c else total - product
        return IntImm(INDEX, 0) if total is None else total


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        position = next((i for i, atom in enumerate(rest) if atom is factor), None)
        if position is None:
            return None
        del rest[position]
    return tuple(rest)
