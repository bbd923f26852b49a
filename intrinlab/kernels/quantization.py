"""Requantization: brings int32 sums back to a narrow type, using only integer arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice, check_integer
from intrinlab.kernels import fixed_point
from intrinlab.kernels.results import map_elements

_INT32 = (-(2**31), 2**31 - 1)
_SHIFTS = (-31, 30)
_LIMITS = {
    name: tir.as_dtype(name).limits for name in ("int8", "uint8", "int16", "uint16", "int32")
}
_ROWS_PER_BLOCK = 16  # they share the work that depends only on the channel


def quantize_multiplier(scale: Any) -> tuple[Any, Any]:
    """Return `(multiplier, shift)` such that `scale` is nearest `multiplier * 2**(shift - 31)`.

    A number gives two ints, and an array two int32 arrays. A scale below 2**-32 rounds every
    int32 to zero, and gives (0, 0).
    """
    scales = il.as_array("scale", scale).astype(np.float64)
    for wrong in scales[~(np.abs(scales) < 2**30 - 0.25)][:1]:
        raise il.ArgumentValueError(f"scale must be finite and smaller than 2**30, not {wrong}")
    fraction, shift = np.frexp(scales)
    magnitude = np.floor(np.abs(fraction) * 2**31 + 0.5)  # halves away from zero
    carries = magnitude == 2**31
    multiplier, shift = np.copysign(magnitude / (1 + carries), fraction), shift + carries
    pair = [np.where(shift < _SHIFTS[0], 0, x).astype(np.int32) for x in (multiplier, shift)]
    return (pair[0], pair[1]) if scales.ndim else (int(pair[0]), int(pair[1]))


class Variant(NamedTuple):
    """The settings that a kernel is compiled for. The others are its arguments."""

    dtype: str
    rounding: str
    method: Callable[..., tir.Expr]  # the quickest of `fixed_point`'s that takes these scales

    def apply(self, x: tir.Expr, multiplier: tir.Expr, shift: tir.Expr, *scalars: Any) -> tir.Expr:
        low, high, zero_point = scalars
        if self.method is fixed_point.scale_by_high_half:
            value = self.method(x, multiplier, shift, zero_point)
        else:
            value = self.method(x, multiplier, shift, self.rounding) + zero_point
        narrow = fixed_point.saturate(value, self.dtype)  # which leaves fewer registers to clip
        return tir.min(tir.max(narrow, low.astype(self.dtype)), high.astype(self.dtype))


def scalar_parameters() -> list[tir.Var]:
    """The variables that stand for `Requantize._scalars` in a kernel."""
    return [te.var(name, "int32") for name in ("low", "high", "output_zero_point")]


class Requantize:
    """The settings of `requantize`, checked once, to fuse into a matmul or a convolution."""

    def __init__(
        self,
        multiplier: Any,
        shift: Any,
        *,
        output_zero_point: int = 0,
        dtype: Any = "int32",
        clip: tuple[int | None, int | None] | None = None,
        rounding: str = "single",
    ) -> None:
        self._multiplier, least_multiplier, _ = _per_channel("multiplier", multiplier, _INT32)
        self._shift, least_shift, most_shift = _per_channel("shift", shift, _SHIFTS)
        dtype = dtype if isinstance(dtype, str) else tir.as_dtype(dtype)
        check_choice("dtype", dtype, _LIMITS)
        check_choice("rounding", rounding, fixed_point.ROUNDINGS)
        zero_point = check_integer("output_zero_point", output_zero_point, *_LIMITS[dtype])
        low, high = _LIMITS[dtype] if clip is None else _clipped_range(clip, dtype)
        method: Callable[..., tir.Expr] = fixed_point.scale_in_64_bits
        is_usual = -22 <= least_shift <= most_shift <= -2 and abs(zero_point) <= 255
        if is_usual and rounding == "single":
            method = fixed_point.scale_by_high_half  # as in nearly every layer of a network
        elif most_shift < 0 <= least_multiplier and abs(zero_point) < 2**30:
            method = fixed_point.scale_down
        self._variant = Variant(dtype, rounding, method)
        self._scalars = low, high, zero_point
        self._is_per_channel = not (type(self._multiplier) is type(self._shift) is int)
        self._arrays: dict[tuple[int, int], tuple[np.ndarray, ...]] = {}

    def _for_channels(self, channels: int, times: int = 1) -> tuple[np.ndarray, ...]:
        """One multiplier and one shift for each channel, and all of that `times` over."""
        if (channels, times) not in self._arrays:
            settings = {"multiplier": self._multiplier, "shift": self._shift}
            for name, values in settings.items():
                if np.shape(values) not in ((), (1,), (channels,)):
                    raise il.ArgumentValueError(
                        f"{name} must be one number, or one for each of the {channels} channels "
                        f"on the last axis, but has {len(values)}"
                    )
            arrays = np.empty((2, times, channels), np.int32)
            arrays[0], arrays[1] = settings.values()
            self._arrays[channels, times] = tuple(arrays.reshape(2, -1))
        return self._arrays[channels, times]

    def __call__(
        self, x: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
    ) -> np.ndarray:
        """Requantize `x` with these settings."""
        values = il.as_array("x", x, np.int32)
        settings: tuple[Any, ...] = self._multiplier, self._shift
        if self._is_per_channel:
            channels = values.shape[-1] if values.ndim else 1
            settings = self._for_channels(channels, _repeats(channels))
        check_choice("engine", engine, il.ENGINES)
        kernel = _build(self._variant, self._is_per_channel, il.Target(target), engine)
        return map_elements(kernel, x, values, out, self._variant.dtype, *settings, *self._scalars)

    def __repr__(self) -> str:
        dtype, rounding, _ = self._variant
        each = "channel" if self._is_per_channel else "tensor"
        return f"<requantization to {dtype}, per {each}, with {rounding} rounding>"


def _per_channel(name: str, value: Any, limits: tuple[int, int]) -> tuple[Any, int, int]:
    """Return an int or a private int32 array, and its least and greatest values."""
    if type(value) is int:
        return check_integer(name, value, *limits), value, value
    values = il.as_array(name, value)
    if values.dtype.kind not in "iu" and values.size:
        raise il.ArgumentTypeError(
            f"{name} must hold integers, not {values.dtype}: quantize_multiplier converts a scale"
        )
    if values.ndim > 1:
        raise il.ArgumentValueError(f"{name} must have at most one axis, not shape {values.shape}")
    ends = (values.min(), values.max()) if values.size else (0, 0)
    least, most = (check_integer(name, end, *limits) for end in ends)
    return values.astype(np.int32) if values.ndim else least, least, most


def _clipped_range(clip: Any, dtype: str) -> tuple[int, int]:
    if not isinstance(clip, tuple | list) or len(clip) != 2:
        raise il.ArgumentTypeError(f"clip must be a pair (low, high), not {clip!r}")
    least, most = _LIMITS[dtype]
    low = least if clip[0] is None else check_integer("clip's low end", clip[0], -(2**63), most)
    low = max(low, least)
    high = most if clip[1] is None else check_integer("clip's high end", clip[1], low, 2**63)
    return low, min(high, most)


def _repeats(channels: int) -> int:
    """How many rows to take as one, so that even a few channels fill whole vectors."""
    return 64 // math.gcd(channels, 64) if channels < 1024 else 1


@il.cached
def _build(variant: Variant, per_channel: bool, target: il.Target, engine: str) -> il.Kernel:
    n, row = te.size_var("n"), te.size_var("row")
    x, scalars = te.placeholder((n,), "int32", "x"), scalar_parameters()
    settings: list[Any] = [
        te.placeholder((row,), "int32", name) if per_channel else te.var(name, "int32")
        for name in ("multiplier", "shift")
    ]

    def element(i: tir.Expr) -> tir.Expr:
        multiplier, shift = (each[i % row] if per_channel else each for each in settings)
        return variant.apply(x[i], multiplier, shift, *scalars)

    y = te.compute((n,), element, "out")
    s = te.create_schedule(y.op)
    (column,), width = y.op.axis, target.vector_bits // 8
    if per_channel:
        rows, column = s[y].split(column, row, names=("rows", "column"))
        _, rows = s[y].split(rows, _ROWS_PER_BLOCK, names=("block", "rows"))
        vectors, lanes = s[y].split(column, width // 2, tail="peel")
        s[y].reorder(vectors, rows, lanes)
    else:
        _, lanes = s[y].split(column, width, tail="peel")
    s[y].vectorize(lanes)
    return il.build(s, [x, y, *settings, *scalars], target, "requantize", engine=engine)


def requantize(
    x: Any,
    multiplier: Any,
    shift: Any,
    *,
    output_zero_point: int = 0,
    dtype: Any = "int32",
    clip: tuple[int | None, int | None] | None = None,
    rounding: str = "single",
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Return `round(x * multiplier * 2**(shift - 31)) + output_zero_point`, saturated.

    `x` is int32. `multiplier` and `shift` are numbers, or have one for each channel on the last
    axis. The result is held within `clip`, a pair `(low, high)`, and within `dtype`. `rounding` is
    "single" (once, halves up), or "neon" or "tflite", which round twice as those systems do.
    """
    is_hashable = type(multiplier) is type(shift) is type(output_zero_point) is int
    is_hashable &= clip is None and type(rounding) is str and isinstance(dtype, str | type)
    how = (_remembered if is_hashable else Requantize)(
        multiplier, shift,
        output_zero_point=output_zero_point, dtype=dtype, clip=clip, rounding=rounding,
    )  # fmt: skip
    if out is not None and how._is_per_channel:  # `how` has copies, so it cannot see an overlap
        il.as_output("out", out, how._variant.dtype, multiplier=multiplier, shift=shift)
    return how(x, out=out, target=target, engine=engine)


# Checking the settings takes as long as requantizing 20,000 values.
_remembered = functools.lru_cache(256)(Requantize)
