"""Requantization: brings int32 sums back to a narrow type, using only integer arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice, check_integer
from intrinlab.kernels.common.placement import target_for
from intrinlab.kernels.gpu.elementwise import Operand, build_elementwise
from intrinlab.kernels.int8 import fixed_point

_SHIFTS = (-31, 30)
_LIMITS = {x: tir.as_dtype(x).limits for x in ("int8", "uint8", "int16", "uint16", "int32")}
_ROWS_PER_BLOCK = 16  # they share the work that depends only on the channel


def quantize_multiplier(scale: Any) -> tuple[Any, Any]:
    """Return `(multiplier, shift)` such that `scale` is nearest `multiplier * 2**(shift - 31)`.

    A number gives two ints, and an array two int32 arrays. A scale below 2**-32 rounds every int32
    to zero, and gives (0, 0).

    >>> kernels.quantize_multiplier(0.25)
    (1073741824, -1)
    """
    scales = il.as_array("scale", scale).astype(np.float64)
    wrong = scales[~(np.abs(scales) < 2**30 - 0.25)]
    if wrong.size:
        raise il.ArgumentValueError(f"scale must be finite and smaller than 2**30, not {wrong[0]}")
    fraction, shift = np.frexp(scales)
    magnitude = np.floor(np.abs(fraction) * 2**31 + 0.5)  # halves away from zero
    carries = magnitude == 2**31
    multiplier = np.copysign(magnitude / (1 + carries), fraction)
    shift += carries
    pair = [np.where(shift < _SHIFTS[0], 0, x).astype(np.int32) for x in (multiplier, shift)]
    return (pair[0], pair[1]) if scales.ndim else (int(pair[0]), int(pair[1]))


class Scaling(NamedTuple):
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
    """The settings of `requantize`, checked once, to call or to fuse into a product.

    `multiplier`, `shift`, `output_zero_point`, `dtype`, `clip` and `rounding` are as there.

    >>> kernels.Requantize(*kernels.quantize_multiplier([0.1, 0.2]), dtype="uint8")
    <requantization to uint8, per channel, with single rounding>
    """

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
        multiplier, least_multiplier, _ = _per_channel("multiplier", multiplier, _LIMITS["int32"])
        shift, least_shift, most_shift = _per_channel("shift", shift, _SHIFTS)
        if np.ndim(multiplier) and np.shape(shift) == multiplier.shape and multiplier.size:
            shift = np.where(multiplier == 0, -2, shift)  # a dead channel must not slow the others
            least_shift, most_shift = shift.min(), shift.max()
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
        self.form = Scaling(dtype, rounding, method)
        self._scale, self._scalars = (multiplier, shift), (low, high, zero_point)
        self._is_per_channel = not type(multiplier) is type(shift) is int
        self._arguments: dict[tuple[Any, ...], tuple[Any, ...]] = {}  # what `_spread` gave

    def _spread(self, channels: int, times: int = 1) -> tuple[Any, ...]:
        """For a kernel: each channel's multiplier and shift, `times` over, and then the scalars."""
        for name, values in zip(("multiplier", "shift"), self._scale, strict=True):
            if np.shape(values) not in ((), (1,), (channels,)):
                raise il.ArgumentValueError(
                    f"{name} must be one number, or one for each of the {channels} channels "
                    f"on the last axis, but has {len(values)}"
                )
        arrays = np.empty((2, times, channels), np.int32)
        arrays[0], arrays[1] = self._scale
        self._arguments[channels, times] = *arrays.reshape(2, -1), *self._scalars
        return self._arguments[channels, times]

    def _uploaded(self, channels: int, times: int, device: il.Target) -> tuple[Any, ...]:
        """What `_spread` gives, with its arrays copied to the device once."""
        key = channels, times, device
        if key not in self._arguments:
            arrays = (il.to_device(x, device) for x in self._spread(channels, times)[:2])
            self._arguments[key] = *arrays, *self._scalars
        return self._arguments[key]

    def __call__(
        self, x: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
    ) -> np.ndarray:
        """Requantize the int32 array `x`, of any shape, with these settings.

        The result goes to `out` if that is given. `target` and `engine` are as for `il.build`.

        >>> kernels.Requantize(2**30, -2, dtype="int8")([20, 4000])
        array([  3, 127], dtype=int8)
        """
        return _apply((out, x, self), self._is_per_channel, target, engine)

    def __repr__(self) -> str:
        dtype, rounding, _ = self.form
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


