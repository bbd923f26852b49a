"""Lays 8-bit weights out in the order in which a kernel reads them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import tir
from intrinlab.errors import check_choice, check_integer
from intrinlab.kernels.common.arguments import checked_target
from intrinlab.kernels.common.tiling import to_panels
from intrinlab.kernels.int8.tiles import WeightsForm, choose_tile

_LONG_PIXEL = 64
_LAYOUTS = ("KN", "NK", "HWIO", "OIHW")


def as_bytes(name: str, value: Any, prefer: str, keep_device: bool = False) -> Any:
    """Return an int8 or uint8 array. A list whose values fit in both becomes `prefer`."""
    array = il.as_array(name, value, keep_device=keep_device)
    if array.dtype.char in "bB":
        return array
    if isinstance(value, list | tuple):
        dtype = "uint8" if array.max(initial=0) > 127 else prefer
        return il.as_array(name, value, "int8" if array.min(initial=0) < 0 else dtype)
    raise il.ArgumentTypeError(
        f"{name} must have dtype int8 or uint8, not {array.dtype}: quantize or convert it first"
    )


def as_zero_points(name: str, value: Any, dtype: np.dtype[Any]) -> np.ndarray:
    """Return an array of `dtype`. Integers of any other will do, if they fit."""
    array = il.as_array(name, value)
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "iu" and array.size:
        raise il.ArgumentTypeError(f"{name} must be an integer or hold integers, not {array.dtype}")
    for end in (array.min(initial=0), array.max(initial=0)):
        check_integer(name, int(end), *tir.as_dtype(dtype).limits)
    return array.astype(dtype)


def runs_by_pixel(channels: int) -> bool:
    """Whether a pixel is long enough to be a run of its own, which can then be skipped."""
    return channels >= _LONG_PIXEL and channels % 4 == 0


class PackedWeights:
    """A private copy of some weights, ready for any target. `pack_weights` makes one.

    It holds the array `value`, whose axes are in the order `layout`, and which errors call `name`.
    `.shape` is in KN or HWIO order. Axes before KN are a batch.

    >>> kernels.pack_weights(np.ones((8, 3, 5, 5), "int8"), layout="OIHW").shape
    (5, 5, 3, 8)
    """

    def __init__(self, name: str, value: Any, layout: str | None) -> None:
        weights: np.ndarray = as_bytes(name, value, prefer="int8")
        layout = layout or "KN"  # HWIO is in the order of a batch of them
        if weights.ndim < len(layout) or weights.ndim > len(layout) == 4:
            raise il.ArgumentValueError(
                f"{name} must have the {len(layout)} axes {layout}, but has shape {weights.shape}"
            )
        if layout == "OIHW":
            weights = weights.transpose(2, 3, 1, 0)
        weights = (weights.swapaxes(-1, -2) if layout == "NK" else weights).copy()
        self.shape, self.dtype = weights.shape, weights.dtype
        matrix = weights.reshape(math.prod(self.shape[:-1]), self.shape[-1])
        # Pairs start afresh in each run, so with odd channels any two neighbours may be one.
        pairs_fit = _pairs_fit(matrix, every=1 if weights.ndim > 2 and self.shape[-2] % 2 else 2)
        self.form = WeightsForm(*matrix.shape, self.shape, self.dtype.name, pairs_fit)
        self._latest = matrix[None, None, :, :, None]  # a matrix is one panel, of depth 1
        self._panels: dict[tuple[int, int, int], np.ndarray] = {}
        self._operands: dict[tuple[Any, ...], tuple[np.ndarray, ...]] = {}  # by a plan's layout
        self._zero_points: np.ndarray | None = None  # int32, with a row for each matrix
        self._centred: tuple[Any, Any] = None, None  # the latest key and result of `_less`
        self._checked: Any = None  # the latest zero point and bias that could not overflow

    def _lay_out(self, runs: int, depth: int, columns: int, visible: bytes) -> tuple[Any, ...]:
        """Return panels, and for each `runs` bools of `visible` the column sums over those runs.

        With no `visible`, each run is a matrix of a batch, and has its own sums.
        """
        matrix = self._matrix()
        if (runs, depth, columns) not in self._panels:
            self._latest = to_panels(matrix, runs, depth, columns)
            self._panels[runs, depth, columns] = self._latest
        by_run = matrix.reshape(runs, len(matrix) // runs, self.form.columns)
        sums = by_run.sum(axis=1, dtype=np.int32)
        if visible:
            sums = np.frombuffer(visible, bool).reshape(-1, runs) @ sums
        self._operands[runs, depth, columns, visible] = self._panels[runs, depth, columns], sums
        return self._operands[runs, depth, columns, visible]

    def _less(self, value: Any, batch: tuple[int, ...]) -> PackedWeights:
        """Return these weights less the zero points `value`, which may differ along `batch`."""
        zeros = as_zero_points("weight_zero_point", value, self.dtype)
        key, centred = self._centred
        if key != (key := (zeros.shape, zeros.tobytes(), batch)):
            shape = (*batch, 1, self.form.columns) if batch else (self.form.columns,)
            try:
                zeros = np.broadcast_to(zeros.flat[0] if zeros.size == 1 else zeros, shape)
            except ValueError:
                raise il.ArgumentValueError(
                    "weight_zero_point must be one number, or one for each output channel in the "
                    f"shape {shape}, not {zeros.shape}"
                ) from None
            centred = self._subtract(zeros) if zeros.any() else None
            self._centred = key, centred
        return centred or self

    def _subtract(self, zeros: np.ndarray) -> PackedWeights:
        """Differences that fit in a byte cost nothing. Other zero points are left to the kernel."""
        differences = self._matrix().reshape(self.shape).astype(np.int16) - zeros
        if differences.min(initial=0) >= -128 and differences.max(initial=0) <= 127:
            return PackedWeights("w", differences.astype(np.int8), None)
        centred = PackedWeights("w", self._matrix().reshape(self.shape), None)
        centred.form = self.form._replace(has_zero_points=True)
        centred._zero_points = zeros.reshape(-1, self.form.columns).astype(np.int32)
        return centred

    def _values(self) -> np.ndarray:
        """The weights less their zero points, as int16 in their own shape."""
        values = self._matrix().astype(np.int16)
        if self._zero_points is not None:
            by_matrix = values.reshape(len(self._zero_points), -1, self.form.columns)
            values = by_matrix - self._zero_points[:, None].astype(np.int16)
        return values.reshape(self.shape)

    def _matrix(self) -> np.ndarray:
        """Undo `to_panels`, which spares keeping the weights twice."""
        count, runs, steps, columns, depth = (panels := self._latest).shape
        padded = panels.transpose(1, 2, 4, 0, 3).reshape(runs, steps * depth, count * columns)
        rows, width = self.form.rows, self.form.columns
        return padded[:, : rows // runs, :width].reshape(rows, width)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled panels would lose their alignment, so they are laid out again."""
        return PackedWeights, ("w", self._matrix().reshape(self.form.shape), None)

    def __repr__(self) -> str:
        return f"<packed {self.dtype} weights of shape {self.shape}>"


