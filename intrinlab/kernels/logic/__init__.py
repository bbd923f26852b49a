"""Comparisons and logical operators with NumPy's answers. `operators.py` holds the kernels.

Each `_scalar` form compares with one number, after converting the element to float64.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import tir
from intrinlab.errors import check_number
from intrinlab.kernels.common.arguments import dtype_of
from intrinlab.kernels.common.placement import target_for
from intrinlab.kernels.gpu.elementwise import Operand
from intrinlab.kernels.logic.operators import OPERATORS, build_for_gpu, build_for_row

__all__ = [  # noqa: RUF022
    "equal", "not_equal", "greater", "less", "greater_equal", "less_equal",
    "logical_and", "logical_or", "logical_xor", "logical_not",
    "equal_scalar", "not_equal_scalar", "greater_scalar", "less_scalar", "greater_equal_scalar",
    "less_equal_scalar", "logical_and_scalar", "logical_or_scalar", "logical_xor_scalar",
]  # fmt: skip

Shape = tuple[int, ...]

_RANK = 5  # all that is not one row is brought to this rank, so that one more kernel serves it
_SHORT_ROW, _LONG_ROW = 128, 2048
_NUMBERS = frozenset([int, float])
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
    return tuple(shape), list(zip(*merged, strict=True))


def _typed(name: str, value: Any, other: Any, is_logical: bool) -> Any:
    """A Python number takes the other operand's dtype where NumPy would give it that."""
    if type(value) not in _NUMBERS:
        return value
    if is_logical:
        return np.array(bool(value))
    dtype = np.dtype(type(other)) if type(other) in _NUMBERS else other.dtype
    return _beside(name, value, dtype)


@functools.lru_cache(256, typed=True)
def _beside(name: str, value: float, dtype: Any) -> np.ndarray:
    is_float = dtype_of(dtype).is_float
    if type(value) is int and not is_float:
        for fit in [dtype if dtype.kind in "iu" else np.int64, np.int64, np.uint64]:
            if np.iinfo(fit).min <= value <= np.iinfo(fit).max:
                return np.array(value, fit)
        return np.array(math.inf if value > 0 else -math.inf)  # beyond every integer dtype
    with np.errstate(over="ignore"):
        return np.array(_as_float(name, value), dtype if is_float else np.float64)


