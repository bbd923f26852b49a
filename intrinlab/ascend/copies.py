"""Copies into, out of and within the unified buffer. Global memory is any NumPy array."""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.ascend.memory import BLOCK_BYTES, Tensor, as_dtype, round_up
from intrinlab.ascend.trace import Span
from intrinlab.ascend.unit import Call, Unit


class Copies(Unit):
    """The part of `Core` that moves data."""

    def copy_in(self, array: Any, dtype: Any = None, *, name: str | None = None) -> Tensor:
        """Allocate a tensor called `name` that holds `array`, flattened. `dtype` is for a list.

        >>> ascend.Core().copy_in([1, 2], "int32", name="x")
        <x: int32[2] at byte 0 [1 2]>
        """
        call = Call(self, "copy_in")
        values = il.as_array("array", array, None if dtype is None else as_dtype("dtype", dtype))
        tensor = self.alloc(as_dtype("array's dtype", values.dtype), values.size, name=name)
        call.tensor("dst", tensor)._store(values.ravel())
        call.operands["src"] = _global_span(values)
        call.settings["count"] = values.size
        call.finish()
        return tensor

    def data_copy(self, dst: Any, src: Any, count: int | None = None) -> None:
        """Copy `count` elements, by default all, from `src` to `dst`, in whole 32-byte blocks.

        One of the two may be an array in global memory.

        >>> core, array = ascend.Core(), np.zeros(8, "int32")
        >>> core.data_copy(array, core.copy_in(range(8), "int32"))
        >>> array.tolist()
        [0, 1, 2, 3, 4, 5, 6, 7]
        """
        call = Call(self, "data_copy")
        values = src if isinstance(src, Tensor) else _source_array(call, dst, src).ravel()
        count = _count(call, count, len(values))
        if (nbytes := count * values.dtype.itemsize) % BLOCK_BYTES:
            raise call.refusal(
                f"count must fill whole {BLOCK_BYTES}-byte blocks, but {count} elements are "
                f"{nbytes} bytes: data_copy_pad takes any count"
            )
        if not isinstance(values, Tensor):
            call.tensor("dst", dst, count)._store(values[:count])
            call.operands["src"] = _global_span(values[:count])
        elif isinstance(dst, Tensor):
            target = call.tensor("dst", dst, count, [src.dtype])
            source = call.tensor("src", src, count)
            call.apart("dst", "src")
            target._planes()[:] = source._planes()
        else:
            array, values = _outward(call, dst, src, count)
            array[:] = values
        call.finish()

    def data_copy_pad(self, dst: Any, src: Any, count: int | None = None, padding: Any = 0) -> None:
        """Copy any `count` of elements from `src` to `dst`, of which one is in global memory.

        On the way in, `padding` fills the last 32-byte block. If `src` has two axes, each of its
        first `count` rows is padded like that.

        >>> core = ascend.Core()
        >>> core.data_copy_pad(x := core.alloc("int32", 8), [1, 2, 3], padding=-1)
        >>> x.numpy().tolist()
        [1, 2, 3, -1, -1, -1, -1, -1]
        """
        call = Call(self, "data_copy_pad")
        if isinstance(src, Tensor):
            array, values = _outward(call, dst, src, _count(call, count, len(src)))
            array[:] = values
        else:
            values = _source_array(call, dst, src)
            if values.ndim not in (1, 2):
                raise call.refusal(f"src must have one or two axes, not shape {values.shape}")
            rows = np.atleast_2d(values[: _count(call, count, len(values))])
            width = round_up(rows.shape[1], BLOCK_BYTES // rows.itemsize)
            target = call.tensor("dst", dst, len(rows) * width)
            padded = np.empty((len(rows), width), rows.dtype)
            padded[:, : rows.shape[1]] = rows
            padded[:, rows.shape[1] :] = call.scalar("padding", padding, rows.dtype)
            target._store(padded.ravel())
            call.operands["src"] = _global_span(rows)
        call.finish()

    def atomic_add(self, dst: Any, src: Tensor, count: int | None = None) -> None:
        """Add `count` elements of `src` to the array `dst` in global memory, as SetAtomicAdd does.

        >>> core, total = ascend.Core(), np.int32([10])
        >>> core.atomic_add(total, core.copy_in([5], "int32"))
        >>> total.tolist()
        [15]
        """
        call = Call(self, "atomic_add")
        count = _count(call, count, len(call.tensor("src", src)))
        array, values = _outward(call, dst, src, count)
        with np.errstate(all="ignore"):
            array += values
        call.finish()


def _count(call: Call, count: Any, available: int) -> int:
    return call.integer("count", available if count is None else count, 0, available)


def _source_array(call: Call, dst: Any, src: Any) -> np.ndarray:
    return il.as_array(f"{call.name}: src", src, call.tensor("dst", dst).dtype)


def _outward(call: Call, dst: Any, src: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Check a copy to global memory, and return the elements to write and their new values."""
    if isinstance(dst, Tensor):
        raise il.ArgumentTypeError(f"{call.name}: dst must be an array, since src is a tensor")
    array = il.as_output(f"{call.name}: dst", dst, src.dtype)
    if array.ndim != 1 and not array.flags.c_contiguous:
        raise call.refusal("dst must have one axis, or be contiguous in row-major order")
    if array.size < count:
        raise call.refusal(f"dst must hold at least {count} elements, but has {array.size}")
    array = array.reshape(-1)[:count]
    call.operands = {"dst": _global_span(array)}
    return array, call.tensor("src", src, count)._values()


def _global_span(part: np.ndarray) -> Span:
    whole = part.base if isinstance(part.base, np.ndarray) else part
    start = part.ctypes.data - whole.ctypes.data
    return Span("global", start, start + part.nbytes, id(whole))
