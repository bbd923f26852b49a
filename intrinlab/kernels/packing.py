"""Lays 8-bit weights out in the order in which a kernel reads them."""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_choice
from intrinlab.kernels.routes import Route, Summary, choose_route

BYTE_NAMES = {"b": "int8", "B": "uint8"}  # by `dtype.char`, which is quicker than `dtype.name`


def as_bytes(name: str, value: Any, prefer: str) -> np.ndarray:
    """Return an int8 or uint8 array. A list whose values fit in both becomes `prefer`."""
    array = il.as_array(name, value)
    if array.dtype.char not in BYTE_NAMES:
        if isinstance(value, list | tuple):
            signed, unsigned = array.min(initial=0) < 0, array.max(initial=0) > 127
            return il.as_array(name, value, "int8" if signed else "uint8" if unsigned else prefer)
        raise il.ArgumentTypeError(
            f"{name} must have dtype int8 or uint8, not {array.dtype}: quantize or convert it first"
        )
    return array


class PackedWeights:
    """A private copy of some weights, ready for any target. `shape` is `(K, N)`."""

    def __init__(self, name: str, value: Any, transposed: bool = False) -> None:
        weights = as_bytes(name, value, prefer="int8")
        if weights.ndim != 2:
            raise il.ArgumentValueError(f"{name} must have two axes, but has shape {weights.shape}")
        weights = weights.T if transposed else weights
        self.shape, self.dtype = weights.shape, weights.dtype
        self._layouts: dict[tuple[int, int], np.ndarray] = {}
        self._unpacked: np.ndarray | None = weights
        self._column_sums = weights.sum(axis=0, dtype=np.int32)
        self._no_bias = np.zeros_like(self._column_sums)
        depth, columns = weights.shape
        self._summary = Summary(depth, columns, weights.dtype.name, _pairs_fit(weights))

    def _panels(self, route: Route) -> np.ndarray:
        """Return the weights as `[panel, k // depth, column in panel, k % depth]`, zero-padded.

        A register tile then reads one panel from start to end, a vector at a time.
        """
        key = route.depth, route.columns
        if key not in self._layouts:
            self._layouts[key] = _pack(self._matrix(), *key)
            self._unpacked = None  # it may be the caller's array, which could change
        return self._layouts[key]

    def _matrix(self) -> np.ndarray:
        if (unpacked := self._unpacked) is not None:
            return unpacked
        panels = next(iter(self._layouts.values()))
        count, steps, columns, depth = panels.shape
        padded = panels.transpose(1, 3, 0, 2).reshape(steps * depth, count * columns)
        return padded[: self.shape[0], : self.shape[1]]

    def __repr__(self) -> str:
        return f"<packed {self.dtype} weights of shape {self.shape}>"


def _pairs_fit(weights: np.ndarray) -> bool:
    """Whether no data can make two neighbouring products add up to more than 16 bits hold."""
    pairs = weights[:-1:2].astype(np.int16) + weights[1::2]
    # Weights of opposite signs cannot overflow, since one product alone always fits.
    limit = 128 if weights.dtype == np.int8 else 256  # 255 × 128 and -128 × 256 both fit
    return bool(-limit <= pairs.min(initial=0) and pairs.max(initial=0) <= limit)


def _pack(weights: np.ndarray, depth: int, columns: int) -> np.ndarray:
    steps, count = -(-weights.shape[0] // depth), -(-weights.shape[1] // columns)
    padded = np.zeros((steps * depth, count * columns), weights.dtype)
    padded[: weights.shape[0], : weights.shape[1]] = weights
    panels = il.aligned_empty((count, steps, columns, depth), weights.dtype)
    for k in range(depth):  # long strided copies are far quicker than many of `depth` bytes
        panels[..., k] = padded[k::depth].reshape(steps, count, columns).transpose(1, 0, 2)
    return panels


def pack_weights(
    w: Any, *, layout: str | None = None, target: str | il.Target = "native", engine: str = "auto"
) -> PackedWeights:
    """Lay int8 or uint8 weights out once, to pass to `matmul_int8` many times.

    `layout` is "KN" (the default), or "NK" as PyTorch's `Linear` stores them. The result works on
    every target and engine; on another than `target`, its first use may lay it out again.
    """
    check_choice("layout", "KN" if layout is None else layout, ("KN", "NK"))
    check_choice("engine", engine, il.ENGINES)
    packed = PackedWeights("w", w, transposed=layout == "NK")
    packed._panels(choose_route(il.Target(target), packed._summary, saturating=False))
    return packed
