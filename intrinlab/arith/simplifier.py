"""Simplifies expressions, using what is known about their variables."""

from __future__ import annotations

import math
from typing import Any

from intrinlab import tir
from intrinlab.arith.facts import Facts
from intrinlab.arith.polynomial import Polynomial
from intrinlab.tir import Expr
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.rewrite import map_children, rebuild, replace_variables


class Simplifier(Facts):
    """Facts that can also rewrite. Floats are only ever folded when they are constant."""

    def _forget_results(self) -> None:
        super()._forget_results()
        self._simplified: dict[Expr, Expr] = {}

    def simplify(self, value: Expr) -> Expr:
        if value not in self._simplified:
            owner = self._owner(value) if value.children else None
            result = (
                self._rewrite(value) if owner is self else owner.simplify(value) if owner else value
            )
            self._simplified[value] = self._simplified[result] = result
        return self._simplified[value]

    def is_cheap(self, value: Expr) -> bool:
        """Whether a variable with this value is better replaced by it."""
        if isinstance(value, tir.Ramp | tir.Broadcast):
            return all(self.is_cheap(child) for child in value.children)  # type: ignore[arg-type]
        return (not value.children and not value.has_effects) or self.is_index(value)

    def _rewrite(self, value: Expr) -> Expr:
        if isinstance(value, tir.Conditional):
            condition = self.simplify(value.condition)
            yes = self.assuming(condition).simplify(value.true_value)
            no = self.assuming(condition, False).simplify(value.false_value)
            return tir.if_then_else(condition, yes, no)
        if isinstance(value, tir.Let):
            bound = self.simplify(value.value)
            if self.is_cheap(bound) and not bound.reads_memory:
                return self.simplify(replace_variables(value.body, {value.var: bound}))
            body = self.with_let(value.var, bound).simplify(value.body)
            return tir.Let(value.var, bound, body)
        value = map_children(value, self.simplify)
        if value.has_effects:
            return value
        if isinstance(value, tir.Compare):
            return self._compare(value)
        if isinstance(value, tir.Require) and value.condition is tir.const(True):
            return value.value
        if isinstance(value, tir.Load):
            return self.simplify_mask(value)
        if isinstance(value, tir.Binary) and value.dtype == INDEX:
            return self._arithmetic(value)
        return value

    def simplify_mask(self, access: Any) -> Any:
        """Drop a predicate that is true in every lane."""
        mask = access.predicate
        always = mask is not None and tir.operators.constant_value(mask)
        return rebuild(access, predicate=None) if always else access

    def _compare(self, value: tir.Compare) -> Expr:
        if value.dtype.lanes == 1:
            known = self.decide(value)
        elif isinstance(value, tir.EQ | tir.NE) or not (self._is_line(value.a, value.b)):
            known = None
        else:  # evenly spaced lanes all agree if the first and the last do
            ends = {self.decide(type(value)(value.a[k], value.b[k])) for k in (0, -1)}
            known = ends.pop() if len(ends) == 1 else None
        return value if known is None else tir.const(known, value.dtype)

    def _is_line(self, *vectors: Expr) -> bool:
        return all(
            isinstance(vector, tir.Ramp | tir.Broadcast)
            and self.is_index(vector[0])
            and self.is_index(vector[-1])
            for vector in vectors
        )

    def _arithmetic(self, value: tir.Binary) -> Expr:
        if isinstance(value, tir.Min | tir.Max):
            gap = self.polynomial(value.a) - self.polynomial(value.b)
            for difference, larger, smaller in ((gap, value.a, value.b), (-gap, value.b, value.a)):
                if self.is_nonnegative(difference):
                    return larger if isinstance(value, tir.Max) else smaller
            return value
        if isinstance(value, tir.FloorDiv | tir.FloorMod):
            if not self.is_index(value):
                return value
            quotient, remainder = self._divide(self.polynomial(value.a), self.polynomial(value.b))
            return (quotient if isinstance(value, tir.FloorDiv) else remainder).to_expr()
        return self._rejoin(self.polynomial(value)).to_expr()

    def _divide(self, a: Polynomial, b: Polynomial) -> tuple[Polynomial, Polynomial]:
        """Return `a // b` and `a % b`, with as little as possible left under the division."""
        whole, rest = Polynomial(), a
        if self.is_nonnegative(b - 1):
            if len(b.terms) == 1:
                whole, rest = a.divide(*next(iter(b.terms.items())))
            if b.constant is not None:
                carried = rest.terms.get((), 0) // b.constant
                whole, rest = whole + carried, rest - carried * b.constant
            if self._lies_below(rest, b):
                return whole, rest
            # In (8 * i + j) // 16 with j below 8, j cannot change the quotient.
            for step in {math.gcd(c, b.constant or 1) for c in rest.terms.values()} - {1}:
                coarse, fine = rest.divide((), step)
                if b.constant and self._lies_below(fine, Polynomial.of(step)):
                    quotient, remainder = self._divide(coarse, Polynomial.of(b.constant // step))
                    return whole + quotient, remainder * step + fine
        x, y = rest.to_expr(), b.to_expr()
        return whole + self.polynomial(x // y), self.polynomial(x % y)

    def _lies_below(self, value: Polynomial, limit: Polynomial) -> bool:
        return self.is_nonnegative(value) and self.is_nonnegative(limit - value - 1)

    def _rejoin(self, total: Polynomial) -> Polynomial:
        """Turn `x // c * c + x % c` back into `x`, as when a fused loop walks whole rows."""
        for atom in total.atoms:
            if isinstance(atom, tir.FloorMod) and self.is_index(atom):
                x = self.polynomial(atom.a)
                c = self.polynomial(atom.b)
                parts = Polynomial.of(tir.FloorDiv(atom.a, atom.b)) * c + Polynomial.of(atom)
                scale = total.divide((atom,))[0]
                rest = total - scale * parts
                if len(rest.terms) < len(total.terms) - 1 and self.is_nonnegative(c - 1):
                    return self._rejoin(rest + scale * x)
        return total
