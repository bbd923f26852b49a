"""Plain Triton kernels for `gpu.py` to race. `TRITON_INTERPRET=1` runs them on a CPU."""

import torch
import triton
import triton.language as tl

ELEMENTS = 1024  # for each program of an elementwise kernel


@triton.jit
def _less(a, b, out, n, SIZE: tl.constexpr):
    i = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    tl.store(out + i, tl.load(a + i, i < n) < tl.load(b + i, i < n), i < n)


def less(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(a, dtype=torch.bool)
    _less[(triton.cdiv(len(a), ELEMENTS),)](a, b, out, len(a), ELEMENTS)
    return out


@triton.jit
def _requantize(x, out, n, multiplier, PLACES: tl.constexpr, SIZE: tl.constexpr):
    i = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    product = tl.load(x + i, i < n).to(tl.int64) * multiplier
    rounded = ((product >> (PLACES - 1)) + 1) >> 1
    tl.store(out + i, tl.minimum(tl.maximum(rounded, -128), 127).to(tl.int8), i < n)


def requantize(x: torch.Tensor, multiplier: int, shift: int) -> torch.Tensor:
    out = torch.empty_like(x, dtype=torch.int8)
    _requantize[(triton.cdiv(len(x), ELEMENTS),)](x, out, len(x), multiplier, 31 - shift, ELEMENTS)
    return out
