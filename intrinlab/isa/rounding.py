"""The arithmetic of the bfloat16 dot products, which is not quite IEEE's.

All of them flush subnormal inputs and results to zero. x86 rounds each fused step to nearest even.
Arm rounds every product and sum to odd: it cuts the result short, and sets its last bit if anything
was lost. Here a step is worked out in float64, and then narrowed in the processor's way.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass

from intrinlab import tir
from intrinlab.tir import Expr
from intrinlab.tir.half import sum_rounded_to_odd
from intrinlab.tir.op import Op

_LEAST_NORMAL = 2.0**-126


@dataclass(frozen=True, kw_only=True)
class RoundedStep(Op):
    """It computes `exact` of its float32 operands. To the matcher, it is `ideal`."""

    ideal: Callable[..., Expr]
    exact: Callable[..., Expr]

    def __call__(self, *args: Expr) -> Expr:
        return tir.Call(tir.as_dtype("float32"), self, tuple(x.astype("float32") for x in args))


def _flushed(x: Expr, below: float = _LEAST_NORMAL) -> Expr:
    return tir.let(x, lambda x: tir.select(abs(x) < below, x * 0, x), "x")


def _wide(x: Expr) -> Expr:
    return _flushed(x).astype("float64")


def _to_nearest(total: Expr) -> Expr:
    """x86 asks whether a result is too small only after it has rounded it to 24 bits."""
    return _flushed(total, _LEAST_NORMAL * (1 - 2.0**-25)).astype("float32")


def _to_odd(total: Expr) -> Expr:
    def narrow(x: Expr) -> Expr:
        nearest = x.astype("float32")
        bits = tir.reinterpret(f"uint32x{x.dtype.lanes}", nearest)
        toward_zero = tir.select(abs(nearest) > abs(x), bits - 1, bits)
        is_inexact = (nearest != x) & (abs(x) < 2.0**128)  # past that, it is infinite
        return tir.select(is_inexact, tir.reinterpret(nearest.dtype, toward_zero | 1), nearest)

    return tir.let(_flushed(total), narrow, "x")


def _add_to_odd(a: Expr, b: Expr) -> Expr:
    return tir.let(_wide(a), lambda a: tir.let(_wide(b), lambda b: sum_rounded_to_odd(a, b)))


add_flushing = RoundedStep(
    "add_flushing", ideal=operator.add, exact=lambda a, b: _to_nearest(_wide(a) + _wide(b))
)
fma_flushing = RoundedStep(
    "fma_flushing",
    ideal=lambda a, b, c: a * b + c,
    exact=lambda a, b, c: _to_nearest(_wide(a) * _wide(b) + _wide(c)),
)
add_to_odd = RoundedStep(
    "add_to_odd", ideal=operator.add, exact=lambda a, b: _to_odd(_add_to_odd(a, b))
)
multiply_to_odd = RoundedStep(
    "multiply_to_odd", ideal=operator.mul, exact=lambda a, b: _to_odd(_wide(a) * _wide(b))
)
