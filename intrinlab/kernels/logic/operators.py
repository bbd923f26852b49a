"""The comparisons and logical operators, each defined once for every dtype, rank and device."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.gpu.elementwise import Operand, build_elementwise
from intrinlab.tir import Expr

DTYPES = [
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "bfloat16", "float32", "float64",
]  # fmt: skip


def _comparison(compare: Callable[[Any, Any], Expr]) -> Callable[..., Expr]:
    def formula(a: Expr, b: Expr, target: il.Target) -> Expr:
        a, b = (x.astype("float32") if x.dtype == "bfloat16" else x for x in (a, b))
        if {a.dtype.kind, b.dtype.kind} == {"int", "uint"} and "uint64" in (a.dtype, b.dtype):
            # No dtype holds both, but a negative value is below every unsigned one.
            signed, result = (a, compare(-1, 0)) if a.dtype.kind == "int" else (b, compare(0, -1))
            return tir.select(signed < 0, result, compare(a.astype("uint64"), b.astype("uint64")))
        common = np.result_type(a.dtype.numpy, b.dtype.numpy)
        if common == np.float16 and a.dtype == b.dtype:
            return _compare_halves(compare, a, b)
        is_narrow = max(a.dtype.bits, b.dtype.bits) < 64
        if common == np.float64 and is_narrow and target.kind == "opencl":
            return _compare_in_float32(compare, a, b)
        return compare(a.astype(common), b.astype(common))

    return formula


def _compare_in_float32(compare: Callable[[Any, Any], Expr], a: Expr, b: Expr) -> Expr:
    """A float and a 32-bit integer, for a device that may lack float64.

    Rounding the integer keeps the order, unless it makes a tie. Then its low byte is taken apart,
    which leaves two exact floats.
    """
    x, y = a.astype("float32"), b.astype("float32")
    if a.dtype.is_float:
        exact = compare(x - (b >> 8 << 8).astype("float32"), (b & 255).astype("float32"))
    else:
        exact = compare((a & 255).astype("float32"), y - (a >> 8 << 8).astype("float32"))
    return tir.select(x == y, exact, compare(x, y))


def _compare_halves(compare: Callable[[Any, Any], Expr], a: Expr, b: Expr) -> Expr:
    """As signed magnitudes, which needs no conversion and fills a register with twice as many."""
    bits = [tir.reinterpret("int16", x) for x in (a, b)]
    sizes = [x & 0x7FFF for x in bits]
    keys = [tir.select(x < 0, -size, size) for x, size in zip(bits, sizes, strict=True)]
    return tir.select(tir.max(*sizes) > 0x7C00, compare(np.nan, np.nan), compare(*keys))


def _logical(combine: Callable[[Any, Any], Expr]) -> Callable[..., Expr]:
    def is_true(x: Expr) -> Expr:
        return (tir.reinterpret("int16", x) & 0x7FFF if x.dtype.computed_in else x) != 0

    return lambda a, b, target: combine(is_true(a), is_true(b))


def _schedule(out: te.Tensor) -> te.Schedule:
    s = te.create_schedule(out.op)
    # No axis is fused, since that would cost a division for each element.
    s[out].vectorize(s[out].split(out.op.axis[-1], 32, tail="peel")[1])
    return s


def _define(name: str, formula: Callable[..., Expr]) -> il.Operator:
    # Each input is read at the output's index, which broadcasting keeps in bounds.
    @il.defop(name, dtypes=DTYPES, auto_broadcast=True, mixed_dtypes=True, checked=False)
    def elementwise(dtypes: tuple[str, str], ndim: int, target: il.Target) -> tuple[Any, ...]:
        shape = [te.size_var(f"n{axis}") for axis in range(ndim)]
        a, b = (te.placeholder(shape, dtype, x) for dtype, x in zip(dtypes, "ab", strict=True))
        out = te.compute(shape, lambda *index: formula(a(*index), b(*index), target), "out")
        return _schedule(out), [a, b, out]

    return elementwise


FORMULAS = {
    "equal": _comparison(operator.eq),
    "not_equal": _comparison(operator.ne),
    "greater": _comparison(operator.gt),
    "less": _comparison(operator.lt),
    "greater_equal": _comparison(operator.ge),
    "less_equal": _comparison(operator.le),
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
}
OPERATORS = {name: _define(name, formula) for name, formula in FORMULAS.items()}


@il.cached
def build_for_row(name: str, a: Operand, b: Operand, target: il.Target, engine: str) -> il.Kernel:
    """A kernel of `(out, a, b)` with no strides: each input is a row, or else has no axis."""
    n = te.size_var("n")
    inputs = [te.placeholder((n,) if x.varies else (), x.dtype, x.name) for x in (a, b)]

    def element(i: Expr) -> Expr:
        return FORMULAS[name](*(x[i] if x.shape else x() for x in inputs), target)

    out = te.compute((n,), element, "out")
    return il.build(_schedule(out), [out, *inputs], target, name, engine=engine)


@il.cached
def build_for_gpu(name: str, a: Operand, b: Operand, target: il.Target, engine: str) -> il.Kernel:
    formula = functools.partial(FORMULAS[name], target=target)
    return build_elementwise(name, formula, [a, b], target, engine)
