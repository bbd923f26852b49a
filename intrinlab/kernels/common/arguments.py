"""Checks of the arguments that several kernels take."""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_choice

FLOAT_NAMES = {"e": "float16", "f": "float32", "d": "float64"}  # `dtype.name` takes microseconds


def checked_target(target: Any, engine: Any) -> il.Target:
    """Check both, so that they are fit for a cache's key."""
    check_choice("engine", engine, il.ENGINES)
    return il.Target(target)


def as_floats(name: str, value: Any) -> np.ndarray:
    """Return an array of floats of any width. A list of integers becomes float64."""
    array = il.as_array(name, value)
    if array.dtype.char in FLOAT_NAMES:
        return array
    if isinstance(value, list | tuple) and array.dtype.kind != "f":
        return array.astype(np.float64)
    raise il.ArgumentTypeError(
        f"{name} must have dtype float16, float32 or float64, not {array.dtype}"
    )
