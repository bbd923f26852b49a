"""The maths functions. Each works lane by lane, and gives what NumPy does for NaN and infinity."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from intrinlab.errors import ArgumentTypeError
from intrinlab.tir.expr import expect
from intrinlab.tir.intrinsics import built_in, let
from intrinlab.tir.node import Expr
from intrinlab.tir.op import BUILT_INS
from intrinlab.tir.operators import as_expr, broadcast, const, maximum, minimum, select, unify

__all__ = [  # noqa: RUF022
    "exp", "exp2", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "power", "erf", "sigmoid",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "hypot",
    "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "floor", "ceil", "trunc", "round", "nearbyint", "abs", "copysign", "nextafter", "ldexp", "fma",
    "isnan", "isinf", "isfinite", "div", "truncdiv", "truncmod", "fmod",
    "popcount", "count_leading_zeros", "count_trailing_zeros",
]  # fmt: skip


def _of_one(name: str, doc: str) -> Callable[[Any], Expr]:
    def function(x: Any) -> Expr:
        return built_in(name, x)

    function.__name__ = function.__qualname__ = name
    takes = BUILT_INS[f"tir.{name}"].usage.removeprefix("1 ").removesuffix(" value")
    function.__doc__ = f"""{doc}

    `x` is a scalar or a vector of {takes}, and the result has its dtype.

    >>> tir.{name}(te.var("x", "{takes.split()[0]}32"))
    {name}(x)
    """
    return function


exp = _of_one("exp", "e to the power `x`.")
exp2 = _of_one("exp2", "2 to the power `x`.")
log = _of_one("log", "The natural logarithm.")
log2 = _of_one("log2", "The logarithm to base 2.")
log10 = _of_one("log10", "The logarithm to base 10.")
log1p = _of_one("log1p", "`log(1 + x)`, without losing the digits of a small `x`.")
sqrt = _of_one("sqrt", "The square root.")
rsqrt = _of_one("rsqrt", "`1 / sqrt(x)`.")
erf = _of_one("erf", "The error function.")
sigmoid = _of_one("sigmoid", "`1 / (1 + exp(-x))`.")
sin = _of_one("sin", "The sine of `x` radians.")
cos = _of_one("cos", "The cosine of `x` radians.")
tan = _of_one("tan", "The tangent of `x` radians.")
asin = _of_one("asin", "The angle whose sine is `x`.")
acos = _of_one("acos", "The angle whose cosine is `x`.")
atan = _of_one("atan", "The angle whose tangent is `x`.")
sinh = _of_one("sinh", "The hyperbolic sine.")
cosh = _of_one("cosh", "The hyperbolic cosine.")
tanh = _of_one("tanh", "The hyperbolic tangent.")
asinh = _of_one("asinh", "The inverse of `sinh`.")
acosh = _of_one("acosh", "The inverse of `cosh`.")
atanh = _of_one("atanh", "The inverse of `tanh`.")
floor = _of_one("floor", "Round down.")
ceil = _of_one("ceil", "Round up.")
trunc = _of_one("trunc", "Round toward zero.")
round = nearbyint = _of_one("round", "Round to the nearest whole number, ties to the even one.")
abs = _of_one("abs", "The magnitude. The most negative integer stays as it is.")
fence = _of_one("fence", "`x` itself. LLVM does not merge the float operations on either side.")
popcount = _of_one("popcount", "How many bits are set.")
count_leading_zeros = _of_one("count_leading_zeros", "The zero bits above the highest one.")
count_trailing_zeros = _of_one("count_trailing_zeros", "The zero bits below the lowest one.")


def power(x: Any, y: Any) -> Expr:
    """`x` to the power `y`, for floats.

    >>> tir.power(te.var("x", "float32"), 1.5)
    pow(x, 1.5)
    """
    return built_in("pow", *unify(x, y))


def fma(a: Any, b: Any, c: Any) -> Expr:
    """`a * b + c` with one rounding.

    >>> tir.fma(te.var("x", "float32"), 2, 1)
    fma(x, 2.0, 1.0)
    """
    return built_in("fma", *unify(a, b, c))


def atan2(y: Any, x: Any) -> Expr:
    """The angle of the point `(x, y)`, from -π to π.

    >>> tir.atan2(1, te.var("x", "float32"))
    atan2(1.0, x)
    """
    return built_in("atan2", *unify(y, x))


def hypot(x: Any, y: Any) -> Expr:
    """`sqrt(x * x + y * y)`, even where the squares would overflow.

    >>> tir.hypot(te.var("x", "float32"), 3)
    hypot(x, 3.0)
    """
    return built_in("hypot", *unify(x, y))


def copysign(x: Any, sign: Any) -> Expr:
    """The magnitude of `x` with the sign of `sign`.

    >>> tir.copysign(1, te.var("x", "float32"))
    copysign(1.0, x)
    """
    return built_in("copysign", *unify(x, sign))


def nextafter(x: Any, toward: Any) -> Expr:
    """The float next to `x`, on the side of `toward`.

    >>> tir.nextafter(te.var("x", "float32"), 0)
    nextafter(x, 0.0)
    """
    return built_in("nextafter", *unify(x, toward))


def ldexp(x: Any, exponent: Any) -> Expr:
    """`x * 2**exponent`, for a whole `exponent`.

    >>> tir.ldexp(te.var("x", "float32"), 3)
    ldexp(x, 3)
    """
    x, exponent = as_expr(x), as_expr(exponent)
    expect("exponent", exponent, ("int", "uint"))
    if exponent.dtype.total_bits > 31 * exponent.dtype.lanes:  # C takes an int
        exponent = maximum(minimum(exponent, 2**16), max(-(2**16), exponent.dtype.limits[0]))
    lanes = max(x.dtype.lanes, exponent.dtype.lanes)
    return built_in("ldexp", broadcast(x, lanes), broadcast(exponent.astype("int32"), lanes))


def _once(x: Expr, use: Callable[[Expr], Expr]) -> Expr:
    """An effect must not be repeated. Anything else stays in sight of the simplifier."""
    return let(x, use) if x.has_effects else use(x)


def isnan(x: Any) -> Expr:
    """Whether `x` is not a number.

    >>> tir.isnan(te.var("x", "float32"))
    x != x
    """
    return _once(as_expr(x), lambda x: x != x)


def isinf(x: Any) -> Expr:
    """Whether `x` is plus or minus infinity.

    >>> tir.isinf(te.var("x", "float32"))
    abs(x) == inf
    """
    x = as_expr(x)
    return abs(x) == math.inf if x.dtype.is_float else isnan(x)


def isfinite(x: Any) -> Expr:
    """Whether `x` is neither infinite nor NaN.

    >>> tir.isfinite(te.var("x", "float32"))
    abs(x) < inf
    """
    x = as_expr(x)
    return abs(x) < math.inf if x.dtype.is_float else ~isnan(x)


def _truncating(a: Expr, b: Expr, correct: Callable[[Expr, Expr, Expr], Expr]) -> Expr:
    """`//` rounds down, which differs from C only for an inexact quotient below zero."""
    if not a.dtype.is_integer:
        raise ArgumentTypeError(f"cannot divide {a.dtype}: convert it with astype")
    zero = const(0, a.dtype)

    def corrected(a: Expr, b: Expr) -> Expr:
        is_negative = ((a < zero) & (b > zero)) | ((a > zero) & (b < zero))
        return correct(a, b, is_negative & (a % b != zero))

    return _once(a, lambda a: _once(b, lambda b: corrected(a, b)))


def truncdiv(a: Any, b: Any) -> Expr:
    """`a / b` rounded toward zero, as in C. An integer divided by zero gives zero.

    >>> tir.truncdiv(-7, 2)
    -3
    """
    a, b = unify(a, b)
    if a.dtype.is_float:
        return trunc(a / b)
    return _truncating(a, b, lambda a, b, differs: select(differs, a // b + 1, a // b))


def truncmod(a: Any, b: Any) -> Expr:
    """What is left of `a` after `truncdiv` by `b`. It has the sign of `a`.

    >>> tir.truncmod(-7, 2)
    -1
    """
    a, b = unify(a, b)
    if a.dtype.is_float:
        return built_in("fmod", a, b)
    return _truncating(a, b, lambda a, b, differs: select(differs, a % b - b, a % b))


fmod = truncmod


def div(a: Any, b: Any) -> Expr:
    """C's `a / b`: `truncdiv` for integers, and plain division for floats.

    >>> tir.div(-7, 2)
    -3
    """
    a, b = unify(a, b)
    return a / b if a.dtype.is_float else truncdiv(a, b)
