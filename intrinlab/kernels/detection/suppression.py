"""Non-maximum suppression, as users call it. `greedy.py` holds the kernel for a CPU."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab.errors import check_choice, check_integer, check_number
from intrinlab.kernels.common.arguments import dtype_of
from intrinlab.kernels.common.placement import empty_beside, target_for
from intrinlab.kernels.detection.formulas import LARGEST_CLASS, real_for
from intrinlab.kernels.detection.greedy import build_greedy
from intrinlab.kernels.gpu.sorting import best_on_gpu
from intrinlab.kernels.gpu.suppression import Inputs, build_suppression
from intrinlab.kernels.sorting.records import Ranking
from intrinlab.kernels.sorting.scores import as_scores, best_on_cpu

_NOT_WHOLE = "classes must hold whole numbers"
_NO_LABELS = np.empty(0, np.int64)


def nms(
    boxes: Any,
    scores: Any,
    iou_threshold: float,
    *,
    classes: Any = None,
    score_threshold: float | None = None,
    max_output: int | None = None,
    max_per_class: int | None = None,
    box_format: str = "corners",
    target: str | il.Target = "native",
    engine: str = "auto",
) -> Any:
    """Return the int64 indices of the boxes that no better box overlaps too much, best first.

    `boxes` is `(n, 4)`: two opposite corners, or with `box_format="center"` the centre's x and y,
    the width and the height. `scores` and any `classes` are `(n,)`. A box goes if its IoU with a
    kept box of its class is above `iou_threshold`, or if its score is NaN or not above
    `score_threshold`. Of equal scores, the first is better. `max_output` limits the total over all
    classes, and `max_per_class` each of them, as ONNX does. `target` and `engine` are as for
    `il.build`.

    >>> boxes = np.float32([[0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]])
    >>> kernels.nms(boxes, np.float32([0.8, 0.9, 0.3]), 0.5)
    array([1, 2])
    """
    boxes, scores = _as_boxes(boxes), as_scores(scores)
    n = len(boxes)
    _check_length("scores", scores, n)
    if classes is not None:
        classes = il.as_array("classes", classes, keep_device=True)
        _check_length("classes", classes, n)
    iou_threshold = check_number("iou_threshold", iou_threshold)
    if not 0 <= iou_threshold <= 1:
        raise il.ArgumentValueError(f"iou_threshold must be between 0 and 1, not {iou_threshold}")
    most, quota = _limit("max_output", max_output, n), _limit("max_per_class", max_per_class, n)
    most = min(most, quota) if classes is None else most
    check_choice("box_format", box_format, ("corners", "center"))
    if score_threshold is not None:
        number = [check_number("score_threshold", score_threshold)]
        real = real_for(dtype_of(scores.dtype))
        score_threshold = il.as_array("score_threshold", number, real)[0]
    device = None
    if il.DeviceArray in (type(boxes), type(scores), type(classes)):
        device = il.device_of(boxes=boxes, scores=scores, classes=classes)
    target = target_for(device, target, engine)
    rules = _Rules(float(iou_threshold), score_threshold, most, quota, box_format)
    return (_on_gpu if target.is_gpu else _on_cpu)(boxes, scores, classes, rules, target, engine)


class _Rules(NamedTuple):
    iou_threshold: float
    score_threshold: Any
    most: int
    quota: int
    box_format: str


def _on_cpu(
    boxes: Any, scores: Any, classes: Any, rules: _Rules, target: il.Target, engine: str
) -> np.ndarray:
    threshold, floor, most, quota, box_format = rules
    labels = _NO_LABELS if classes is None else _as_labels(classes)
    values, order = best_on_cpu(scores, len(scores), True, target, engine)
    if floor is not None:
        order = order[: np.count_nonzero(values > floor)]
    elif len(values) and math.isnan(values.item(-1)):
        order = order[: np.count_nonzero(values == values)]
    result = np.empty(most + 1, np.int64)
    dtype = dtype_of(boxes.dtype)
    kernel = build_greedy(dtype, box_format, classes is not None, quota < most, target, engine)
    kernel(boxes, order, labels, result, threshold, quota)
    return result[: result.item(most)].copy()


def _on_gpu(
    boxes: Any, scores: Any, classes: Any, rules: _Rules, target: il.Target, engine: str
) -> Any:
    threshold, floor, most, quota, box_format = rules
    check_integer("the number of boxes on a GPU", len(boxes), 0, 2**30)
    result, counts = empty_beside(boxes, (most,), np.int64), empty_beside(boxes, (2,), np.int32)
    if not len(boxes):
        return result
    ranking = Ranking(dtype_of(scores.dtype), largest=True)
    values, order = best_on_gpu(scores, len(scores), 0, ranking, target, engine)
    labels = [] if classes is None else [classes]
    label_dtype = None if classes is None else dtype_of(classes.dtype)
    inputs = Inputs(dtype_of(boxes.dtype), ranking.dtype, label_dtype, box_format, quota < most)
    settings = threshold, quota, float(floor or 0), floor is not None
    build_suppression(inputs, target, engine)(
        boxes, values, order, result, counts, *settings, *labels
    )
    count, fractions = (counts if isinstance(counts, np.ndarray) else counts.numpy()).tolist()
    if fractions:
        raise il.ArgumentValueError(_NOT_WHOLE)
    return result[:count]


def _check_length(name: str, array: Any, n: int) -> None:
    if array.shape != (n,):
        raise il.ArgumentValueError(f"{name} must have shape {(n,)}, not {array.shape}")


def _limit(name: str, value: Any, n: int) -> int:
    return n if value is None else min(n, check_integer(name, value, 0, 2**63))


def _as_boxes(boxes: Any) -> Any:
    array = il.as_array("boxes", boxes, keep_device=True)
    array = array.reshape(0, 4) if array.shape == (0,) else array
    if array.ndim != 2 or array.shape[1] != 4:
        raise il.ArgumentValueError(f"boxes must have shape (n, 4), not {array.shape}")
    return array


def _as_labels(classes: np.ndarray) -> np.ndarray:
    """A detector's output holds its classes as floats, beside the boxes."""
    if dtype_of(classes.dtype).is_float:
        wide = classes.astype(np.float64, copy=False)
        if not np.all((wide == np.trunc(wide)) & (abs(wide) < LARGEST_CLASS)):
            raise il.ArgumentValueError(_NOT_WHOLE)
    return classes.astype(np.int64, copy=False)
