"""The smallest and largest value of an index while some variables run over their ranges."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from intrinlab import tir
from intrinlab.arith.polynomial import Polynomial
from intrinlab.arith.simplifier import Simplifier
from intrinlab.tir import Expr, Var

Interval = tuple[Expr, Expr]  # both ends are included

# Data of a small dtype can index a table, so its whole range counts as a bound.
_WIDEST_DATA_RANGE = 2**16


def loop_range(loop: tir.For) -> Interval:
    return loop.min, loop.min + loop.extent - 1


def bounds(
    value: Expr, ranges: Mapping[Var, Interval | None], scope: Simplifier
) -> Interval | None:
    """Return expressions without `ranges`' variables that enclose `value`, or None.

    `scope` must know those variables as loop variables. One without a range may be anything.
    """

    def moves(atom: Expr) -> bool:
        return atom.reads_memory or atom.has_effects or not atom.variables.isdisjoint(ranges)

    def of_sum(value: Expr) -> Interval | None:
        if isinstance(value, tir.Ramp | tir.Broadcast):
            return hull([of_sum(value[end]) for end in (0, -1)], scope)
        if value.dtype.lanes > 1:
            return None
        low = high = Polynomial()
        for monomial, coefficient in scope.polynomial(value).terms.items():
            moving = [atom for atom in monomial if moves(atom)]
            scale = Polynomial({tuple(a for a in monomial if not moves(a)): coefficient})
            ends = (tir.const(1, "int64"),) * 2
            for position, atom in enumerate(moving):
                if (found := of_atom(atom)) is None:
                    return None
                if position and not scope.can_prove((found[0] >= 0) & (ends[0] >= 0)):
                    return None
                ends = (ends[0] * found[0], ends[1] * found[1])
            if moving and not scope.is_nonnegative(scale):
                if not scope.is_nonnegative(-scale):
                    return None
                ends = (ends[1], ends[0])
            low += scale * scope.polynomial(ends[0])
            high += scale * scope.polynomial(ends[1])
        return low.to_expr(), high.to_expr()

    @functools.cache
    def of_atom(atom: Expr) -> Interval | None:
        found = by_structure(atom)
        low, high = scope.interval(atom)
        if found is None and high - low <= _WIDEST_DATA_RANGE:
            return tir.const(low, "int64"), tir.const(high, "int64")
        return found

    def by_structure(atom: Expr) -> Interval | None:
        match atom:
            case tir.Var() if ends := ranges[atom]:
                first, last = map(of_sum, ends)
                return first and last and (first[0], last[1])
            case tir.FloorDiv(a, b) if not moves(b) and scope.can_prove(b >= 0):
                inner = of_sum(a)
                return inner and (inner[0] // b, inner[1] // b)
            case tir.FloorMod(a, b) if not moves(b) and scope.can_prove(b >= 0):
                inner = of_sum(a)
                if inner and scope.can_prove(
                    scope.simplify(inner[0] // b >= inner[1] // b) & (b > 0)
                ):
                    return inner[0] % b, inner[1] % b
                return tir.const(0, "int64"), tir.max(b - 1, 0)
            case tir.Min(tir.Max(a, low), high) if not (moves(low) or moves(high) or of_sum(a)):
                return tir.min(low, high), high
            case tir.Min(a, b) | tir.Max(a, b):
                x, y = of_sum(a), of_sum(b)
                pick = tir.min if isinstance(atom, tir.Min) else tir.max
                return x and y and (pick(x[0], y[0]), pick(x[1], y[1]))
            case tir.Call(_, op, (a,)) if op.name == "tir.abs" and scope.is_index(a):
                return of_sum(tir.max(a, -a))
            case tir.expr.Choice(test, yes, no):
                if (pick_one := _as_min_or_max(test, yes, no, scope)) is not None:
                    return of_sum(pick_one)
                return hull([of_sum(yes), of_sum(no)], scope)
            case tir.Require(_, _, checked):
                return of_sum(checked)
        return None

    return of_sum(value)


def _as_min_or_max(test: Expr, yes: Expr, no: Expr, scope: Simplifier) -> Expr | None:
    """A mirrored edge, `-i if i < 0 else i`, has the tighter bounds of `max(-i, i)`."""
    if test.branches or not (scope.is_index(yes) and scope.is_index(no)):
        return None
    taken, passed = scope.assuming(test), scope.assuming(test, False)
    if taken.can_prove(yes >= no) and passed.can_prove(no >= yes):
        return tir.max(yes, no)
    if taken.can_prove(yes <= no) and passed.can_prove(no <= yes):
        return tir.min(yes, no)
    return None


def hull(intervals: list[Interval | None], scope: Simplifier) -> Interval | None:
    """Return one interval that holds all of `intervals`, or None if one of them is unknown."""
    result = intervals[0]
    for other in intervals[1:]:
        if result is None or other is None:
            return None
        low, high = tir.min(result[0], other[0]), tir.max(result[1], other[1])
        result = scope.simplify(low), scope.simplify(high)
    return result


def constant_ceiling(value: Expr, scope: Simplifier, limit: int = 2**16) -> int | None:
    """Return the least number from 0 to `limit` that `value` provably never exceeds, or None."""
    if not scope.can_prove(value <= limit):
        return None
    low, high = 0, limit
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if scope.can_prove(value <= middle) else (middle + 1, high)
    return high
