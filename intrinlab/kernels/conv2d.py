"""The 8-bit convolution: the matrix product of `product.py`, on the windows of a padded image."""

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
from intrinlab.kernels.windows import Windows, pad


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
    image = as_bytes("x", x, prefer="uint8")
    weights = w if isinstance(w, PackedWeights) else PackedWeights("w", w, "HWIO")
    windows = Windows.of(image.shape, weights.shape, stride, padding, dilation)
    x_dtype, columns = BYTE_NAMES[image.dtype.char], weights.shape[3]
    zero_point = check_integer("input_zero_point", input_zero_point, *RANGES[x_dtype])
    check_choice("engine", engine, il.ENGINES)
    target, positions = il.Target(target), windows.positions
    is_matrix = windows.size == windows.stride == (1, 1) and windows.padding == (0, 0)
    rows, tables = math.prod(positions), () if is_matrix else windows.tables()
    plan = make_plan(
        rows, windows.runs if tables else None, x_dtype, weights._summary, zero_point,
        variant_of(requantize), False, il.get_num_threads(), target, engine,
    )  # fmt: skip
    operands = plan.operands(weights, bias, requantize)
    result = Result(out, plan.dtype, (*positions, columns), x=x, w=w, bias=bias)
    if tables:
        dtype = plan.route.data_dtype(weights._summary.dtype)
        data = pad(image, windows.padding, zero_point, dtype, target, engine)
    else:
        data = image.reshape(rows, image.shape[3])
    plan.kernel(result.buffer.reshape(rows, columns), data, *tables, *operands)
    return result.finish()
