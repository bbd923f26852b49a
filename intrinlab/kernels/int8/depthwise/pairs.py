"""Reads the image for `pmaddwd`, two taps of the filter at a time.

A line of words would outgrow the L1 cache. So two pixels' bytes are zipped in registers, two by
two, and a mask and a shift widen them:

    a0 a1 b0 b1  ->  (a0, b0) and (a1, b1)

That leaves the channels out of order, which is put right only when they are bytes again.
"""

from __future__ import annotations

import numpy as np

from intrinlab import tir
from intrinlab.kernels.int8.depthwise.layer import Layer, loop_kind, side_by_side
from intrinlab.kernels.int8.tiles import RegisterTile
from intrinlab.tir import Expr


def _zipped(tile: RegisterTile) -> list[int]:
    """The channel of each total. A CPU zips only within blocks of 16 bytes."""
    places = np.ndindex(2, 2, tile.lanes // 4, 4)
    return [16 * block + 8 * half + 2 * i + odd for half, odd, block, i in places]


class Pairs:
    """Its methods are those of `Lines`."""

    def __init__(self, layer: Layer) -> None:
        self.layer, self.order = layer, _zipped(layer.tile)

    @staticmethod
    def lay_out(weights: np.ndarray, tile: RegisterTile) -> np.ndarray:
        """Return `[tap // 2, block of channels, total and tap % 2]`."""
        channels, order = weights.shape[-1], _zipped(tile)
        firsts = np.minimum(np.arange(0, channels, len(order)), channels - len(order))
        return side_by_side(weights.reshape(-1, channels)[:, firsts[:, None] + order], 2)

    def start_row(self, image: Expr, top: Expr) -> None:
        self.image, self.top = image, top

    def add_products(
        self, totals: tir.Buffer, taps: tir.Buffer, first: Expr, block: Expr, channel: Expr
    ) -> None:
        ib, x, fill, shape, sizes, tile = self.layer
        count, left = shape.height * shape.width, first * shape.stride - sizes.left
        pairs, words = -(-count // 2), 2 * tile.lanes

        def position(tap: Expr | int) -> tuple[Expr, Expr]:
            row, column = tap // shape.width, tap % shape.width
            return self.top + row * sizes.dilation, left + column * shape.dilation

        def is_seen(row: Expr, column: Expr) -> Expr:
            return tir.all(row >= 0, row < x.shape[1], column >= 0, column < sizes.width)

        def read(tap: Expr, is_inside: bool) -> Expr:
            """An odd last tap is paired with itself, and a weight of zero."""
            row, column = position(tir.min(tap, count - 1))
            padding = tir.Broadcast(fill, len(self.order))
            value = x.vload([self.image, row, column * sizes.channels + channel], padding.dtype)
            value = value if is_inside else tir.if_then_else(is_seen(row, column), value, padding)
            return tir.reinterpret(f"{x.dtype.kind}16x{words}", value)

        def add_pairs(is_inside: bool) -> None:
            with ib.for_range(0, pairs, "pair", kind=loop_kind(pairs)) as pair:
                both = tuple(ib.let("bytes", read(2 * pair + i, is_inside)) for i in range(2))
                for half in range(2):
                    places = np.ndindex(words // 8, 4, 2)
                    lanes = tuple(8 * part + 4 * half + i + words * tap for part, i, tap in places)
                    zipped = ib.let("zipped", tir.Shuffle(both, lanes))
                    for odd, data in enumerate([zipped << 8 >> 8, zipped >> 8]):
                        at = (2 * half + odd) * tile.lanes
                        weights = taps.vload([pair, block, 2 * at], f"int16x{words}")
                        self.layer.multiply_add(totals, at, data.astype("int16"), weights)

        with ib.if_scope(is_seen(*position(0)) & is_seen(*position(count - 1))):
            add_pairs(is_inside=True)
        with ib.else_scope():
            add_pairs(is_inside=False)
