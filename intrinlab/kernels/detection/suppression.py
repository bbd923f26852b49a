"""Non-maximum suppression, in the builder's IR: each box is tested against those kept so far."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice, check_integer, check_number
from intrinlab.kernels.common.arguments import FLOAT_NAMES, checked_target
from intrinlab.kernels.common.loops import set_bits, variable, where
from intrinlab.kernels.sorting.scores import as_scores, best_scores
from intrinlab.tir import Expr

_GROUP = 64  # kept boxes tested at a time
_NOWHERE = 2**14 - 1  # an outline that starts here is beyond every box
_MOST = np.float64(2**62)  # for a class that is given as a float


def _corners(box: Expr, box_format: str) -> Expr:
    """A box is one vector of four. Return the low x and y, and then the high ones."""
    first, second = box[[0, 1, 0, 1]], box[[2, 3, 2, 3]]
    if box_format == "center":
        return first + second * tir.const([-0.5, -0.5, 0.5, 0.5], box.dtype.scalar)
    return tir.select(first >= second, box[[2, 3, 0, 1]], box)


def _area(low: Expr, high: Expr) -> Expr:
    sides = high[2:] - low[:2]
    return sides[0] * sides[1]


def _overlaps_too_much(a: Expr, b: Expr, threshold: Expr) -> Expr:
    """The intersection over the union, rounded step by step as ONNX Runtime rounds it."""
    low, high = tir.select(a > b, a, b), tir.select(a < b, a, b)
    shared = _area(low, high)
    union = _area(a, a) + _area(b, b) - shared
    return (tir.mask_to_bits(low[:2] < high[2:]) == 0b11) & (shared / union > threshold)


def _coarse(coordinates: Expr) -> Expr:
    """An int16 that never falls as a coordinate rises, and small enough to subtract another from.

    It is a float's own bits: nine of the fraction, and exponents from -12 to 19.
    """
    bits = tir.reinterpret("int32x4", coordinates.astype("float32"))
    size = tir.min(tir.max(((bits & 0x7FFFFFFF) >> 14) - ((127 - 12) << 9), 0), _NOWHERE - 1)
    return tir.select(bits < 0, -size, size).astype("int16")


@il.cached
def _build(
    dtype: str, box_format: str, has_classes: bool, has_quota: bool, target: il.Target, engine: str
) -> il.Kernel:
    n, most = te.size_var("n"), te.size_var("most")
    quota = te.var("quota", "int64")
    real = "float64" if dtype == "float64" else "float32"
    threshold = te.var("threshold", real)
    boxes = tir.decl_buffer((n, 4), dtype, "boxes")
    order, classes = (tir.decl_buffer((te.size_var(),), "int64", x) for x in ("order", "classes"))
    result = tir.decl_buffer((most,), "int64", "result")
    count = tir.decl_buffer((1,), "int64", "count")
    ib = tir.ir_builder.create()
    # Most boxes do not even touch, which 16 bits of each side are enough to see.
    outlines = ib.allocate("int16", (most // _GROUP + 1, 4, _GROUP), "outlines").buffer
    kept_classes = ib.allocate("int64", (most if has_quota else 0,), "kept_classes")
    is_kept = ib.allocate("bool", (1,), "is_kept")
    found = variable(ib, "found", 0)

    def box_at(index: Expr | int) -> Expr:
        box = boxes.vload([index, 0], f"{dtype}x4").astype(real)
        return ib.let("box", _corners(box, box_format))

    with ib.for_range(0, order.shape[0], "rank") as rank:
        with ib.if_scope(found[0] == most):
            ib.break_loop()
        index = ib.let("index", order[rank])
        later = order[tir.min(rank + 4, order.shape[0] - 1)]
        ib.emit(tir.prefetch(tir.address_of(boxes[later, 0])))
        box = box_at(index)
        # Measured from the first box, coordinates keep their detail wherever the image lies.
        origin = box_at(0)[[0, 1, 0, 1]]
        outline = ib.let("outline", _coarse(box - tir.select(abs(origin) < np.inf, origin, 0)))
        is_kept[0] = True
        with ib.for_range(0, (found[0] + (_GROUP - 1)) // _GROUP, "group") as group:
            sides = [outlines.vload([group, i, 0], f"int16x{_GROUP}") for i in range(4)]
            # Any negative gap sets the sign bit, so one comparison serves for four.
            x, y = ((outline[i + 2] - sides[i]) | (sides[i + 2] - outline[i]) for i in (0, 1))
            with set_bits(ib, tir.mask_to_bits((x | y) >= 0)) as lane:
                other = ib.let("other", result[group * _GROUP + lane])
                loses = _overlaps_too_much(box_at(other), box, threshold)
                if has_classes:
                    loses &= classes[other] == classes[index]
                is_kept[0] &= ~loses
            with ib.if_scope(~is_kept[0]):
                ib.break_loop()
        if has_quota:
            with ib.if_scope(is_kept[0]):
                label = ib.let("label", classes[index])
                taken = variable(ib, "taken", 0)
                with where(ib, found[0], lambda i: kept_classes[i] == label):
                    taken[0] += 1
                is_kept[0] = taken[0] < quota
                kept_classes[found[0]] = label
        with ib.if_scope(is_kept[0]):
            group, lane = found[0] // _GROUP, found[0] % _GROUP
            with ib.if_scope(lane == 0):
                for i in range(4):
                    ib.emit(outlines.vstore([group, i, 0], tir.const(_NOWHERE, f"int16x{_GROUP}")))
            for i in range(4):
                ib.emit(outlines.vstore([group, i, lane], outline[i]))
            ib.emit(result.vstore([found[0]], index))
            found[0] += 1
    ib.emit(count.vstore([0], found[0]))
    args = [boxes, order, classes, result, count, threshold, quota]
    # The wrapper has checked the shapes, and the order comes from our own sort.
    return il.build(ib.get(), args, target, "nms", engine=engine, checked=False)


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
) -> np.ndarray:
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
    corners, values = _as_boxes(boxes), as_scores(scores)
    n = len(corners)
    if values.shape != (n,):
        raise il.ArgumentValueError(f"scores must have shape {(n,)}, not {values.shape}")
    labels = np.empty(0, np.int64) if classes is None else _as_classes(classes, n)
    iou_threshold = check_number("iou_threshold", iou_threshold)
    if not 0 <= iou_threshold <= 1:
        raise il.ArgumentValueError(f"iou_threshold must be between 0 and 1, not {iou_threshold}")
    most = n if max_output is None else min(n, check_integer("max_output", max_output, 0, 2**63))
    quota = n if max_per_class is None else check_integer("max_per_class", max_per_class, 0, 2**63)
    most = min(most, quota) if classes is None else most
    check_choice("box_format", box_format, ("corners", "center"))
    if score_threshold is not None:
        score_threshold = check_number("score_threshold", score_threshold)

    target = checked_target(target, engine)
    values, order = best_scores(values, n, True, target, engine)
    if score_threshold is not None:
        wide = np.float64 if values.itemsize == 8 or values.dtype.kind in "iu" else np.float32
        limit = il.as_array("score_threshold", [score_threshold], wide)
        order = order[: np.count_nonzero(values > limit)]
    elif n and math.isnan(values.item(-1)):
        order = order[: np.count_nonzero(values == values)]
    result, count = np.empty(most, np.int64), np.empty(1, np.int64)
    dtype = FLOAT_NAMES[corners.dtype.char]
    kernel = _build(dtype, box_format, classes is not None, quota < most, target, engine)
    kernel(corners, order, labels, result, count, float(iou_threshold), min(quota, n))
    return result[: count.item()].copy()


def _as_boxes(boxes: Any) -> np.ndarray:
    array = il.as_array("boxes", boxes)
    array = array.reshape(0, 4) if array.shape == (0,) else array
    if array.ndim != 2 or array.shape[1] != 4:
        raise il.ArgumentValueError(f"boxes must have shape (n, 4), not {array.shape}")
    return array if array.dtype.char in FLOAT_NAMES else array.astype(np.float64)


def _as_classes(classes: Any, n: int) -> np.ndarray:
    """A detector's output holds its classes as floats, beside the boxes."""
    array = il.as_array("classes", classes)
    if array.shape != (n,):
        raise il.ArgumentValueError(f"classes must have shape {(n,)}, not {array.shape}")
    if array.dtype.kind == "f" and not np.all((array == np.trunc(array)) & (abs(array) < _MOST)):
        raise il.ArgumentValueError("classes must hold whole numbers")
    return array.astype(np.int64, copy=False)
