"""Vectors drawn one above another, to the scale of their bytes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_type
from intrinlab.viz import svg
from intrinlab.viz.display import Drawing

_MOST_LANES = 256
_ROW_HEIGHT = 46


def vectors(rows: Mapping[str, Any], mask: Any = None) -> Drawing:
    """Draw `rows`, a dict from labels to 1-D arrays, so that lanes which share bytes line up.

    In the rows that have as many lanes as `mask`, those where it is false are greyed. The drawing
    prints as text, and `.svg` is its image.

    >>> viz.vectors({"tail": np.int32([7, 8, 0, 0])}, mask=[True, True, False, False])
    tail: int32x4 = 7 8 (0) (0)
    """
    arrays = _checked_rows(rows)
    active = _active_lanes(arrays, mask)
    sizes = {label: _lane_bytes(array, arrays) for label, array in arrays.items()}
    total = max(len(arrays[label]) * size for label, size in sizes.items())
    narrowest = max(svg.box_width(arrays[label]) / size for label, size in sizes.items())
    # A row that is too long goes on below, after a power of two of bytes.
    per_line = min(total, 2 ** int(np.log2(svg.LANES_WIDTH / narrowest)))
    scale = min(svg.LANES_WIDTH / per_line, max(1.2 * narrowest, 72 / min(sizes.values())))
    left = 24 + max(10, *map(len, arrays)) * svg.CHARACTER_WIDTH

    sheet = svg.Sheet()
    y = 22
    for start in range(0, total, per_line):
        for number, (label, array) in enumerate(arrays.items()):
            size = sizes[label]
            shown = range(len(array))[start // size : (start + per_line) // size]
            if not shown:
                continue
            sheet.row_label(y, label, _dtype(array))
            for lane in shown:
                fill = svg.TINTS[number % len(svg.TINTS)] if active[label][lane] else svg.BLANK
                x = left + (lane * size - start) * scale
                sheet.lane(x, y, size * scale, lane, array[lane], fill)
            y += _ROW_HEIGHT
        y += 14

    lines = []
    for label, array in arrays.items():
        values = zip(map(svg.format_value, array), active[label], strict=True)
        listed = " ".join(value if is_on else f"({value})" for value, is_on in values)
        lines.append(f"{label}: {_dtype(array)} = {listed}")
    return Drawing("\n".join(lines), sheet.finish(left + per_line * scale + 12, y - 22))


def _checked_rows(rows: Mapping[str, Any]) -> dict[str, np.ndarray]:
    check_type("rows", rows, Mapping, "a dict from labels to arrays")
    if not rows:
        raise il.ArgumentValueError("rows is empty: give at least one array to draw")
    arrays = {}
    for label, row in rows.items():
        check_type("each key of rows", label, str, "a string")
        arrays[label] = array = np.atleast_1d(il.as_array(f"the row {label!r}", row))
        if array.ndim > 1 or not 0 < array.size <= _MOST_LANES:
            raise il.ArgumentValueError(
                f"the row {label!r} must have one axis of 1 to {_MOST_LANES} lanes, "
                f"but has shape {array.shape}"
            )
    return arrays


def _active_lanes(arrays: dict[str, np.ndarray], mask: Any) -> dict[str, np.ndarray]:
    active = {label: np.ones(len(array), bool) for label, array in arrays.items()}
    if mask is None:
        return active
    mask = il.as_array("mask", mask, bool)
    masked = {label: mask for label, array in arrays.items() if array.shape == mask.shape}
    if not masked:
        raise il.ArgumentValueError(f"mask has shape {mask.shape}, which no row has")
    return active | masked


def _lane_bytes(array: np.ndarray, arrays: dict[str, np.ndarray]) -> int:
    """A row of bools is a mask, so it takes the width of the lanes that it selects."""
    alike = (x for x in arrays.values() if x.dtype != bool and len(x) == len(array))
    return (next(alike, array) if array.dtype == bool else array).itemsize


def _dtype(array: np.ndarray) -> str:
    return f"{array.dtype}x{len(array)}" if len(array) > 1 else str(array.dtype)
