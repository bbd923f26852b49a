"""Replaces instructions that this CPU lacks by their declared meaning: the portable engine.

pmaddwd_128(a, b)  ->  int32x4(shuffle(a, [0, 2, 4, 6])) * int32x4(shuffle(b, [0, 2, 4, 6])) + ...
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from intrinlab import isa, tir
from intrinlab.isa.operands import fills_a_tile
from intrinlab.isa.rounding import RoundedStep
from intrinlab.passes.half_as_bits import half_as_bits
from intrinlab.passes.lower_intrinsics import IntrinsicLowering, Tables
from intrinlab.targets.target import Target
from intrinlab.tir.op import Subroutine
from intrinlab.tir.rewrite import find, rewrite


def expand_instructions(function: tir.Function, tables: Tables, interpreting: bool) -> tir.Function:
    lowering = IntrinsicLowering(tables, interpreting)
    # Asked for on a CPU that has the target, it shows what any other CPU would run.
    keeps_none = interpreting or lowering.target.runs_here
    subroutines: dict[isa.Instruction, Subroutine] = {}

    def expand(node: Any) -> tir.Expr | None:
        if not isinstance(node, tir.Call) or not isinstance(node.op, isa.Instruction):
            return None
        if node.op.threads > 1:  # it stays for the threads to meet at
            meaning = plain(node.op.meaning)
            op = node.op if meaning is node.op.meaning else replace(node.op, meaning=meaning)
            return tir.Call(node.dtype, op, node.args)
        if not keeps_none and Target("native").supports(node.op):
            return None
        if not interpreting and _is_too_long_to_repeat(node.op):
            if node.op not in subroutines:
                once = half_as_bits(_as_function(node.op, plain), ("bfloat16", "float16"))
                subroutines[node.op] = Subroutine(f"meaning.{len(subroutines)}", function=once)
            return tir.Call(node.dtype, subroutines[node.op], node.args)
        return plain(node.op.expand(*node.args))

    def plain(meaning: tir.Expr) -> tir.Expr:
        """A meaning may itself use intrinsics, and other instructions."""
        return rewrite(lowering.lower(meaning), expand)

    return function.with_body(rewrite(function.body, expand))


def _is_too_long_to_repeat(instruction: isa.Instruction) -> bool:
    """Tiles, or a processor's own rounding, would be thousands of instructions for each call."""
    dtypes = (*instruction.operand_dtypes, instruction.result_dtype)
    if instruction.immediates or instruction.lane is None or any(x.kind == "bool" for x in dtypes):
        return False
    rounds = any(isinstance(x.op, RoundedStep) for x in find(instruction.meaning, tir.Call))
    return rounds or fills_a_tile(instruction.result_dtype)


def _as_function(
    instruction: isa.Instruction, plain: Callable[[tir.Expr], tir.Expr]
) -> tir.Function:
    """The meaning on operands in memory. A tile is worked out by a loop over its lanes."""
    result = tir.Var("result", instruction.result_dtype)
    buffers = {
        x: tir.Buffer((x.dtype.lanes,), x.dtype.scalar, x.name)
        for x in (*instruction.operands, result)
    }

    def read(node: Any) -> tir.Expr | None:
        match node:
            case tir.Permute(tir.Var() as operand, index) if operand in buffers:
                position = rewrite(index, before=read).astype("int64") % operand.dtype.lanes
                return buffers[operand][position]
            case tir.Var() if node in buffers:
                return buffers[node].vload([0], node.dtype)
        return None

    body: tir.Stmt
    if fills_a_tile(result.dtype):
        lane: Any = instruction.lane
        store = buffers[result].vstore([lane], rewrite(plain(instruction.meaning), before=read))
        body = tir.For(lane, 0, result.dtype.lanes, tir.ForKind.SERIAL, store)  # type: ignore[arg-type]
    else:
        operands = (buffers[x].vload([0], x.dtype) for x in instruction.operands)
        body = buffers[result].vstore([0], plain(instruction.expand(*operands)))
    return tir.Function(instruction.name, tuple(buffers.values()), body)
