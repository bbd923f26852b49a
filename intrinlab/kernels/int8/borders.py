"""Spares a convolution the products with its padding, which on a small image are a sixth of all.

The windows along one side of the image miss the same runs. So they are put next to each other, in
whole register tiles, and such a tile skips those runs.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from intrinlab import te, tir
from intrinlab.kernels.common.windows import Windows

TOP, RIGHT, BOTTOM, LEFT, INSIDE = SIDES = range(5)


class WindowOrder(NamedTuple):
    """The windows in their new order, as the kernel takes them."""

    starts: np.ndarray  # of each window, in the padded image
    offsets: np.ndarray  # of each run, in a window
    places: np.ndarray  # of each window, in the output
    sides: np.ndarray  # of each tile
    visible: np.ndarray  # for each side and run, whether any of it lies in the image


def order_by_side(windows: Windows, rows: int) -> WindowOrder:
    sides = np.full(windows.positions, INSIDE, np.uint8)
    # Each side takes one corner, so that a square's four are equally long.
    sides[:, 0, :-1], sides[:, :-1, -1] = TOP, RIGHT
    sides[:, -1, 1:], sides[:, 1:, 0] = BOTTOM, LEFT
    sides = sides.ravel()
    visible = _visible_runs(windows)
    for side in SIDES[:INSIDE]:
        members = np.flatnonzero(sides == side)
        in_whole_tiles = 0 if visible[side].all() else len(members) // rows * rows
        sides[members[in_whole_tiles:]] = INSIDE
    places = np.argsort(sides, kind="stable").astype(np.uint32)
    starts, offsets = windows.tables()
    return WindowOrder(starts[places], offsets, places, sides[places[::rows]], visible)


def _visible_runs(windows: Windows) -> np.ndarray:
    visible = np.ones((len(SIDES), *windows.size), bool)
    for side, axis in [(TOP, 0), (RIGHT, 1), (BOTTOM, 0), (LEFT, 1)]:
        position = 0 if side in (TOP, LEFT) else windows.positions[1 + axis] - 1
        first = position * windows.stride[axis] - windows.padding[axis]
        pixels = first + np.arange(windows.size[axis]) * windows.dilation[axis]
        in_image = (pixels >= 0) & (pixels < windows.image[1 + axis])
        visible[side] = np.expand_dims(in_image, 1 - axis)
    return visible.reshape(len(SIDES), windows.runs, -1).max(axis=2)


def place_and_skip(
    out: te.Tensor, places: te.Tensor, visible: te.Tensor, body: tir.Stmt
) -> tir.Stmt:
    """A pass for what a schedule cannot say: store a row in its place, and test a run only once."""
    tests: list[tir.Load] = []

    def rewrite(node: Any) -> Any:
        match node:
            case tir.Store() if node.buffer is out:
                m, n = node.indices
                return tir.Store(out, node.value, (places[m].astype("int64"), n))
            case tir.IfThenElse(condition=tir.Load() as test) if test.buffer is visible:
                tests.append(test)
                return node.then_case
            case tir.For() if tests and node.loop_var is tests[-1].indices[1]:  # over the runs
                once = tir.IfThenElse(tests.pop(), node.body)
                return tir.For(node.loop_var, node.min, node.extent, node.kind, once)
        return None

    return tir.ir_transform(body, None, rewrite)