def _prepare(x: Any, scaling: Scaling, per_channel: bool, target: Any, engine: str) -> Any:
    target, device = target_for(x.target, target, engine), x.target
    kernel = (_build_for_gpu if target.is_gpu else _build)(scaling, per_channel, target, engine)
    channels = x.shape[-1] if x.shape else 1
    # So many rows are taken as one, so that even a few channels fill whole vectors.
    times = 64 // math.gcd(channels, 64) if channels < 1024 else 1

    # A GPU's kernel finds an element's channel by dividing by this.
    row = (channels * times,) if target.is_gpu and per_channel else ()

    def run(out: Any, x: Any, how: Requantize) -> None:
        settings = how._scale + how._scalars
        if per_channel and device:
            settings = how._uploaded(channels, times, device)
        elif per_channel:
            settings = how._arguments.get((channels, times)) or how._spread(channels, times)
        if x.size:
            kernel(x.ravel(), *settings, out.ravel(), *row)

    return scaling.dtype, x.shape, run


def _convert(x: Any, how: Requantize, *_: Any) -> dict[str, Any]:
    return {"x": il.as_array("x", x, np.int32, keep_device=True), "how": how}


_apply = il.prepared(_convert, _prepare)
# Checking the settings takes as long as requantizing 20,000 values.
_remembered = il.cached(Requantize)


@il.cached
def _build(scaling: Scaling, per_channel: bool, target: il.Target, engine: str) -> il.Kernel:
    n, row = te.size_var("n"), te.size_var("row")
    x = te.placeholder((n,), "int32", "x")
    scalars = scalar_parameters()
    settings: list[Any] = [
        te.placeholder((row,), "int32", name) if per_channel else te.var(name, "int32")
        for name in ("multiplier", "shift")
    ]

    def element(i: tir.Expr) -> tir.Expr:
        multiplier, shift = (each[i % row] if per_channel else each for each in settings)
        return scaling.apply(x[i], multiplier, shift, *scalars)

    y = te.compute((n,), element, "out")
    s = te.create_schedule(y.op)
    (column,) = y.op.axis
    width = target.vector_bits // 8
    if per_channel:
        rows, column = s[y].split(column, row, names=("rows", "column"))
        _, rows = s[y].split(rows, _ROWS_PER_BLOCK, names=("block", "rows"))
        vectors, lanes = s[y].split(column, width // 2, tail="peel")
        s[y].reorder(vectors, rows, lanes)
    else:
        _, lanes = s[y].split(column, width, tail="peel")
    s[y].vectorize(lanes)
    return il.build(s, [x, *settings, *scalars, y], target, "requantize", engine=engine)


@il.cached
def _build_for_gpu(
    scaling: Scaling, per_channel: bool, target: il.Target, engine: str
) -> il.Kernel:
    each, channel = ((True, True), (False, True)) if per_channel else ((True,), ())
    operands = [
        Operand("x", "int32", each),
        *(Operand(name, "int32", channel) for name in ("multiplier", "shift")),
        *(Operand(scalar.name, "int32") for scalar in scalar_parameters()),
    ]
    return build_elementwise("requantize", scaling.apply, operands, target, engine)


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

    `x` is int32 of any shape, which the result has too. `multiplier` and `shift` are numbers, or
    have one for each channel on the last axis. The result is held within `clip`, a pair `(low,
    high)`, and within its `dtype`. `rounding` is "single" (once, halves up), or "neon" or "tflite",
    which round twice as those systems do. The result goes to `out` if that is given. `target` and
    `engine` are as for `il.build`.

    >>> kernels.requantize([26, -2000], *kernels.quantize_multiplier(0.1), dtype="int8")
    array([   3, -128], dtype=int8)
    """
    is_hashable = type(multiplier) is type(shift) is type(output_zero_point) is int
    is_hashable &= clip is None and type(rounding) is str and isinstance(dtype, str | type)
    how = (_remembered if is_hashable else Requantize)(
        multiplier, shift,
        output_zero_point=output_zero_point, dtype=dtype, clip=clip, rounding=rounding,
    )  # fmt: skip
    if out is not None and how._is_per_channel:  # `how` has copies, so it cannot see an overlap
        il.as_output("out", out, how.form.dtype, multiplier=multiplier, shift=shift)
    return how(x, out=out, target=target, engine=engine)
