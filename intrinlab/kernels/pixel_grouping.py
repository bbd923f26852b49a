"""Gives each pixel of a text mask the label of a region whose mean embedding is near its own."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice
from intrinlab.kernels.filtering import where
from intrinlab.kernels.pixel_inputs import PixelGroups, check_pixel_inputs
from intrinlab.kernels.scratch import scratch
from intrinlab.tir import Expr

_LABELS = 16  # means compared at a time
_LONGEST_UNROLLED = 16


class _Grouper:
    """The kernel, in the builder's IR. Pixels are numbered in row-major order."""

    def __init__(self, method: str, depth: int) -> None:
        self.ib, self.depth, self.grows = tir.ir_builder.create(), depth, method == "grow"
        self.n, self.regions, self.width = map(te.size_var, ["n", "regions", "width"])
        self.limit = te.var("squared_threshold", "float32")
        n, regions = (self.n,), (self.regions,)
        self.args: list[Any] = [self.width, self.limit]
        self.score, self.mask = self._array("score", n, "float32"), self._array("mask", n, "bool")
        self.embedding = self._array("embedding", (*n, depth), "float32")
        self.seeds, self.contour = (
            self._array("seeds", n, "int32"),
            self._array("contour", n, "bool"),
        )
        self.labels = self._array("labels", n, "int32")
        self.mean_scores = self._array("mean_scores", regions, "float32")
        self.counts = self._array("counts", regions, "int64")
        self.queue = self._array("queue", (te.size_var("room"),), "int64")

    def _array(self, name: str, shape: tuple[Any, ...], dtype: str) -> Any:
        self.args.append(tir.decl_buffer(shape, dtype, name))
        return self.ib.buffer_ptr(self.args[-1])

    def _zeros(self, name: str, shape: tuple[Any, ...], dtype: str) -> Any:
        array = self.ib.allocate(dtype, shape, name)
        with self.ib.for_range(0, array.buffer.size) as i:
            array[i] = 0
        return array

    def _dimensions(self) -> contextlib.AbstractContextManager[tir.Var]:
        kind = "unroll" if self.depth <= _LONGEST_UNROLLED else "serial"
        return self.ib.for_range(0, self.depth, "d", kind=kind)

    def write(self) -> tir.Stmt:
        # mmcv adds in float32. In float64, the order of the additions all but stops mattering.
        ib, total_dtype = self.ib, "float32" if self.grows else "float64"
        with ib.for_range(0, self.n, kind="vectorize") as i:
            self.labels[i] = self.seeds[i]
        sums = self._zeros("sums", (self.regions, self.depth), total_dtype)
        sizes, queued = (
            self._zeros("sizes", (self.regions,), "int64"),
            self._zeros("queued", (1,), "int64"),
        )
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

        self._grow(mean, queued) if self.grows else self._assign(mean)
        self._summarize(total_dtype)
        return ib.get()

    def _grow(self, mean: Any, queued: Any) -> None:
        """Breadth first from the contours: a pixel goes to the first label that accepts it."""
        ib, width = self.ib, self.width
        means, done = (
            ib.allocate("float32", (self.regions, self.depth), "means"),
            self._zeros("done", (1,), "int64"),
        )
        with ib.for_range(0, self.regions, "label") as label, self._dimensions() as d:
            means[label, d] = mean(label, d)
        with ib.while_loop(done[0] < queued[0]):
            pixel = ib.let("pixel", self.queue[done[0]])
            label, x = (
                ib.let("label", self.labels[pixel]),
                ib.let("x", pixel.astype("uint64") % width.astype("uint64")),
            )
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
                    distance, is_far = (
                        self._zeros("distance", (1,), "float32"),
                        self._zeros("is_far", (1,), "bool"),
                    )
                    with self._dimensions() as d:  # rounded as mmcv does, which also lets NaN in
                        gap = (means[label, d] - self.embedding[other, d]).astype("float64")
                        distance[0] = (distance[0] + gap * gap).astype("float32")
                        is_far[0] |= distance[0] >= self.limit
                    with ib.if_scope(~is_far[0]):
                        self.labels[other], self.queue[queued[0]] = label, other
                        queued[0] += 1
            done[0] += 1

    def _assign(self, mean: Any) -> None:
        """Each unlabelled pixel of the mask goes to the lowest label that is near enough."""
        ib, groups = self.ib, (self.regions + (_LABELS - 2)) // _LABELS
        means = ib.allocate("float32", (groups, self.depth, _LABELS), "means")
        with ib.for_range(0, groups * _LABELS) as i, self._dimensions() as d:
            means[i // _LABELS, d, i % _LABELS] = tir.if_then_else(
                i + 1 < self.regions, mean(i + 1, d), np.nan
            )
        with (
            where(ib, self.n, lambda i: self.mask[i] & (self.seeds[i] == 0)) as pixel,
            ib.for_range(0, groups, "group") as group,
        ):
            distances = ib.allocate(f"float32x{_LABELS}", (1,), "distances")
            distances[0] = 0
            with self._dimensions() as d:
                gaps = means.buffer.vload([group, d, 0], distances.dtype) - self.embedding[pixel, d]
                distances[0] += gaps * gaps
            near = ib.let("near", tir.mask_to_bits(distances[0] < self.limit))
            with ib.if_scope(near != 0):
                lowest = group * _LABELS + 1 + tir.count_trailing_zeros(near).astype("int64")
                self.labels[pixel] = lowest.astype("int32")
                ib.break_loop()

    def _summarize(self, total_dtype: str) -> None:
        ib, totals = self.ib, self._zeros("totals", (self.regions,), total_dtype)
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
    # The wrapper has checked the shapes and the labels, and a pixel joins the queue only once.
    return il.build(
        grouper.write(), grouper.args, target, "pixel_group", engine=engine, checked=False
    )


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
    """Extend the labelled regions of an image over `mask`, by the distance between embeddings.

    "grow" is mmcv's method: regions grow from their contours through neighbouring pixels. "mean"
    is the Ascend operator's: a pixel anywhere takes the lowest label whose mean is near enough.
    """
    check_choice("method", method, ("grow", "mean"))
    check_choice("engine", engine, il.ENGINES)
    x = check_pixel_inputs(
        score, mask, embedding, kernel_label, kernel_contour, kernel_region_num, distance_threshold
    )
    (_, width, depth), n = x.embedding.shape, x.score.size
    result = PixelGroups(
        np.empty(x.score.shape, np.int32),
        np.empty(x.regions, np.float32),
        np.empty(x.regions, np.int64),
    )
    _build(method, depth, il.Target(target), engine)(
        width, float(x.squared_threshold), x.score.ravel(), x.mask.ravel(),
        x.embedding.reshape(n, depth), x.kernel_label.ravel(), x.kernel_contour.ravel(),
        result.labels.ravel(), result.mean_scores, result.counts,
        scratch((n + 1 if method == "grow" else 0,), "int64"),
    )  # fmt: skip
    return result
