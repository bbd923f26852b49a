"""Gives every access one offset, and shows back ends which vectors are adjacent in memory.

A ramp of stride 1 becomes one load or store. Any other vector of offsets is a gather or a scatter.

    A[i, ramp(0, 1, 4)]  ->  A.flat[ramp(i * n, 1, 4)]
    A[ramp(0, 1, 4), j]  ->  A.flat[ramp(j, n, 4)]
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.lanes import LaneView
from intrinlab.arith.linear import linear_form
from intrinlab.arith.scopes import function_scope, map_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.tir import Expr
from intrinlab.tir.buffer import Access
from intrinlab.tir.operators import ramp
from intrinlab.tir.rewrite import rebuild


def flatten(function: tir.Function) -> tir.Function:
    done: dict[tuple[Any, Simplifier], Any] = {}

    def visit(node: Any, scope: Simplifier) -> Any:
        if (node, scope) not in done:
            new = map_in_scope(node, scope, visit)
            if isinstance(new, Access):
                new = _flat(new, scope)
            elif isinstance(new, tir.LT):
                new = _narrow_mask(new, scope)
            done[node, scope] = new
        return done[node, scope]

    return function.with_body(visit(function.body, function_scope(function)))


def _flat(access: Any, scope: Simplifier) -> Any:
    access = rebuild(access, indices=(_offset(access.offset, scope),), flat=True)
    mask = getattr(access, "predicate", None)
    if mask is None or mask.dtype.lanes > 1:
        return access
    plain = rebuild(access, predicate=None)
    if isinstance(plain, tir.Store):
        return tir.IfThenElse(mask, plain)
    return tir.if_then_else(mask, plain, tir.const(0, plain.dtype))


def _narrow_mask(test: tir.LT, scope: Simplifier) -> Expr:
    """Compute a tail's mask by counting its lanes once, instead of comparing 64-bit indices."""
    match test:
        case tir.LT(tir.Ramp(base, tir.IntImm(_, 1), lanes), tir.Broadcast(limit)):
            if scope.is_index(base) and scope.is_index(limit):
                count = tir.min(tir.max(scope.simplify(limit - base), 0), lanes).astype("int16")
                return ramp(tir.const(0, "int16"), tir.const(1, "int16"), lanes) < count
    return test


def _offset(offset: Expr, scope: Simplifier) -> Expr:
    lanes = offset.dtype.lanes
    if lanes > 1 and not isinstance(offset, tir.Ramp) and not offset.has_effects:
        # Row `i // n` and column `i % n` are the ramp `i` once they are added up, if `n` is fixed.
        view = LaneView(scope, lanes)
        form = linear_form(view.scope.simplify(view.scalar(offset)), [view.lane], view.scope)
        if form is not None:
            return ramp(form[1], form[0], lanes)
    return scope.simplify(offset)
