"""`exp` and `log` of float32 vectors, as polynomials within 2 units in the last place.

Both take the float apart with `reinterpret`, so that a short polynomial has to cover only one
octave. The coefficients minimize the largest relative error there. Rare inputs (subnormals,
infinities, NaN) are handled on a branch that runs only when some lane holds one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from intrinlab import tir
from intrinlab.rules.registry import built_in_rule
from intrinlab.targets.target import Target
from intrinlab.tir import Call, Expr

_EXP_SERIES = (1.0, 1.0, 0.49999994, 0.1666652, 0.041668393, 0.008368781, 0.0013814467)
# (log(1 + f) - f) / f**2
_LOG_SERIES = (
    -0.4999999, 0.3333395, -0.25001755, 0.19962072, -0.16570508, 0.14917974,
    -0.14307523, 0.08734842,
)  # fmt: skip
_LN2_HIGH = 0.693359375  # so few bits that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # adding this rounds to a whole number, and leaves that in the low bits
_FRACTION_BITS = 23
_SMALLEST_NORMAL = 0x00800000  # as bits
_INFINITY = 0x7F800000
_SQRT_HALF = 0x3F3504F3


def _multiply_add(a: Any, b: Any, c: Any) -> Expr:
    """Fused where the processor can, since elsewhere `fma` is a slow library call."""
    target = Target.current()
    fused = target.is_gpu or target.offers(target.architecture.fused_multiply_add)
    return tir.fma(a, b, c) if fused else a * b + c


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    result = tir.const(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = _multiply_add(result, x, coefficient)
    return result


def _bits(x: Expr) -> Expr:
    return tir.reinterpret(f"int32x{x.dtype.lanes}", x)


def _floats(bits: Expr) -> Expr:
    return tir.reinterpret(f"float32x{bits.dtype.lanes}", bits)


def _applies(call: Call) -> bool:
    is_exact = not Target.current().architecture.flushes_subnormals
    return is_exact and call.dtype.scalar == "float32" and call.dtype.lanes > 1


def _exp(x: Expr, scale: Any) -> Expr:
    """exp(x) = 2**n * exp(r), where n is the whole number that leaves r smallest."""

    def reduced(rounded: Expr) -> Expr:
        n = rounded - _ROUNDER
        r = _multiply_add(n, -_LN2_LOW, _multiply_add(n, -_LN2_HIGH, x))
        return scale(tir.let(r, lambda r: _polynomial(r, _EXP_SERIES), "r"), _bits(rounded))

    return tir.let(_multiply_add(x, 1 / math.log(2), _ROUNDER), reduced, "rounded")


def _add_to_exponent(value: Expr, rounded_bits: Expr) -> Expr:
    return _floats(_bits(value) + (rounded_bits << _FRACTION_BITS))


def _scale_in_two_steps(value: Expr, rounded_bits: Expr) -> Expr:
    """Half of n always fits an exponent, and the product then overflows or fades by itself."""
    n = rounded_bits << 10 >> 10
    first, second = (_floats((half + 127) << _FRACTION_BITS) for half in (n >> 1, n - (n >> 1)))
    return value * first * second


@built_in_rule("cuda", "exp")
@built_in_rule("opencl", "exp")
@built_in_rule("llvm", "exp")
def exp_polynomial(call: Call) -> Expr | None:
    def either_way(x: Expr) -> Expr:
        extreme = tir.any_lane(~(abs(x) <= 86.0))
        careful = tir.let(tir.min(tir.max(x, -105.0), 89.0), lambda x: _exp(x, _scale_in_two_steps))
        return tir.if_then_else(extreme, careful, _exp(x, _add_to_exponent))

    return tir.let(call.args[0], either_way, "x") if _applies(call) else None


def _log(x: Expr, scaled_by: Any = 0) -> Expr:
    """log(x) = n * log(2) + log(1 + f), where 1 + f lies between √½ and √2."""

    def from_exponent(n: Expr) -> Expr:
        f = _floats(_bits(x) - (n << _FRACTION_BITS)) - 1
        near_one = tir.let(f, lambda f: _multiply_add(_polynomial(f, _LOG_SERIES) * f, f, f), "f")
        return _multiply_add((n - scaled_by).astype("float32"), math.log(2), near_one)

    return tir.let((_bits(x) - _SQRT_HALF) >> _FRACTION_BITS, from_exponent, "n")


def _careful_log(x: Expr) -> Expr:
    tiny = x < 2.0**-126
    normal = tir.select(tiny, x * 2.0**24, x)
    result = tir.let(normal, lambda x: _log(x, tir.select(tiny, 24, 0)), "normal")
    result = tir.select(x < math.inf, result, x)
    return tir.select(x == 0, -math.inf, tir.select(x < 0, math.nan, result))


@built_in_rule("cuda", "log")
@built_in_rule("opencl", "log")
@built_in_rule("llvm", "log")
def log_polynomial(call: Call) -> Expr | None:
    def either_way(x: Expr) -> Expr:
        # As unsigned bits, everything but the positive normal numbers lies in one range.
        shifted = (_bits(x) - _SMALLEST_NORMAL).astype("uint32")
        unusual = tir.any_lane(shifted >= _INFINITY - _SMALLEST_NORMAL)
        return tir.if_then_else(unusual, _careful_log(x), _log(x))

    return tir.let(call.args[0], either_way, "x") if _applies(call) else None
