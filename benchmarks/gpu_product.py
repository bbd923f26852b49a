"""The 8-bit product on a GPU, beside `torch._int_mm` and the peak of its instruction."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import torch
from tables import number

import intrinlab as il
from intrinlab import bench, isa, kernels, tir
from intrinlab.kernels.gpu.product import instruction_for
from intrinlab.kernels.gpu.threads import THREADS, launch

_CHAINS = 16  # of totals that do not wait for each other
_TURNS = 256


def peak_loop(instruction: isa.Instruction, operations: int, target: str) -> tuple[Callable, int]:
    """A call that does nothing but the instruction, on registers, and its exact `operations`."""
    total, left, right = map(instruction.thread_dtype, instruction.operand_dtypes)
    products = total.lanes * (instruction.pattern.depth if instruction.threads > 1 else 4)
    per_block = 2 * products * _CHAINS * _TURNS * THREADS
    blocks = max(operations // per_block, 1)
    a, b = (tir.decl_buffer((THREADS,), dtype) for dtype in (left, right))
    out = tir.decl_buffer((blocks, _CHAINS, THREADS), total, "out")
    ib = tir.ir_builder.create()
    with launch(ib, blocks, THREADS) as (block, thread):
        x, y = ib.let("x", a[thread]), ib.let("y", b[thread])
        totals = ib.allocate(total, (_CHAINS,), "totals")
        with ib.for_range(0, _CHAINS) as chain:
            totals[chain] = chain.astype("int32")  # or a compiler could take them for one
        with ib.for_range(0, _TURNS), ib.for_range(0, _CHAINS) as chain:
            totals[chain] = instruction(totals[chain], x, y)
        with ib.for_range(0, _CHAINS) as chain:
            ib.buffer_ptr(out)[block, chain, thread] = totals[chain]
    kernel = il.build(ib.get(), [a, b, out], target, "peak")
    rng = np.random.default_rng(0)
    shapes = {x: [int(size) for size in x.array_shape] for x in (a, b, out)}
    arrays = (rng.integers(-128, 128, shape, x.dtype.numpy) for x, shape in shapes.items())
    return functools.partial(kernel, *(il.to_device(x, target) for x in arrays)), blocks * per_block


def rows(target: str, scale: float, seconds: float) -> list[list[str]]:
    n = max(int(4096 * scale ** (1 / 3)) // 128, 1) * 128
    a, w = np.random.default_rng(0).integers(-128, 128, (2, n, n), np.int8)
    how = kernels.Requantize(*kernels.quantize_multiplier(np.full(n, 1e-4)), dtype="int8")
    x, b = il.to_device(a, target), il.to_device(w.T, target)
    packed = kernels.pack_weights(w, layout="NK", target=target)
    ours = {
        "packed weights": lambda: kernels.matmul_int8(x, packed),
        "packed, to int8": lambda: kernels.matmul_int8(x, packed, requantize=how),
        "laying `b` out too": lambda: kernels.matmul_int8(x, b),
    }
    # cuBLAS is quickest with both operands along K.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensors = torch.from_numpy(a).to(device), torch.from_numpy(w).to(device).t()
    peer = functools.partial(torch._int_mm, *tensors)
    expected = kernels.matmul_int8(a, w.T)
    np.testing.assert_array_equal(peer().cpu().numpy(), expected)
    for (label, call), wanted in zip(
        ours.items(), (expected, how(expected), expected), strict=True
    ):
        np.testing.assert_array_equal(call().numpy(), wanted, label)

    instruction = instruction_for(il.Target(target), "int8", "int8")
    peak, operations = peak_loop(instruction, 8 * 2 * n**3, target)
    entries = {**ours, "torch._int_mm": peer, "peak": peak}
    result = bench.compare(entries, unchecked=list(entries), seconds=seconds)
    peak_rate = operations / result["peak"].median
    return [
        [
            f"`matmul_int8`, {n}³, {label}",
            number(result[label].median * 1e6),
            f"{number(result.speedup(label, 'torch._int_mm'))} × torch._int_mm, "
            f"{2 * n**3 / result[label].median / peak_rate:.0%} of the {number(peak_rate / 1e12)} "
            f"TOP/s of {instruction.name}",
        ]
        for label in ours
    ]
