"""Linear forms: how far an index moves for each step of each variable."""

from __future__ import annotations

from collections.abc import Sequence

from intrinlab.arith.facts import Facts
from intrinlab.tir import Expr, Var


def linear_form(value: Expr, variables: Sequence[Var], facts: Facts) -> list[Expr] | None:
    """Return `[c0, c1, ..., base]` where `value == c0 * v0 + c1 * v1 + ... + base`, or None."""
    rest = facts.polynomial(value)
    parts = []
    for var in variables:
        slope, rest = rest.divide((var,))
        parts.append(slope.to_expr())
    parts.append(rest.to_expr())
    return parts if all(part.variables.isdisjoint(variables) for part in parts) else None
