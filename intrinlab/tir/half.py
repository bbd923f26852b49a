"""Converts float16 with integer arithmetic, for machines that have no instruction for it."""

from __future__ import annotations

from intrinlab import tir
from intrinlab.tir.node import Expr


def _as(name: str, value: Expr) -> Expr:
    return tir.reinterpret(f"{name}x{value.dtype.lanes}", value)


def widen_bits(half: Expr) -> Expr:
    """The float32 that the uint16 `half` stands for."""
    bits = half.astype("uint32")
    magnitude = (bits & 0x7FFF) << 13
    normal = magnitude + ((127 - 15) << 23)
    # Without float32 subnormals, which a GPU may flush: a small value is a count of 2**-24.
    subnormal = _as("uint32", (bits & 0x3FF).astype("float32") * 2.0**-24)
    finite = tir.select(magnitude < 1 << 23, subnormal, normal)
    widened = tir.select(magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, finite)
    return _as("float32", widened | (bits & 0x8000) << 16)


def narrow_to_bits(value: Expr) -> Expr:
    """The uint16 that stands for the float16 nearest to `value`."""
    bits = _as("uint64", value.astype("float64"))
    magnitude = bits & (2**63 - 1)
    size = _as("float64", magnitude)
    # Half a step, less one if the kept part is even, rounds ties to even.
    normal = (magnitude - ((1023 - 15) << 52) + (2**41 - 1) + (magnitude >> 42 & 1)) >> 42
    # Added to 2**28, a small value is rounded to whole steps of 2**-24 in the low bits.
    subnormal = _as("uint64", size + 2.0**28) & 0x7FF
    result = tir.select(size < 2.0**-14, subnormal, tir.min(normal, 0x7C00))
    result = tir.select(size != size, 0x7E00, result)
    return (result | bits >> 48 & 0x8000).astype("uint16")
