"""Takes arrays as users hold them, and gives them as kernels need them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from intrinlab.errors import ArgumentTypeError, ArgumentValueError

_CACHE_LINE_BYTES = 64


def view_as_array(name: str, value: Any) -> np.ndarray:
    """Return `value` as a NumPy array, sharing its memory if it has any."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise ArgumentTypeError(f"{name} is a masked array: say what the gaps hold with .filled()")
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentTypeError(f"{name} cannot be read as an array: {error}") from None


def is_untyped(value: Any) -> bool:
    """Whether `value` is made of Python's numbers, which have no dtype of their own."""
    return isinstance(value, list | tuple | range | int | float) and not isinstance(
        value, np.generic
    )


def as_array(name: str, value: Any, dtype: Any = None) -> np.ndarray:
    """Return `value` as a contiguous, aligned array in this machine's byte order.

    It is copied only if it has to be. An array must already have `dtype`, if one is given; a list
    is converted if its values fit. Errors call it `name`.
    """
    array = view_as_array(name, value)
    if array.dtype.kind not in "biuf":
        found = f"dtype {array.dtype}" if array.ndim else type(value).__name__
        raise ArgumentTypeError(f"{name} must be an array of real numbers, not of {found}")
    wanted = np.dtype(array.dtype.name if dtype is None else dtype)
    if array.dtype.name != wanted.name:
        if not is_untyped(value):
            raise ArgumentTypeError(
                f"{name} must have dtype {wanted}, not {array.dtype.name}: convert it with astype"
            )
        array = _convert_numbers(name, value, array, wanted)
    return np.require(array, wanted, "CA")


def _convert_numbers(name: str, value: Any, array: np.ndarray, wanted: np.dtype[Any]) -> np.ndarray:
    if wanted.kind == "f":
        with np.errstate(over="ignore"):
            return array.astype(wanted)
    exact = np.array(value, dtype=object)  # NumPy's own guess may round large integers
    low, high = (0, 1) if wanted.kind == "b" else (np.iinfo(wanted).min, np.iinfo(wanted).max)
    for number in exact.flat:
        if not (low <= number <= high and number == int(number)):
            raise ArgumentValueError(f"{name} holds {number}, which does not fit in {wanted}")
    return exact.astype(wanted)


def as_output(name: str, value: Any, dtype: Any) -> np.ndarray:
    """Return a view of `value`'s own memory, which must be writable and hold `dtype`."""
    array, wanted = view_as_array(name, value), np.dtype(dtype)
    if is_untyped(value) or (
        array is not value and array.flags.owndata and not isinstance(value, np.ndarray)
    ):
        raise ArgumentTypeError(
            f"{name} is an output, so it must be an array to write into, not {type(value).__name__}"
        )
    if array.dtype.name != wanted.name:
        raise ArgumentTypeError(f"{name} must have dtype {wanted}, not {array.dtype.name}")
    if not array.flags.writeable:
        raise ArgumentValueError(f"{name} is an output, but the array is read-only")
    if array.size and any(
        n > 1 and step == 0 for n, step in zip(array.shape, array.strides, strict=True)
    ):
        raise ArgumentValueError(f"{name} is an output, but its elements share memory")
    return array


def check_no_overlap(output_name: str, output: np.ndarray, name: str, other: np.ndarray) -> None:
    if np.may_share_memory(output, other) and np.shares_memory(output, other):
        raise ArgumentValueError(
            f"the output {output_name} overlaps {name} in memory: pass a copy of one of them"
        )


def aligned_empty(shape: Any, dtype: Any) -> np.ndarray:
    """Like `np.empty`, starting on a cache line, so that no vector load straddles two."""
    shape, dtype = (tuple(shape) if np.ndim(shape) else (shape,)), np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    block = np.empty(size + _CACHE_LINE_BYTES, np.uint8)
    start = -block.ctypes.data % _CACHE_LINE_BYTES
    return block[start : start + size].view(dtype).reshape(shape)
