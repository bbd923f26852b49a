"""Runs one instruction on NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from intrinlab import te, tir
from intrinlab.driver.build import build
from intrinlab.errors import ArgumentValueError, check_integer, with_short_traceback
from intrinlab.isa.declaration import Instruction
from intrinlab.isa.inline_ptx import is_in_memory
from intrinlab.runtime.arrays import as_array
from intrinlab.runtime.kernel import Kernel
from intrinlab.support.caching import cached
from intrinlab.targets.target import Target


@with_short_traceback
def evaluate(
    instruction: Instruction, arrays: Sequence[Any], engine: str, target: Any = None
) -> Any:
    instruction.check_count(arrays)
    constants: list[int | None] = []
    inputs = []
    batches = set()
    for position, (operand, value) in enumerate(zip(instruction.operands, arrays, strict=True)):
        if immediate := instruction.immediates.get(position):
            constants.append(check_integer(operand.name, value, immediate.low, immediate.high))
            continue
        array = as_array(operand.name, value, operand.dtype.numpy)
        lanes = operand.dtype.lanes
        if lanes > 1 and array.shape[-1:] != (lanes,):
            raise ArgumentValueError(
                f"{operand.name} must end in an axis of {lanes} lanes, but has shape {array.shape}"
            )
        batches.add(array.shape[:-1] if lanes > 1 else array.shape)
        constants.append(None)
        inputs.append(array.reshape(-1, *_lane_axis(operand.dtype)))
    if len(batches) > 1:
        raise ArgumentValueError(f"the operands differ in their number of rows: {sorted(batches)}")
    batch = batches.pop() if batches else ()
    dtype = instruction.result_dtype
    result = np.empty((int(np.prod(batch)), *_lane_axis(dtype)), dtype.numpy)
    kernel_for(instruction, tuple(constants), best_target(instruction, target), engine)(
        *inputs, result
    )
    return result.reshape(batch + _lane_axis(dtype))


def _lane_axis(dtype: tir.DType) -> tuple[int, ...]:
    return (dtype.lanes,) if dtype.lanes > 1 else ()


def best_target(instruction: Instruction, target: Any = None) -> Target:
    """`target` if one is given, else this CPU if it has the instruction, else one that does."""
    if target is not None:
        return Target(target)
    here = Target("cuda" if instruction.ptx else "native")
    return here if here.supports(instruction) else Target(instruction.target)


@cached
def kernel_for(
    instruction: Instruction, constants: tuple[int | None, ...], target: Target, engine: str
) -> Kernel:
    """Apply the instruction to each row of its operands. `constants` holds its immediates."""
    rows = te.size_var("rows")
    sources = [
        te.placeholder((rows,), operand.dtype, operand.name) if constant is None else constant
        for operand, constant in zip(instruction.operands, constants, strict=True)
    ]
    tensors = [source for source in sources if isinstance(source, te.Tensor)]
    if instruction.ptx:
        out = tir.decl_buffer((rows,), instruction.result_dtype, "result")
        program = _block_for_each_row(instruction, sources, out)
        engine = engine if engine != "auto" or target.runs_here else "interpreter"
        return build(program, [*tensors, out], target, instruction.name, engine=engine)
    result = te.compute(
        (rows,),
        lambda row: instruction(*(x[row] if isinstance(x, te.Tensor) else x for x in sources)),
        name="result",
    )
    schedule = te.create_schedule(result.op)
    return build(schedule, [*tensors, result], target, instruction.name, engine=engine)


def _block_for_each_row(instruction: Instruction, sources: list[Any], out: tir.Buffer) -> tir.Stmt:
    ib = tir.ir_builder.create()
    row = te.thread_axis("blockIdx.x")
    thread = te.thread_axis("threadIdx.x")
    ib.scope_attr(row, "thread_extent", out.shape[0])
    ib.scope_attr(thread, "thread_extent", instruction.threads)

    def share(buffer: tir.Buffer, row: Any) -> tuple[tir.Expr, ...]:
        """The indices of this thread's lanes."""
        values = instruction.thread_dtype(buffer.dtype).lanes
        lanes = tir.Ramp(thread * values, 1, values) if values > 1 else thread  # type: ignore[arg-type]
        return (row, lanes) if buffer.dtype.lanes > 1 else (row,)

    args = []
    for operand, source in zip(instruction.operands, sources, strict=True):
        value = source[share(source, row)] if isinstance(source, te.Tensor) else source
        if is_in_memory(str(instruction.ptx), operand):
            staged = ib.allocate(operand.dtype, (1,), operand.name, scope="shared")
            staged[share(source, 0)] = value
            ib.emit(tir.barrier())
            value = staged[share(source, 0)]
        args.append(value)
    ib.buffer_ptr(out)[share(out, row)] = instruction(*args)
    return ib.get()
