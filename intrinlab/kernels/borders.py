"""Spares a convolution the products with its padding, which on a small image are a sixth of all.

The windows along one side of the image miss the same runs. So they are put next to each other, in
whole register tiles, and such a tile skips those runs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from intrinlab import te, tir
from intrinlab.kernels.windows import Windows

TOP, RIGHT, BOTTOM, LEFT, INSIDE = SIDES = range(5)


class Tiles(NamedTuple):
    """The windows in their new order."""

    starts: np.ndarray  # of each window, in the padded image
    offsets: np.ndarray  # of each run, in a window
    places: np.ndarray  # of each window, in the output
    sides: np.ndarray  # of each tile
    visible: np.ndarray  # for each side and run, whether any of it lies in the image


@functools.lru_cache(32)
def tiles_of(windows: Windows, rows: int) -> Tiles:
    sides = np.full(windows.positions, INSIDE, np.uint8)
    # Each side takes one corner, so that a square's four are equally long.
    sides[:, 0, :-1], sides[:, :-1, -1] = TOP, RIGHT
    sides[:, -1, 1:], sides[:, 1:, 0] = BOTTOM, LEFT
    sides, visible = sides.ravel(), visible_runs(windows)
    for side in SIDES[:INSIDE]:
        members = np.flatnonzero(sides == side)
        in_whole_tiles = 0 if visible[side].all() else len(members) // rows * rows
        sides[members[in_whole_tiles:]] = INSIDE
    places, (starts, offsets) = np.argsort(sides, kind="stable"), windows.tables()
    return Tiles(starts[places], offsets, places.astype(np.uint32), sides[places[::rows]], visible)


def visible_runs(windows: Windows) -> np.ndarray:
    visible = np.ones((len(SIDES), *windows.size), bool)
    for side, axis, is_last in [(TOP, 0, 0), (RIGHT, 1, 1), (BOTTOM, 0, 1), (LEFT, 1, 0)]:
        first = is_last * (windows.positions[1 + axis] - 1) * windows.stride[axis]
        pixels = first + np.arange(windows.size[axis]) * windows.dilation[axis]
        pixels -= windows.padding[axis]
        in_image = (pixels >= 0) & (pixels < windows.image[1 + axis])
        visible[side] = np.expand_dims(in_image, 1 - axis)
    return visible.reshape(len(SIDES), windows.runs, -1).max(axis=2)


def border_pass(
    out: te.Tensor, places: te.Tensor, visible: te.Tensor, run: te.Axis
) -> Callable[[tir.Stmt], tir.Stmt]:
    """Two things that a schedule cannot say: store a row in its place, and test a run only once."""

    def tile_borders(body: tir.Stmt) -> tir.Stmt:
        tests = []

        def rewrite(node: Any) -> Any:
            match node:
                case tir.Store() if node.buffer is out:
                    m, n = node.indices
                    return tir.Store(out, node.value, (places[m].astype("int64"), n))
                case tir.IfThenElse(condition=tir.Load() as test) if test.buffer is visible:
                    tests.append(test)
                    return node.then_case
                case tir.For(loop_var=var) if var.name == run.name:
                    once = tir.IfThenElse(tests.pop(), node.body)
                    return tir.For(var, node.min, node.extent, node.kind, once)
            return None

        return tir.ir_transform(body, None, rewrite)

    return tile_borders
