"""What a depthwise kernel knows of its layer, whichever way it reads the image."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import tir
from intrinlab.kernels.int8.tiles import RegisterTile
from intrinlab.kernels.microkernels.dot import dot_step
from intrinlab.tir import Expr, Var

_MOST_STEPS_TO_UNROLL = 16


class Filter(NamedTuple):
    """The part of the geometry that is compiled in, so that neighbouring pixels share loads."""

    height: int
    width: int
    stride: int  # along a row, as is the dilation
    dilation: int
    pixels: int  # that are worked on together
    piece: int  # how many bytes of a row are loaded at once


class Sizes(NamedTuple):
    """The rest of the geometry, which the kernel takes as arguments."""

    stride: Var  # down the image, as is the dilation
    dilation: Var
    top: Var
    left: Var
    right: Var
    width: Var
    channels: Var


class Layer(NamedTuple):
    """`x` has the shape (images, height, width × channels), and `fill` is its padding."""

    ib: Any
    x: tir.Buffer
    fill: Var
    filter: Filter
    sizes: Sizes
    tile: RegisterTile

    def multiply_add(self, totals: tir.Buffer, at: int, data: Expr, weights: Expr) -> None:
        """Add to one register of totals."""
        before = totals.vload([at], f"int32x{self.tile.lanes}")
        if self.tile.instructions:
            after = dot_step(self.tile.weight_dtype, *self.tile.instructions)(before, data, weights)
        else:
            after = before + data.astype(before.dtype) * weights.astype(before.dtype)
        self.ib.emit(totals.vstore([at], after))


def loop_kind(steps: int) -> str:
    return "unroll" if steps <= _MOST_STEPS_TO_UNROLL else "serial"


def side_by_side(weights: np.ndarray, depth: int) -> np.ndarray:
    """Take `[a, b, c]` to `[a // depth, b, c and a % depth]`, as a dot product wants its terms."""
    height, width, channels = weights.shape
    padded = np.pad(weights, [(0, -height % depth), (0, 0), (0, 0)])
    taps = il.aligned_empty((len(padded) // depth, width, channels, depth), weights.dtype)
    taps[...] = padded.reshape(-1, depth, width, channels).transpose(0, 2, 3, 1)
    return taps.reshape(len(taps), width, -1)
