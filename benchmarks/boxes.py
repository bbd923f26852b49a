"""`get_valid_counts` beside NumPy, and `nms` beside ONNX Runtime, OpenCV and powerboxes."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np
import peers
import powerboxes
from case import Case, Setting
from ceilings import streaming
from scenes import clustered_boxes

from intrinlab import kernels

rng = np.random.default_rng(0)


def with_numpy(data: np.ndarray) -> tuple[np.ndarray, ...]:
    count, boxes = np.empty(len(data), np.int32), np.empty_like(data)
    indices = np.empty(data.shape[:2], np.int32)
    for b, rows in enumerate(data):
        valid = np.flatnonzero((rows[:, 1] > 0.9) & (rows[:, 0] >= 0))
        count[b] = n = len(valid)
        np.take(rows, valid, axis=0, out=boxes[b, :n], mode="clip")  # "raise" would buffer `out`
        indices[b, :n], indices[b, n:], boxes[b, n:] = valid, -1, -1
    return count, boxes, indices


def valid_counts(setting: Setting) -> Case:
    data = rng.random((8, 25_200, 6), np.float32)
    expected = with_numpy(data)
    return Case(
        "get_valid_counts", "(8, 25200, 6), a tenth valid",
        lambda: kernels.get_valid_counts(data, 0.9, target=setting.target), expected,
        {"take": lambda: with_numpy(data)},
        ceiling=streaming(data.nbytes, sum(x.nbytes for x in expected), setting),
    )  # fmt: skip


def nms_with_numpy(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Keep the best box, and drop from the rest all that it overlaps."""
    order = np.argsort(-scores, kind="stable")
    kept = []
    rest = np.vstack([boxes[order].T, np.prod(boxes[order, 2:] - boxes[order, :2], axis=1)])
    while len(order):
        kept.append(order[0])
        best = rest[:, :1]
        sides = np.maximum(np.minimum(rest[2:4], best[2:4]) - np.maximum(rest[:2], best[:2]), 0)
        shared = sides[0] * sides[1]
        stays = np.flatnonzero(shared <= 0.5 * (rest[4] + best[4] - shared))
        order, rest = order[stays], rest.take(stays, axis=1)
    return np.array(kept)


def suppression(n: int, setting: Setting) -> Case:
    boxes, scores = clustered_boxes(rng, n)
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)
    wide = scores.astype(np.float64)
    others = {
        "OpenCV": lambda: cv2.dnn.NMSBoxes(rectangles, scores, 0, 0.5),
        "powerboxes": lambda: powerboxes.nms(boxes, wide, 0.5, 0.0),
        "powerboxes, R-tree": lambda: powerboxes.rtree_nms(boxes, wide, 0.5, 0.0),
    }
    if not setting.held:
        others["ONNX Runtime"] = peers.onnx_runtime_nms(boxes, scores, 0.5)
    return Case(
        "nms", f"{n:,} boxes", lambda: kernels.nms(boxes, scores, 0.5, target=setting.target),
        nms_with_numpy(boxes, scores), {"greedy": lambda: nms_with_numpy(boxes, scores)}, others,
    )  # fmt: skip


def cases(setting: Setting) -> Iterator[Case]:
    yield valid_counts(setting)
    yield from (suppression(count, setting) for count in (1000, 6000, 30_000))
