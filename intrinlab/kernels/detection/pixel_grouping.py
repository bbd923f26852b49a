"""Gives each pixel of a text mask the label of a region whose mean embedding is near its own."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice
from intrinlab.kernels.common.arguments import checked_target
from intrinlab.kernels.common.loops import argument, variable, where
from intrinlab.kernels.common.scratch import scratch
from intrinlab.kernels.detection.pixel_inputs import PixelGroups, check_pixel_inputs
from intrinlab.tir import Expr

_LABELS = 16  # means compared at a time
_LONGEST_UNROLLED = 16


class _Grouper:
    """The kernel, in the builder's IR. Pixels are numbered in row-major order."""

    def __init__(self, method: str, depth: int) -> None:
        self.ib = tir.ir_builder.create()
        self.depth, self.grows = depth, method == "grow"
        self.n, self.regions, self.width = map(te.size_var, ["n", "regions", "width"])
        self.limit = te.var("squared_threshold", "float32")
        self.args: list[Any] = [self.width, self.limit]
        array = functools.partial(argument, self.ib, self.args)
        self.score = array("score", (self.n,), "float32")
        self.mask = array("mask", (self.n,), "bool")
        self.embedding = array("embedding", (self.n, depth), "float32")
        self.seeds = array("seeds", (self.n,), "int32")
        self.contour = array("contour", (self.n,), "bool")
        self.labels = array("labels", (self.n,), "int32")
        self.mean_scores = array("mean_scores", (self.regions,), "float32")
        self.counts = array("counts", (self.regions,), "int64")
        self.queue = array("queue", (te.size_var("room"),), "int64")

    def _zeros(self, name: str, shape: tuple[Any, ...], dtype: str) -> Any:
        array = self.ib.allocate(dtype, shape, name)
        with self.ib.for_range(0, array.buffer.size) as i:
            array[i] = 0
        return array

    def _dimensions(self) -> contextlib.AbstractContextManager[tir.Var]:
        kind = "unroll" if self.depth <= _LONGEST_UNROLLED else "serial"
        return self.ib.for_range(0, self.depth, "d", kind=kind)

    def write(self) -> tir.Stmt:
        ib = self.ib
        # mmcv adds in float32. In float64, the order of the additions all but stops mattering.
        total_dtype = "float32" if self.grows else "float64"
        with ib.for_range(0, self.n, kind="vectorize") as i:
            self.labels[i] = self.seeds[i]
        sums = self._zeros("sums", (self.regions, self.depth), total_dtype)
        sizes = self._zeros("sizes", (self.regions,), "int64")
        queued = variable(ib, "queued", 0)
        with where(ib, self.n, lambda i: self.seeds[i] != 0) as pixel:
            label = ib.let("label", self.seeds[pixel])
            sizes[label] += 1
            with self._dimensions() as d:
                sums[label, d] += self.embedding[pixel, d].astype(total_dtype)
            if self.grows:
                self.queue[queued[0]] = pixel
                queued[0] += self.contour[pixel].astype("int64")

        def mean(label: Expr, d: Expr) -> Expr:
            """NaN for a label without pixels, which is near nothing."""
            return (sums[label, d] / sizes[label].astype(total_dtype)).astype("float32")

        if self.grows:
            self._grow(mean, queued)
        else:
            self._assign(mean)
        self._summarize(total_dtype)
        return ib.get()

    def _grow(self, mean: Any, queued: Any) -> None:
        """Breadth first from the contours: a pixel goes to the first label that accepts it."""
        ib, width = self.ib, self.width
        means = ib.allocate("float32", (self.regions, self.depth), "means")
        done = variable(ib, "done", 0)
        with ib.for_range(0, self.regions, "label") as label, self._dimensions() as d:
            means[label, d] = mean(label, d)
        with ib.while_loop(done[0] < queued[0]):
            pixel = ib.let("pixel", self.queue[done[0]])
            label = ib.let("label", self.labels[pixel])
            x = ib.let("x", pixel.astype("uint64") % width.astype("uint64"))
            steps = [
                (-1, x > 0),
                (1, x.astype("int64") < width - 1),
                (-width, pixel >= width),
                (width, pixel + width < self.n),
            ]
            for step, is_inside in steps:
                other = pixel + step
                with (
                    ib.if_scope(is_inside),
                    ib.if_scope(self.mask[other] & (self.labels[other] == 0)),
                ):
                    distance = variable(ib, "distance", 0, "float32")
                    is_far = variable(ib, "is_far", False, "bool")
                    with self._dimensions() as d:  # rounded as mmcv does, which also lets NaN in
                        gap = (means[label, d] - self.embedding[other, d]).astype("float64")
                        distance[0] = (distance[0] + gap * gap).astype("float32")
                        is_far[0] |= distance[0] >= self.limit
                    with ib.if_scope(~is_far[0]):
                        self.labels[other] = label
                        self.queue[queued[0]] = other
                        queued[0] += 1
            done[0] += 1

    def _assign(self, mean: Any) -> None:
        """Each unlabelled pixel of the mask goes to the lowest label that is near enough."""
        ib = self.ib
        groups = (self.regions + (_LABELS - 2)) // _LABELS
        means = ib.allocate("float32", (groups, self.depth, _LABELS), "means")
        with ib.for_range(0, groups * _LABELS) as i, self._dimensions() as d:
            value = tir.if_then_else(i + 1 < self.regions, mean(i + 1, d), np.nan)
            means[i // _LABELS, d, i % _LABELS] = value
        with (
            where(ib, self.n, lambda i: self.mask[i] & (self.seeds[i] == 0)) as pixel,
            ib.for_range(0, groups, "group") as group,
        ):
            distances = variable(ib, "distances", 0, f"float32x{_LABELS}")
            with self._dimensions() as d:
                gaps = means.buffer.vload([group, d, 0], distances.dtype) - self.embedding[pixel, d]
                distances[0] += gaps * gaps
            near = ib.let("near", tir.mask_to_bits(distances[0] < self.limit))
            with ib.if_scope(near != 0):
                lowest = group * _LABELS + 1 + tir.count_trailing_zeros(near).astype("int64")
                self.labels[pixel] = lowest.astype("int32")
                ib.break_loop()

    def _summarize(self, total_dtype: str) -> None:
        ib = self.ib
        totals = self._zeros("totals", (self.regions,), total_dtype)
        with ib.for_range(0, self.regions, "label") as label:
            self.counts[label] = 0
        with where(ib, self.n, lambda i: self.labels[i] != 0) as pixel:
            label = ib.let("label", self.labels[pixel])
            totals[label] += self.score[pixel].astype(total_dtype)
            self.counts[label] += 1
        with ib.for_range(0, self.regions, "label") as label:
            count = tir.max(self.counts[label], 1).astype(total_dtype)
            self.mean_scores[label] = (totals[label] / count).astype("float32")


@il.cached
def _build(method: str, depth: int, target: il.Target, engine: str) -> il.Kernel:
    grouper = _Grouper(method, depth)
    body = grouper.write()
    # The wrapper has checked the shapes and the labels, and a pixel joins the queue only once.
    return il.build(body, grouper.args, target, "pixel_group", engine=engine, checked=False)


def pixel_group(
    score: Any,
    mask: Any,
    embedding: Any,
    kernel_label: Any,
    kernel_contour: Any,
    kernel_region_num: int,
    distance_threshold: float,
    *,
    method: str,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> PixelGroups:
    """Extend the labelled regions of an image over `mask`, and return a `PixelGroups`.

    `embedding` is `(H, W, D)`, and `score`, `mask`, `kernel_label` and `kernel_contour` are `(H,
    W)`. Labels are below `kernel_region_num`, and 0 is none. A pixel is near a label if its
    embedding is within `distance_threshold` of the label's mean. With `method="grow"`, mmcv's,
    regions grow from their contours through near neighbours. With "mean", that of the Ascend
    operator's reference, a pixel anywhere takes the lowest near label. `target` and `engine` are as
    for `il.build`.

    >>> ones, embedding = np.ones((1, 3)), [[[1.0], [1.2], [5.0]]]
    >>> kernels.pixel_group(ones, ones, embedding, [[1, 0, 0]], ones, 2, 0.5, method="grow").labels
    array([[1, 1, 0]], dtype=int32)
    """
    check_choice("method", method, ("grow", "mean"))
    target = checked_target(target, engine)
    x = check_pixel_inputs(
        score, mask, embedding, kernel_label, kernel_contour, kernel_region_num, distance_threshold
    )
    height, width, depth = x.embedding.shape
    n = height * width
    labels = np.empty((height, width), np.int32)
    result = PixelGroups(labels, np.empty(x.regions, np.float32), np.empty(x.regions, np.int64))
    _build(method, depth, target, engine)(
        width, float(x.squared_threshold), x.score.ravel(), x.mask.ravel(),
        x.embedding.reshape(n, depth), x.kernel_label.ravel(), x.kernel_contour.ravel(),
        result.labels.ravel(), result.mean_scores, result.counts,
        scratch((n + 1 if method == "grow" else 0,), "int64"),
    )  # fmt: skip
    return result
