"""A stage that the threads of a block compute together, into memory that they share."""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.tir import Stmt, Var
from intrinlab.tir.launch import is_bound
from intrinlab.tir.rewrite import find, map_children, rebuild, rewrite
from intrinlab.tir.stmt import sequence

_KEY = "shared_stage"


def in_all_threads(program: Stmt, var: Var, body: Stmt) -> Stmt:
    """Put the threads around the loop of `var` around its `body`, to see what they all read."""
    for loop in find(program, tir.For):
        is_around = any(inner.loop_var is var for inner in find(loop, tir.For))
        if is_around and loop.thread.startswith(("threadIdx", "vthread")):
            body = rebuild(loop, body=body)
    return body


def together(fill: Stmt) -> Stmt:
    """Mark the loops that fill a shared buffer."""
    return tir.AttrStmt(None, _KEY, None, fill)


def _is_marked(node: Any) -> bool:
    return isinstance(node, tir.AttrStmt) and node.attr_key == _KEY


def add_barriers(program: Stmt) -> Stmt:
    """Have a block wait before a fill, for the old contents to be read, and after it."""

    def wait(node: Any) -> Stmt | None:
        barriers = tir.Evaluate(tir.barrier()), tir.Evaluate(tir.barrier())
        return sequence([barriers[0], node.body, barriers[1]]) if _is_marked(node) else None

    def in_launch(node: Any) -> Stmt | None:
        return rewrite(rewrite(node, _narrow_guard), wait) if is_bound(node) else None

    return rewrite(program, lambda node: node.body if _is_marked(node) else None, in_launch)


def _narrow_guard(guard: Any) -> Stmt | None:
    """A thread past a ragged edge must still help to fill, so its guard moves to all the rest."""

    def holds_fill(stmt: Any) -> bool:
        return any(map(_is_marked, find(stmt, tir.AttrStmt)))

    def push(stmt: Any) -> Any:
        if isinstance(stmt, tir.Expr) or _is_marked(stmt):
            return stmt
        return map_children(stmt, push) if holds_fill(stmt) else rebuild(guard, then_case=stmt)

    is_edge = isinstance(guard, tir.IfThenElse) and guard.tail
    return push(guard.then_case) if is_edge and holds_fill(guard) else None
