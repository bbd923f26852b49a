"""The sorts that users call. `merge_sort.py` holds the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_integer, check_type
from intrinlab.kernels.common.arguments import dtype_of
from intrinlab.kernels.common.placement import target_for
from intrinlab.kernels.common.scratch import scratch
from intrinlab.kernels.gpu.sorting import best_on_gpu
from intrinlab.kernels.sorting.merge_sort import SPARE, build_sort
from intrinlab.kernels.sorting.records import INDEX_BITS, Ranking

_LEAST_CAPACITY = 2048 - 32  # with one more scan, the records still fill a power of two
_EVERY = object()  # as k
_FLAGS = int | np.bool_ | np.integer


def sort_scores(
    scores: Any,
    *,
    axis: int = -1,
    largest: bool = True,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> tuple[Any, Any]:
    """Sort the floats or integers `scores` along `axis`, best first. Return `(values, indices)`.

    Both have the shape of `scores`, and the indices are int64. The best is the `largest`, or else
    the smallest. Either way ties keep their order, and NaN is last. `target` and `engine` are as
    for `il.build`.

    >>> kernels.sort_scores(np.float32([0.5, 2, 0.5]))
    (array([2. , 0.5, 0.5], dtype=float32), array([1, 0, 2]))
    """
    return _checked(scores, _EVERY, axis, largest, target, engine)


def top_k(
    scores: Any,
    k: int,
    *,
    axis: int = -1,
    largest: bool = True,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> tuple[Any, Any]:
    """Return the first `k` of what `sort_scores` gives, without sorting the rest.

    The values and indices have the shape of `scores`, but with `k` along `axis`. `largest` is as
    there, and `target` and `engine` are as for `il.build`.

    >>> kernels.top_k(np.float32([3, 9, 1, 7]), 2)
    (array([9., 7.], dtype=float32), array([1, 3]))
    >>> kernels.top_k([[3, 9], [1, 7]], 1, axis=0, largest=False)
    (array([[1, 7]]), array([[1, 1]]))
    """
    return _checked(scores, k, axis, largest, target, engine)


def _checked(scores: Any, k: Any, axis: Any, largest: Any, target: Any, engine: str) -> Any:
    scores = as_scores(scores)
    target = target_for(getattr(scores, "target", None), target, engine)
    axis = check_integer("axis", axis, -scores.ndim, scores.ndim - 1) % scores.ndim
    n = scores.shape[axis]
    k = n if k is _EVERY else check_integer("k", k, 0, n)
    check_type("largest", largest, _FLAGS, "True or False")
    ranking = Ranking(dtype_of(scores.dtype), bool(largest))
    if target.is_gpu:
        return best_on_gpu(scores, k, axis, ranking, target, engine)
    if axis == scores.ndim - 1:
        return best_on_cpu(scores, k, ranking, target, engine)
    rows = np.ascontiguousarray(scores.swapaxes(axis, -1))
    results = best_on_cpu(rows, k, ranking, target, engine)
    return tuple(np.ascontiguousarray(x.swapaxes(axis, -1)) for x in results)


def as_scores(scores: Any) -> Any:
    array = il.as_array("scores", scores, keep_device=True)
    if array.ndim == 0:
        raise il.ArgumentValueError("scores must have an axis to sort along, but is one number")
    if array.dtype == bool:
        raise il.ArgumentTypeError("scores must hold floats or integers, not bool")
    return array


def best_on_cpu(
    scores: np.ndarray, k: int, ranking: Ranking, target: il.Target, engine: str
) -> tuple[np.ndarray, np.ndarray]:
    """`top_k` along the last axis, for arguments that have been checked."""
    n = scores.shape[-1]
    shape = (*scores.shape[:-1], k)
    values, indices = np.empty(shape, scores.dtype), np.empty(shape, np.int64)
    if values.size:
        capacity = min(n, max(4 * k, _LEAST_CAPACITY))
        size = -(-capacity // 8) * 8 + SPARE
        kernel, form = build_sort(ranking, n > 2**INDEX_BITS, target, engine)
        records = scratch((2, form.fields, size), form.dtype)
        kernel(scores.reshape(-1, n), values.reshape(-1, k), indices.reshape(-1, k), records)
    return values, indices