def _as_float(name: str, value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        raise il.ArgumentValueError(f"{name} is too large for a float") from None


class _NumberForm(NamedTuple):
    dtype: Any
    shape: Shape = ()
    target: None = None


class _Number:
    """One value on the host, which a GPU's kernel can take beside a device array."""

    def __init__(self, array: np.ndarray) -> None:
        self.form = _NumberForm(array.dtype)
        self.item = array.item


def _convert(a: Any, b: Any, name: str, *options: Any) -> dict[str, Any]:
    x = a if type(a) in _NUMBERS else il.as_array("a", a, keep_device=True)
    y = b if type(b) in _NUMBERS else il.as_array("b", b, keep_device=True)
    typed = {"a": _typed("a", x, y, "logical" in name), "b": _typed("b", y, x, "logical" in name)}
    if il.DeviceArray not in (type(x), type(y)):
        return typed
    return {
        key: _Number(array) if type(array) is np.ndarray and not array.ndim else array
        for key, array in typed.items()
    }


def _prepare(a: Any, b: Any, name: str, target: Any, engine: str) -> tuple[Any, ...]:
    shape, shapes = _coalesce(a.shape, b.shape)
    target = target_for(a.target or b.target, target, engine)
    if target.is_gpu:
        return np.bool_, shape, _run_on_gpu(a, b, shapes, name, target, engine)
    if len(shapes[0]) == 1:
        return np.bool_, shape, _run_on_row(a, b, shape, name, target, engine)
    return np.bool_, shape, _run_with_strides(a, b, shapes, name, target, engine)


def _run_on_row(
    a: Any, b: Any, shape: Shape, name: str, target: il.Target, engine: str
) -> Callable[..., None]:
    size = math.prod(shape)
    a_shape, b_shape = ((size,) if math.prod(x.shape) == size else () for x in (a, b))
    left = Operand("a", dtype_of(a.dtype), (True,) * len(a_shape))
    right = Operand("b", dtype_of(b.dtype), (True,) * len(b_shape))
    kernel = build_for_row(name, left, right, target, engine)
    if (a.shape, b.shape) == (a_shape, b_shape):
        return kernel.__call__  # Python enters a bound method sooner than an object
    return lambda out, a, b: kernel(out.ravel(), a.reshape(a_shape), b.reshape(b_shape))


def _run_with_strides(
    a: Any, b: Any, shapes: list[Shape], name: str, target: il.Target, engine: str
) -> Callable[..., None]:
    a_shape, b_shape, out_shape = ((1,) * (_RANK - len(x)) + x for x in shapes)
    kernel = OPERATORS[name].specialize([a.dtype, b.dtype], len(out_shape), target, engine)
    strides = *_strides(a_shape), *_strides(b_shape)

    def on_arrays(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
        kernel(a.ravel(), b.ravel(), *strides, out.reshape(out_shape))

    def on_short_rows(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
        parts = a.reshape(a_shape), b.reshape(b_shape), out.reshape(out_shape)
        for x, y, z in _with_long_rows(*parts):
            OPERATORS[name](x, y, out=z, target=target, engine=engine)

    is_short = out_shape[-1] < _SHORT_ROW and math.prod(out_shape) >= _LONG_ROW
    return on_short_rows if is_short else on_arrays


def _strides(shape: Shape) -> list[int]:
    return [0 if size == 1 else math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape)]


def _run_on_gpu(
    a: Any, b: Any, shapes: list[Shape], name: str, target: il.Target, engine: str
) -> Callable[..., None]:
    a_sizes, b_sizes, sizes = shapes

    def operand(key: str, form: Any, own_sizes: Shape) -> Operand:
        dtype = dtype_of(form.dtype)
        if form.shape or form.target:
            return Operand(key, dtype, tuple(map(operator.eq, own_sizes, sizes)))
        return Operand(key, dtype.computed_in or dtype)  # no 16-bit float is passed by value

    left, right = operand("a", a, a_sizes), operand("b", b, b_sizes)
    narrows = not right.varies and b.dtype == np.float64 and a.dtype.itemsize < 8

    def run(out: Any, a: Any, b: Any) -> None:
        chosen, second = name, right
        if narrows:
            chosen, b = _without_float64(name, dtype_of(a.dtype), b.item())
            second = Operand("b", dtype_of(b.dtype))
        x, y = (v.ravel() if each.varies else v.item() for v, each in ((a, left), (b, second)))
        build_for_gpu(chosen, left, second, target, engine)(x, y, out.ravel(), *sizes[1:])

    return run


_apply = il.prepared(_convert, _prepare)


def _without_float64(name: str, dtype: tir.DType, value: float) -> tuple[str, np.ndarray]:
    """A GPU lacks float64, or is slow at it: an operator and a number with the same answers."""
    if "logical" in name:
        return name, np.array(bool(value))
    if not dtype.is_float and abs(value) <= 2**32:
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


def _between_arrays(name: str) -> Callable[..., Any]:
    def function(
        a: Any, b: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
    ) -> Any:
        if type(b) in _NUMBERS and type(a) is np.ndarray:  # as an array, it can be a repeat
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
) -> Any:
    """What `np.logical_not(a)` gives: bools in the shape of `a`, an array of any real dtype.

    The result goes to `out` if that is given. `target` and `engine` are as for `il.build`.

    >>> kernels.logic.logical_not([0.0, 2.0, np.nan]).tolist()
    [True, False, False]
    """
    return _apply((out, a, _TRUE), "logical_xor", target, engine)


def _with_scalar(name: str) -> Callable[..., Any]:
    def function(
        a: Any,
        value: float,
        *,
        out: Any = None,
        target: str | il.Target = "native",
        engine: str = "auto",
    ) -> Any:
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
