"""What makes a box valid, and two boxes rivals. A CPU and a GPU decide by these same formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from intrinlab import tir
from intrinlab.tir import Expr

LARGEST_CLASS = 2.0**62  # for one that is given as a float


class RowLayout(NamedTuple):
    """How many fields a row of `get_valid_counts` has, and which are its id and its score."""

    fields: int
    id_index: int
    score_index: int

    def is_valid(self, field: Callable[[int], Expr], threshold: Expr) -> Expr:
        is_above = field(self.score_index) > threshold
        return is_above if self.id_index < 0 else is_above & (field(self.id_index) >= 0)


def real_for(dtype: tir.DType) -> str:
    """The float to compute with: the areas of float16 boxes would overflow."""
    return "float32" if dtype.is_float and dtype.bits < 64 else "float64"


def corners(boxes: tir.Buffer, index: Expr | int, box_format: str) -> Expr:
    """A box as one vector of four: the low x and y, and then the high ones."""
    box = boxes.vload([index, 0], boxes.dtype.with_lanes(4)).astype(real_for(boxes.dtype))
    first, second = box[[0, 1, 0, 1]], box[[2, 3, 2, 3]]
    if box_format == "center":
        return first + second * tir.const([-0.5, -0.5, 0.5, 0.5], box.dtype.scalar)
    return tir.select(first >= second, box[[2, 3, 0, 1]], box)


def _area(low: Expr, high: Expr) -> Expr:
    sides = high[2:] - low[:2]
    return sides[0] * sides[1]


def overlap(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Whether the boxes meet, and if so their intersection over their union.

    That is rounded step by step as ONNX Runtime rounds it.
    """
    low, high = tir.select(a > b, a, b), tir.select(a < b, a, b)
    shared = _area(low, high)
    union = _area(a, a) + _area(b, b) - shared
    return tir.mask_to_bits(low[:2] < high[2:]) == 0b11, shared / union
