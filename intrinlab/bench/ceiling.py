"""Measures how fast this CPU can issue an instruction: the ceiling for any kernel that uses it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import isa, te, tir
from intrinlab.bench.timing import time
from intrinlab.errors import check_type

# Enough independent chains to hide an instruction's latency, and few enough for 16 registers.
_CHAINS = 12
_OPERATIONS_PER_RUN = 2**27
_MEASURING_SECONDS = 0.15
_Loop = tuple[list[tir.Buffer], int]  # what a loop reads and writes, and its operations per turn


@dataclass(frozen=True)
class Peak:
    """One thread's best `operations_per_second` with `name`, counting a multiply-add as two.

    `run` does `operations` of them. The rate of an `emulated` one says nothing of the hardware.

    >>> bench.Peak("pmaddwd", 64e9, emulated=False, operations=1000, run=print)
    pmaddwd: 64.0 GOP/s on one thread
    """

    name: str
    operations_per_second: float
    emulated: bool
    operations: int
    run: Callable[[], None]

    def __repr__(self) -> str:
        label = ", emulated" if self.emulated else ""
        return f"{self.name}: {self.operations_per_second / 1e9:.1f} GOP/s on one thread{label}"


def peak(thing: isa.Instruction | te.TensorIntrin, target: str | il.Target = "native") -> Peak:
    """Time `thing`, built for `target`, on data that is in registers or L1, and return a `Peak`.

    It is an instruction, or a tensor intrinsic whose update is timed.

    >>> bench.peak(isa.lookup("pmaddwd_128"))
    pmaddwd_128: ... GOP/s on one thread...
    """
    check_type("thing", thing, isa.Instruction | te.TensorIntrin, "an instruction or an intrinsic")
    if isinstance(thing, isa.Instruction) and thing.ptx:
        raise il.ArgumentValueError(f"thing must be a CPU's, and {thing.name} is a GPU's")
    ib = tir.ir_builder.create()
    count = te.size_var("turns")
    if isinstance(thing, isa.Instruction):
        buffers, per_turn = _instruction_loop(ib, count, thing)
    else:
        buffers, per_turn = _intrinsic_loop(ib, count, thing, il.Target(target).vector_bits)
    kernel = il.build(ib.get(), [*buffers, count], target, "peak")
    return _measure(thing.name, kernel, buffers, per_turn)


def plain_peak(dtype: tir.DType, target: il.Target) -> Peak:
    """The same for ordinary arithmetic on full vectors of `dtype`."""
    vector = dtype.with_lanes(target.vector_bits // dtype.bits)
    ib = tir.ir_builder.create()
    count = te.size_var("turns")
    chains, operands = tir.decl_buffer((_CHAINS,), vector), tir.decl_buffer((2,), vector)
    a, b = operands[0], operands[1]
    # LLVM would turn a chain of integer sums alone into one product.
    _chain(ib, count, chains, lambda x: x * a + b if dtype.is_float else (x + a) ^ b)
    kernel = il.build(ib.get(), [chains, operands, count], target, "peak", fast_math=True)
    name = f"{dtype} multiply-add" if dtype.is_float else f"{dtype} add"
    return _measure(name, kernel, [chains, operands], 2 * _CHAINS * vector.lanes)


def _measure(name: str, kernel: il.Kernel, buffers: list[tir.Buffer], per_turn: int) -> Peak:
    emulated = kernel.engine != "native"
    turns = max(1, _OPERATIONS_PER_RUN // per_turn // (64 if emulated else 1))
    run = functools.partial(kernel, *map(_zeros, buffers), turns)
    best = time(run, seconds=_MEASURING_SECONDS).best
    return Peak(name, turns * per_turn / best, emulated, turns * per_turn, run)


def _zeros(buffer: tir.Buffer) -> np.ndarray:
    array = il.aligned_empty([int(size) for size in buffer.array_shape], buffer.dtype.numpy)
    array[...] = 0
    return array


def _chain(ib: Any, turns: tir.Var, chains: tir.Buffer, step: Callable[[Any], Any]) -> None:
    """Apply `step` to each of `chains` in every turn, in registers."""
    state = ib.allocate(chains.dtype, chains.shape, "state")
    numbers = range(int(chains.shape[0]))
    for chain in numbers:
        state[chain] = chains[chain]
    with ib.for_range(0, turns, "turn"):
        for chain in numbers:
            state[chain] = step(state[chain])
    for chain in numbers:
        ib.buffer_ptr(chains)[chain] = state[chain]


def _instruction_loop(ib: Any, turns: tir.Var, instruction: isa.Instruction) -> _Loop:
    """Feed each result back in as an operand, so that no call can be hoisted or merged."""
    result = instruction.result_dtype
    dtypes = instruction.operand_dtypes
    free = [i for i in range(len(dtypes)) if i not in instruction.immediates]
    fed = [i for i in free if dtypes[i].total_bits == result.total_bits]
    if not fed:
        raise il.ArgumentValueError(
            f"thing must have an operand as wide as its result, to chain calls: {instruction!r}"
        )
    tiles = il.Target(instruction.target).tile_registers if result.total_bits > 512 else 0
    count = tiles - len(free) if tiles else _CHAINS
    chains = tir.decl_buffer((count,), result, "chains")
    fixed = {i: tir.decl_buffer((1,), dtypes[i], f"operand{i}") for i in free if i != fed[0]}

    def step(previous: tir.Expr) -> tir.Expr:
        operands: dict[int, Any] = {i: kind.high for i, kind in instruction.immediates.items()}
        operands |= {i: buffer[0] for i, buffer in fixed.items()}
        operands[fed[0]] = tir.reinterpret(dtypes[fed[0]], previous)
        return instruction(*(operands[i] for i in range(len(dtypes))))

    _chain(ib, turns, chains, step)
    return [chains, *fixed.values()], count * operations_of(instruction)


def operations_of(instruction: isa.Instruction) -> int:
    """Two for each product, or if it has none, one for each lane."""
    if (pattern := instruction.pattern) and isinstance(pattern.term, tir.Mul):
        return 2 * pattern.lanes * pattern.depth
    products: list[tir.Expr] = []

    def collect(node: tir.Expr) -> None:
        fused = isinstance(node, tir.Call) and node.op.name == "tir.fma"
        if fused or (isinstance(node, tir.Mul) and not isinstance(node.b, tir.IntImm)):
            products.append(node)

    tir.post_order_visit(instruction.meaning, collect)
    lanes = 1 if instruction.lane is None else instruction.result_dtype.lanes
    # The lane number is multiplied too, but only by constants.
    counted = [p for p in products if not p.variables <= {instruction.lane}]
    return 2 * lanes * sum(p.dtype.lanes for p in counted) or instruction.result_dtype.lanes


def _intrinsic_loop(ib: Any, turns: tir.Var, intrin: te.TensorIntrin, vector_bits: int) -> _Loop:
    """Update a tile of outputs. Only the first input changes from turn to turn."""
    op = intrin.op
    sizes = [axis.extent for axis in (*op.axis, *op.reduce_axis)]
    if intrin.update is None or not op.input_tensors or any(size.variables for size in sizes):
        raise il.ArgumentValueError("thing must have an update, an input and constant extents")
    first, *others, output = intrin.buffers.values()
    registers = -(-int(output.size) * output.dtype.bits // vector_bits)
    count = max(1, (2 * _CHAINS if vector_bits == 512 else _CHAINS - 4) // registers)
    columns = math.gcd(count, max(1, 4 // registers if vector_bits == 512 else 1))

    def dense(buffer: tir.Buffer, *leading: int) -> tir.Buffer:
        return tir.decl_buffer((*leading, *buffer.shape), buffer.dtype, buffer.name)

    real = {first: dense(first, 16, count), **{buffer: dense(buffer, columns) for buffer in others}}
    results = dense(output, count)
    state = ib.allocate(output.dtype, results.shape, "state")
    real[output] = state.buffer
    lanes = math.gcd(int(output.size), vector_bits // output.dtype.bits)
    starts = range(0, int(results.size), lanes)
    parts = [tir.Ramp(start, 1, lanes) if lanes > 1 else start for start in starts]  # type: ignore[arg-type]
    for part in parts:
        state[part] = 0
    with ib.for_range(0, turns, "turn") as turn:
        for chain in range(count):
            row, column = divmod(chain, columns)
            leading = {
                first: (turn % 16, row),
                output: (chain,),
                **dict.fromkeys(others, (column,)),
            }
            ib.emit(_relocated(intrin.update, real, leading))
    for part in parts:
        ib.buffer_ptr(results)[part] = state[part]
    buffers = [*(real[buffer] for buffer in (first, *others)), results]
    return buffers, count * 2 * math.prod(map(int, sizes))


def _relocated(
    code: tir.Stmt, real: dict[tir.Buffer, tir.Buffer], leading: dict[tir.Buffer, Any]
) -> tir.Stmt:
    strides = {
        stride: real[buffer].strides[axis - len(buffer.strides)]
        for buffer in real
        for axis, stride in enumerate(buffer.strides)
        if isinstance(stride, tir.Var)
    }

    def move(access: Any) -> Any:
        if access.buffer not in real:
            return None
        home = real[access.buffer]
        steps = zip(leading.get(access.buffer, ()), home.strides, strict=False)
        where = (sum((index * stride for index, stride in steps), access.offset),)
        if isinstance(access, tir.Store):
            return tir.Store(home, access.value, where, access.predicate, flat=True)
        return tir.Load(home, where, access.predicate, flat=True)

    return tir.substitute(tir.ir_transform(code, None, move, [tir.Load, tir.Store]), strides)
