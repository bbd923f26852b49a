"""The 8-bit matrix product that users call. `product.py` holds its definition and schedule."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_choice, check_integer
from intrinlab.kernels.packing import BYTE_NAMES, RANGES, PackedWeights, as_bytes
from intrinlab.kernels.planning import make_plan, variant_of
from intrinlab.kernels.quantization import Requantize
from intrinlab.kernels.results import Result


def matmul_int8(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    input_zero_point: int = 0,
    requantize: Requantize | None = None,
    saturating: bool = False,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Return `(a - input_zero_point) @ b + bias` exactly, as int32 or else requantized.

    `a` is `(..., K)`, and `b` is `(K, N)` or from `pack_weights`; each is int8 or uint8. `bias`
    is int32 of shape `(N,)`. `saturating=True`, for uint8 times int8 on x86 targets, gives what
    `pmaddubsw` does instead: each pair of products along K saturates at 16 bits.
    """
    data = as_bytes("a", a, prefer="uint8")
    weights = b if isinstance(b, PackedWeights) else PackedWeights("b", b, "KN")
    if len(weights.shape) != 2:
        raise il.ArgumentValueError(f"b must have two axes, but has shape {weights.shape}")
    (depth, columns), a_dtype = weights.shape, BYTE_NAMES[data.dtype.char]
    if data.shape[-1:] != (depth,):
        raise il.ArgumentValueError(
            f"a must have shape (..., {depth}) to multiply b of shape {weights.shape}, "
            f"not {data.shape}"
        )
    zero_point = check_integer("input_zero_point", input_zero_point, *RANGES[a_dtype])
    check_choice("engine", engine, il.ENGINES)
    shape, rows = (*data.shape[:-1], columns), math.prod(data.shape[:-1])
    plan = make_plan(
        rows, None, a_dtype, weights._summary, zero_point, variant_of(requantize),
        bool(saturating), il.get_num_threads(), il.Target(target), engine,
    )  # fmt: skip
    operands = plan.operands(weights, bias, requantize)
    uncopied = data is a and weights is b and (bias is None or operands[1] is bias)
    if uncopied and data.ndim == 2 and type(out) is np.ndarray and out.shape == shape:
        plan.kernel(out, data, *operands)  # which checks the rest of `out` sooner than we can
        return out
    result = Result(out, plan.dtype, shape, a=a, b=b, bias=bias)
    plan.kernel(result.buffer.reshape(rows, columns), data.reshape(rows, depth), *operands)
    return result.finish()
