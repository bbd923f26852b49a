"""Lets bfloat16, which NumPy knows only through ml_dtypes, pass for a float like its own."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from intrinlab.support.extras import require


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """`np.dtype(dtype)`, which also takes the name "bfloat16"."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        return np.dtype(require("ml_dtypes", "bfloat16").bfloat16)
    return np.dtype(dtype)


def kind_of(dtype: np.dtype[Any]) -> str:
    """`dtype.kind`, but "f" for bfloat16 too."""
    return "f" if dtype.type.__name__ == "bfloat16" else dtype.kind


def float_info(dtype: np.dtype[Any]) -> Any:
    return np.finfo(dtype) if dtype.kind == "f" else require("ml_dtypes", "bfloat16").finfo(dtype)


def is_real(value: Any) -> bool:
    """Whether it is one of Python's or NumPy's real numbers or bools."""
    if isinstance(value, np.generic):
        return kind_of(value.dtype) in "biuf"
    return isinstance(value, numbers.Real)
