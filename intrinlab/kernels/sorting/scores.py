"""The sorts that users call. `selection.py` and `buckets.py` hold the kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_integer, check_type
from intrinlab.kernels.common.arguments import dtype_of
from intrinlab.kernels.common.loops import ELEMENTS_PER_TASK
from intrinlab.kernels.common.placement import target_for
from intrinlab.kernels.common.scratch import scratch
from intrinlab.kernels.gpu.sorting import best_on_gpu
from intrinlab.kernels.sorting.buckets import BucketSorter, room_for_buckets
from intrinlab.kernels.sorting.merge_sort import Sorter, build_sorter
from intrinlab.kernels.sorting.records import INDEX_BITS, Ranking
from intrinlab.kernels.sorting.selection import Selector, room_to_select

_LONG_ROW = 2**17  # buckets cost about as much as the six rounds of merging that they then save
_MOST_PARTS = 8  # of one row: each has counts of its own, which one thread adds up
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
    the smallest. Either way ties keep their order, and NaN is last. A list is float64, unless that
    would round one of its integers. `target` and `engine` are as for `il.build`.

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
    (array([[1., 7.]]), array([[1, 1]]))
    """
    return _checked(scores, k, axis, largest, target, engine)


def _checked(scores: Any, k: Any, axis: Any, largest: Any, target: Any, engine: str) -> Any:
    scores = as_scores(scores)
    target = target_for(getattr(scores, "target", None), target, engine)
    axis = check_integer("axis", axis, -scores.ndim, scores.ndim - 1) % scores.ndim
    n = scores.shape[axis]
    k = n if k is _EVERY else check_integer("k", k, 0, n)
    check_type("largest", largest, _FLAGS, "True or False")
    if target.is_gpu:
        ranking = Ranking(dtype_of(scores.dtype), bool(largest))
        return best_on_gpu(scores, k, axis, ranking, target, engine)
    if axis == scores.ndim - 1:
        return best_on_cpu(scores, k, bool(largest), target, engine)
    rows = np.ascontiguousarray(scores.swapaxes(axis, -1))
    results = best_on_cpu(rows, k, bool(largest), target, engine)
    return tuple(np.ascontiguousarray(x.swapaxes(axis, -1)) for x in results)


def as_scores(scores: Any) -> Any:
    array = il.as_array("scores", scores, keep_device=True)
    if array.ndim == 0:
        raise il.ArgumentValueError("scores must have an axis to sort along, but is one number")
    kind = array.dtype.kind
    if kind in "biu" and isinstance(scores, list | tuple):
        floats = array.astype(np.float64)
        return floats if floats.tolist() == array.tolist() else array  # Python compares exactly
    if kind == "b":
        raise il.ArgumentTypeError("scores must hold floats or integers, not bool")
    return array


def best_on_cpu(
    scores: np.ndarray, k: int, largest: bool, target: il.Target, engine: str
) -> tuple[np.ndarray, np.ndarray]:
    """`top_k` along the last axis, for arguments that have been checked."""
    dtype, shape = scores.dtype, scores.shape[:-1] + (k,)  # noqa: RUF005  (`*` is slower)
    values, indices = np.empty(shape, dtype), np.empty(shape, np.int64)
    if values.size:
        threads = il.get_num_threads()
        kernel, records, parts = _plan(dtype, scores.shape, k, largest, threads, target, engine)
        rows = scores.reshape(-1, scores.shape[-1])
        kernel(rows, values.reshape(-1, k), indices.reshape(-1, k), scratch(*records), parts)
    return values, indices


@il.cached
def _plan(
    dtype: Any,
    shape: tuple[int, ...],
    k: int,
    largest: bool,
    threads: int,
    target: il.Target,
    engine: str,
) -> tuple[il.Kernel, tuple[Any, Any], int]:
    """The kernel, the shape and dtype of its records, and how many parts to cut the work into."""
    rows, n = math.prod(shape[:-1]), shape[-1]
    kind: type[Sorter]
    if k == n >= _LONG_ROW:
        parts = min(threads, _MOST_PARTS, n // ELEMENTS_PER_TASK)
        kind, room = BucketSorter, room_for_buckets(n)
    else:
        parts = min(threads, rows, rows * n // ELEMENTS_PER_TASK + 1)
        kind, room = Selector, parts * room_to_select(n, k)
    ranking = Ranking(dtype_of(dtype), largest)
    kernel, form = build_sorter(kind, ranking, n > 2**INDEX_BITS, target, engine)
    return kernel, ((form.fields, room), np.dtype(form.dtype)), parts
