"""Simplifies every expression, and removes loops, branches and variables that do nothing.

for i in range(1):
    if i * 4 < 10:                  ->  B[j] = A[j]
        B[(i * 8 + j * 2) // 2] = A[j]
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import function_scope, loop_scope, map_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.tir import Expr, ForKind, IntImm, Stmt
from intrinlab.tir.launch import Launch
from intrinlab.tir.rewrite import rebuild, replace_variables
from intrinlab.tir.shared_values import name_shared_values
from intrinlab.tir.stmt import NOTHING, breaks_out


def simplify_written(function: tir.Function) -> tir.Function:
    """Simplify loops as a user or a schedule wrote them."""
    body = name_shared_values(function.body)
    return function.with_body(simplify_in(body, function_scope(function)))


def with_simplified_body(function: tir.Function, body: Stmt) -> tir.Function:
    """How a pass ends: what it changed is simplified, and what it left alone stays the same."""
    if body is function.body:
        return function
    return function.with_body(simplify_in(body, function_scope(function)))


def simplify_in(node: Any, scope: Simplifier) -> Any:
    match node:
        case Expr():
            return scope.simplify(node)
        case tir.For():
            return _loop(node, scope)
        case Launch(loops, body):
            loops = tuple(rebuild(loop, extent=scope.simplify(loop.extent)) for loop in loops)
            body = simplify_in(body, loop_scope(scope, loops))
            return NOTHING if body is NOTHING else Launch(loops, body)
        case tir.IfThenElse():
            return _branch(node, scope)
        case tir.LetStmt(var, value, body):
            value = scope.simplify(value)
            if scope.is_cheap(value) and not value.reads_memory:
                return simplify_in(replace_variables(body, {var: value}), scope)
            body = simplify_in(body, scope.with_let(var, value))
            unused = var not in body.variables and not value.has_effects
            return body if unused else tir.LetStmt(var, value, body)
        case tir.AttrStmt(attr_key="tensorize"):  # keeps the loops that the pattern has
            return rebuild(node, body=_keeping_loops(node.body, scope))
    node = map_in_scope(node, scope, simplify_in)
    match node:
        case tir.Store(predicate=mask) if mask is not None:
            never = tir.operators.constant_value(mask) == 0
            return NOTHING if never else scope.simplify_mask(node)
        case tir.Assert(IntImm(_, 1)) | tir.While(IntImm(_, 0)):
            return NOTHING
        case tir.Allocate(body=body) | tir.AttrStmt(body=body) if body is NOTHING:
            return NOTHING
    return node


def _keeping_loops(node: Any, scope: Simplifier) -> Any:
    if isinstance(node, Expr):
        return scope.simplify(node)
    if isinstance(node, tir.IfThenElse) and scope.can_prove(scope.simplify(node.condition)):
        return _keeping_loops(node.then_case, scope)
    if isinstance(node, tir.For):
        start, extent = scope.simplify(node.min), scope.simplify(node.extent)
        body = _keeping_loops(node.body, scope.in_loop(node.loop_var, start, extent))
        return rebuild(node, min=start, extent=extent, body=body)
    return map_in_scope(node, scope, _keeping_loops)


def _loop(loop: tir.For, scope: Simplifier) -> Stmt:
    var = loop.loop_var
    start = scope.simplify(loop.min)
    extent = scope.simplify(loop.extent)
    pure = not (start.has_effects or extent.has_effects)
    if pure and scope.can_prove(extent <= 0):
        return NOTHING
    once = isinstance(extent, IntImm) and extent.value == 1 and scope.is_index(start)
    if once and loop.kind is not ForKind.THREAD_BINDING and not breaks_out(loop.body):
        return simplify_in(replace_variables(loop.body, {var: start}), scope)
    inner = scope.in_loop(var, start, extent)
    body = simplify_in(loop.body, inner)
    if body is NOTHING and pure:
        return NOTHING
    loop = rebuild(loop, min=start, extent=extent, body=body)
    shorter = _without_last_turns(loop, inner)
    return loop if shorter is None else _loop(shorter, scope)


def _without_last_turns(loop: tir.For, inner: Simplifier) -> tir.For | None:
    """Turn `for i in range(16): if i < n: ...` into `for i in range(min(16, n)): ...`."""
    guard = loop.body
    if not isinstance(guard, tir.IfThenElse) or guard.else_case is not None:
        return None
    if guard.tail not in ("auto", "peel") or loop.kind not in (ForKind.SERIAL, ForKind.PARALLEL):
        return None
    count = turns_while(guard.condition, loop, inner)
    if count is None:
        return None
    return rebuild(loop, extent=tir.min(loop.extent, count), body=guard.then_case)


def turns_while(condition: Expr, loop: tir.For, inner: Simplifier) -> Expr | None:
    """For how many turns `condition` holds, if it holds for the first turns and no others."""
    if not isinstance(condition, tir.LT | tir.LE | tir.GT | tir.GE):
        return None
    if not (inner.is_index(condition.a) and inner.is_index(condition.b)):
        return None
    (slack,) = inner.inequalities(condition)
    slope, rest = slack.divide((loop.loop_var,))
    room = rest.to_expr()
    if slope.constant is None or slope.constant >= 0 or loop.loop_var in room.variables:
        return None
    return room // -slope.constant + 1 - loop.min


def _branch(branch: tir.IfThenElse, scope: Simplifier) -> Stmt:
    condition = scope.simplify(branch.condition)
    otherwise = NOTHING if branch.else_case is None else branch.else_case
    if isinstance(condition, IntImm):
        return simplify_in(branch.then_case if condition.value else otherwise, scope)
    then_case = simplify_in(branch.then_case, scope.assuming(condition))
    if otherwise is not NOTHING:
        otherwise = simplify_in(otherwise, scope.assuming(condition, False))
    if then_case is NOTHING and otherwise is NOTHING and not condition.has_effects:
        return NOTHING
    else_case = None if otherwise is NOTHING else otherwise
    return tir.IfThenElse(condition, then_case, else_case, branch.tail)
