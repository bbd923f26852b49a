"""Comparisons and logical operators with NumPy's answers. `operators.py` holds the kernels.

Each `_scalar` form compares with one number, after converting the element to float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_number
from intrinlab.kernels.logic.operators import OPERATORS

__all__ = [  # noqa: RUF022
    "equal", "not_equal", "greater", "less", "greater_equal", "less_equal",
    "logical_and", "logical_or", "logical_xor", "logical_not",
    "equal_scalar", "not_equal_scalar", "greater_scalar", "less_scalar", "greater_equal_scalar",
    "less_equal_scalar", "logical_and_scalar", "logical_or_scalar", "logical_xor_scalar",
]  # fmt: skip

Shape = tuple[int, ...]

_RANK = 5  # every shape is brought to this rank if it can be, so that one kernel serves all
_SHORT_ROW, _LONG_ROW = 128, 2048
_TRUE = np.array(True)


def _coalesce(a: Shape, b: Shape) -> tuple[Shape, list[Shape]]:
    """Return the result's shape, and those of a, b and the result with as few axes as can be.

    Neighbouring axes are one if the same operands are broadcast along both.
    """
    shape = []
    merged = [(1, 1, 1)]
    for x, y in zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True):
        if x != y and 1 not in (x, y):
            raise il.ArgumentValueError(
                f"a of shape {a} and b of shape {b} cannot be broadcast together"
            )
        shape.append(z := y if x == 1 else x)
        last_x, last_y, last_z = merged[-1]
        if 1 in (z, last_z) or (x == 1, y == 1) == (last_x == 1, last_y == 1):
            merged[-1] = last_x * x, last_y * y, last_z * z
        else:
            merged.append((x, y, z))
    return tuple(shape), list(zip(*[(1, 1, 1)] * (_RANK - len(merged)), *merged, strict=True))


def _typed(name: str, value: Any, other: Any, is_logical: bool) -> np.ndarray:
    """A Python number takes the other operand's dtype where NumPy would give it that."""
    if type(value) is np.ndarray:
        return value
    if is_logical:
        return np.array(bool(value))
    dtype: Any = getattr(other, "dtype", np.dtype(float))
    if type(value) is int and (dtype.kind != "f" or type(other) is int):
        for fit in [dtype if dtype.kind in "iu" else np.int64, np.int64, np.uint64]:
            if np.iinfo(fit).min <= value <= np.iinfo(fit).max:
                return np.array(value, fit)
        return np.array(math.inf if value > 0 else -math.inf)  # beyond every integer dtype
    with np.errstate(over="ignore"):
        return np.array(_as_float(name, value), dtype if dtype.kind == "f" else np.float64)


