"""Reasoning about indices: simplification with known bounds, proofs and linear forms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from intrinlab.arith.linear import linear_form
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import ArgumentTypeError, check_type
from intrinlab.support.limits import deep_recursion
from intrinlab.tir import Expr, Var
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.expr import as_index, expect
from intrinlab.tir.operators import as_expr

__all__ = ["can_prove", "detect_linear_equation", "simplify"]


def _scope(value: Expr, bounds: Mapping[Var, tuple[Any, Any]] | None) -> Simplifier:
    check_type("bounds", bounds, Mapping | None, "a dict from variables to (start, stop)")
    ranges = []
    variables = set(value.variables)
    for var, ends in (bounds or {}).items():
        if not (isinstance(var, Var) and var.dtype == INDEX and isinstance(ends, tuple | list)):
            raise ArgumentTypeError("bounds must map int64 variables to (start, stop)")
        if len(ends) != 2:
            raise ArgumentTypeError(f"bounds of {var.name} must be (start, stop), not {ends}")
        start, stop = (as_index(f"a bound of {var.name}", end) for end in ends)
        ranges.append((var, start, stop - start))
        variables |= start.variables | stop.variables
    scope = Simplifier(indices=[var for var in variables if var.dtype == INDEX])
    for loop in ranges:
        scope = scope.in_loop(*loop)
    return scope


@deep_recursion()
def simplify(expr: Any, bounds: Mapping[Var, tuple[Any, Any]] | None = None) -> Expr:
    """Return a simpler expression with the same value as `expr`.

    `bounds` gives variables' ranges as `(start, stop)`, with `stop` excluded. Every int64 variable
    counts as an index, whose arithmetic does not overflow.

    >>> i, j = te.var("i"), te.var("j")
    >>> arith.simplify((i * 8 + j) // 8, {j: (0, 8)})
    i
    """
    value = as_expr(expr)
    return _scope(value, bounds).simplify(value)


@deep_recursion()
def can_prove(condition: Any, bounds: Mapping[Var, tuple[Any, Any]] | None = None) -> bool:
    """Whether `condition` certainly holds within `bounds`. False means "not shown".

    >>> i = te.var("i")
    >>> arith.can_prove(i * 2 < 16, {i: (0, 8)}), arith.can_prove(i * 2 < 16)
    (True, False)
    """
    value = as_expr(condition)
    expect("condition", value, ("bool",), 1)
    scope = _scope(value, bounds)
    return scope.can_prove(scope.simplify(value))


@deep_recursion()
def detect_linear_equation(expr: Any, variables: Sequence[Var]) -> list[Expr]:
    """Return `[c0, c1, ..., base]` where `expr == c0 * v0 + c1 * v1 + ... + base`.

    The list is empty if `expr` is not linear in `variables`.

    >>> i, j = te.var("i"), te.var("j")
    >>> arith.detect_linear_equation((i + 1) * 8 + j, [i, j])
    [8, 1, 8]
    """
    check_type("variables", variables, list | tuple, "a list of variables")
    for var in variables:
        check_type("each of variables", var, Var, "a variable")
    value = as_index("expr", expr)
    expect("expr", value, lanes=1)
    scope = _scope(value, None)
    return linear_form(scope.simplify(value), variables, scope) or []
