"""`get_valid_counts` beside NumPy, and `nms` beside ONNX Runtime, OpenCV and powerboxes."""

from __future__ import annotations

import cv2
import numpy as np
import peers
import powerboxes
from report import SECONDS, heading, ratio, row

from intrinlab import bench, kernels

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


def valid_counts() -> None:
    entries = {"NumPy": with_numpy, "ours": lambda data: kernels.get_valid_counts(data, 0.9)}
    result = bench.compare(entries, rng.random((8, 25_200, 6), np.float32), seconds=SECONDS)
    heading("Valid counts of (8, 25200, 6), a tenth valid", "NumPy, ms", "ours, ms", "speedup")
    row(*(f"{result[name].median * 1e3:.2f}" for name in entries), ratio(result.speedup("ours")))


def suppression(n: int) -> None:
    """Twenty boxes around each object, on an image that grows with their number."""
    centres = rng.uniform(0, 60 * n**0.5, (n // 20, 2)).repeat(20, 0) + rng.normal(0, 3, (n, 2))
    sizes = rng.uniform(40, 120, (n // 20, 2)).repeat(20, 0) * rng.uniform(0.9, 1.1, (n, 2))
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]).astype(np.float32)
    scores = (rng.permutation(n) + 1).astype(np.float32) / n
    rectangles, wide = np.hstack([boxes[:, :2], sizes]), scores.astype(np.float64)
    others = {
        "ONNX Runtime": peers.onnx_runtime_nms(boxes, scores, 0.5),
        "OpenCV": lambda: cv2.dnn.NMSBoxes(rectangles, scores, 0, 0.5),
        "powerboxes": lambda: powerboxes.nms(boxes, wide, 0.5, 0.0),
        "powerboxes, R-tree": lambda: powerboxes.rtree_nms(boxes, wide, 0.5, 0.0),
    }
    result = bench.compare(
        {**others, "ours": lambda: kernels.nms(boxes, scores, 0.5)}, seconds=SECONDS
    )
    speedups = (ratio(result.speedup("ours", name)) for name in others)
    row(f"{n:,}", f"{result['ours'].median * 1e3:.3f}", *speedups)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    valid_counts()
    heading(
        "NMS, one thread: our speedup over each peer",
        "boxes", "ours, ms", "ONNX Runtime", "OpenCV", "powerboxes", "powerboxes, R-tree",
    )  # fmt: skip
    for count in (1000, 6000, 30_000):
        suppression(count)
