"""Replaces instructions that the machine lacks by their declared meaning: the portable engine."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from intrinlab import isa, tir
from intrinlab.passes.lower_intrinsics import IntrinsicLowering
from intrinlab.tir.rewrite import rewrite


def expand_instructions(
    function: tir.Function, keep: Callable[[isa.Instruction], bool], lowering: IntrinsicLowering
) -> tir.Function:
    def expand(node: Any) -> tir.Expr | None:
        if not isinstance(node, tir.Call) or not isinstance(node.op, isa.Instruction):
            return None
        # A meaning may itself use intrinsics, and other instructions.
        return (
            None if keep(node.op) else rewrite(lowering.lower(node.op.expand(*node.args)), expand)
        )

    return function.with_body(rewrite(function.body, expand))