def _pairs_fit(weights: np.ndarray, every: int) -> bool:
    """Whether no data can make two neighbouring products add up to more than 16 bits hold."""
    pairs = weights[:-1:every].astype(np.int16) + weights[1::every]
    # Weights of opposite signs cannot overflow, since one product alone always fits.
    limit = 128 if weights.dtype == np.int8 else 256  # 255 × 128 and -128 × 256 both fit
    return bool(-limit <= pairs.min(initial=0) and pairs.max(initial=0) <= limit)


def pack_weights(
    w: Any, *, layout: str | None = None, target: str | il.Target = "native", engine: str = "auto"
) -> PackedWeights:
    """Lay int8 or uint8 weights `w` out once, for many calls of `matmul_int8` or `conv2d_int8`.

    `layout` is "KN" or "HWIO" by default, or "NK" or "OIHW" as PyTorch stores them. Axes before
    KN or NK are a batch. The result, a `PackedWeights`, works on every target and `engine`; on
    another than `target`, or with dilation or groups, its first use may lay it out again.

    >>> kernels.pack_weights(np.ones((10, 64), "int8"), layout="NK")
    <packed int8 weights of shape (64, 10)>
    """
    if layout is not None:
        check_choice("layout", layout, _LAYOUTS)
    packed = PackedWeights("w", w, layout)
    if checked_target(target, engine).is_gpu:  # its first use copies it there, and lays it out
        return packed
    *window, channels, _ = packed.shape
    runs = max(1, math.prod(window if runs_by_pixel(channels) else window[:1]))
    tile = choose_tile(checked_target(target, engine), "uint8", packed.form, saturating=False)
    packed._lay_out(runs, tile.depth, tile.columns, bytes([True] * runs))
    return packed
