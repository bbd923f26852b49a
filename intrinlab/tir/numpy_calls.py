"""Says what to write in place of a NumPy function, which cannot work on a formula's values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError

# `np.int32(2) * expr` reaches us as one of these.
_OPERATORS = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "power": operator.pow,
    "divide": operator.truediv, "floor_divide": operator.floordiv, "remainder": operator.mod,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
    "left_shift": operator.lshift, "right_shift": operator.rshift, "equal": operator.eq,
    "not_equal": operator.ne, "less": operator.lt, "less_equal": operator.le,
    "greater": operator.gt, "greater_equal": operator.ge,
}  # fmt: skip
_SPELLINGS = {
    "minimum": "tir.min(a, b)", "maximum": "tir.max(a, b)", "absolute": "abs(x)", "fabs": "abs(x)",
    "where": "tir.if_then_else(condition, a, b)", "clip": "tir.min(tir.max(x, low), high)",
    "logical_and": "tir.all(a, b)", "logical_or": "tir.any(a, b)", "logical_not": "x == 0",
    "sum": "te.sum(x, axis=k)", "max": "te.max(x, axis=k)", "min": "te.min(x, axis=k)",
    "mean": "te.sum(x, axis=k), and divide in a second te.compute", "dot": "te.sum(a * b, axis=k)",
    "round": "tir.round(x)", "rint": "tir.round(x)", "bitwise_count": "tir.popcount(x)",
    "square": "x * x", "negative": "-x", "invert": "~x",
    "arcsin": "tir.asin(x)", "arccos": "tir.acos(x)", "arctan": "tir.atan(x)",
}  # fmt: skip


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...]) -> Any:
    name = ufunc.__name__
    if name not in _OPERATORS or method != "__call__":
        raise _refusal(name)
    a, b = (x[()] if isinstance(x, np.ndarray) else x for x in inputs)
    if not isinstance(a, tir.Expr):
        a, b = tir.operators.unify(a, b)
    return _OPERATORS[name](a, b)


def call_function(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if function.__name__ in _SPELLINGS:
        raise _refusal(function.__name__)
    plain: Callable[..., Any] = getattr(function, "__wrapped__", function)
    return plain(*args, **options)


def _refusal(name: str) -> ArgumentTypeError:
    ours = _SPELLINGS.get(name, f"tir.{name}(x)" if name in tir.__all__ else None)
    advice = f"write {ours}" if ours else "write it with operators and the functions of te and tir"
    return ArgumentTypeError(
        f"np.{name} works on arrays, and a formula has no values until the kernel runs: {advice}"
    )
