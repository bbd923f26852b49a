"""A stage that the threads of a block compute together, into memory that they share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from intrinlab import tir
from intrinlab.tir import Stmt
from intrinlab.tir.launch import has_barrier, is_block_stage, is_bound, nest
from intrinlab.tir.rewrite import find, map_children, rebuild, rewrite, walk
from intrinlab.tir.stmt import sequence


def in_all_threads(around: Sequence[tir.For], body: Stmt) -> Stmt:
    """Put the threads that are `around` some loops around those, to see what they all read."""
    return nest([x for x in around if x.thread.startswith(("threadIdx", "vthread"))], body)


def thread_stage(fill: Stmt) -> Stmt:
    """Mark the loops of a stage that each thread of a launch computes for itself."""
    return tir.AttrStmt(None, "each_thread", None, fill)


def _is_thread_stage(node: Any) -> bool:
    return isinstance(node, tir.AttrStmt) and node.attr_key == "each_thread"


def add_barriers(program: Stmt) -> Stmt:
    """Have a block wait before a fill, for the old contents to be read, and after it."""

    def wait(node: Any) -> Stmt | None:
        if is_block_stage(node):
            return sequence([tir.Evaluate(tir.barrier()), node, tir.Evaluate(tir.barrier())])
        return node.body if _is_thread_stage(node) else None

    def in_launch(node: Any) -> Stmt | None:
        if not is_bound(node):
            return None
        loops = find(node, tir.For)
        threads = {x.loop_var for x in loops if x.thread and not x.thread.startswith("blockIdx")}
        return rewrite(rewrite(node, lambda x: _narrow_guard(x, threads)), wait)

    return rewrite(program, before=in_launch)


def _narrow_guard(guard: Any, threads: set[tir.Var]) -> Stmt | None:
    """A thread past a ragged edge must still help to fill, so its guard moves to all the rest.

    It also computes the stages that the fill may read, which have guards of their own, and it
    waits at every barrier.
    """

    def holds_fill(stmt: Stmt) -> bool:
        return has_barrier(stmt) or any(map(is_block_stage, walk(stmt)))

    def push(stmt: Any) -> Any:
        if isinstance(stmt, tir.Expr) or is_block_stage(stmt) or _is_thread_stage(stmt):
            return stmt
        return map_children(stmt, push) if holds_fill(stmt) else rebuild(guard, then_case=stmt)

    is_edge = isinstance(guard, tir.IfThenElse) and guard.tail
    if is_edge and not guard.condition.variables.isdisjoint(threads) and holds_fill(guard):
        return push(guard.then_case)
    return None
