"""`matmul_int8` on a GPU: checks a call, and readies its operands for `product.py`'s kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.kernels.common.placement import empty_beside
from intrinlab.kernels.gpu.product import (
    PANEL,
    PIECE,
    STEP,
    build_packer,
    build_padder,
    build_product,
)  # fmt: skip
from intrinlab.kernels.gpu.threads import ceil_div
from intrinlab.kernels.int8.overflow import check_sums, is_surely_safe
from intrinlab.kernels.int8.packing import PackedWeights
from intrinlab.kernels.int8.plans import Job


def prepare_on_gpu(job: Job, a: Any, by_row: bool, saturating: bool) -> Any:
    """What `il.prepared` wants, for the form `a`. The weights are packed, or a device's array."""
    lacking = {
        "a batch of b": len(job.weights.shape) > 2,
        "an input_zero_point for each row": by_row,
        "a weight_zero_point that takes b out of int8": getattr(job.weights, "has_zero_points", 0),
        "saturating=True": saturating,
    }
    for what in (what for what, is_asked in lacking.items() if is_asked):
        raise il.ArgumentValueError(f"{what} is for a CPU, and the target is {job.target}")
    depth, columns = job.weights.shape
    rows = math.prod(a.shape[:-1])
    pieces = max(ceil_div(depth, PIECE), 1)
    b_dtype = np.dtype(job.weights.dtype).name
    largest = 255 if b_dtype == "uint8" else 128
    way = job.target, job.engine
    product = build_product(job.dtype, b_dtype, job.scaling, *way)
    pad = None if depth == pieces * PIECE else build_padder(job.dtype, *way)
    device = a.target

    def placed(array: np.ndarray) -> Any:
        return array if device is None else il.to_device(array, device)

    zeros = np.zeros(columns, np.int32)
    no_bias = placed(zeros)

    def pack(b: Any) -> Any:
        steps = max(ceil_div(depth, STEP), 1)
        shape = steps, ceil_div(columns, PANEL) * PANEL, STEP // PIECE, PIECE
        packed = empty_beside(b, shape, b_dtype), empty_beside(b, (columns,), np.int32)
        build_packer(b_dtype, *way)(b, *packed)
        return packed

    def check_values(b: Any, bias: Any) -> None:
        """It takes a copy of a device's bias, and for a very long K one of its weights."""
        values = zeros if bias is None else bias if device is None else bias.numpy()
        if not is_surely_safe(values, depth, largest):
            weights = b if type(b) is PackedWeights else PackedWeights("b", b.numpy(), None)
            check_sums(weights, values, depth, job.dtype, (job.zero_point,))

    needs_no_check = is_surely_safe(zeros, depth, largest)

    def run(out: Any, a: Any, b: Any, bias: Any, how: Any, _: None) -> None:
        scales = ()
        if how is not None:
            scales = how._spread(columns) if device is None else how._uploaded(columns, 1, device)
        if not rows * columns:
            return
        if bias is not None or not needs_no_check:
            check_values(b, bias)
        if type(b) is not PackedWeights:
            weights = pack(b)
        elif (weights := b._operands.get(("gpu", device))) is None:
            weights = b._operands["gpu", device] = pack(placed(np.ascontiguousarray(b._matrix())))
        if pad is not None:
            pad(a.reshape(rows, depth), a := empty_beside(a, (rows, pieces * PIECE), a.dtype))
        product(
            out.reshape(rows, columns), a.reshape(rows, pieces, PIECE), *weights,
            no_bias if bias is None else bias, job.zero_point, *scales,
        )  # fmt: skip

    return job.scaling.dtype if job.scaling else np.int32, (*a.shape[:-1], columns), run
