"""The constants and functions whose values in TVM differ from ours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from intrinlab import te, tir
from intrinlab.support.floats import float_info


def const(value: Any, dtype: Any = None) -> tir.Expr:
    return tir.const(value, "bool" if dtype in ("int1", "uint1") else dtype)


def convert(value: Any) -> Any:
    """Make expressions of the numbers in `value`."""
    if isinstance(value, list | tuple):
        return [convert(item) for item in value]
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    return tir.const(value) if isinstance(value, int | float | np.generic) else value


def min_value(dtype: Any) -> tir.Expr:
    kind = tir.as_dtype(dtype)
    return tir.const(float_info(kind.numpy).min, kind) if kind.is_float else te.min_value(kind)


def max_value(dtype: Any) -> tir.Expr:
    kind = tir.as_dtype(dtype)
    return tir.const(float_info(kind.numpy).max, kind) if kind.is_float else te.max_value(kind)


def _round_away_from_zero(x: tir.Expr) -> tir.Expr:
    whole = tir.trunc(x)  # adding a half first would round 0.49999997 up
    return tir.select(abs(x - whole) >= 0.5, tir.select(x < 0, whole - 1, whole + 1), whole)


def _keeping_integers(function: Callable[[Any], tir.Expr]) -> Callable[[Any], tir.Expr]:
    return lambda x: function(convert(x)) if convert(x).dtype.is_float else convert(x)


VALUES = {
    "const": const,
    "min_value": min_value,
    "max_value": max_value,
    "min": te.comm_reducer(tir.min, max_value, "min"),
    "max": te.comm_reducer(tir.max, min_value, "max"),
    "round": _keeping_integers(_round_away_from_zero),
    "nearbyint": _keeping_integers(tir.round),
    **{name: _keeping_integers(getattr(tir, name)) for name in ("floor", "ceil", "trunc")},
    "exp10": lambda x: tir.power(10, x),
    "clz": lambda x: tir.count_leading_zeros(x).astype("int32"),
}
