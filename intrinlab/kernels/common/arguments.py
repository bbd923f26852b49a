"""Checks of the arguments that several kernels take."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import tir
from intrinlab.errors import check_choice

dtype_of = functools.cache(tir.as_dtype)  # NumPy takes microseconds to name a dtype


def checked_target(target: Any, engine: Any) -> il.Target:
    """Check both, so that they are fit for a cache's key."""
    check_choice("engine", engine, il.ENGINES)
    return il.Target(target)


def as_floats(name: str, value: Any) -> Any:
    """Return floats of any width, wherever they are. A list of integers becomes float64."""
    array = il.as_array(name, value, keep_device=True)
    if dtype_of(array.dtype).is_float:
        return array
    if isinstance(value, list | tuple):
        return array.astype(np.float64)
    raise il.ArgumentTypeError(
        f"{name} must have dtype float16, bfloat16, float32 or float64, not {array.dtype}"
    )
