"""Replaces each tensorized loop nest by the code of its tensor intrinsic, or by an instruction.

    for i in range(16):
        for k in range(4):             ->  C[0:16] = vpdpbusd_512(C[0:16], A[0:4], B[0:64])
            C[i] += A[k] * B[i, k]

At a ragged edge, an instruction gets zeros for what is missing. A tensor intrinsic cannot, so a
partial tile keeps its plain loops, which compute what the intrinsic declares.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from intrinlab import tir
from intrinlab.arith.facts import conjuncts
from intrinlab.arith.scopes import function_scope, loop_scope, rewrite_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import CompileError
from intrinlab.isa import Instruction
from intrinlab.isa.index_maps import pattern_of, patterns_of
from intrinlab.isa.matcher import MismatchError, Nest
from intrinlab.passes.partition_tails import holds_throughout
from intrinlab.passes.simplify import with_simplified_body
from intrinlab.passes.tensorize.instruction_calls import InstructionCalls
from intrinlab.passes.tensorize.intrinsic_code import Placement
from intrinlab.te.tensor_intrin import TensorIntrin
from intrinlab.tir import ForKind, Stmt
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import rebuild, rewrite
from intrinlab.tir.stmt import sequence

_PAIR = tir.const(2, "int64")


def tensorize(function: tir.Function) -> tir.Function:
    body = rewrite_in_scope(function.body, function_scope(function), _visit)
    return with_simplified_body(function, body)


def _visit(node: Any, scope: Simplifier) -> Stmt | None:
    match node:
        case tir.AttrStmt(TensorIntrin() | Instruction() as thing, _, part, loops):
            return replace_loops(thing, part, loops, scope)
    return None


def replace_loops(
    thing: TensorIntrin | Instruction, part: str, loops: Stmt, scope: Simplifier,
    writer: Callable[..., InstructionCalls] = InstructionCalls,
) -> Stmt:  # fmt: skip
    """`part` says what the loops do: "reset" the totals, "update" them, or all: the "body".

    Totals that are held for a matrix instruction have a "copy" in and out, and "hold" updates them.
    """
    steps = {part: loops}
    if part == "body" and isinstance(loops, tir.SeqStmt) and len(loops.seq) == 2:
        steps = dict(zip(("reset", "update"), loops.seq, strict=True))
        if isinstance(thing, Instruction) or thing.body is None:
            return sequence(replace_loops(thing, *step, scope, writer) for step in steps.items())
    can_reset = isinstance(thing, Instruction) or (thing.reset and thing.op.reduce_axis)
    if part == "reset" and not can_reset:
        return loops
    expected = None
    try:
        *resets, found = map(Nest.of, steps.values())
        if isinstance(thing, Instruction):
            plain = _vectorized(loops, found)
            if part in ("reset", "copy"):
                return plain
            pattern = pattern_of(thing, found.summand is not None)
            expected = pattern.nest
            calls = _first_that_fits(writer, thing, found, scope)
            full, padded = calls.for_full_tile(), calls.for_partial_tile(part == "hold")
            result = _in_full_tiles(thing.name, full, padded or plain, found, scope) or padded
        else:
            expected = thing.pattern(part)
            full = Placement(thing, expected, found, scope).code(part)
            for reset in resets:
                Placement(thing, thing.pattern("reset"), reset, scope)
            result = _in_full_tiles(thing.name, full, loops, found, scope)
        if result is None:
            raise MismatchError(
                "it cannot leave terms out, and there is no test for when a tile is full",
                "move any condition into the formula, and make the sizes te.size_var",
            )
    except MismatchError as error:
        wanted = "" if expected is None else f"Expected:\n{excerpt(expected.as_loops())}\n"
        *_, last = steps.values()
        raise CompileError(
            f"cannot tensorize with {thing.name}: {error.difference}.\n"
            f"{wanted}Found:\n{excerpt(last, last)}\nTo repair it, {error.repair}."
        ) from None
    return result


def _first_that_fits(
    writer: Callable[..., InstructionCalls], thing: Instruction, found: Nest, scope: Simplifier
) -> InstructionCalls:
    failures = []
    for pattern in patterns_of(thing, found.summand is not None, found.store.value.dtype):
        try:
            return writer(pattern, found, scope)
        except MismatchError as error:
            failures.append(error)
    raise failures[0]


def _vectorized(loops: Stmt, found: Nest) -> Stmt:
    """Vectorize the last output loop of a nest that stays plain, such as a reset."""
    kinds = {x.loop_var: ForKind.UNROLLED for x in found.outputs if x.extent is _PAIR}
    kinds |= {loop.loop_var: ForKind.VECTORIZED for loop in found.outputs[-1:]}

    def mark(node: Any) -> Stmt | None:
        is_marked = isinstance(node, tir.For) and node.loop_var in kinds
        return rebuild(node, kind=kinds[node.loop_var]) if is_marked else None

    return rewrite(loops, mark)


def _in_full_tiles(
    name: str, full: Stmt, other: Stmt, found: Nest, scope: Simplifier
) -> Stmt | None:
    """Run `full` where no guard fails, and else `other`. None means that there is no telling."""
    inner = loop_scope(scope, found.loops)
    moving = {loop.loop_var for loop in found.loops}
    tests = [
        term if term.variables.isdisjoint(moving) else holds_throughout(term, found.loops, inner)
        for guard in found.guards
        for term in conjuncts(guard.condition)
    ]
    if not tests:
        return full
    if any(test is None for test in tests):
        return None
    tail = "guard" if all(guard.tail == "guard" for guard in found.guards) else "auto"
    return tir.IfThenElse(
        tir.all(*tests), full, tir.AttrStmt(name, "partial_tile", None, other), tail
    )
