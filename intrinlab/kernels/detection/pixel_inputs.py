"""What every `pixel_group` shares: the checks on its arguments, and its result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab.errors import check_integer

_MOST_REGIONS = 2**24  # each one costs memory, even if it has no pixels


class PixelInputs(NamedTuple):
    """Checked, contiguous arrays. They may be the caller's own, so they are only to be read."""

    score: np.ndarray  # float32, (H, W)
    mask: np.ndarray  # bool, (H, W)
    embedding: np.ndarray  # float32, (H, W, D)
    kernel_label: np.ndarray  # int32, (H, W), from 0 to regions - 1
    kernel_contour: np.ndarray  # bool, (H, W)
    regions: int  # counting label 0
    squared_threshold: np.float32


@dataclass(frozen=True, eq=False, repr=False)
class PixelGroups:
    """The label of each pixel, and the mean score and pixel count of each label.

    `labels` is int32 of shape `(H, W)`. `mean_scores` is float32 and `counts` int64, each with one
    element for each label. Label 0 is the background: like a label without pixels, it has a mean
    score and a count of 0.

    >>> kernels.PixelGroups(np.int32([[0, 1]]), np.float32([0, 0.5]), np.int64([0, 1])).tolist()
    [[0.0, 0.0], [0.5, 1.0, 1.0, 0.0]]
    """

    labels: np.ndarray
    mean_scores: np.ndarray
    counts: np.ndarray

    def tolist(self) -> list[list[float]]:
        """mmcv's format: `[mean score, count, x0, y0, x1, y1, ...]` for each label."""
        rows, columns = np.nonzero(self.labels)
        by_label = np.argsort(self.labels[rows, columns], kind="stable")
        points = np.stack([columns, rows], axis=1)[by_label].astype(np.float64)
        groups = np.split(points, np.cumsum(self.counts)[:-1])
        return [
            [float(mean), float(len(group)), *group.ravel().tolist()]
            for mean, group in zip(self.mean_scores, groups, strict=True)
        ]

    def __repr__(self) -> str:
        height, width = self.labels.shape
        groups, pixels = np.count_nonzero(self.counts), self.counts.sum()
        return f"<{groups} groups holding {pixels} of {height}×{width} pixels>"


def check_pixel_inputs(
    score: Any,
    mask: Any,
    embedding: Any,
    kernel_label: Any,
    kernel_contour: Any,
    kernel_region_num: Any,
    distance_threshold: Any,
) -> PixelInputs:
    """Check mmcv's seven arguments. Floats of any width become float32, and nonzero means true."""
    scores = _as_float32("score", score)
    if scores.ndim != 2:
        raise il.ArgumentValueError(f"score must have shape (H, W), not {scores.shape}")
    vectors = _as_float32("embedding", embedding)
    if vectors.ndim != 3 or vectors.shape[:2] != scores.shape or not vectors.shape[2]:
        raise il.ArgumentValueError(
            f"embedding must have shape ({scores.shape[0]}, {scores.shape[1]}, D), with its "
            f"channels last and D at least 1, not {vectors.shape}"
        )
    regions = check_integer("kernel_region_num", kernel_region_num, 1, _MOST_REGIONS)
    return PixelInputs(
        scores,
        _as_flags("mask", mask, scores.shape),
        vectors,
        _as_labels(kernel_label, scores.shape, regions),
        _as_flags("kernel_contour", kernel_contour, scores.shape),
        regions,
        _squared(distance_threshold),
    )


def _as_float32(name: str, value: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        return il.as_array(name, value).astype(np.float32, copy=False)


def _as_image(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    image = il.as_array(name, value)
    if image.shape != shape:
        raise il.ArgumentValueError(f"{name} must have score's shape {shape}, not {image.shape}")
    return image


def _as_flags(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    image = _as_image(name, value, shape)
    if image.dtype.kind not in "biu" and not np.isin(image, (0, 1, 255)).all():
        raise il.ArgumentTypeError(
            f"{name} must hold flags, not other {image.dtype} values: compare it with a threshold"
        )
    return image.astype(bool, copy=False)


def _as_labels(value: Any, shape: tuple[int, ...], regions: int) -> np.ndarray:
    labels = _as_image("kernel_label", value, shape)
    if labels.size and labels.dtype.kind not in "biu":
        raise il.ArgumentTypeError(f"kernel_label must hold integers, not {labels.dtype}")
    least, most = int(labels.min(initial=0)), int(labels.max(initial=0))
    if least < 0 or most >= regions:
        raise il.ArgumentValueError(
            f"kernel_label holds {least or most}, but labels run from 0 to kernel_region_num - 1, "
            f"which is {regions - 1}"
        )
    return labels.astype(np.int32, copy=False)


def _squared(distance_threshold: Any) -> np.float32:
    threshold = _as_float32("distance_threshold", distance_threshold)
    if threshold.size != 1 or not threshold >= 0:
        raise il.ArgumentValueError(
            f"distance_threshold must be one number that is not negative, not {threshold}"
        )
    with np.errstate(over="ignore"):
        return np.square(threshold.flat[0])
