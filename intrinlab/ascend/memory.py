"""The unified buffer, and the tensors that are windows onto it."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_integer, check_type

BLOCK_BYTES = 32  # the unit of alignment, and of copies


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def as_dtype(name: str, value: Any) -> np.dtype[Any]:
    try:
        dtype = None if value is None else np.dtype(value)
    except (TypeError, ValueError):
        dtype = None
    if dtype is None or dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise il.ArgumentTypeError(
            f"{name} must be an integer or float dtype, such as 'float32', not {value!r}"
        )
    return dtype.newbyteorder("=")


def as_scalar(name: str, value: Any, dtype: np.dtype[Any]) -> Any:
    """Return `value` in `dtype`. A float is rounded, and an integer must fit."""
    if type(value) is dtype.type:
        return value
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        return dtype.type(check_integer(name, value, limits.min, limits.max))
    number = il.as_array(name, value)
    if number.ndim:
        raise il.ArgumentTypeError(f"{name} must be one number, but has shape {number.shape}")
    with np.errstate(over="ignore"):
        return number.astype(dtype)[()]


@dataclass(eq=False)
class Allocation:
    """A stretch of the buffer, which every slice and view of one tensor shares."""

    buffer: UnifiedBuffer
    name: str
    dtype: np.dtype[Any]
    address: int
    nbytes: int
    in_queue: bool = False
    off_limits: str = ""  # why it may not be used now

    def whole(self) -> Tensor:
        return Tensor(self, self.address, self.dtype, self.nbytes // self.dtype.itemsize)

    def forget_writes(self) -> None:
        """The bytes stay, as they do on a device, but no longer count as written."""
        self.buffer.planes[1, self.address : self.address + self.nbytes] = 0


class UnifiedBuffer:
    """A core's memory. Plane 0 holds the bytes, and plane 1 is 0xFF where one has been written.

    An instruction that moves data moves both planes, so "never written" travels with the bytes.
    """

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.planes = np.zeros((2, nbytes), np.uint8)
        self.planes_by_itemsize = {size: self.planes.view(f"u{size}") for size in (1, 2, 4, 8)}
        self.allocations: list[Allocation] = []  # by address
        self._numbers = itertools.count()

    def gaps(self) -> Iterator[range]:
        start = 0
        for allocation in self.allocations:
            yield range(start, allocation.address)
            start = max(start, allocation.address + round_up(allocation.nbytes, BLOCK_BYTES))
        yield range(start, self.nbytes)

    def allocate(self, dtype: Any, count: Any, name: Any) -> Allocation:
        dtype = as_dtype("dtype", dtype)
        nbytes = check_integer("count", count, 0, 2**63) * dtype.itemsize
        name = f"t{next(self._numbers)}" if name is None else name
        check_type("name", name, str, "a string")
        if not name.isprintable():
            raise il.ArgumentValueError(f"name must be printable text, not {name!r}")
        gap = next((gap for gap in self.gaps() if len(gap) >= nbytes), None)
        if gap is None:
            raise il.ArgumentValueError(
                f"the unified buffer has no room for {name}: a count of {count} {dtype} takes "
                f"{nbytes} bytes, and the longest free stretch is {max(map(len, self.gaps()))} "
                f"of {self.nbytes}"
            )
        allocation = Allocation(self, name, dtype, gap.start, nbytes)
        allocation.forget_writes()
        bisect.insort(self.allocations, allocation, key=lambda each: (each.address, each.nbytes))
        return allocation

    @property
    def usage(self) -> str:
        return f"{sum(each.nbytes for each in self.allocations):,} of {self.nbytes:,} bytes"


class Tensor:
    """A row of elements in a core's unified buffer. `core.alloc` and `core.copy_in` make one.

    It is `count` elements of `dtype` from the byte `address`, within an `allocation` that its
    slices and views share.

    >>> x = ascend.Core().copy_in([1, 2, 3], "int32")
    >>> x[1:].set_value(0, -1)
    >>> x.numpy().tolist(), int(x.view("uint8").get_value(4))
    ([1, -1, 3], 255)
    """

    __slots__ = ("_address", "_allocation", "_count", "_dtype")

    def __init__(
        self, allocation: Allocation, address: int, dtype: np.dtype[Any], count: int
    ) -> None:
        self._allocation, self._address = allocation, address
        self._dtype, self._count = dtype, count

    @property
    def name(self) -> str:
        return self._allocation.name

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def address(self) -> int:
        """Of its first byte, from the start of the buffer."""
        return self._address

    @property
    def nbytes(self) -> int:
        return self._count * self._dtype.itemsize

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, part: slice) -> Tensor:
        """The same memory, from another start or to another end."""
        check_type("a tensor's index", part, slice, "a slice (get_value reads one element)")
        try:
            start, stop, step = part.indices(self._count)
        except (TypeError, ValueError):
            step = 0
        if step != 1:
            raise il.ArgumentValueError(
                f"a tensor's slice must have integer ends and a step of 1, not {part}"
            )
        address = self._address + start * self._dtype.itemsize
        return Tensor(self._allocation, address, self._dtype, max(stop - start, 0))

    def __setitem__(self, part: Any, value: Any) -> None:
        raise il.ArgumentTypeError(
            "a tensor cannot be assigned to: core.duplicate fills one, core.data_copy_pad copies "
            "an array in, and set_value writes one element"
        )

    def view(self, dtype: Any) -> Tensor:
        """The same bytes as another `dtype`: the vendor's ReinterpretCast."""
        dtype = as_dtype("dtype", dtype)
        if self._address % dtype.itemsize or self.nbytes % dtype.itemsize:
            raise il.ArgumentValueError(
                f"dtype {dtype} needs an address and a size that are multiples of "
                f"{dtype.itemsize} bytes, but {self.name} has {self.nbytes} at {self._address}"
            )
        return Tensor(self._allocation, self._address, dtype, self.nbytes // dtype.itemsize)

    def numpy(self) -> np.ndarray:
        """A copy of the elements, whether or not they were written."""
        self._check_usable("the tensor")
        return self._values().copy()

    def get_value(self, index: int) -> Any:
        """Read the element at `index`."""
        return self._element(index)._values()[0]

    def set_value(self, index: int, value: Any) -> None:
        """Write `value` to the element at `index`."""
        self._element(index)._store(as_scalar("value", value, self._dtype))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise il.ArgumentValueError("copy cannot be False: the host cannot share the buffer")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        heading = f"{self.name}: {self._dtype}[{self._count}] at byte {self._address}"
        contents = self._allocation.off_limits or np.array2string(self._values(), 200, threshold=16)
        return f"<{heading} {contents}>"

    def _element(self, index: Any) -> Tensor:
        self._check_usable("the tensor")
        index = check_integer("index", index, 0, self._count - 1)
        return self[index : index + 1]

    def _check_usable(self, role: str) -> None:
        if self._allocation.off_limits:
            raise il.ArgumentValueError(f"{role} ({self.name}) {self._allocation.off_limits}")

    def _planes(self, width: int = 1) -> np.ndarray:
        """Both planes as raw bits, in rows of `width` elements if that is more than 1."""
        size = self._dtype.itemsize
        start = self._address // size
        planes = self._allocation.buffer.planes_by_itemsize[size][:, start : start + self._count]
        return planes if width == 1 else planes.reshape(2, -1, width)

    def _values(self) -> np.ndarray:
        return self._planes()[0].view(self._dtype)

    def _written(self) -> np.ndarray:
        return ~self._planes()[1] == 0

    def _store(self, values: Any, written: Any = True) -> None:
        """Write `values`. Those computed from unwritten elements still count as unwritten."""
        planes = self._planes()
        planes[0].view(self._dtype)[:] = values
        is_complete = written is True or written.all()
        planes[1].view(f"i{planes.itemsize}")[:] = -1 if is_complete else np.where(written, -1, 0)
