"""Where a kernel's result goes: a new array, or the caller's `out`."""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il


class Result:
    """Write to `buffer`, which can be reshaped without a copy, and then return `finish()`."""

    def __init__(self, out: Any, dtype: Any, shape: tuple[int, ...], **inputs: Any) -> None:
        self._out = None if out is None else il.as_output("out", out, dtype, shape, **inputs)
        if self._out is not None and self._out.flags.c_contiguous:
            self.buffer, self._out = self._out, None
        else:
            self.buffer = np.empty(shape, dtype)

    def finish(self) -> np.ndarray:
        if self._out is None:
            return self.buffer
        self._out[...] = self.buffer
        return self._out


def map_elements(
    kernel: il.Kernel, x: Any, values: np.ndarray, out: Any, dtype: Any, *settings: Any
) -> np.ndarray:
    """Run `kernel(x, out, *settings)` on flat arrays. `values` is what `as_array` made of `x`."""
    is_plain = type(out) is np.ndarray and out.shape == values.shape and out.flags.c_contiguous
    if is_plain and values is x and values.size:
        kernel(values.ravel(), out.ravel(), *settings)  # which checks the rest sooner than we can
        return out
    result = Result(out, dtype, values.shape, x=x)
    if values.size:
        kernel(values.ravel(), result.buffer.ravel(), *settings)
    return result.finish()