def _as_float(name: str, value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        raise il.ArgumentValueError(f"{name} is too large for a float") from None


def _convert(a: Any, b: Any, name: str, *options: Any) -> dict[str, np.ndarray]:
    x = a if type(a) in (int, float) else il.as_array("a", a)
    y = b if type(b) in (int, float) else il.as_array("b", b)
    return {"a": _typed("a", x, y, "logical" in name), "b": _typed("b", y, x, "logical" in name)}


def _prepare(a: Any, b: Any, name: str, target: Any, engine: str) -> tuple[Any, ...]:
    shape, (a_shape, b_shape, out_shape) = _coalesce(a.shape, b.shape)
    is_number = b.shape == () and b.dtype == np.float64
    narrows = is_number and a.dtype.itemsize < 8 and il.Target(target).kind == "opencl"

    def run(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
        operator, b = _without_float64(name, a.dtype, b.item()) if narrows else (name, b)
        parts = a.reshape(a_shape), b.reshape(b_shape), out.reshape(out_shape)
        is_short = out_shape[-1] < _SHORT_ROW and out.size >= _LONG_ROW
        for x, y, z in _with_long_rows(*parts) if is_short else [parts]:
            OPERATORS[operator](x, y, out=z, target=target, engine=engine)

    return np.bool_, shape, run


_apply = il.prepared(_convert, _prepare)


def _without_float64(name: str, dtype: Any, value: float) -> tuple[str, np.ndarray]:
    """For a device that may lack float64: an operator and a number that give the same answers."""
    if "logical" in name:
        return name, np.array(bool(value))
    if dtype.kind != "f" and abs(value) <= 2**32:
        nearest = np.array(round(value), np.int64)
    else:
        nearest = il.as_array("value", value, np.float32)
    if nearest.item() == value:
        return name, nearest
    # No element equals `value`, and none lies between it and `nearest`.
    if name.startswith("less"):
        return "less_equal" if nearest.item() < value else "less", nearest
    if name.startswith("greater"):
        return "greater" if nearest.item() < value else "greater_equal", nearest
    return name, np.array(np.nan, np.float32)


def _with_long_rows(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> list[Any]:
    """Against one short row, take many rows as one and repeat that row. Some are left over."""
    rows, length = z.shape[-2:]
    is_one_row = [v.size == length == v.shape[-1] for v in (x, y, z)]
    is_one_matrix = rows * length == z.size in (x.size, y.size)
    if not (is_one_matrix and any(is_one_row)):
        return [(x, y, z)]
    times = max(1, _LONG_ROW // length // 32) * 32
    cut = rows // times * times
    long = (*z.shape[:-2], rows // times, times * length)
    halves = [
        (np.tile(v, times), v) if repeats else (v[..., :cut, :].reshape(long), v[..., cut:, :])
        for v, repeats in zip((x, y, z), is_one_row, strict=True)
    ]
    return list(zip(*halves, strict=True))


def _between_arrays(name: str) -> Callable[..., np.ndarray]:
    def function(
        a: Any, b: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
    ) -> np.ndarray:
        if type(a) is np.ndarray and type(b) in (int, float):  # as an array, it can be a repeat
            b = _typed("b", b, a, "logical" in name)
        return _apply((out, a, b), name, target, engine)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"""What `np.{name}(a, b)` gives: bools, in the shape that both broadcast to.

    `a` and `b` are arrays of any real dtypes, or numbers. The result goes to `out` if that is
    given. `target` and `engine` are as for `il.build`.

    >>> kernels.logic.{name}([0.0, 1.0, 2.0], 1.0).tolist()
    {getattr(np, name)([0.0, 1.0, 2.0], 1.0).tolist()}
    """
    return function


def logical_not(
    a: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
) -> np.ndarray:
    """What `np.logical_not(a)` gives: bools in the shape of `a`, an array of any real dtype.

    The result goes to `out` if that is given. `target` and `engine` are as for `il.build`.

    >>> kernels.logic.logical_not([0.0, 2.0, np.nan]).tolist()
    [True, False, False]
    """
    return _apply((out, a, _TRUE), "logical_xor", target, engine)


def _with_scalar(name: str) -> Callable[..., np.ndarray]:
    def function(
        a: Any,
        value: float,
        *,
        out: Any = None,
        target: str | il.Target = "native",
        engine: str = "auto",
    ) -> np.ndarray:
        value = check_number("value", value)
        number = np.array(_as_float("value", value))  # every dtype meets float64 in float64
        return _apply((out, a, number), name, target, engine)

    function.__name__ = function.__qualname__ = f"{name}_scalar"
    function.__doc__ = f"""What `np.{name}(a.astype(np.float64), value)` gives, as bools.

    `a` is an array of any real dtype, and `value` one number. The result has the shape of `a`, and
    goes to `out` if that is given. `target` and `engine` are as for `il.build`.

    >>> kernels.logic.{name}_scalar([0.0, 1.0, 2.0], 1).tolist()
    {getattr(np, name)([0.0, 1.0, 2.0], 1).tolist()}
    """
    return function


equal, not_equal = map(_between_arrays, ["equal", "not_equal"])
greater, greater_equal = map(_between_arrays, ["greater", "greater_equal"])
less, less_equal = map(_between_arrays, ["less", "less_equal"])
logical_and, logical_or = map(_between_arrays, ["logical_and", "logical_or"])
logical_xor = _between_arrays("logical_xor")

equal_scalar, not_equal_scalar = map(_with_scalar, ["equal", "not_equal"])
greater_scalar, greater_equal_scalar = map(_with_scalar, ["greater", "greater_equal"])
less_scalar, less_equal_scalar = map(_with_scalar, ["less", "less_equal"])
logical_and_scalar, logical_or_scalar = map(_with_scalar, ["logical_and", "logical_or"])
logical_xor_scalar = _with_scalar("logical_xor")
