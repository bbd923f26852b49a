"""Turns a clamped load in a vectorized loop, which would be a gather, into a masked one.

for i in vectorized(8):        for i in vectorized(8):
    B[i] = A[min(i, n)]    ->      B[i] = A[i] if i < n + 1 else A[n]
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.linear import linear_form
from intrinlab.arith.scopes import function_scope, loop_scope, rewrite_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.passes.simplify import with_simplified_body
from intrinlab.targets.target import Target
from intrinlab.tir import Expr, ForKind, Var
from intrinlab.tir.rewrite import find_in_loops, rebuild, rewrite


def clamps_to_masks(function: tir.Function, target: Target) -> tir.Function:
    def is_clamped(node: Any) -> bool:
        return (
            isinstance(node, tir.Load)
            and node.predicate is None
            and node.dtype.lanes == 1
            and any(isinstance(last, tir.Min | tir.Max) for last in node.indices[-1:])
            and target.offers(target.architecture.masked_access.get(node.dtype.bits))
        )

    def visit(loop: Any, scope: Simplifier) -> tir.Stmt | None:
        if not isinstance(loop, tir.For) or loop.kind is not ForKind.VECTORIZED:
            return None
        masked = {
            load: _masked(load, loop.loop_var, loop_scope(scope, (loop, *loops)))
            for load, loops in find_in_loops(loop.body, is_clamped)
        }
        return rewrite(loop, before=masked.get) if masked else None

    body = rewrite_in_scope(function.body, function_scope(function), visit)
    return with_simplified_body(function, body)


def _masked(load: tir.Load, lane: Var, scope: Simplifier) -> Expr | None:
    *rows, last = load.indices
    limits: dict[type, Expr] = {}
    position = last
    while isinstance(position, tir.Min | tir.Max) and type(position) not in limits:
        limit, inside = sorted((position.a, position.b), key=lambda x: lane in x.variables)
        limits[type(position)] = limit
        position = inside
    fixed = [*rows, *limits.values()]
    if load.has_effects or not scope.is_index(last) or any(lane in x.variables for x in fixed):
        return None
    form = linear_form(position, [lane], scope)
    if form is None or not scope.can_prove(form[0] == 1):
        return None

    def at(place: Expr) -> Expr:
        index = rewrite(last, before={position: place}.get)
        return rebuild(load, indices=(*rows, index))

    result: Expr = rebuild(load, indices=(*rows, position))
    if (high := limits.get(tir.Min)) is not None:
        result = tir.if_then_else(position < high + 1, result, at(high))
    if (low := limits.get(tir.Max)) is not None:
        result = tir.if_then_else(position < low, at(low), result)
    return result
