"""The 8-bit matrix product that users call. `product.py` holds its definition and schedule."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.kernels.packing import PackedWeights, as_bytes
from intrinlab.kernels.planning import Plan, Settings, Shape, make_plan, settings
from intrinlab.kernels.quantization import Requantize
from intrinlab.kernels.repeats import Run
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
    options = requantize, input_zero_point, saturating, target, engine
    if type(b) is PackedWeights and (repeat := b._repeats.find(a, bias, out, options)):
        return repeat(a, bias, out)
    data = as_bytes("a", a, prefer="uint8")
    weights = b if type(b) is PackedWeights else PackedWeights("b", b, "KN")
    plan, shape, flat = _plan(
        data.shape, data.dtype, weights.shape, weights._summary, bool(saturating),
        settings(input_zero_point, requantize, target, engine),
    )  # fmt: skip
    added = plan.checked_bias(bias, shape[-1])
    result = Result(out, plan.dtype, shape, a=a, b=None if weights is b else b, bias=bias)
    run = _runner(plan, plan.operands(weights, requantize), shape, flat)
    run(data, added, result.buffer)
    weights._repeats.add(a, bias, out, options, run)
    return result.finish()


def _runner(plan: Plan, operands: tuple[Any, ...], shape: Shape, flat: Shape) -> Run:
    kernel, no_bias, is_matrix = plan.kernel, np.zeros(shape[-1], np.int32), len(shape) == 2

    def run(a: Any, bias: Any, out: Any) -> np.ndarray:
        out = np.empty(shape, plan.dtype) if out is None else out
        bias = no_bias if bias is None else bias
        if is_matrix:
            kernel(out, a, bias, *operands)
        else:
            kernel(out.reshape(flat), a.reshape(flat[0], a.shape[-1]), bias, *operands)
        return out

    return run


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
