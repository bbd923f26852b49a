"""Replaces instructions that this CPU lacks by their declared meaning: the portable engine.

pmaddwd_128(a, b)  ->  int32x4(shuffle(a, [0, 2, 4, 6])) * int32x4(shuffle(b, [0, 2, 4, 6])) + ...
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from intrinlab import isa, tir
from intrinlab.passes.lower_intrinsics import IntrinsicLowering, Tables
from intrinlab.targets.target import Target
from intrinlab.tir.rewrite import rewrite


def expand_instructions(function: tir.Function, tables: Tables, interpreting: bool) -> tir.Function:
    lowering = IntrinsicLowering(tables, interpreting)
    # Asked for on a CPU that has the target, it shows what any other CPU would run.
    keeps_none = interpreting or lowering.target.runs_here

    def expand(node: Any) -> tir.Expr | None:
        if not isinstance(node, tir.Call) or not isinstance(node.op, isa.Instruction):
            return None
        if node.op.threads > 1:  # it stays for the threads to meet at
            meaning = rewrite(lowering.lower(node.op.meaning), expand)
            op = node.op if meaning is node.op.meaning else replace(node.op, meaning=meaning)
            return tir.Call(node.dtype, op, node.args)
        if not keeps_none and Target("native").supports(node.op):
            return None
        # A meaning may itself use intrinsics, and other instructions.
        return rewrite(lowering.lower(node.op.expand(*node.args)), expand)

    return function.with_body(rewrite(function.body, expand))
