"""Moves the boxes that are worth looking at to the front, and counts them. In the builder's IR."""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice, check_integer, check_number
from intrinlab.kernels.common.arguments import as_floats, dtype_of
from intrinlab.kernels.common.loops import argument, shared_out, variable, where
from intrinlab.kernels.common.placement import empty_beside, target_for
from intrinlab.kernels.detection.formulas import RowLayout, real_for
from intrinlab.kernels.gpu.compaction import compaction
from intrinlab.tir import Expr

_SHORT_ROW = 16  # fields
_PART = 16  # fields loaded at a time


class _Compactor:
    def __init__(self, dtype: str, layout: RowLayout, threshold: Expr) -> None:
        self.ib = tir.ir_builder.create()
        self.batch, self.n = te.size_var("batch"), te.size_var("n")
        self.layout, self.threshold = layout, threshold
        self.fields = layout.fields
        self.args: list[tir.Buffer] = []
        self.data = argument(self.ib, self.args, "data", (self.batch, self.n, self.fields), dtype)
        self.count = argument(self.ib, self.args, "count", (self.batch,), "int32")
        self.boxes = argument(self.ib, self.args, "boxes", self.data.shape, dtype)
        self.indices = argument(self.ib, self.args, "indices", (self.batch, self.n), "int32")

    def _is_valid(self, b: Expr, i: Expr) -> Expr:
        return self.layout.is_valid(lambda field: self._field(b, i, field), self.threshold)

    def _field(self, b: Expr, i: Expr, field: int) -> Expr:
        """Of a vector of short rows, it is quicker to load all and shuffle than to gather."""
        if not isinstance(i, tir.Ramp) or self.fields > _SHORT_ROW:
            return self.data[b, i, field]
        start = (b * self.n + i.base) * self.fields
        parts = range(0, i.lanes * self.fields, _PART)
        everything = tuple(self.data[tir.Ramp(start + x, i.stride, _PART)] for x in parts)
        return tir.Shuffle(everything, tuple(range(field, i.lanes * self.fields, self.fields)))

    def _copy_row(self, b: Expr, to: Expr, source: Expr) -> None:
        kind = "unroll" if self.fields <= _SHORT_ROW else "serial"
        with self.ib.for_range(0, self.fields, "field", kind=kind) as field:
            self.boxes[b, to, field] = self.data[b, source, field]

    def fused(self) -> tuple[tir.Stmt, list[Any]]:
        """One pass for a CPU: find the valid rows, copy them, and fill the rest."""
        ib, n = self.ib, self.n
        with shared_out(ib, self.batch, n * self.fields, "b") as b:
            found = variable(ib, "found", 0)
            with where(ib, n, lambda i: self._is_valid(b, i)) as i:
                self.indices[b, found[0]] = i.astype("int32")
                self._copy_row(b, found[0], i)
                found[0] += 1
            count = ib.let("count", found[0])
            self.count[b] = count.astype("int32")
            for array, width in ((self.indices, 1), (self.boxes, self.fields)):
                start, stop = (b * n + count) * width, (b + 1) * n * width
                with ib.for_range(start, stop, kind="vectorize") as i:
                    array[i] = -1
        return ib.get(), self.args


@il.cached
def _build(
    dtype: tir.DType, layout: RowLayout, method: str, target: il.Target, engine: str
) -> il.Kernel:
    threshold = te.var("threshold", real_for(dtype))
    parts = dtype, layout, threshold
    body, arrays = _Compactor(*parts).fused() if method == "fused" else compaction(*parts)
    # The wrapper has checked the two columns, and no count can pass n.
    args = [*arrays, threshold]
    return il.build(body, args, target, "get_valid_counts", engine=engine, checked=False)


def get_valid_counts(
    data: Any,
    score_threshold: float = 0,
    id_index: int = 0,
    score_index: int = 1,
    *,
    method: str | None = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> tuple[Any, Any, Any]:
    """Return `(count, boxes, indices)` for float `data` of shape `(batch, boxes, fields)`.

    A row is valid if its field `score_index` is above `score_threshold` and its field `id_index` is
    not negative; a negative `id_index` means that there are no ids. `count` is `(batch,)`, `boxes`
    is like `data`, and `indices` is `(batch, boxes)`. The valid rows and their indices come first,
    in their old order, and all the rest is -1. `method` is "fused" on a CPU, and "scan" on a GPU.
    `target` and `engine` are as for `il.build`.

    >>> count, boxes, indices = kernels.get_valid_counts([[[0, 0.1], [0, 0.9], [-1, 0.8]]], 0.5)
    >>> count.tolist(), indices.tolist()
    ([1], [[1, -1, -1]])
    """
    rows = as_floats("data", data)
    target = target_for(il.device_of(data=rows), target, engine)
    if rows.ndim != 3 or not rows.shape[2] or rows.shape[1] >= 2**31:
        raise il.ArgumentValueError(
            f"data must have shape (batch, boxes, fields), with under 2**31 boxes, not {rows.shape}"
        )
    batch, n, fields = rows.shape
    id_index = check_integer("id_index", id_index, -(2**63), fields - 1)
    score_index = check_integer("score_index", score_index, 0, fields - 1)
    score_threshold = check_number("score_threshold", score_threshold)
    method = method or ("scan" if target.is_gpu else "fused")
    check_choice("method", method, ("scan",) if target.is_gpu else ("fused", "scan"))
    if method == "scan" and not target.is_gpu:  # a CPU has no warps, but can imitate them
        target = il.Target("cuda")
        engine = "interpreter" if engine == "interpreter" else "portable"
    threshold = il.as_array("score_threshold", [score_threshold], rows.dtype).item()
    count, indices = (empty_beside(rows, shape, np.int32) for shape in ((batch,), (batch, n)))
    boxes = empty_beside(rows, rows.shape, rows.dtype)
    layout = RowLayout(fields, id_index, score_index)
    _build(dtype_of(rows.dtype), layout, method, target, engine)(
        rows, count, boxes, indices, threshold
    )
    return count, boxes, indices
