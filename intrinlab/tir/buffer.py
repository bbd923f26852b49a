"""Buffers, and the nodes that read them and take addresses in them."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_choice, check_type
from intrinlab.support.limits import MAX_ALLOCATION_BYTES, MAX_AXES
from intrinlab.tir import effects
from intrinlab.tir.dtype import HANDLE, INDEX, as_dtype
from intrinlab.tir.expr import IntImm, as_index, expect
from intrinlab.tir.indexable import Indexable
from intrinlab.tir.node import Expr
from intrinlab.tir.vector import Ramp

if TYPE_CHECKING:
    from intrinlab.tir.stmt import Store

SCOPES = ("global", "local", "shared")


def as_shape(name: str, shape: Any) -> tuple[Expr, ...]:
    """Return sizes as a tuple of int64 expressions. One size alone is a shape of rank 1."""
    sizes = shape if isinstance(shape, list | tuple | np.ndarray) else (shape,)
    if len(sizes) > MAX_AXES:
        raise ArgumentValueError(f"{name} has {len(sizes)} axes, and the limit is {MAX_AXES}")
    whole = [int(n) if isinstance(n, float) and n.is_integer() else n for n in sizes]
    result = tuple(as_index(f"each size in {name}", size) for size in whole)
    for size in result:
        expect(f"each size in {name}", size, lanes=1)
        if isinstance(size, IntImm) and size.value < 0:
            raise ArgumentValueError(f"{name} holds the negative size {size.value}")
        if size.reads_memory or size.has_effects:
            raise ArgumentValueError(f"{name} cannot depend on memory, as `{size}` does")
    return result


class Buffer(Indexable):
    """An array in memory, in row-major order.

    A vector dtype adds a last axis: `(n,)` of "uint8x4" is stored as `(n, 4)` of uint8, which is
    its `array_shape`, and indexing gives whole vectors.

    >>> tir.decl_buffer((10,), "uint8x4").array_shape
    (10, 4)
    """

    def __init__(
        self, shape: Any, dtype: Any, name: str, strides: Any = None, scope: str = "global"
    ) -> None:
        check_type("name", name, str, "a string")
        check_choice("scope", scope, SCOPES)
        self.name = name
        self.scope = scope
        self.dtype = as_dtype(dtype)
        if not self.dtype.is_data:
            raise ArgumentTypeError(f"dtype of {name} cannot be {self.dtype}")
        self.shape = as_shape(f"the shape of {name}", shape)
        lanes = (IntImm(INDEX, self.dtype.lanes),) if self.dtype.lanes > 1 else ()
        self.array_shape = self.shape + lanes
        fixed = math.prod(size.value for size in self.array_shape if isinstance(size, IntImm))
        if fixed * self.dtype.bits // 8 > MAX_ALLOCATION_BYTES:
            raise ArgumentValueError(
                f"the shape of {name} needs more than the limit of {MAX_ALLOCATION_BYTES} bytes"
            )
        self.strides = row_major_strides(self.array_shape)
        if strides is not None:
            self.strides = as_shape(f"the strides of {name}", strides)
            if len(self.strides) != len(self.array_shape):
                raise ArgumentValueError(
                    f"strides of {name} must hold {len(self.array_shape)} values, one for each "
                    f"axis, not {len(self.strides)}"
                )

    @property
    def size(self) -> Expr:
        """The number of elements from the first to the last, gaps between rows included."""
        if self.is_contiguous:
            return functools.reduce(lambda a, b: a * b, self.array_shape, as_index("size", 1))
        return self.offset_of([size - 1 for size in self.array_shape]) + 1

    @property
    def is_contiguous(self) -> bool:
        wanted = row_major_strides(self.array_shape)
        return all(a is b for a, b in zip(self.strides, wanted, strict=True))

    def offset_of(self, indices: Sequence[Expr]) -> Expr:
        """How many elements lie before the one at `indices`."""
        terms = (index * stride for index, stride in zip(indices, self.strides, strict=True))
        return sum(terms, as_index("offset", 0))

    def array_indices(self, key: Any) -> tuple[Expr, ...]:
        """Return what was written between brackets as one index for each of `array_shape`."""
        indices = tuple(key) if isinstance(key, tuple | list) else (key,)
        if len(indices) == len(self.shape) and self.dtype.lanes > 1:
            indices += (Ramp(as_index("lane", 0), as_index("lane", 1), self.dtype.lanes),)
        if len(indices) != len(self.array_shape):
            raise ArgumentValueError(
                f"{self.name} has {len(self.shape)} axes, but got {len(indices)} indices"
            )
        return tuple(as_index(f"an index of {self.name}", index) for index in indices)

    def __getitem__(self, key: Any) -> Expr:
        return Load(self, self.array_indices(key))

    def how_to_index(self) -> str:
        indices = ", ".join(f"i{axis}" for axis in range(len(self.shape))) or "()"
        return (
            f"{self.name} is a whole array, and formulas work on elements: write "
            f"{self.name}[{indices}], inside te.compute or a loop"
        )

    def _span(self, begin: Any, lanes: int) -> tuple[tuple[Expr, ...], bool]:
        """The indices of `lanes` elements in a row from `begin`, and whether they are flat."""
        indices = self.array_indices(begin)
        if self.dtype.lanes > 1 and isinstance(indices[-1], Ramp):
            indices = (*indices[:-1], indices[-1].base)
        if lanes == 1:
            return indices, False
        one = as_index("stride", 1)
        row = self.array_shape[-1] if indices else one
        if not indices or self.strides[-1] is not one or (isinstance(row, IntImm) and lanes > row):
            return (Ramp(self.offset_of(indices), one, lanes),), True
        return (*indices[:-1], Ramp(indices[-1], one, lanes)), False

    def vload(self, begin: Any, dtype: Any = None, predicate: Expr | None = None) -> Expr:
        """Load a vector of `dtype` from the index `begin` on. One longer than a row spans rows.

        Lanes where the mask `predicate` is false touch no memory, and give zero.

        >>> tir.decl_buffer((2, 16), "int8", "A").vload([1, 8], "int8x4")
        A[1, ramp(8, 1, 4)]
        """
        wanted = self.dtype if dtype is None else as_dtype(dtype)
        if wanted.scalar != self.dtype.scalar:
            raise ArgumentTypeError(
                f"dtype must be a vector of {self.dtype.scalar}, which {self.name} holds, not "
                f"{wanted}: load that, and then use tir.reinterpret or astype"
            )
        indices, flat = self._span(begin, wanted.lanes)
        return Load(self, indices, predicate, flat)

    def vstore(self, begin: Any, value: Any, predicate: Expr | None = None) -> Store:
        """Return the statement that stores `value`'s lanes from the index `begin` on.

        It does nothing until it is emitted. Lanes where the mask `predicate` is false are skipped.

        >>> tir.decl_buffer((16,), "int8", "A").vstore(8, tir.const(0, "int8x4"))
        A[ramp(8, 1, 4)] = broadcast(0, 4)
        """
        value = tir.operators.adapt(value, self.dtype.scalar)
        indices, flat = self._span(begin, value.dtype.lanes)
        return effects.note("vstore", tir.stmt.Store(self, value, indices, predicate, flat))

    def access_ptr(self, access_mask: str, *, offset: Any = 0) -> Expr:
        """The address of element `offset`, for a function that reads or writes through it.

        `access_mask` says which: "r", "w" or "rw".

        >>> tir.decl_buffer((16,), name="A").access_ptr("r", offset=4)
        address_of(A[4])
        """
        check_choice("access_mask", access_mask, ("r", "w", "rw"))
        return AddressOf(self, (as_index("offset", offset),), True, "w" in access_mask)

    def __repr__(self) -> str:
        return tir.printer.format_declaration(self)


def row_major_strides(shape: Sequence[Expr]) -> tuple[Expr, ...]:
    strides = [as_index("stride", 1)]
    for size in reversed(shape[1:]):
        strides.append(strides[-1] * size)
    return tuple(reversed(strides)) if shape else ()


def decl_buffer(
    shape: Any,
    dtype: Any = "float32",
    name: str = "buffer",
    *,
    strides: Any = None,
    scope: str = "global",
    offset_factor: int = 0,
    data_alignment: int = -1,
) -> Buffer:
    """Declare the buffer `name`: a builder program's argument, or a tensor intrinsic's operand.

    It has `shape` and `dtype`, and its `scope` is "global", "local" or "shared". `strides` are in
    elements, and only for a tensor intrinsic, where a variable matches any stride. `offset_factor`
    and `data_alignment` change nothing, because any offset and alignment is accepted.

    >>> tir.decl_buffer((te.size_var("n"), 4), "int32", "boxes")
    boxes: int32[n, 4]
    """
    check_type("offset_factor", offset_factor, numbers.Integral, "an integer")
    check_type("data_alignment", data_alignment, numbers.Integral, "an integer")
    return Buffer(shape, dtype, name, strides, scope)


class Access:
    """What loads, stores and addresses share: a place in a buffer.

    `indices` has one index for each axis, or if `flat` one offset from the first element. Vector
    indices reach one element in each lane.
    """

    buffer: Buffer
    indices: tuple[Expr, ...]
    flat: bool

    @property
    def offset(self) -> Expr:
        return self.indices[0] if self.flat else self.buffer.offset_of(self.indices)

    @property
    def index(self) -> Expr:
        """TVM's name for `offset`."""
        return self.offset

    @property
    def buffer_var(self) -> Buffer:
        """TVM's name for `buffer`."""
        return self.buffer

    @property
    def extents(self) -> tuple[Expr, ...]:
        """What each index must stay below."""
        return (self.buffer.size,) if self.flat else self.buffer.array_shape

    def _check_place(self, predicate: Expr | None) -> int:
        """Validate the place, and return its number of lanes."""
        check_type("buffer", self.buffer, Buffer, "a buffer or tensor")
        name = self.buffer.name
        check_type("indices", self.indices, list | tuple, "a list of indices")
        indices = tuple(as_index(f"an index of {name}", index) for index in self.indices)
        self.__dict__["indices"] = indices
        wanted = 1 if self.flat else len(self.buffer.array_shape)
        if len(indices) != wanted:
            raise ArgumentValueError(f"{name} takes {wanted} indices here, not {len(indices)}")
        widths = {index.dtype.lanes for index in indices} - {1}
        if len(widths) > 1:
            raise ArgumentTypeError(f"the indices of {name} differ in lanes: {sorted(widths)}")
        lanes = max(widths, default=1)
        if predicate is not None:
            expect("predicate", predicate, ("bool",), lanes)
        return lanes


class Load(Expr, Access):
    """Reads `buffer` at `indices`, one for each axis, or if `flat` one offset from its start.

    Lanes where `predicate` is false touch no memory and give zero.

    >>> tir.Load(tir.decl_buffer((4, 8), name="A"), [1, 2]).offset
    10
    """

    buffer: Buffer
    indices: tuple[Expr, ...]
    predicate: Expr | None = None
    flat: bool = False

    def _check(self) -> None:
        lanes = self._check_place(self.predicate)
        self._set(dtype=self.buffer.dtype.with_lanes(lanes))

    def _summarize(self) -> None:
        super()._summarize()
        self._set(reads_memory=True)


class AddressOf(Expr, Access):
    """The address of an element. `writes` says whether its user may store through it."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    flat: bool = False
    writes: bool = True

    def _check(self) -> None:
        if self._check_place(None) != 1:
            raise ArgumentTypeError(f"an address in {self.buffer.name} needs scalar indices")
        self._set(dtype=HANDLE)
