"""The 8-bit convolution: the matrix product of `product.py`, on the windows of a padded image."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.kernels.borders import tiles_of
from intrinlab.kernels.packing import PackedWeights, as_bytes
from intrinlab.kernels.planning import Plan, Settings, Shape, make_plan, settings
from intrinlab.kernels.quantization import Requantize
from intrinlab.kernels.repeats import Run
from intrinlab.kernels.results import Result
from intrinlab.kernels.routes import Summary
from intrinlab.kernels.windows import Pair, Windows, as_pair, make_padder, runs_by_pixel

ReadRows = Callable[[np.ndarray], tuple[np.ndarray, ...]]


def conv2d_int8(
    x: Any,
    w: Any,
    *,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, int] = 0,
    dilation: int | tuple[int, int] = 1,
    bias: Any = None,
    input_zero_point: int = 0,
    requantize: Requantize | None = None,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Slide `w` over `x - input_zero_point` and add `bias`, exactly: as int32 or requantized.

    `x` and the result are NHWC, and `w` is HWIO or from `pack_weights`; each is int8 or uint8. A
    pair is for height and width. The padding holds `input_zero_point`, so it adds nothing.
    """
    options = requantize, stride, padding, dilation, input_zero_point, target, engine
    if type(w) is PackedWeights and (repeat := w._repeats.find(x, bias, out, options)):
        return repeat(x, bias, out)
    image = as_bytes("x", x, prefer="uint8")
    weights = w if type(w) is PackedWeights else PackedWeights("w", w, "HWIO")
    plan, read_rows, shape, flat = _plan(
        image.shape, image.dtype, weights.shape, weights._summary,
        as_pair("stride", stride, 1), as_pair("padding", padding, 0),
        as_pair("dilation", dilation, 1), settings(input_zero_point, requantize, target, engine),
    )  # fmt: skip
    added = plan.checked_bias(bias, shape[-1])
    result = Result(out, plan.dtype, shape, x=x, w=None if weights is w else w, bias=bias)
    run = _runner(plan, read_rows, plan.operands(weights, requantize), shape, flat)
    run(image, added, result.buffer)
    weights._repeats.add(x, bias, out, options, run)
    return result.finish()


def _runner(
    plan: Plan, read_rows: ReadRows, operands: tuple[Any, ...], shape: Shape, flat: Shape
) -> Run:
    no_bias = np.zeros(shape[-1], np.int32)

    def run(x: Any, bias: Any, out: Any) -> np.ndarray:
        if out is None:
            out = np.empty(shape, plan.dtype)
        elif np.may_share_memory(out, x):  # the kernel sees only a padded copy of `x`
            il.as_output("out", out, plan.dtype, x=x)
        plan.kernel(out.reshape(flat), *read_rows(x), no_bias if bias is None else bias, *operands)
        return out

    return run


@il.cached
def _plan(
    x: Shape,
    dtype: np.dtype[Any],
    w: Shape,
    weights: Summary,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    how: Settings,
) -> tuple[Plan, ReadRows, Shape, Shape]:
    """Also return what makes the kernel's rows of an image, and the result's two shapes."""
    windows = Windows.of(x, w, stride, padding, dilation)._replace(by_pixel=runs_by_pixel(x[3]))
    rows = math.prod(windows.positions)
    shapes = (*windows.positions, w[3]), (rows, w[3])
    if windows.size == stride == (1, 1) and padding == (0, 0):
        plan = make_plan(rows, None, dtype.name, weights, False, how)
        return plan, lambda image: (image.reshape(rows, x[3]),), *shapes
    plan = make_plan(rows, windows, dtype.name, weights, False, how)
    zero_point, _, _, target, engine = how
    dtypes = dtype.name, plan.route.data_dtype(weights.dtype)
    pad = make_padder(x, padding, zero_point, *dtypes, il.Target(target), engine)
    return plan, lambda image: (pad(image), *tiles_of(windows, plan.route.rows)), *shapes
