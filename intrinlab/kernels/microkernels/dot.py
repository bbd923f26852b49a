"""What the dot products share: `out[i] += sum(data[k] * weights[i, k])` over a small tile.

The few bytes of `data` are read as one integer and copied to every lane; `weights` is a plain
vector load, so its rows must be adjacent.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from intrinlab import isa, te, tir
from intrinlab.tir import Expr, Var


def declared(name: str) -> isa.Instruction:
    """An instruction of the built-in tables, or what a user has declared in its place."""
    instruction = isa.lookup(name)
    assert instruction is not None
    return instruction


def factors(instruction: isa.Instruction) -> list[Var]:
    """The operands that are narrower than the result, which leaves out the totals."""
    return [x for x in instruction.operands if x.dtype.bits < instruction.result_dtype.bits]


def data_and_weights(multiply: isa.Instruction, weight_dtype: str) -> list[Var]:
    """The operand for each, or nothing if neither of two can hold the weights.

    The last is best for the weights on x86, which reads it from memory, and for the data on Arm,
    which can repeat one element of it.
    """
    operands = factors(multiply) if multiply.arch == "x86" else factors(multiply)[::-1]
    for pair in (operands, operands[::-1]):
        if len(pair) == 2 and np.can_cast(weight_dtype, pair[1].dtype.numpy):
            return pair
    return []


def dot_step(weight_dtype: str, *instructions: isa.Instruction) -> Callable[..., Expr]:
    """Return `step(totals, data, weights)`, on one register of each.

    The first instruction multiplies. If its sums are narrow, a second adds them in pairs.
    """
    multiply, last = instructions[0], instructions[-1]
    data_operand, weight_operand = data_and_weights(multiply, weight_dtype)

    def step(totals: Expr, data: Expr, weights: Expr) -> Expr:
        values = {data_operand: data, weight_operand: weights.astype(weight_operand.dtype)}
        if last is not multiply:
            values = {factors(last)[0]: multiply(*(values[x] for x in multiply.operands))}
        accumulators = {x: totals.astype(x.dtype) for x in set(last.operands) - set(factors(last))}
        # A factor that is left over holds ones.
        sums = last(*((values | accumulators).get(x, 1) for x in last.operands))
        return sums.astype(totals.dtype) if accumulators else totals + sums.astype(totals.dtype)

    return step


def in_every_lane(few: Expr, lanes: int) -> Expr:
    """Repeat a short vector. If it is as long as an integer, one load can fill the register."""
    repeated = few[list(range(few.dtype.lanes)) * lanes]
    if few.dtype.total_bits not in (8, 16, 32, 64):
        return repeated
    word = tir.reinterpret(f"int{few.dtype.total_bits}", few)
    return tir.reinterpret(repeated.dtype, tir.Broadcast(word, lanes))


def dot_from(
    name: str, outputs: int, weight_dtype: str, *instructions: isa.Instruction
) -> te.TensorIntrin:
    """A tensor intrinsic made of `dot_step`."""
    data_operand, _ = data_and_weights(instructions[0], weight_dtype)
    result = instructions[-1].result_dtype
    shape = outputs, data_operand.dtype.lanes // result.lanes
    dtypes = [data_operand.dtype.scalar, weight_dtype, f"int{result.bits}"]
    return declare_dot(name, shape, dtypes, result.lanes, dot_step(weight_dtype, *instructions))


def declare_dot(
    name: str, shape: tuple[int, int], dtypes: list[str], lanes: int, step: Callable[..., Expr]
) -> te.TensorIntrin:
    """`step(totals, data, weights)` gives one register of totals, which has `lanes` outputs."""
    outputs, depth = shape
    data_type, weight_type, out_type = map(tir.as_dtype, dtypes)
    data = te.placeholder((depth,), data_type, "data")
    weights = te.placeholder((outputs, depth), weight_type, "weights")
    k = te.reduce_axis((0, depth), "k")

    def total(i: Expr) -> Expr:
        return te.sum(data[k].astype(out_type) * weights[i, k].astype(out_type), k, dtype=out_type)

    out = te.compute((outputs,), total, "out")
    zero = tir.const(0, out_type.with_lanes(lanes))

    def implement(ins: list[tir.Buffer], outs: list[tir.Buffer]) -> list[tir.Stmt]:
        repeated = in_every_lane(ins[0].vload([0], data_type.with_lanes(depth)), lanes)
        body, reset, update = [], [], []
        for i in range(0, outputs, lanes):
            rows = ins[1].vload([i, 0], weight_type.with_lanes(lanes * depth))
            body.append(outs[0].vstore([i], step(zero, repeated, rows)))
            reset.append(outs[0].vstore([i], zero))
            update.append(outs[0].vstore([i], step(outs[0].vload([i], zero.dtype), repeated, rows)))
        return [tir.SeqStmt(tuple(stores)) for stores in (body, reset, update)]

    return te.decl_tensor_intrin(out.op, implement, name)
