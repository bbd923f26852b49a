"""The 8-bit matrix product that users call. `product.py` holds its definition and schedule."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.kernels.packing import PackedWeights, as_bytes
from intrinlab.kernels.planning import Plan, Settings, Shape, make_plan, settings
from intrinlab.kernels.quantization import Requantize
from intrinlab.kernels.results import Result
from intrinlab.kernels.routes import Summary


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
    weights = b if type(b) is PackedWeights else PackedWeights("b", b, "KN")
    plan, shape, flat = _plan(
        data.shape, data.dtype, weights.shape, weights._summary, bool(saturating),
        settings(input_zero_point, requantize, target, engine),
    )  # fmt: skip
    operands = plan.operands(weights, bias, requantize)
    uncopied = data is a and weights is b and (bias is None or operands[1] is bias)
    if uncopied and type(out) is np.ndarray and out.shape == shape == flat:
        plan.kernel(out, data, *operands)  # which checks the rest of `out` sooner than we can
        return out
    result = Result(out, plan.dtype, shape, a=a, b=None if weights is b else b, bias=bias)
    plan.kernel(result.buffer.reshape(flat), data.reshape(flat[0], data.shape[-1]), *operands)
    return result.finish()


@il.cached
def _plan(
    a: Shape, dtype: np.dtype[Any], b: Shape, weights: Summary, saturating: bool, how: Settings
) -> tuple[Plan, Shape, Shape]:
    """Also return the result's shape, and its shape as a matrix."""
    if len(b) != 2:
        raise il.ArgumentValueError(f"b must have two axes, but has shape {b}")
    if a[-1:] != b[:1]:
        raise il.ArgumentValueError(
            f"a must have shape (..., {b[0]}) to multiply b of shape {b}, not {a}"
        )
    rows = math.prod(a[:-1])
    return (
        make_plan(rows, None, dtype.name, weights, saturating, how),
        (*a[:-1], b[1]),
        (rows, b[1]),
    )
