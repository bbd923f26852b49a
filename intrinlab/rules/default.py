"""The rules that work on every target: C's maths library, and plain arithmetic."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from intrinlab import tir
from intrinlab.rules.registry import built_in_rule
from intrinlab.tir import Call, Expr
from intrinlab.tir.half import sum_rounded_to_odd
from intrinlab.tir.intrinsics import built_in
from intrinlab.tir.operators import constant_value

C_FUNCTIONS = (
    "exp exp2 log log2 log10 log1p sqrt pow hypot erf sin cos tan asin acos atan atan2 sinh cosh "
    "tanh asinh acosh atanh floor ceil trunc round fmod copysign ldexp fma abs"
)
_C_NAMES = {"round": "rint", "abs": "fabs"}  # C's `round` sends ties away from zero


def short_name(call: Call) -> str:
    return call.op.name.removeprefix("tir.")


def c_name(call: Call) -> str:
    return _C_NAMES.get(short_name(call), short_name(call))


def with_arguments(call: Call, body: Callable[..., Any], *bound: Expr) -> Expr:
    """Evaluate each argument of `call` once, however often `body` uses it."""
    if len(bound) == len(call.args):
        return body(*bound)
    arg = call.args[len(bound)]
    name = "xyzw"[len(bound)]
    if constant_value(arg) is not None:
        return with_arguments(call, body, *bound, arg)
    return tir.let(arg, lambda x: with_arguments(call, body, *bound, x), name)


def lane_by_lane(call: Call) -> Expr:
    def scalar_calls(*args: Expr) -> Expr:
        lanes = range(call.dtype.lanes)
        parts = [Call(call.dtype.scalar, call.op, tuple(x[i] for x in args)) for i in lanes]
        return tir.vectorcombine(call.dtype, *parts)

    return with_arguments(call, scalar_calls)


@built_in_rule("default", f"{C_FUNCTIONS} sigmoid rsqrt floordiv floormod")
def float16_in_a_wider_float(call: Call) -> Expr | None:
    if call.dtype.computed_in is None:
        return None
    if short_name(call) == "fma":  # it must round only once

        def nearly_exact(a: Expr, b: Expr, c: Expr) -> Expr:
            product = a.astype("float64") * b.astype("float64")
            return sum_rounded_to_odd(product, c.astype("float64")).astype(call.dtype)

        return with_arguments(call, nearly_exact)
    args = [x.astype(call.dtype.computed_in) if x.dtype.is_float else x for x in call.args]
    return built_in(short_name(call), *args).astype(call.dtype)


@built_in_rule("default", C_FUNCTIONS)
def c_library(call: Call) -> Expr | None:
    if not call.dtype.is_float:
        return None
    if call.dtype.lanes > 1:
        return lane_by_lane(call)
    name = f"{c_name(call)}f" if call.dtype == "float32" else c_name(call)
    return tir.call_pure_extern(call.dtype, name, *call.args)


@built_in_rule("default", "sigmoid")
def sigmoid_from_exp(call: Call) -> Expr:
    return 1 / (1 + tir.exp(-call.args[0]))


@built_in_rule("default", "rsqrt")
def rsqrt_from_sqrt(call: Call) -> Expr:
    return 1 / tir.sqrt(call.args[0])


@built_in_rule("default", "nextafter")
def neighbour_by_bits(call: Call) -> Expr:
    """Floats of one sign are in the order of their bits."""
    integer = tir.as_dtype(f"int{call.dtype.bits}").with_lanes(call.dtype.lanes)

    def neighbour(x: Expr, toward: Expr) -> Expr:
        bits = tir.reinterpret(integer, x)
        moved = tir.select((x < toward) == (x > 0), bits + 1, bits - 1)
        smallest = tir.reinterpret(integer, toward) & integer.limits[0] | 1
        result = tir.reinterpret(call.dtype, tir.select(x == 0, smallest, moved))
        is_ordered = (x < toward) | (x > toward)
        return tir.select(is_ordered, result, tir.select(x == toward, toward, x + toward))

    return with_arguments(call, neighbour)


@built_in_rule("default", "fence")
def no_fence(call: Call) -> Expr:
    return call.args[0]


@built_in_rule("default", "abs")
def integer_magnitude(call: Call) -> Expr:
    return with_arguments(call, lambda x: tir.select(x < 0, -x, x))


@built_in_rule("default", "floordiv floormod")
def float_division_from_fmod(call: Call) -> Expr:
    """`fmod` is exact, but takes the dividend's sign, where `%` takes the divisor's."""

    def finish(a: Expr, b: Expr, rest: Expr) -> Expr:
        crosses = (rest != 0) & ((rest < 0) != (b < 0))
        zero = tir.const(0, call.dtype)
        if short_name(call) == "floormod":
            signed_zero = built_in("copysign", zero, b)
            return tir.select(rest == 0, signed_zero, tir.select(crosses, rest + b, rest))
        nearly_whole = (a - rest) / b - crosses.astype(call.dtype)
        whole = tir.floor(nearly_whole)
        whole = tir.select(nearly_whole - whole > 0.5, whole + 1, whole)
        whole = tir.select(nearly_whole == 0, built_in("copysign", zero, a / b), whole)
        return tir.select(b == 0, a / b, whole)

    return with_arguments(
        call, lambda a, b: tir.let(built_in("fmod", a, b), lambda r: finish(a, b, r), "rest")
    )


@built_in_rule("default", "q_multiply_shift")
def multiply_in_64_bits(call: Call) -> Expr:
    def scaled(*operands: Expr) -> Expr:
        x, y, q, s = (operand.astype("int64") for operand in operands)
        right = q - s  # with `s` above `q`, the product is whole and only moves left
        rounded = (x * y + (1 << right - 1)) >> right
        return tir.select(right < 0, x * y << -right, rounded).astype(call.dtype)

    return with_arguments(call, scaled)


def _unsigned(x: Expr) -> Expr:
    return x.astype(f"uint{x.dtype.bits}")


@built_in_rule("default", "popcount")
def popcount_by_halving(call: Call) -> Expr:
    """Add neighbouring counts of 1 bit, then of 2 bits, and so on."""
    bits = call.dtype.bits
    counts = _unsigned(call.args[0])
    for width in (2**step for step in range(bits.bit_length() - 1)):
        mask = (2**bits - 1) // (2**width + 1)  # `width` ones, `width` zeros, and again
        counts = tir.let(counts, lambda x, w=width, m=mask: (x & m) + (x >> w & m), "counts")  # type: ignore[misc]
    return counts.astype(call.dtype)


@built_in_rule("default", "count_trailing_zeros")
def trailing_zeros_from_popcount(call: Call) -> Expr:
    return with_arguments(call, lambda x: tir.popcount(~x & (x - 1)))


@built_in_rule("default", "count_leading_zeros")
def leading_zeros_from_popcount(call: Call) -> Expr:
    smeared = _unsigned(call.args[0])
    for step in range(call.dtype.bits.bit_length() - 1):
        smeared = tir.let(smeared, lambda x, n=2**step: x | x >> n, "smeared")  # type: ignore[misc]
    return tir.popcount(~smeared).astype(call.dtype)


_FOLDS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "reduce_sum": operator.add,
    "reduce_min": tir.min,
    "reduce_max": tir.max,
    "any_lane": operator.or_,
    "all_lanes": operator.and_,
}


@built_in_rule("default", " ".join(_FOLDS))
def fold_halves(call: Call) -> Expr:
    combine = _FOLDS[short_name(call)]

    def fold(x: Expr) -> Expr:
        half, odd = divmod(x.dtype.lanes, 2)
        total = combine(x[:half], x[half : 2 * half])
        total = total if half == 1 else built_in(short_name(call), total)
        return combine(total, x[-1]) if odd else total

    return with_arguments(call, fold)


@built_in_rule("default", "mask_to_bits")
def sum_of_lane_bits(call: Call) -> Expr:
    (mask,) = call.args
    weights = tir.const([1 << lane for lane in range(mask.dtype.lanes)], "uint64")
    return tir.reduce_sum(tir.select(mask, weights, 0))


@built_in_rule("default", "compress")
def compress_by_shifts(call: Call) -> Expr:
    """A kept lane moves down by the number of gaps below it, one bit of that number at a time."""
    lanes = call.dtype.lanes
    steps = [2**bit for bit in range((lanes - 1).bit_length())]

    def shifted(x: Expr, by: int) -> Expr:
        sources = (i + by if 0 <= i + by < lanes else lanes for i in range(lanes))
        return tir.Shuffle((x, tir.const(0, x.dtype)), tuple(sources))

    def move(steps: list[int], values: Expr, gaps: Expr) -> Expr:
        leaves, arrives = ((x & steps[0]) != 0 for x in (gaps, shifted(gaps, steps[0])))
        values, gaps = (
            tir.select(arrives, shifted(x, steps[0]), tir.select(leaves, 0, x))
            for x in (values, gaps)
        )
        if len(steps) == 1:
            return values
        return tir.let(values, lambda v: tir.let(gaps, lambda g: move(steps[1:], v, g)))

    def count_and_move(values: Expr, mask: Expr) -> Expr:
        gaps = (~mask).astype("int16")
        for step in steps:
            gaps = tir.let(gaps, functools.partial(lambda by, x: x + shifted(x, by), -step))
        kept = tir.select(mask, values, 0)
        return tir.let(tir.select(mask, gaps, 0), lambda g: move(steps, kept, g))

    return with_arguments(call, count_and_move)
