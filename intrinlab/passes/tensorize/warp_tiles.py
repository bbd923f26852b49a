"""Tensorizes with warp instructions. It adds the loops over a warp's threads, so it comes early.

    for i in range(16):                          for t in thread('threadIdx.x', 32):
        for j in range(8):                  ->       a = ...  # this thread's 16 elements of A
            for k in range(32):                      b = ...
                C[i, j] += A[i, k] * B[j, k]         C[0, 0, 0:4] = mma(C[0, 0, 0:4], a, b)

Whatever else is done with the totals is then dealt out to the threads that hold them.
"""

from __future__ import annotations

import functools
from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import function_scope, map_in_scope, rewrite_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import CompileError
from intrinlab.isa.matcher import MismatchError, Nest
from intrinlab.passes.check_launches import refusal
from intrinlab.passes.simplify import with_simplified_body
from intrinlab.passes.tensorize import replace_loops
from intrinlab.passes.tensorize.fragments import Totals
from intrinlab.passes.tensorize.warp_calls import WarpCalls
from intrinlab.tir import Buffer, Expr, Stmt
from intrinlab.tir.buffer import Access
from intrinlab.tir.launch import has_warp_call, is_bound
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import allocated_buffers, find, find_in_loops, walk


def tensorize_warps(function: tir.Function) -> tir.Function:
    if not any(map(_is_tile, walk(function.body))):
        return function
    for tile, loops in find_in_loops(function.body, _is_tile):
        if any(loop.thread == "threadIdx.x" for loop in loops):
            raise refusal(
                f"{tile.node.name} takes threadIdx.x for the threads of its warp, so no loop "
                "around it can be bound to that: bind the warps to threadIdx.y",
                tile.body,
            )
    launches = filter(is_bound, find(function.body, tir.For))
    private = {x for loop in launches for x in allocated_buffers(loop) if x.scope != "shared"}
    spread: dict[Buffer, Totals] = {}
    calls = functools.partial(WarpCalls, spread=spread, private=private)

    def visit(node: Any, scope: Simplifier) -> Stmt | None:
        if not _is_tile(node):
            return None
        return replace_loops(node.node, node.value, node.body, scope, calls)

    scope = function_scope(function)
    body = rewrite_in_scope(function.body, scope, visit)
    for totals in spread.values():
        body = _deal_out(body, scope, totals, private)
    return with_simplified_body(function, body)


def _is_tile(node: Any) -> bool:
    is_marked = isinstance(node, tir.AttrStmt) and node.attr_key == "tensorize"
    return is_marked and getattr(node.node, "threads", 1) > 1


def _deal_out(body: Stmt, scope: Simplifier, totals: Totals, private: set[Buffer]) -> Stmt:
    """A fragment is for its own thread alone. Totals in memory can be read by any, later on."""
    kind = Access if totals.fragment else tir.Store

    def uses(node: Any) -> bool:
        return any(access.buffer is totals.buffer for access in find(node, kind))

    def visit(node: Any, scope: Simplifier) -> Any:
        if isinstance(node, tir.Allocate) and node.buffer is totals.buffer and totals.fragment:
            return tir.Allocate(totals.fragment, visit(node.body, scope))
        is_a_warps = isinstance(node, tir.For) and node.thread == "threadIdx.x"
        if not uses(node) or (is_a_warps and has_warp_call(node)):
            return node
        try:
            if isinstance(node, Expr | tir.Store) or is_a_warps:
                raise MismatchError(
                    f"{totals.buffer.name} is spread over a warp, and these are not its loops",
                    "leave the loops over one warp's tile unbound, and do not fuse them",
                )
            if not _is_plain_nest(node):
                return map_in_scope(node, scope, visit)
            found = Nest.of(node)
            if found.store.buffer in private - {totals.buffer}:
                raise MismatchError(
                    f"each thread would get only its own part of {found.store.buffer.name}",
                    "inline that stage",
                )
            return totals.deal(found, scope)
        except MismatchError as error:
            raise CompileError(
                f"cannot tensorize with a warp instruction: {error.difference}.\n"
                f"{excerpt(node, node, limit=6)}\nTo repair it, {error.repair}."
            ) from None

    return visit(body, scope)


def _is_plain_nest(stmt: Stmt) -> bool:
    """Loops that are not bound, and guards, around one store."""
    if isinstance(stmt, tir.For):
        return not stmt.thread and _is_plain_nest(stmt.body)
    if isinstance(stmt, tir.IfThenElse):
        return stmt.else_case is None and _is_plain_nest(stmt.then_case)
    return isinstance(stmt, tir.Store)
