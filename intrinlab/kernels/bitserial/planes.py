"""Splits unsigned values into bit planes: plane `i` holds bit `i` of each, eight to a byte."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_integer
from intrinlab.kernels.common.arguments import checked_target
from intrinlab.kernels.common.windows import SLACK

_LANES = 32


@il.cached
def _build(dtype: str, bits: int, target: il.Target, engine: str) -> il.Kernel:
    rows, length, size = map(te.size_var, ["rows", "length", "size"])
    x = tir.decl_buffer((rows, length), dtype, "x")
    planes = tir.decl_buffer((size,), "uint8", "planes")
    seen = tir.decl_buffer((1,), f"{dtype}x{_LANES}", "seen")  # every bit that some value has
    row_bytes = (length + 7) // 8
    lane = tir.Ramp(0, 1, _LANES)  # type: ignore[arg-type]
    ib = tir.ir_builder.create()
    values = ib.allocate(seen.dtype, (1,), "values")
    ib.buffer_ptr(seen)[0] = 0

    with ib.for_range(0, rows, "row") as row, ib.for_range(0, (length + 31) // _LANES) as word:
        start, left = row * length + word * _LANES, length - word * _LANES
        # A masked load of bytes is slow, so a row's end reads on into the next row if there is one.
        with ib.if_scope(start + _LANES <= rows * length):
            values[0] = ib.buffer_ptr(x)[lane + start]
        with ib.else_scope():
            values[0] = tir.Load(x, (lane + start,), lane < left, flat=True)
        with ib.if_scope(left < _LANES):
            values[0] = tir.select(lane.astype("int8") < left.astype("int8"), values[0], 0)
        ib.buffer_ptr(seen)[0] = seen[0] | values[0]
        for bit in range(bits):
            ones = tir.mask_to_bits(values[0] >> bit & 1 != 0).astype("uint32")
            place = (bit * rows + row) * row_bytes + 4 * word
            packed = tir.reinterpret("uint8x4", ones)
            with ib.if_scope(row * row_bytes + 4 * word + 4 <= rows * row_bytes):
                ib.emit(planes.vstore([place], packed))  # the next row overwrites any excess
            with ib.else_scope():
                ib.emit(planes.vstore([place], packed, tir.Ramp(0, 8, 4) < left))  # type: ignore[arg-type]
    return il.build(ib.get(), [x, planes, seen], target, "bitpack", engine=engine, checked=False)


class BitsForm(NamedTuple):
    shape: tuple[int, ...]
    bits: int
    axis: int


class PackedBits:
    """The array `value` as `bits` planes, each packed along `axis`. `bitpack` makes one.

    It is packed on `target` by `engine`, and errors call it `name`.

    >>> kernels.bitpack([[0, 1, 1]], 1, axis=-1).shape
    (1, 3)
    """

    def __init__(
        self, name: str, value: Any, bits: int, axis: Any, target: il.Target, engine: str
    ) -> None:
        array = il.as_array(name, value)
        if array.dtype.kind not in "biu" and (array.size or not isinstance(value, list | tuple)):
            raise il.ArgumentTypeError(f"{name} must hold integers or bools, not {array.dtype}")
        if array.ndim == 0 or (name != "x" and axis == -2 and array.ndim == 1):
            raise il.ArgumentValueError(f"{name} has too few axes: its shape is {array.shape}")
        axis = check_integer("axis", axis, -array.ndim, array.ndim - 1) % array.ndim
        self.shape, self.bits, self.axis = self.form = BitsForm(array.shape, bits, axis)
        if self.axis != array.ndim - 1:
            array = np.ascontiguousarray(np.moveaxis(array, self.axis, -1))
        *others, length = array.shape
        shape = (bits, *others, -(-length // 8))
        self._storage = np.zeros(math.prod(shape) + SLACK, np.uint8)
        self._planes = self._storage[:-SLACK].reshape(shape)
        self._layouts: dict[Any, np.ndarray] = {}  # as weights, for each kernel that used them
        # As unsigned, a negative value has its top bit set.
        unsigned = array.view(f"u{array.itemsize}").reshape(math.prod(others), length)
        if array.dtype.kind == "b":
            unsigned = unsigned if unsigned.max(initial=0) <= 1 else np.sign(unsigned)
        seen = np.empty((1, _LANES), unsigned.dtype)
        _build(unsigned.dtype.name, bits, target, engine)(unsigned, self._storage, seen)
        most = min(2**bits - 1, 127 if array.dtype == np.int8 else 255)
        if seen.max() > most:
            width = "1 bit" if bits == 1 else f"{bits} bits"
            raise il.ArgumentValueError(
                f"{name} holds {array.reshape(unsigned.shape)[unsigned > most][0]}, which does not "
                f"fit in {width}: values must be from 0 to {2**bits - 1}"
            )

    def __repr__(self) -> str:
        return f"<{self.bits}-bit values of shape {self.shape}, packed along axis {self.axis}>"


def bitpack(
    x: Any, bits: int, *, axis: int, target: str | il.Target = "native", engine: str = "auto"
) -> PackedBits:
    """Pack integers `x` from 0 to `2**bits - 1` once, for the bit-serial products.

    `axis` is the one that is summed over: the last for activations, and the last but one (K of KN,
    I of HWIO) for weights. `target` and `engine` do the packing, and the result, a `PackedBits`,
    works on every target.

    >>> kernels.bitpack([[3, 1, 2]], 2, axis=-1)
    <2-bit values of shape (1, 3), packed along axis 1>
    """
    target = checked_target(target, engine)
    return PackedBits("x", x, check_integer("bits", bits, 1, 8), axis, target, engine)
