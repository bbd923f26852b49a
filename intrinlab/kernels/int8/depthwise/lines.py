"""Reads the image for a dot product of bytes, through a *line* of interleaved rows:

    line[x, channel] = the bytes of that channel at x in rows y, y + 1, y + 2 (and y + 3)

One `vpdpbusd` then takes a whole column of the filter for 16 channels, and 3×3 takes three of them.
The line holds the padding too, so the image is never copied whole.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.kernels.common.transposing import interleave
from intrinlab.kernels.common.windows import move_sign
from intrinlab.kernels.int8.depthwise.layer import Layer, loop_kind, side_by_side
from intrinlab.kernels.int8.tiles import RegisterTile
from intrinlab.tir import Expr

CHANNELS = 16


class Lines:
    """Making one writes the start of a task."""

    def __init__(self, layer: Layer) -> None:
        self.layer, self.depth = layer, layer.tile.depth
        self.order = list(range(CHANNELS))
        self.steps = -(-layer.filter.height // self.depth)
        ib, sizes, length = layer.ib, layer.sizes, layer.x.shape[2]
        self.left, right = sizes.left * sizes.channels, sizes.right * sizes.channels
        room = (self.left + length + right + CHANNELS) * self.depth
        self.line = ib.allocate(layer.tile.data_dtype, (self.steps, room), "line").buffer
        for start, count in [(0, self.left), (self.left + length, right)]:
            with ib.for_range(0, (count + (CHANNELS - 1)) // CHANNELS) as i:
                for step in range(self.steps):
                    self._store(step, start + i * CHANNELS, [tir.Broadcast(layer.fill, CHANNELS)])

    @staticmethod
    def lay_out(weights: np.ndarray, tile: RegisterTile) -> np.ndarray:
        return side_by_side(weights, tile.depth)

    def start_row(self, image: Expr, top: Expr) -> None:
        """`top` is the first row under the filter."""
        ib, x, _, shape, sizes, _ = self.layer
        for step in range(self.steps):
            under = range(step * self.depth, min((step + 1) * self.depth, shape.height))
            rows = [ib.let("row", top + k * sizes.dilation) for k in under]
            with ib.if_scope((rows[0] >= 0) & (rows[-1] < x.shape[1])):
                self._copy(image, step, rows, are_inside=True)
            with ib.else_scope():
                self._copy(image, step, rows, are_inside=False)

    def _copy(self, image: Expr, step: int, rows: list[Any], are_inside: bool) -> None:
        ib, x, fill, shape, _, _ = self.layer
        _, height, length = x.shape
        padding = tir.Broadcast(fill, shape.piece)
        with ib.for_range(0, (length + (shape.piece - 1)) // shape.piece) as i:
            place = ib.let("place", tir.min(i * shape.piece, length - shape.piece))
            values = [x.vload([image, row, place], padding.dtype) for row in rows]
            if not are_inside:
                values = [
                    tir.if_then_else((row >= 0) & (row < height), value, padding)
                    for row, value in zip(rows, values, strict=True)
                ]
            self._store(step, self.left + place, [ib.let("bytes", v) for v in values])

    def _store(self, step: int, place: Expr, rows: list[Expr]) -> None:
        """Where the filter has no more rows, its weights are zero and any data will do."""
        for i, part in enumerate(interleave([rows[k % len(rows)] for k in range(self.depth)])):
            at = [step, place * self.depth + i * part.dtype.lanes]
            self.layer.ib.emit(self.line.vstore(at, move_sign(part, self.line.dtype.scalar)))

    def add_products(
        self, totals: tir.Buffer, taps: tir.Buffer, first: Expr, block: Expr, channel: Expr
    ) -> None:
        """`first` is the first pixel of the output's row, and `channel` that of the `block`."""
        ib, _, _, shape, sizes, tile = self.layer
        kind, terms = loop_kind(self.steps * shape.width), tile.lanes * self.depth
        with (
            ib.for_range(0, self.steps, "step", kind=kind) as step,
            ib.for_range(0, shape.width, "tap", kind=kind) as tap,
        ):
            for pixel, vector in np.ndindex(shape.pixels, CHANNELS // tile.lanes):
                column = (first + pixel) * shape.stride + tap * shape.dilation
                place = (channel + vector * tile.lanes) * self.depth
                at = [step, column * sizes.channels * self.depth + place]
                data = self.line.vload(at, f"{self.line.dtype}x{terms}")
                weights = taps.vload([step, tap, place], f"{taps.dtype}x{terms}")
                self.layer.multiply_add(
                    totals, pixel * CHANNELS + vector * tile.lanes, data, weights
                )
