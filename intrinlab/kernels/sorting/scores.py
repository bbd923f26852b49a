"""The sorts that users call. `merge_sort.py` holds the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_integer
from intrinlab.kernels.common.arguments import FLOAT_NAMES, as_floats, checked_target
from intrinlab.kernels.common.scratch import scratch
from intrinlab.kernels.sorting.merge_sort import SPARE, build_sort
from intrinlab.kernels.sorting.records import INDEX_BITS

_LEAST_CAPACITY = 2048 - 32  # with one more scan, the records still fill a power of two


def sort_scores(
    scores: Any, *, target: str | il.Target = "native", engine: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the floats `scores` along the last axis, best first, and return `(values, indices)`.

    Both have the shape of `scores`, and the indices are int64. The order is that of
    `np.argsort(-scores, kind="stable")`: ties keep their order, and NaN is last. `target` and
    `engine` are as for `il.build`.

    >>> kernels.sort_scores(np.float32([0.5, 2, 0.5]))
    (array([2. , 0.5, 0.5], dtype=float32), array([1, 0, 2]))
    """
    values = as_scores(scores)
    return best_scores(values, values.shape[-1], target, engine)


def top_k(
    scores: Any, k: int, *, target: str | il.Target = "native", engine: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first `k` of what `sort_scores` gives, without sorting the rest.

    `scores` is `(..., n)`, and the values and indices are `(..., k)`. `target` and `engine` are as
    for `il.build`.

    >>> kernels.top_k(np.float32([3, 9, 1, 7]), 2)
    (array([9., 7.], dtype=float32), array([1, 3]))
    """
    values = as_scores(scores)
    return best_scores(values, check_integer("k", k, 0, values.shape[-1]), target, engine)


def as_scores(scores: Any) -> np.ndarray:
    values = as_floats("scores", scores)
    if values.ndim == 0:
        raise il.ArgumentValueError("scores must have an axis to sort along, but is one number")
    return values


def best_scores(
    scores: np.ndarray, k: int, target: str | il.Target, engine: str
) -> tuple[np.ndarray, np.ndarray]:
    """`top_k`, for scores and a `k` that have been checked."""
    target = checked_target(target, engine)
    n = scores.shape[-1]
    shape = (*scores.shape[:-1], k)
    values, indices = np.empty(shape, scores.dtype), np.empty(shape, np.int64)
    if values.size:
        is_wide = scores.itemsize == 8 or n > 2**INDEX_BITS
        capacity = min(n, max(4 * k, _LEAST_CAPACITY))
        size = -(-capacity // 8) * 8 + SPARE
        kernel, form = build_sort(FLOAT_NAMES[scores.dtype.char], is_wide, target, engine)
        records = scratch((2, form.fields, size), form.dtype)
        kernel(scores.reshape(-1, n), values.reshape(-1, k), indices.reshape(-1, k), records)
    return values, indices
