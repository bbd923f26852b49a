"""Sums of products with integer coefficients: the normal form of index arithmetic."""

from __future__ import annotations

import functools
import math
import operator

from intrinlab.tir import Add, Expr, Mul, Sub, const
from intrinlab.tir.dtype import INDEX

# A product of atoms in creation order. An atom is whatever is not a sum or a product: a variable,
# a division, a load. The empty product is 1.
Monomial = tuple[Expr, ...]


_serial = operator.attrgetter("serial")


class Polynomial:
    """A mapping from monomials to their coefficients, none of which is zero."""

    def __init__(self, terms: dict[Monomial, int] | None = None) -> None:
        self.terms = terms or {}

    @staticmethod
    def of(value: Expr | int) -> Polynomial:
        """Return a number as a constant, and an expression as a single atom."""
        if isinstance(value, int):
            return Polynomial({(): value} if value else {})
        return Polynomial({(value,): 1})

    def _plus(self, other: Polynomial | int, scale: int) -> Polynomial:
        terms = dict(self.terms)
        for monomial, c in other.terms.items() if isinstance(other, Polynomial) else [((), other)]:
            if total := terms.get(monomial, 0) + c * scale:
                terms[monomial] = total
            else:
                terms.pop(monomial, None)
        return Polynomial(terms)

    def combined(self, a: int, other: Polynomial, b: int, c: int) -> Polynomial:
        """Return `a * self + b * other + c`."""
        total = (self if a == 1 else self * a)._plus(other, b)
        return total + c if c else total

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return self._plus(other, 1)

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self._plus(other, -1)

    def __neg__(self) -> Polynomial:
        return self * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if other == 1:
            return self
        if isinstance(other, int):
            return Polynomial({m: c * other for m, c in self.terms.items()} if other else {})
        if (number := self.constant) is not None:
            return other * number
        product = Polynomial()
        for factors, c in other.terms.items():
            row = {tuple(sorted(m + factors, key=_serial)): a for m, a in self.terms.items()}
            product = product._plus(Polynomial(row), c)
        return product

    @property
    def constant(self) -> int | None:
        """The value, if there are no atoms."""
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def atoms(self) -> set[Expr]:
        return {atom for monomial in self.terms for atom in monomial}

    def divide(self, factors: Monomial, number: int = 1) -> tuple[Polynomial, Polynomial]:
        """Return `q, r` where `self == q * factors * number + r`, and no term of `r` divides."""
        quotient, remainder = {}, {}
        for monomial, coefficient in self.terms.items():
            rest = _without(monomial, factors)
            if rest is None or coefficient % number:
                remainder[monomial] = coefficient
            else:
                quotient[rest] = coefficient // number
        return Polynomial(quotient), Polynomial(remainder)

    def tightened(self) -> Polynomial:
        """Return a polynomial with smaller coefficients that is negative exactly when this is."""
        divisor = math.gcd(*[c for monomial, c in self.terms.items() if monomial])
        if divisor <= 1:
            return self
        return Polynomial({m: c // divisor for m, c in self.terms.items() if c // divisor})

    def to_expr(self) -> Expr:
        """Write the sum with its largest steps first, as one writes an address."""

        def order(term: tuple[Monomial, int]) -> tuple[object, ...]:
            monomial, c = term
            return c < 0, -len(monomial), -abs(c), [atom.serial for atom in monomial]

        total: Expr = const(0, INDEX)
        for position, (monomial, c) in enumerate(sorted(self.terms.items(), key=order)):
            subtracts = position > 0 and -(2**63) < c < 0
            scale = -c if subtracts else c
            factors = [*monomial, const(scale, INDEX)] if scale != 1 or not monomial else monomial
            product = functools.reduce(Mul, factors)
            total = product if position == 0 else (Sub if subtracts else Add)(total, product)
        return total


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    for factor in factors:
        for position, atom in enumerate(monomial):
            if atom is factor:
                monomial = monomial[:position] + monomial[position + 1 :]
                break
        else:
            return None
    return monomial
