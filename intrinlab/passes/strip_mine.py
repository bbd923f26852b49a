"""Splits each vectorized loop that is long, or of unknown length, into register-sized ones.

for i in vectorized(n):       for i_outer in range((n + 7) // 8):
    B[i] = A[i]          ->       for i_inner in vectorized(8):
                                      if i_outer * 8 + i_inner < n: ...
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import function_scope, rewrite_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.passes.simplify import with_simplified_body
from intrinlab.targets.target import Target
from intrinlab.tir import Expr, ForKind, IntImm, Stmt, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.rewrite import find, rebuild, replace_variables
from intrinlab.tir.stmt import sequence

# A loop of up to this many turns becomes one vector, which LLVM spreads over registers.
_LONGEST_SINGLE_VECTOR = 256


def strip_mine(function: tir.Function, target: Target) -> tir.Function:
    def visit(loop: Any, scope: Simplifier) -> Stmt | None:
        if not isinstance(loop, tir.For) or loop.kind is not ForKind.VECTORIZED:
            return None
        if isinstance(loop.extent, IntImm) and loop.extent.value <= _LONGEST_SINGLE_VECTOR:
            return None
        widths = [access.buffer.dtype.bits for access in find(loop.body, Access)]
        return _in_strips(loop, target.vector_bits // min(widths, default=32), scope)

    body = rewrite_in_scope(function.body, function_scope(function), visit)
    return with_simplified_body(function, body)


def _in_strips(loop: tir.For, lanes: int, scope: Simplifier) -> Stmt:
    outer, inner = (
        rebuild(loop.loop_var, name=f"{loop.loop_var.name}_{x}") for x in ("outer", "inner")
    )
    start = Var("start")
    extent = Var("extent")
    offset = outer * lanes + inner
    full = replace_variables(loop.body, {loop.loop_var: start + offset})
    guarded = tir.IfThenElse(offset < extent, full, tail="auto")

    def strips(first: Any, count: Expr, body: Stmt) -> Stmt:
        vector = tir.For(inner, 0, lanes, ForKind.VECTORIZED, body)  # type: ignore[arg-type]
        return tir.For(outer, first, count, ForKind.SERIAL, vector)

    body = strips(0, (extent + (lanes - 1)) // lanes, guarded)
    if not scope.is_index(loop.extent):  # `partition_tails` can reason only about sizes
        last = strips(extent // lanes, (extent % lanes != 0).astype("int64"), guarded)
        body = tir.IfThenElse(extent > 0, sequence([strips(0, extent // lanes, full), last]))
    return tir.LetStmt(start, loop.min, tir.LetStmt(extent, loop.extent, body))
