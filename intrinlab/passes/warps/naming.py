"""Gives each warp instruction a statement of its own, at which a thread can wait for the others.

B[t] = A[t] + shfl_down_s32(A[t], 1)  ->  shfl = shfl_down_s32(A[t], 1)
                                          B[t] = A[t] + shfl
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.passes.check_launches import refusal
from intrinlab.tir import Expr, Stmt, Var
from intrinlab.tir.launch import has_warp_call, is_warp_call
from intrinlab.tir.rewrite import find, map_children, replace_variables
from intrinlab.tir.stmt import sequence


def name_warp_calls(function: tir.Function) -> tir.Function:
    return function.with_body(_statement(function.body))


def _statement(stmt: Stmt) -> Stmt:
    if not has_warp_call(stmt):
        return stmt
    if isinstance(stmt, tir.While) and has_warp_call(stmt.condition):
        leave = tir.IfThenElse(~stmt.condition, tir.Break())
        stmt = tir.While(tir.const(True), sequence([leave, stmt.body]))
    named: dict[Var, Expr] = {}
    done: dict[Expr, Expr] = {}

    def name(hint: str, value: Expr) -> Var:
        var = Var(hint, value.dtype)
        named[var] = value
        return var

    def expression(node: Any) -> Expr:
        if node not in done:
            done[node] = without_calls(node) if has_warp_call(node) else node
        return done[node]

    def without_calls(node: Any) -> Expr:
        match node:
            case tir.Let(var, value, body):
                return expression(replace_variables(body, {var: name(var.name, expression(value))}))
            case tir.Conditional() | tir.Require() if any(map(has_warp_call, node.children[1:])):
                raise refusal(
                    "a warp instruction cannot be in a branch of if_then_else: use tir.select, "
                    "which works out both, or an if_scope",
                    stmt,
                )
        new = map_children(node, expression)
        return name(node.op.name.split("_")[0], new) if is_warp_call(node) else new

    def part(child: Any) -> Any:
        if isinstance(child, Stmt):
            return _statement(child)
        if isinstance(stmt, tir.LetStmt) and is_warp_call(child):
            return map_children(child, expression)
        return expression(child)

    result = map_children(stmt, part)
    own = {child for child in stmt.children if isinstance(child, Expr)}
    calls = [call for child in own for call in find(child, tir.Call) if not is_warp_call(call)]
    if named and any(not call.op.pure and call not in own for call in calls):
        raise refusal("a warp instruction and another effect are in one formula: use ib.let", stmt)
    for var, value in reversed(named.items()):
        result = tir.LetStmt(var, value, result)
    return result
