"""Converts 16-bit floats with integer arithmetic, for machines that have no instruction for it."""

from __future__ import annotations

from intrinlab import tir
from intrinlab.tir.dtype import FORMATS
from intrinlab.tir.node import Expr


def _as(name: str, value: Expr) -> Expr:
    return tir.reinterpret(f"{name}x{value.dtype.lanes}", value)


def widen_bits(half: Expr, name: str = "float16") -> Expr:
    """The float32 that the uint16 `half` stands for, in the format with this `name`."""
    bits = half.astype("uint32")
    if name == "bfloat16":  # it is the top half of a float32
        return _as("float32", bits << 16)
    magnitude = (bits & 0x7FFF) << 13
    normal = magnitude + ((127 - 15) << 23)
    # Without float32 subnormals, which a GPU may flush: a small value is a count of 2**-24.
    subnormal = _as("uint32", (bits & 0x3FF).astype("float32") * 2.0**-24)
    finite = tir.select(magnitude < 1 << 23, subnormal, normal)
    widened = tir.select(magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, finite)
    return _as("float32", widened | (bits & 0x8000) << 16)


def narrow_to_bits(value: Expr, name: str = "float16") -> Expr:
    """The uint16 that stands for the float nearest to `value`, in the format with this `name`."""
    fits_float32 = value.dtype.bits <= 16 or value.dtype.scalar == "float32"
    if name == "bfloat16" and fits_float32:
        single = value.astype("float32")
        nearest = _without_low_bits(_as("uint32", single), 16)
        return tir.select(single != single, 0x7FC0, nearest).astype("uint16")
    fraction = FORMATS[name].fraction_bits
    bias = 2 ** (14 - fraction) - 1
    infinity = (2 * bias + 1) << fraction
    bits = _as("uint64", _to_float64(value))
    magnitude = bits & (2**63 - 1)
    size = _as("float64", magnitude)
    normal = _without_low_bits(magnitude - ((1023 - bias) << 52), 52 - fraction)
    # Added to this, a small value is rounded to a whole number of subnormal steps, in the low bits.
    large = 2.0 ** (52 + 1 - bias - fraction)
    subnormal = _as("uint64", size + large) & (2 ** (fraction + 1) - 1)
    result = tir.select(size < 2.0 ** (1 - bias), subnormal, tir.min(normal, infinity))
    result = tir.select(size != size, infinity | 1 << (fraction - 1), result)
    return (result | bits >> 48 & 0x8000).astype("uint16")


def _without_low_bits(bits: Expr, count: int) -> Expr:
    """Adding half a step, less one if the kept part is even, rounds ties to even."""
    return (bits + (2 ** (count - 1) - 1) + (bits >> count & 1)) >> count


def _to_float64(value: Expr) -> Expr:
    """Where that has to round, one sticky bit keeps the next rounding from seeing a false tie."""
    if not (value.dtype.is_integer and value.dtype.bits == 64):
        return value.astype("float64")
    sticky = (value | (value & 0x7FF) + 0x7FF) >> 11 << 11
    is_large = tir.select(value < 0, ~value, value) >= 2**53
    return tir.select(is_large, sticky, value).astype("float64")


def sum_rounded_to_odd(a: Expr, b: Expr) -> Expr:
    """`a + b`, of which an inexact one has its last bit set, so that narrowing it rounds once."""

    def to_odd(total: Expr) -> Expr:
        kept = total - a
        lost = (a - (total - kept)) + (b - kept)  # exactly, or NaN if the total is not finite
        bits = _as(f"uint{total.dtype.bits}", total)
        toward_zero = tir.select((lost < 0) == (total < 0), bits, bits - 1)
        return tir.select(abs(lost) > 0, _as(total.dtype.scalar, toward_zero | 1), total)

    return tir.let(a + b, to_odd, "total")
