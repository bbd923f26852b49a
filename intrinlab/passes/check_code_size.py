"""Refuses at once what would keep LLVM, or a C compiler, busy for minutes. It changes nothing.

for i in unrolled(100):
    for j in vectorized(256):  ->  CompileError: the kernel would be about 150,000 instructions
        B[i, j] = A[I[i, j]]
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.errors import CompileError
from intrinlab.support.limits import MAX_INSTRUCTIONS
from intrinlab.targets.target import Target
from intrinlab.tir.operators import constant_value
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import walk

_FOR_EACH_LANE = 4  # a test, an address, a load and an insert


def check_code_size(function: tir.Function, target: Target) -> tir.Function:
    if (count := estimate(function.body, target)) > MAX_INSTRUCTIONS:
        widest = max(walk(function.body), key=lambda node: _instructions(node, target))
        raise CompileError(
            f"the kernel would be about {count:,} instructions, and the limit is "
            f"{MAX_INSTRUCTIONS:,}, past which compiling takes minutes: unroll less, or vectorize "
            f"fewer lanes at once. Its costliest step is\n{excerpt(widest, limit=1)}"
        )
    return function


def estimate(stmt: Any, target: Target) -> int:
    own = [child for child in stmt.children if isinstance(child, tir.Expr)]
    nodes = {stmt, *(node for child in own for node in walk(child))}
    inside = (estimate(x, target) for x in stmt.children if isinstance(x, tir.Stmt))
    return sum(_instructions(node, target) for node in nodes) + sum(inside)


def _instructions(node: Any, target: Target) -> int:
    value = node.value if isinstance(node, tir.Store) else node
    if not isinstance(value, tir.Expr) or not node.children:
        return 0
    dtype = value.dtype
    if dtype.lanes > 1 and _goes_lane_by_lane(node, target):
        # Under a mask each lane is a branch, across which the whole vector is carried.
        is_masked = getattr(node, "predicate", None) is not None
        carried = dtype.total_bits // target.vector_bits if is_masked else 0
        return dtype.lanes * (_FOR_EACH_LANE + carried)
    if isinstance(node, tir.Ramp | tir.Broadcast):
        return 1
    widest = max(x.dtype.total_bits for x in (value, *node.children))
    return -(-widest // target.vector_bits)


def _goes_lane_by_lane(node: Any, target: Target) -> bool:
    match node:
        case tir.Load() | tir.Store():
            *rows, last = node.indices
            is_run = isinstance(last, tir.Ramp) and constant_value(last.stride) == 1
            if not is_run or any(row.dtype.lanes > 1 for row in rows):
                return True
            is_masked = node.predicate is not None or last.dtype.lanes.bit_count() != 1
            feature = target.architecture.masked_access.get(node.buffer.dtype.bits)
            return is_masked and not target.offers(feature)
        case tir.FloorDiv(_, divisor) | tir.FloorMod(_, divisor):
            number = constant_value(divisor)
            return number is None or (node.dtype.bits == 64 and int(number).bit_count() != 1)
    return isinstance(node, tir.Permute)
