"""Replaces each tensorized loop nest by the code of its tensor intrinsic, or by an instruction.

At a ragged edge, an instruction gets zeros for what is missing. A tensor intrinsic cannot, so a
partial tile keeps its plain loops, which compute what the intrinsic declares.
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.facts import conjuncts
from intrinlab.arith.scopes import function_scope, loop_scope, map_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import CompileError
from intrinlab.isa import Instruction
from intrinlab.isa import pattern as patterns
from intrinlab.isa.pattern import MismatchError
from intrinlab.passes import match_instruction
from intrinlab.passes.match_intrinsic import Matcher, Nest, pattern_of
from intrinlab.passes.partition_tails import holds_throughout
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
    if isinstance(node, tir.AttrStmt) and isinstance(node.node, Instruction):
        return _use_instruction(node.node, node.value, node.body, scope)
    return map_in_scope(node, scope, _visit)


def _use_instruction(instruction: Instruction, part: str, loops: Stmt, scope: Simplifier) -> Stmt:
    if part == "body" and isinstance(loops, tir.SeqStmt) and len(loops.seq) == 2:
        steps = zip(("reset", "update"), loops.seq, strict=True)
        return sequence(_use_instruction(instruction, name, nest, scope) for name, nest in steps)
    expected = None
    try:
        found = Nest.of(loops, any_guard=True)
        plain = match_instruction.vectorized_outputs(loops)
        if part == "reset":
            return plain
        is_sum = match_instruction.summand(found.store) is not None
        expected = match_instruction.expected_loops(
            patterns.pattern_of(instruction, is_sum), is_sum
        )
        call, partial = (
            match_instruction.call_instruction(instruction, found, scope, guarded)
            for guarded in (False, True)
        )
    except MismatchError as error:
        raise _explained(instruction.name, error, expected, loops) from None
    assert call is not None
    result = _for_full_tiles(instruction.name, call, partial or plain, found, scope) or partial
    if result is None:
        problem = MismatchError("it cannot leave terms out", "move the condition into the formula")
        raise _explained(instruction.name, problem, expected, loops)
    return result


def _explained(name: str, error: MismatchError, expected: Stmt | None, found: Stmt) -> CompileError:
    wanted = "" if expected is None else f"Expected:\n{excerpt(expected)}\n"
    return CompileError(
        f"cannot tensorize with {name}: {error.difference}.\n"
        f"{wanted}Found:\n{excerpt(found, found)}\nTo repair it, {error.repair}."
    )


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
        raise _explained(intrin.name, error, pattern, loops) from None

    _check_stays_in_tile(intrin, code, match.values)
    call = replace_variables(relocate(code, match.places), match.values)
    if (result := _for_full_tiles(intrin.name, call, plain, found, scope)) is None:
        problem = MismatchError(
            "there is no test for when a tile is full", "make the sizes te.size_var"
        )
        raise _explained(intrin.name, problem, None, loops)
    return result


def _for_full_tiles(
    name: str, call: Stmt, plain: Stmt, found: Nest, scope: Simplifier
) -> Stmt | None:
    """Run `call` in full tiles and `plain` in others. None means that there is no telling."""
    inner, moving = loop_scope(scope, found.loops), {loop.loop_var for loop in found.loops}
    tests = [
        term if term.variables.isdisjoint(moving) else holds_throughout(term, found.loops, inner)
        for guard in found.guards
        for term in conjuncts(guard.condition)
    ]
    if not tests:
        return call
    if any(test is None for test in tests):
        return None
    tail = "guard" if all(guard.tail == "guard" for guard in found.guards) else "auto"
    partial = tir.AttrStmt(name, "partial_tile", None, plain)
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
