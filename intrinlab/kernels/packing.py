"""Lays 8-bit weights out in the order in which a kernel reads them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_choice
from intrinlab.kernels.repeats import Repeats
from intrinlab.kernels.routes import Summary, choose_route
from intrinlab.kernels.windows import runs_by_pixel

Layout = tuple[int, int, int]  # the runs, depth and columns of `to_panels`
Visible = tuple[bytes, ...]  # `Tiles.visible`, in a form that can be a key

_BYTES = np.dtype(np.uint8), np.dtype(np.int8)
RANGES = {"int8": (-128, 127), "uint8": (0, 255)}
# For each layout, the order of its axes that gives KN or HWIO.
_LAYOUTS = {"KN": (0, 1), "NK": (1, 0), "HWIO": (0, 1, 2, 3), "OIHW": (2, 3, 1, 0)}


def as_bytes(name: str, value: Any, prefer: str) -> np.ndarray:
    """Return an int8 or uint8 array. A list whose values fit in both becomes `prefer`."""
    if type(value) is np.ndarray and value.dtype in _BYTES and value.flags.c_contiguous:
        return value
    array = il.as_array(name, value)
    if array.dtype not in _BYTES:
        if isinstance(value, list | tuple):
            signed, unsigned = array.min(initial=0) < 0, array.max(initial=0) > 127
            return il.as_array(name, value, "int8" if signed else "uint8" if unsigned else prefer)
        raise il.ArgumentTypeError(
            f"{name} must have dtype int8 or uint8, not {array.dtype}: quantize or convert it first"
        )
    return array


class PackedWeights:
    """A private copy of some weights, ready for any target. `shape` is in KN or HWIO order."""

    def __init__(self, name: str, value: Any, layout: str | None) -> None:
        weights = as_bytes(name, value, prefer="int8")
        layout = layout or ("HWIO" if weights.ndim == 4 else "KN")
        if weights.ndim != len(layout):
            raise il.ArgumentValueError(
                f"{name} must have the {len(layout)} axes {layout}, but has shape {weights.shape}"
            )
        weights = weights.transpose(_LAYOUTS[layout])
        self.shape, self.dtype = weights.shape, weights.dtype
        depth, columns = math.prod(self.shape[:-1]), self.shape[-1]
        matrix = weights.reshape(depth, columns)
        self._layouts: dict[Layout, np.ndarray] = {}
        self._unpacked: np.ndarray | None = matrix
        self._sums: dict[Visible, np.ndarray] = {}
        self._repeats = Repeats()
        # Pairs start afresh in each run, so with odd channels any two neighbours may be one.
        every = 1 if weights.ndim == 4 and self.shape[2] % 2 else 2
        self._summary = Summary(depth, columns, self.dtype.name, _pairs_fit(matrix, every))

    def _panels(self, layout: Layout) -> np.ndarray:
        """Return the weights as `to_panels` lays them out."""
        if (panels := self._layouts.get(layout)) is None:
            panels = self._layouts[layout] = to_panels(self._matrix(), *layout)
            self._unpacked = None  # it may be the caller's array, which could change
        return panels

    def _column_sums(self, visible: Visible) -> np.ndarray:
        """For each row of `visible`, the sums over the runs for which it has a 1."""
        if (sums := self._sums.get(visible)) is None:
            mask, (rows, columns, *_) = np.array([list(row) for row in visible]), self._summary
            runs = self._matrix().reshape(mask.shape[1], rows // mask.shape[1], columns)
            sums = self._sums[visible] = mask.astype(np.int32) @ runs.sum(axis=1, dtype=np.int32)
        return sums

    def _matrix(self) -> np.ndarray:
        if (unpacked := self._unpacked) is not None:
            return unpacked
        panels, (rows, width, *_) = next(iter(self._layouts.values())), self._summary
        count, runs, steps, columns, depth = panels.shape
        padded = panels.transpose(1, 2, 4, 0, 3).reshape(runs, steps * depth, count * columns)
        return padded[:, : rows // runs, :width].reshape(rows, width)

    def __repr__(self) -> str:
        return f"<packed {self.dtype} weights of shape {self.shape}>"


def _pairs_fit(weights: np.ndarray, every: int) -> bool:
    """Whether no data can make two neighbouring products add up to more than 16 bits hold."""
    pairs = weights[:-1:every].astype(np.int16) + weights[1::every]
    # Weights of opposite signs cannot overflow, since one product alone always fits.
    limit = 128 if weights.dtype == np.int8 else 256  # 255 × 128 and -128 × 256 both fit
    return bool(-limit <= pairs.min(initial=0) and pairs.max(initial=0) <= limit)


def to_panels(matrix: np.ndarray, runs: int, depth: int, columns: int) -> np.ndarray:
    """Return `[panel, run, k // depth, column in panel, k % depth]`, zero-padded.

    The rows are cut into `runs` equal runs. A register tile then reads one panel from start to
    end, a vector at a time.
    """
    length, width = len(matrix) // runs, matrix.shape[1]
    steps, count = -(-length // depth), -(-width // columns)
    padded = np.zeros((runs, steps * depth, count * columns), matrix.dtype)
    padded[:, :length, :width] = matrix.reshape(runs, length, width)
    panels = il.aligned_empty((count, runs, steps, columns, depth), matrix.dtype)
    for k in range(depth):  # long strided copies are far quicker than many of `depth` bytes
        rows = padded[:, k::depth].reshape(runs, steps, count, columns)
        panels[..., k] = rows.transpose(2, 0, 1, 3)
    return panels


def pack_weights(
    w: Any, *, layout: str | None = None, target: str | il.Target = "native", engine: str = "auto"
) -> PackedWeights:
    """Lay int8 or uint8 weights out once, to pass to `matmul_int8` or `conv2d_int8` many times.

    `layout` is "KN" or "HWIO" by default, or "NK" or "OIHW" as PyTorch stores them. The result
    works on every target; on another than `target`, or with dilation, its first use may lay it
    out again.
    """
    if layout is not None:
        check_choice("layout", layout, _LAYOUTS)
    check_choice("engine", engine, il.ENGINES)
    packed = PackedWeights("w", w, layout)
    *window, channels, _ = packed.shape
    runs = max(1, math.prod(window if runs_by_pixel(channels) else window[:1]))
    route = choose_route(il.Target(target), packed._summary, saturating=False)
    packed._panels((runs, route.depth, route.columns))
    return packed
