"""The one calling convention: `int32_t il_name(parameters..., sizes...)`, which returns a status.

Arrays are pointers to contiguous, aligned elements, and sizes are int64. Status 0 is success.
"""

from __future__ import annotations

import ctypes
import math
import re
from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.support.limits import MAX_ALLOCATION_BYTES

POLL = "intrinlab.poll"  # what a kernel calls to learn whether it should stop
INTERRUPTED = 2**31 - 1  # the status that it then returns
_LARGEST_STACK_BUFFER = 32 * 1024
_STACK_BYTES = 128 * 1024


def symbol_of(function: tir.Function) -> str:
    """The prefix keeps a kernel named `exp` or `free` from replacing the C library's."""
    return "il_" + re.sub(r"\W", "_", function.name[:200], flags=re.ASCII)


def hook_of(symbol: str) -> str:
    """The global that holds the function which runs a kernel's parallel loops."""
    return f"{symbol}_parallel_for"


def c_type(dtype: tir.DType) -> Any:
    if not dtype.is_data:
        return ctypes.c_void_p if dtype == "handle" else None
    return np.ctypeslib.as_ctypes_type(dtype.numpy)


class Messages(list[str]):
    """What each status from 1 up means."""

    def status_of(self, message: str) -> int:
        if message not in self:
            self.append(message)
        return self.index(message) + 1


class StackBudget:
    """Small buffers of fixed size go on the stack, and all others on the heap."""

    def __init__(self) -> None:
        self._left = _STACK_BYTES

    def take(self, buffer: tir.Buffer) -> int | None:
        """Reserve room for `buffer` and return its bytes, or None if it belongs on the heap."""
        size = byte_count(buffer)[0]
        if not isinstance(size, tir.IntImm) or size.value > min(_LARGEST_STACK_BUFFER, self._left):
            return None
        self._left -= size.value
        return size.value


def byte_count(buffer: tir.Buffer) -> tuple[tir.Expr, tir.Expr]:
    """Return a buffer's size in bytes, and the condition that it has not wrapped around."""
    factors = [tir.max(size, 0) for size in buffer.array_shape]
    item = tir.const(buffer.dtype.bits // 8, "int64")
    estimate = math.prod((x.astype("float64") for x in factors), start=item.astype("float64"))
    return math.prod(factors, start=item), estimate <= MAX_ALLOCATION_BYTES


def out_of_memory(buffer: tir.Buffer) -> str:
    return f"there is not enough memory for {buffer.name}"
