"""Refuses a layer whose sums could leave int32, judging each channel by its own weights.

Only the finished sum matters. Its parts may wrap on the way, since they wrap back.
"""

from __future__ import annotations

import math

import numpy as np

import intrinlab as il
from intrinlab.kernels.int8.packing import PackedWeights

_LEAST, _MOST = -(2**31), 2**31 - 1


def is_surely_safe(bias: np.ndarray, depth: int, largest: int) -> bool:
    """Whether it is so for any weights up to `largest` in size, which nearly always settles it."""
    if not bias.size:
        return True
    reach = depth * 255 * largest
    return bias.item(bias.argmin()) - reach >= _LEAST and bias.item(bias.argmax()) + reach <= _MOST


def check_sums(
    weights: PackedWeights, bias: np.ndarray, depth: int, dtype: str, zero_points: tuple[int, ...]
) -> None:
    """Each sum has `depth` products with data of `dtype`, less one of `zero_points` or between."""
    if not weights.form.rows or is_surely_safe(bias, depth, weights.form.largest):
        return
    values = weights._values().reshape(math.prod(weights.shape[:-1]) // depth, depth, len(bias))
    positive = values.clip(min=0).sum(axis=1, dtype=np.int64)
    negative = values.clip(max=0).sum(axis=1, dtype=np.int64)
    for zero_point in zero_points:
        low, high = np.iinfo(dtype).min - zero_point, np.iinfo(dtype).max - zero_point
        for products in (positive * high + negative * low, positive * low + negative * high):
            sums = products + bias
            for matrix, channel in np.argwhere((sums < _LEAST) | (sums > _MOST))[:1]:
                is_bias = _LEAST <= products[matrix, channel] <= _MOST
                raise il.ArgumentValueError(
                    f"{'bias' if is_bias else f'K = {depth}'} could overflow int32 in output "
                    f"channel {channel}: with {dtype} data and input_zero_point {zero_point}, its "
                    f"weights can add {products[matrix, channel]} to its bias of {bias[channel]}"
                )
