"""Packs the operands of each PTX instruction into registers, for the CUDA writer.

dp4a_u8_s8(acc, a, b)  ->  "dp4a.u32.s32 %0, %2, %3, %1;"(acc, reinterpret(uint32, a), ...)
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from intrinlab import isa, tir
from intrinlab.isa.inline_ptx import is_in_memory, numbered, register_dtype
from intrinlab.tir import Expr
from intrinlab.tir.op import Op
from intrinlab.tir.rewrite import rewrite


@dataclass(frozen=True, kw_only=True)
class Assembly(Op):
    """`text` numbers the lanes of the result and then of each argument."""

    text: str
    immediates: frozenset[int]  # positions among the arguments
    loads: frozenset[int]  # of those that it reads from shared memory itself


def pack_registers(function: tir.Function) -> tir.Function:
    return function.with_body(rewrite(function.body, _in_registers))


def _in_registers(call: Any) -> Expr | None:
    if not (isinstance(call, tir.Call) and isinstance(call.op, isa.Instruction) and call.op.ptx):
        return None
    instruction = call.op
    result = register_dtype(call.dtype)
    counts = {"result": result.lanes}
    args = []
    loads = set()
    for position, (operand, arg) in enumerate(zip(instruction.operands, call.args, strict=True)):
        if is_in_memory(call.op.ptx, operand):
            loads.add(position)
        elif position not in instruction.immediates:
            arg = _converted(arg, register_dtype(arg.dtype))
        counts[operand.name] = 1 if position in loads else arg.dtype.lanes
        args.append(arg)
    op = Assembly(
        instruction.name, instruction.pure, False, threads=instruction.threads,
        text=numbered(call.op.ptx, counts),
        immediates=frozenset(instruction.immediates), loads=frozenset(loads),
    )  # fmt: skip
    return _converted(tir.Call(result, op, tuple(args)), call.dtype)


def _converted(value: Expr, dtype: tir.DType) -> Expr:
    return value.astype(dtype) if "bool" in (value.dtype, dtype) else tir.reinterpret(dtype, value)
