"""Finds the first place where a result is wrong."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_type
from intrinlab.support.floats import float_info, kind_of


def arrays_in(name: str, result: Any) -> list[np.ndarray]:
    """The arrays in a result, which is one array or a tuple or list of them, uncopied."""
    several = isinstance(result, tuple | list) and any(getattr(x, "ndim", 0) for x in result)
    try:
        arrays = [np.asarray(part) for part in (result if several else [result])]
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentTypeError(f"{name} must be an array of real numbers: {error}") from None
    for array in arrays:
        if kind_of(array.dtype) not in "biuf":
            raise ArgumentTypeError(f"{name} must be an array of real numbers, not {array.dtype}")
    return arrays


def check_tolerance(tolerance: Any) -> None:
    check_type("tolerance", tolerance, numbers.Real | None, "a number")
    if tolerance is not None and not tolerance >= 0:
        raise ArgumentValueError(f"tolerance must be zero or more, not {tolerance}")


def unwritten(expected: np.ndarray) -> np.ndarray:
    """What to fill an output with, so that every element that nobody writes is wrong."""
    if kind_of(expected.dtype) == "f":
        return np.where(np.isnan(expected), 0, np.nan).astype(expected.dtype)
    return np.asarray(~expected)


def first_difference(
    got: list[np.ndarray],
    expected: list[np.ndarray],
    tolerance: float | None,
    show: Callable[[Any], str] = str,
    explain: Callable[[Any], str] | None = None,
) -> str | None:
    """Describe the first wrong element, or return None if there is none."""
    if len(got) != len(expected):
        return f"it has {len(got)} arrays, expected {len(expected)}"
    for position, (actual, wanted) in enumerate(zip(got, expected, strict=True)):
        which = f"in array {position}, " if len(got) > 1 else ""
        if actual.shape != wanted.shape:
            return f"{which}the shape is {actual.shape}, expected {wanted.shape}"
        wrong = ~_agree(actual, wanted, tolerance)
        if wrong.any():
            index = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
            place = f"index {list(index)}" if index else "the value"
            text = (
                f"{which}{place} is {show(actual[index])}, expected {show(wanted[index])} "
                f"({wrong.sum():,} of {wrong.size:,} wrong)"
            )
            if explain is not None:
                text += f"\n{explain(index[0] if len(index) == 1 else index)}"
            return text
    return None


def _agree(got: np.ndarray, expected: np.ndarray, tolerance: float | None) -> np.ndarray:
    if kind_of(got.dtype) != "f" or kind_of(expected.dtype) != "f":
        return np.asarray(got == expected)
    if tolerance is None:  # half of the digits of the narrower type
        tolerance = max(float(float_info(array.dtype).eps) for array in (got, expected)) ** 0.5
    # A sum that cancels to nearly zero keeps the rounding error of a typical element.
    sizes = np.abs(expected[np.isfinite(expected)], dtype=np.float64)
    typical = np.median(sizes) if sizes.size else 0.0
    return np.asarray(np.isclose(got, expected, tolerance, tolerance * typical, equal_nan=True))
