"""Working memory that a thread keeps between calls, since new pages cost as much as a sort."""

from __future__ import annotations

import math
import threading

import numpy as np

import intrinlab as il

_MOST_BYTES_KEPT = 2**26
_kept = threading.local()


def scratch(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Return an array that holds anything, and is this thread's until it asks again."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = getattr(_kept, "block", None)
    if block is None or len(block) < size:
        block = il.aligned_empty(size, np.uint8)
        if size <= _MOST_BYTES_KEPT:
            _kept.block = block
    return np.ndarray(shape, dtype, block)
