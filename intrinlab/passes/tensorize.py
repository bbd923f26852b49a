"""Replaces each tensorized loop nest by the code of its tensor intrinsic.

A partial tile at a ragged edge keeps its plain loops, which compute what the intrinsic declares.
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import function_scope, map_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import CompileError
from intrinlab.passes.match_intrinsic import Matcher, MismatchError, Nest, pattern_of
from intrinlab.passes.partition_tails import holds_throughout, loop_scope
from intrinlab.passes.simplify import simplify_in
from intrinlab.te.tensor_intrin import TensorIntrin
from intrinlab.tir import Expr, Stmt
from intrinlab.tir.buffer import Access
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import rebuild, replace_variables, rewrite
from intrinlab.tir.stmt import sequence


def tensorize(function: tir.Function) -> tir.Function:
    scope = function_scope(function)
    body = _visit(function.body, scope)
    return function if body is function.body else function.with_body(simplify_in(body, scope))


def _visit(node: Any, scope: Simplifier) -> Any:
    if isinstance(node, Expr):
        return node
    if isinstance(node, tir.AttrStmt) and isinstance(node.node, TensorIntrin):
        return _replace(node.node, node.value, node.body, scope)
    return map_in_scope(node, scope, _visit)


def _replace(intrin: TensorIntrin, part: str, loops: Stmt, scope: Simplifier) -> Stmt:
    code = getattr(intrin, part)
    if part == "reset" and (code is None or not intrin.op.reduce_axis):
        return loops
    reset = None
    if part == "body" and isinstance(loops, tir.SeqStmt) and len(loops.seq) == 2:
        reset, loops = loops.seq
    if reset is not None and code is None:
        steps = (("reset", reset), ("update", loops))
        return sequence(_replace(intrin, name, nest, scope) for name, nest in steps)
    plain = loops if reset is None else sequence([reset, loops])
    pattern = None
    try:
        pattern, found = pattern_of(intrin, part), Nest.of(loops)
        match = Matcher(intrin, Nest.of(pattern), found, scope).match()
        if reset is not None:
            Matcher(intrin, Nest.of(pattern_of(intrin, "reset")), Nest.of(reset), scope).match()
        if code is None:
            raise MismatchError(
                f"the loops need the intrinsic's {part}, and it has none",
                "return (body, reset, update) from its function, since a reduction loop outside "
                "the tensorized axis adds to the output again and again",
            )
    except MismatchError as error:
        expected = "" if pattern is None else f"Expected:\n{excerpt(pattern)}\n"
        raise CompileError(
            f"cannot tensorize with {intrin.name}: {error.difference}.\n"
            f"{expected}Found:\n{excerpt(loops, loops)}\nTo repair it, {error.repair}."
        ) from None

    _check_stays_in_tile(intrin, code, match.values)
    call = replace_variables(relocate(code, match.places), match.values)
    inner = loop_scope(scope, found.loops)
    tests = [holds_throughout(guard.condition, found.loops, inner) for guard in found.guards]
    if not tests:
        return call
    partial = tir.AttrStmt(intrin.name, "partial_tile", None, plain)
    if any(test is None for test in tests):
        raise CompileError(
            f"cannot tensorize with {intrin.name}: there is no test for when a tile is full.\n"
            f"{excerpt(loops, loops)}\nTo repair it, make the sizes te.size_var."
        )
    tail = "guard" if all(guard.tail == "guard" for guard in found.guards) else "auto"
    return tir.IfThenElse(tir.all(*tests), call, partial, tail)


def relocate(code: Stmt, places: dict[tir.Buffer, tuple[tir.Buffer, Expr]]) -> Stmt:
    """Move each access to an intrinsic's buffer to where that buffer starts in a real one."""

    def move(node: Any) -> Any:
        if not (isinstance(node, Access) and node.buffer in places):
            return None
        buffer, start = places[node.buffer]
        return rebuild(node, buffer=buffer, indices=(node.offset + start,), flat=True)

    return rewrite(code, move)


def _check_stays_in_tile(intrin: TensorIntrin, code: Stmt, values: dict[tir.Var, Expr]) -> None:
    """Refuse code that plainly reaches outside its operands, into a neighbouring tile."""
    for access in tir.rewrite.find(code, tir.Load | tir.Store):
        if access.buffer not in intrin.buffers.values() or access.predicate is not None:
            continue
        offset, size = (replace_variables(x, values) for x in (access.offset, access.buffer.size))
        ends = [offset[0], offset[-1]] if isinstance(offset, tir.Ramp) else [offset]
        if any(tir.operators.constant_value((end < 0) | (end >= size)) for end in ends):
            raise CompileError(
                f"cannot tensorize with {intrin.name}: `{access}` reaches outside `{access.buffer}`"
            )
