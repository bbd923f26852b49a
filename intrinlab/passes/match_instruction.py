"""Rewrites an output loop, and a reduction loop with it, into calls of a declared instruction."""

from __future__ import annotations

import itertools
from typing import Any

from intrinlab import tir
from intrinlab.arith.linear import linear_form
from intrinlab.arith.simplifier import Simplifier
from intrinlab.isa import Instruction
from intrinlab.isa.operands import Tile
from intrinlab.isa.pattern import MismatchError, Pattern, pattern_of
from intrinlab.passes.match_intrinsic import Nest, describe_loops, loop_groups
from intrinlab.tir import Expr, ForKind, Stmt, Var
from intrinlab.tir.operators import ramp
from intrinlab.tir.rewrite import rebuild, replace_variables, rewrite
from intrinlab.tir.stmt import sequence
from intrinlab.tir.widen import Widener


def vectorized_outputs(loops: Stmt) -> Stmt:
    """Vectorize the output loop of a nest that stays plain, such as a reset."""
    outputs = {loop.loop_var for loop in loop_groups(Nest.of(loops, any_guard=True))[0][-1:]}

    def mark(node: Any) -> Stmt | None:
        is_output = isinstance(node, tir.For) and node.loop_var in outputs
        return rebuild(node, kind=ForKind.VECTORIZED) if is_output else None

    return rewrite(loops, mark)


def expected_loops(pattern: Pattern, is_sum: bool) -> Stmt:
    """The loops that one call stands for, to show beside those that were found."""
    i, k, shape = Var("i"), Var("k"), (pattern.lanes, pattern.depth)
    reads = {x: tir.decl_buffer(shape, x.dtype, x.name)[i, k] for x in pattern.operands}
    out = tir.decl_buffer(shape[:1], pattern.instruction.result_dtype.scalar, "out")
    value = replace_variables(pattern.term, reads).astype(out.dtype)
    nest: Stmt = out.vstore([i], out[i] + value if is_sum else value)
    for var, extent in ((k, pattern.depth), (i, pattern.lanes)):
        nest = tir.For(var, 0, extent, ForKind.SERIAL, nest)  # type: ignore[arg-type]
    return nest


def summand(store: tir.Store) -> Expr | None:
    """What a store adds to its own element, if that is what it does."""
    own, value = tir.Load(store.buffer, store.indices, flat=store.flat), store.value
    if isinstance(value, tir.Add) and (value.a is own or value.b is own):
        return value.b if value.a is own else value.a
    return None


def call_instruction(
    instruction: Instruction, nest: Nest, scope: Simplifier, guarded: bool
) -> Stmt | None:
    """Return the calls that do a tile of `nest`. A longer loop takes several.

    If `guarded`, an operand holds zero wherever a guard fails, and lanes that fail are not stored.
    The result is then None if zeros would add something to the sum.
    """
    store, term = nest.store, summand(nest.store)
    pattern = pattern_of(instruction, term is not None)
    outputs, reductions = loop_groups(nest)
    repair = (
        f"split an output axis by {pattern.lanes}"
        + f" and a reduction axis by {pattern.depth}" * (pattern.depth > 1)
        + ", reorder the inner parts to the end, and tensorize the first of them"
    )
    lane_starts = _starts(outputs, pattern.lanes, "output", repair)
    k_starts = _starts(reductions, pattern.depth, "reduction", repair)
    if store.value.dtype.lanes > 1 or (reductions and term is None):
        raise MismatchError("expected a te.sum of scalars", "use te.decl_tensor_intrin")
    parts = pattern.match(store.value if term is None else term)
    guards = nest.guards if guarded else ()
    along_k = {loop.loop_var for loop in reductions}
    of_lanes = [guard for guard in guards if guard.condition.variables.isdisjoint(along_k)]
    if len(of_lanes) < len(guards) and not pattern.ignores_zeros:
        return None

    def under_guards(part: Expr) -> Expr:
        # The ragged edge of the output has no bearing on a value that all lanes share.
        is_shared = part.variables.isdisjoint(loop.loop_var for loop in outputs)
        needed = [g for g in guards if not (is_shared and g.tail and _only_on(g, outputs, along_k))]
        return tir.if_then_else(tir.all(*(guard.condition for guard in needed)), part, 0)

    tile, calls = Tile.of(pattern.lanes, pattern.depth, scope), []
    for lane_start, k_start in itertools.product(lane_starts, k_starts):
        turn = {loop.loop_var: loop.min for loop in nest.loops}
        turn |= {loop.loop_var: loop.min + lane_start + tile.i for loop in outputs}
        turn |= {loop.loop_var: loop.min + k_start + tile.k for loop in reductions}
        operands = {
            operand: tile.operand(replace_variables(under_guards(part), turn), operand.dtype)
            for operand, part in parts.items()
        }
        runs = replace_variables(tir.all(*(guard.condition for guard in of_lanes)), turn)
        calls.append(_update(pattern, replace_variables(store, turn), operands, tile, runs))
    return sequence(calls)


def _only_on(guard: tir.IfThenElse, outputs: list[tir.For], along_k: set[Var]) -> bool:
    used = guard.condition.variables
    return used.isdisjoint(along_k) and any(loop.loop_var in used for loop in outputs)


def _starts(loops: list[tir.For], size: int, label: str, repair: str) -> range:
    extent = loops[0].extent if loops else tir.const(1)
    if len(loops) > 1 or not isinstance(extent, tir.IntImm) or extent.value % size:
        raise MismatchError(
            f"expected one {label} loop of {size}, found {describe_loops(loops, label)}", repair
        )
    return range(0, extent.value, size)


def _update(
    pattern: Pattern, store: tir.Store, operands: dict[Var, Expr], tile: Tile, runs: Expr
) -> Stmt:
    form = linear_form(tile.scope.simplify(store.offset), [tile.i], tile.scope)
    if form is None:
        raise MismatchError(
            f"the elements of {store.buffer.name} are not evenly apart", "tensorize an unfused axis"
        )
    place, instruction = (ramp(form[1], form[0], pattern.lanes),), pattern.instruction
    mask = Widener(tile.i, tir.const(0, "int64"), pattern.lanes).full(runs)
    totals = tile.scope.simplify(tir.Load(store.buffer, place, mask, flat=True))
    if pattern.accumulator is not None:
        operands = operands | {pattern.accumulator: totals.astype(instruction.result_dtype)}
    result = instruction(*(operands[x] for x in instruction.operands)).astype(totals.dtype)
    adds = pattern.accumulator is None and summand(store) is not None
    return tir.Store(store.buffer, totals + result if adds else result, place, mask, flat=True)
