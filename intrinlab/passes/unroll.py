"""Writes out the body of each unrolled loop once for every turn.

for i in unrolled(2):  ->  B[0] = A[0]
    B[i] = A[i]            B[1] = A[1]
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.errors import CompileError
from intrinlab.passes.simplify import with_simplified_body
from intrinlab.support.limits import MAX_UNROLLED_STATEMENTS
from intrinlab.tir import ForKind, Stmt
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import replace_variables, rewrite
from intrinlab.tir.stmt import sequence


def unroll(function: tir.Function) -> tir.Function:
    return with_simplified_body(function, rewrite(function.body, _unroll_loop))


def _count_statements(stmt: Stmt) -> int:
    return sum(_count_statements(child) for child in stmt.children if isinstance(child, Stmt)) or 1


def _unroll_loop(loop: Any) -> Stmt | None:
    if not isinstance(loop, tir.For) or loop.kind is not ForKind.UNROLLED:
        return None
    var = loop.loop_var
    problem = None
    if not isinstance(loop.extent, tir.IntImm):
        problem = f"its extent, {loop.extent}, is not a constant"
    elif (count := loop.extent.value * _count_statements(loop.body)) > MAX_UNROLLED_STATEMENTS:
        problem = f"that makes {count} statements, and the limit is {MAX_UNROLLED_STATEMENTS}"
    if problem:
        raise CompileError(
            f"cannot unroll {var.name}: {problem}\n{excerpt(loop, loop)}\n"
            "Split it by a small factor, and unroll the inner loop."
        )
    start = tir.Var("start") if loop.min.reads_memory or loop.min.has_effects else loop.min
    turns = sequence(replace_variables(loop.body, {var: start + i}) for i in range(loop.extent))
    return turns if start is loop.min else tir.LetStmt(start, loop.min, turns)  # type: ignore[arg-type]
