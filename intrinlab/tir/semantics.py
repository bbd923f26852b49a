"""What each operation means, in NumPy. Constant folding and the interpreter both use this."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from intrinlab.support.floats import kind_of
from intrinlab.tir import expr as nodes
from intrinlab.tir.dtype import DType
from intrinlab.tir.node import Expr

Value = Any  # a NumPy scalar, or an array with one element for each lane


def select(condition: Value, yes: Value, no: Value) -> Value:
    chosen: Value = np.where(condition, yes, no)
    return chosen[()]  # a scalar stays a scalar


def _minimum(a: Value, b: Value) -> Value:
    # Unlike np.minimum, this settles which of 0.0 and -0.0 wins: the first.
    return select((b < a) | (b != b), b, a)


def _maximum(a: Value, b: Value) -> Value:
    return select((b > a) | (b != b), b, a)


BINARY: dict[type[nodes.Binary], Callable[[Value, Value], Value]] = {
    nodes.Add: np.add,
    nodes.Sub: np.subtract,
    nodes.Mul: np.multiply,
    nodes.Div: np.divide,
    nodes.FloorDiv: np.floor_divide,
    nodes.FloorMod: np.remainder,
    nodes.Min: _minimum,
    nodes.Max: _maximum,
    nodes.And: np.bitwise_and,
    nodes.Or: np.bitwise_or,
    nodes.Xor: np.bitwise_xor,
    nodes.ShiftLeft: np.left_shift,
    nodes.ShiftRight: np.right_shift,
    nodes.EQ: np.equal,
    nodes.NE: np.not_equal,
    nodes.LT: np.less,
    nodes.LE: np.less_equal,
    nodes.GT: np.greater,
    nodes.GE: np.greater_equal,
}


def for_each(index: Expr, var: nodes.Var, values: Sequence[int]) -> list[int] | None:
    """Work out integer arithmetic on `var` for each of `values`. None means that it is not that."""

    @functools.cache
    def evaluate(node: Any) -> Value:
        match node:
            case nodes.IntImm(dtype, number):
                return np.full(len(values), number, dtype.numpy)
            case nodes.Binary(a, b):
                return BINARY[type(node)](evaluate(a), evaluate(b))
            case nodes.Cast(dtype, source):
                return cast(evaluate(source), dtype)
            case nodes.Not(a):
                return ~evaluate(a)
            case nodes.Choice():
                return np.where(*map(evaluate, node.children))
            case nodes.Var() if node is var:
                return np.array(values, np.int64)
        raise LookupError

    try:
        with np.errstate(all="ignore"):
            return evaluate(index).tolist()
    except LookupError:
        return None


def cast(value: Value, dtype: DType) -> Value:
    if kind_of(value.dtype) != "f" or not dtype.is_integer:
        return value.astype(dtype.numpy)
    low, high = dtype.limits
    wide = value.astype(np.float64)
    inside = np.where((wide > low) & (wide < high), wide, 0).astype(dtype.numpy)
    element = dtype.numpy.type
    return np.where(wide >= high, element(high), np.where(wide <= low, element(low), inside))[()]


def reinterpret(value: Value, dtype: DType) -> Value:
    lanes = np.ascontiguousarray(value).view(dtype.numpy)
    return lanes if dtype.lanes > 1 else lanes[0]


def _exact_fma(a: float, b: float, c: float) -> float:
    if not np.isfinite([a, b, c]).all():
        return c if np.isfinite([a, b]).all() else a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c  # floats know the sign of a zero
    except OverflowError:
        return np.inf if exact > 0 else -np.inf


def _fma(a: Value, b: Value, c: Value) -> Value:
    if a.dtype == np.float64:
        return np.vectorize(_exact_fma, otypes=[np.float64])(a, b, c)[()]
    # The product is exact in float64. An inexact sum moves to its odd neighbour, so that
    # narrowing it rounds as the exact sum would.
    product, addend = a.astype(np.float64) * b, c.astype(np.float64)
    total = product + addend
    kept = total - product
    lost = (product - (total - kept)) + (addend - kept)
    nudge = np.isfinite(total) & (lost != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(nudge, np.nextafter(total, lost * np.inf), total).astype(a.dtype)[()]


def _popcount(x: Value) -> Value:
    return np.bitwise_count(x.view(f"u{x.itemsize}")).astype(x.dtype)


def _count_leading_zeros(x: Value) -> Value:
    smeared = x.view(f"u{x.itemsize}")
    for step in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> step
    return _popcount(~smeared).astype(x.dtype)


def _compress(values: Value, mask: Value) -> Value:
    return np.concatenate([values[mask], np.zeros_like(values[~mask])])


def _q_multiply_shift(*operands: Value) -> Value:
    x, y, q, s = (operand.astype(np.int64) for operand in operands)
    right = q + np.maximum(-s, 0)
    return (((x << np.maximum(s, 0)) * y + (1 << right - 1)) >> right).astype(operands[0].dtype)


def _in_float64(function: Callable[..., Value]) -> Callable[..., Value]:
    """Round only once, so that narrow floats get the best answer their dtype holds."""
    return lambda *args: function(*(x.astype(np.float64) for x in args)).astype(args[0].dtype)


_AS_IN_NUMPY = (
    "exp exp2 log log2 log10 log1p pow hypot sin cos tan asin acos atan atan2 "
    "sinh cosh tanh asinh acosh atanh"
)

INTRINSICS: dict[str, Callable[..., Value]] = {
    **{f"tir.{name}": _in_float64(getattr(np, name)) for name in _AS_IN_NUMPY.split()},
    "tir.erf": _in_float64(lambda x: np.vectorize(math.erf, otypes=[np.float64])(x)[()]),
    "tir.rsqrt": _in_float64(lambda x: 1 / np.sqrt(x)),
    "tir.nextafter": lambda x, toward: select(x == toward, toward, np.nextafter(x, toward)),
    "tir.ldexp": np.ldexp,
    "tir.sigmoid": _in_float64(lambda x: 1 / (1 + np.exp(-x))),
    "tir.sqrt": np.sqrt,
    "tir.floor": np.floor,
    "tir.ceil": np.ceil,
    "tir.round": np.rint,
    "tir.trunc": np.trunc,
    "tir.fence": lambda x: x,
    "tir.abs": np.abs,
    "tir.fmod": np.fmod,
    "tir.copysign": np.copysign,
    "tir.floordiv": np.floor_divide,
    "tir.floormod": np.remainder,
    "tir.fma": _fma,
    "tir.q_multiply_shift": _q_multiply_shift,
    "tir.popcount": _popcount,
    "tir.count_leading_zeros": _count_leading_zeros,
    "tir.count_trailing_zeros": lambda x: _popcount(~x & (x - 1)),
    "tir.reduce_sum": lambda x: x.sum(dtype=x.dtype),
    "tir.reduce_min": np.min,
    "tir.reduce_max": np.max,
    "tir.any_lane": np.any,
    "tir.all_lanes": np.all,
    "tir.mask_to_bits": lambda mask: np.uint64(sum(1 << int(i) for i in np.flatnonzero(mask))),
    "tir.compress": _compress,
}
