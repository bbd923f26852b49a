"""Vector arithmetic, in the vendor's form that takes a count of elements and no mask."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.ascend.memory import Tensor
from intrinlab.ascend.unit import Call, Unit
from intrinlab.errors import check_choice, check_integer

_FLOATS = tuple(map(np.dtype, ("float16", "float32", "float64")))
_NUMBERS = (*_FLOATS, np.dtype("int16"), np.dtype("int32"))
_BIT_MASK = (np.dtype("uint8"),)
_COMPARISONS = {
    "lt": np.less, "le": np.less_equal, "eq": np.equal,
    "gt": np.greater, "ge": np.greater_equal, "ne": np.not_equal,
}  # fmt: skip


class Arithmetic(Unit):
    """The part of `Core` that computes. Where `count` is left out, it is the length of `dst`."""

    def duplicate(self, dst: Tensor, value: Any, count: int | None = None) -> None:
        """Fill `count` elements of `dst`, by default all, with `value`.

        >>> core = ascend.Core()
        >>> core.duplicate(x := core.alloc("int32", 2), 7)
        >>> x.numpy().tolist()
        [7, 7]
        """
        call = Call(self, "duplicate")
        dst = _counted(call, "dst", dst, count)
        dst._store(call.scalar("value", value, dst.dtype))
        call.finish()

    def add(self, dst: Tensor, src0: Tensor, src1: Tensor, count: int | None = None) -> None:
        """`dst = src0 + src1`, for `count` elements, by default all of `dst`.

        >>> core = ascend.Core()
        >>> core.add(x := core.copy_in([6.0, 3.0]), x, x)
        >>> x.numpy().tolist()
        [12.0, 6.0]
        """
        _elementwise(Call(self, "add"), np.add, dst, src0, src1, count)

    def sub(self, dst: Tensor, src0: Tensor, src1: Tensor, count: int | None = None) -> None:
        """`dst = src0 - src1`, for `count` elements, as in `add`."""
        _elementwise(Call(self, "sub"), np.subtract, dst, src0, src1, count)

    def mul(self, dst: Tensor, src0: Tensor, src1: Tensor, count: int | None = None) -> None:
        """`dst = src0 * src1`, for `count` elements, as in `add`."""
        _elementwise(Call(self, "mul"), np.multiply, dst, src0, src1, count)

    def div(self, dst: Tensor, src0: Tensor, src1: Tensor, count: int | None = None) -> None:
        """`dst = src0 / src1`, for `count` floats, as in `add`."""
        _elementwise(Call(self, "div"), np.divide, dst, src0, src1, count)

    def adds(self, dst: Tensor, src0: Tensor, value: Any, count: int | None = None) -> None:
        """`dst = src0 + value`, for `count` elements and one number.

        >>> core = ascend.Core()
        >>> core.adds(x := core.copy_in([6.0, 3.0]), x, 1)
        >>> x.numpy().tolist()
        [7.0, 4.0]
        """
        _elementwise(Call(self, "adds"), np.add, dst, src0, value, count)

    def muls(self, dst: Tensor, src0: Tensor, value: Any, count: int | None = None) -> None:
        """`dst = src0 * value`, for `count` elements and one number, as in `adds`."""
        _elementwise(Call(self, "muls"), np.multiply, dst, src0, value, count)

    def compare(
        self, dst: Tensor, src0: Tensor, src1: Tensor, mode: str, count: int | None = None
    ) -> None:
        """Set a bit of the uint8 tensor `dst` for each of `count` elements, lowest bit first.

        `mode` compares `src0` with `src1`, and is "lt", "le", "eq", "ne", "ge" or "gt".

        >>> core = ascend.Core()
        >>> a, b = core.copy_in([1.0, 5.0, 2.0]), core.copy_in([3.0, 3.0, 3.0])
        >>> core.compare(bits := core.alloc("uint8", 1), a, b, "lt")
        >>> bin(bits.get_value(0))
        '0b101'
        """
        _compare(Call(self, "compare"), dst, src0, src1, mode, count)

    def compare_scalar(
        self, dst: Tensor, src0: Tensor, value: Any, mode: str, count: int | None = None
    ) -> None:
        """As `compare(dst, src0, src1, mode, count)`, with the one number `value` for `src1`."""
        _compare(Call(self, "compare_scalar"), dst, src0, value, mode, count)

    def select(
        self, dst: Tensor, mask: Tensor, src0: Any, src1: Any, count: int | None = None
    ) -> None:
        """Fill `count` elements of `dst` from `src0` where `mask` has a bit set, and else `src1`.

        Each source is a tensor or a number.

        >>> core = ascend.Core()
        >>> core.select(x := core.alloc("int32", 3), core.copy_in([0b101], "uint8"), 7, 0)
        >>> x.numpy().tolist()
        [7, 0, 7]
        """
        call = Call(self, "select")
        dst = _counted(call, "dst", dst, count, _NUMBERS)
        mask = call.tensor("mask", mask, -(-len(dst) // 8), _BIT_MASK)
        first, first_written = _read(call, "src0", src0, dst, isinstance(src0, Tensor))
        second, second_written = _read(call, "src1", src1, dst, isinstance(src1, Tensor))
        call.apart("dst", "mask")
        call.apart("dst", "src0", "src1", in_place=True)
        bits = np.unpackbits(mask._planes(), axis=1, count=len(dst), bitorder="little")
        is_set, is_known = bits.view(bool)
        written = is_known & (is_set & first_written | ~is_set & second_written)
        dst._store(np.where(is_set, first, second), written)
        call.finish()

    def cast(self, dst: Tensor, src: Tensor, count: int | None = None) -> None:
        """Convert `count` elements of `src` to the dtype of `dst`: the nearest value, ties to even.

        Integers saturate, and NaN gives 0.

        >>> core = ascend.Core()
        >>> core.cast(x := core.alloc("int8", 2), core.copy_in([2.5, 300]))
        >>> x.numpy().tolist()
        [2, 127]
        """
        call = Call(self, "cast")
        dtypes = (*_NUMBERS, np.dtype("int8"), np.dtype("uint8"))
        dst = _counted(call, "dst", dst, count, dtypes)
        src = call.tensor("src", src, len(dst), dtypes)
        call.apart("dst", "src", in_place=dst.nbytes == src.nbytes)
        values = src._values()
        with np.errstate(all="ignore"):
            if dst.dtype.kind != "f":
                limits = np.iinfo(dst.dtype)
                values = np.nan_to_num(np.rint(values.astype(float))).clip(limits.min, limits.max)
            dst._store(values.astype(dst.dtype), src._written())
        call.finish()

    def broadcast(
        self, dst: Tensor, src: Tensor, dst_shape: tuple[int, int], src_shape: tuple[int, int]
    ) -> None:
        """Repeat `src`, a row, a column or one element of `src_shape`, to fill `dst` of
        `dst_shape`.

        >>> core = ascend.Core()
        >>> column = core.copy_in([1, 2], "int32")
        >>> core.broadcast(x := core.alloc("int32", 4), column, (2, 2), (2, 1))
        >>> x.numpy().tolist()
        [1, 1, 2, 2]
        """
        call = Call(self, "broadcast")
        big, small = _shape(call, "dst_shape", dst_shape), _shape(call, "src_shape", src_shape)
        if any(size not in (1, wanted) for size, wanted in zip(small, big, strict=True)):
            raise call.refusal(
                f"each axis of src_shape {small} must be 1, or as in dst_shape {big}"
            )
        dst = call.tensor("dst", dst, math.prod(big))
        src = call.tensor("src", src, math.prod(small), [dst.dtype])
        call.apart("dst", "src")
        dst._planes().reshape(2, *big)[:] = src._planes().reshape(2, *small)
        call.finish()

    def sum(self, dst: Tensor, src: Tensor, shape: tuple[int, int], axis: int = 1) -> None:
        """Add up `axis` of `src`, a matrix of `shape`, first element first, in the dtype of `dst`.

        >>> core = ascend.Core()
        >>> core.sum(x := core.alloc("float32", 2), core.copy_in([1.0, 2, 3, 4]), (2, 2))
        >>> x.numpy().tolist()
        [3.0, 7.0]
        """
        call = Call(self, "sum")
        shape = _shape(call, "shape", shape)
        axis = call.integer("axis", axis, 0, 1)
        dst = call.tensor("dst", dst, shape[1 - axis], _FLOATS)
        src = call.tensor("src", src, math.prod(shape), _FLOATS)
        call.apart("dst", "src")
        with np.errstate(all="ignore"):  # np.sum would add in an order of its own
            running = src._values().reshape(shape).cumsum(axis, dst.dtype)
        written = src._written()
        dst._store(running.take(-1, axis), written.all() or written.reshape(shape).all(axis))
        call.finish()

    def reduce_max(self, dst: Tensor, src: Tensor, count: int | None = None) -> None:
        """Put the greatest of the first `count` elements of `src` in the first of `dst`.

        >>> core = ascend.Core()
        >>> core.reduce_max(x := core.copy_in([1.0, 5, 3]), x)
        >>> float(x.get_value(0))
        5.0
        """
        call = Call(self, "reduce_max")
        dst = call.tensor("dst", dst, 1, _NUMBERS)
        src = _counted(call, "src", src, count, [dst.dtype], least=1)
        call.apart("dst", "src", in_place=True)
        dst._store(src._values().max(), src._written().all())
        call.finish()


def _counted(
    call: Call, name: str, tensor: Any, count: Any, dtypes: Any = (), least: int = 0
) -> Tensor:
    count = len(call.tensor(name, tensor)) if count is None else count
    return call.tensor(name, tensor, call.integer("count", count, least, 2**32 - 1), dtypes)


def _shape(call: Call, name: str, shape: Any) -> tuple[int, int]:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise il.ArgumentTypeError(f"{call.name}: {name} must be (rows, columns), not {shape!r}")
    rows, columns = (check_integer(f"{call.name}: {name}", size, 1, 2**32 - 1) for size in shape)
    call.settings[name] = rows, columns
    return rows, columns


def _read(call: Call, name: str, source: Any, like: Tensor, is_tensor: bool) -> tuple[Any, Any]:
    """The values of an operand with the dtype and length of `like`, and which were written."""
    if not is_tensor:
        return call.scalar(name, source, like.dtype), True
    tensor = call.tensor(name, source, len(like), [like.dtype])
    return tensor._values(), tensor._written()


def _apply(call: Call, operation: Any, src0: Tensor, second: Any) -> tuple[Any, Any]:
    """The values, and which were written. `second` is the number `value`, or the tensor `src1`."""
    is_tensor = call.name not in ("adds", "muls", "compare_scalar")
    values, written = _read(call, "src1" if is_tensor else "value", second, src0, is_tensor)
    with np.errstate(all="ignore"):
        return operation(src0._values(), values), src0._written() & written


def _elementwise(call: Call, operation: Any, dst: Any, src0: Any, second: Any, count: Any) -> None:
    dst = _counted(call, "dst", dst, count, _FLOATS if operation is np.divide else _NUMBERS)
    src0 = call.tensor("src0", src0, len(dst), [dst.dtype])
    values, written = _apply(call, operation, src0, second)
    call.apart("dst", "src0", "src1", in_place=True)
    dst._store(values, written)
    call.finish()


def _compare(call: Call, dst: Any, src0: Any, second: Any, mode: str, count: Any) -> None:
    check_choice(f"{call.name}: mode", mode, _COMPARISONS)
    call.settings["mode"] = mode
    call.tensor("dst", dst)
    src0 = _counted(call, "src0", src0, count, _NUMBERS)
    dst = call.tensor("dst", dst, -(-len(src0) // 8), _BIT_MASK)
    bits, written = _apply(call, _COMPARISONS[mode], src0, second)
    call.apart("dst", "src0", "src1")
    # Here the second plane marks single bits, so one stale element does not spoil its neighbours.
    dst._planes()[:] = np.packbits([bits, written], axis=1, bitorder="little")
    call.finish()
