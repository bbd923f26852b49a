"""Data types: strings such as "int32" and "uint8x64" that know their kind, width and lanes."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

import numpy as np

from intrinlab.errors import ArgumentTypeError, ArgumentValueError
from intrinlab.support.floats import numpy_dtype
from intrinlab.support.limits import MAX_LANES


class Format(NamedTuple):
    """How one lane is stored, and what LLVM and C call it."""

    kind: str
    bits: int
    llvm: str
    c: str
    # For a float that many machines can only store: the one in which they compute with it.
    computed_in: str | None = None
    fraction_bits: int = 0  # of a float


FORMATS = {
    "bool": Format("bool", 8, "i1", "bool"),
    **{
        f"{kind}{bits}": Format(kind, bits, f"i{bits}", f"{kind}{bits}_t")
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
    "float16": Format("float", 16, "half", "_Float16", "float32", fraction_bits=10),
    "bfloat16": Format("float", 16, "bfloat", "uint16_t", "float32", fraction_bits=7),
    "float32": Format("float", 32, "float", "float", fraction_bits=23),
    "float64": Format("float", 64, "double", "double", fraction_bits=52),
    "handle": Format("handle", 64, "ptr", "void *"),
    "void": Format("void", 0, "void", "void"),
}


SCALABLE = (
    "scalable vectors, as in Arm's SVE and RISC-V's own vector intrinsics, have no dtype here, "
    "because their length is known only when they run. Write the meaning on a fixed length such "
    "as 'int32x4', with no LLVM name, and LLVM selects the instruction from it"
)


class DType(str):
    """A dtype. It is a string, so `x.dtype == "float32"` works; `as_dtype` makes one.

    >>> dtype = tir.as_dtype("uint8x64")
    >>> dtype.kind, dtype.bits, dtype.lanes, dtype.scalar
    ('uint', 8, 64, 'uint8')
    """

    kind: str
    bits: int
    lanes: int
    element_name: str
    storage: Format

    @property
    def scalar(self) -> DType:
        """The type of one lane."""
        return _parse(self.element_name)

    @property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype of one lane."""
        return numpy_dtype(self.element_name)

    @property
    def computed_in(self) -> DType | None:
        """The wider float that machines compute with in its place, if it needs one."""
        wider = self.storage.computed_in
        return None if wider is None else _parse(wider).with_lanes(self.lanes)

    @property
    def total_bits(self) -> int:
        return self.bits * self.lanes

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_data(self) -> bool:
        """Whether a buffer can hold it, unlike "handle" (an address) and "void"."""
        return self.kind not in ("handle", "void")

    @property
    def limits(self) -> tuple[int, int]:
        """The smallest and largest value of an integer or bool type."""
        if self.kind == "int":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return (0, 1) if self.kind == "bool" else (0, (1 << self.bits) - 1)

    def with_lanes(self, lanes: int) -> DType:
        """The dtype of as many `lanes` of this one's element.

        >>> tir.as_dtype("int8").with_lanes(16)
        'int8x16'
        """
        return _parse(self.element_name if lanes == 1 else f"{self.element_name}x{lanes}")


@functools.cache
def _parse(text: str) -> DType:
    match = re.fullmatch(r"([a-z]+?[0-9]*)(?:x([0-9]{1,12}))?", text)
    if match and match[1] in ("int", "uint", "float"):  # TVM's short names
        return _parse(text.replace(match[1], f"{match[1]}32", 1))
    if re.search(r"vscale|^nxv\d|^sv(bool|u?int|b?float)|^v(u?int|b?float)\d+mf?\d", text):
        raise ArgumentTypeError(f"dtype {text!r}: {SCALABLE}")
    if not match or match[1] not in FORMATS:
        raise ArgumentTypeError(
            f"unknown dtype {text!r}: use bool, int8 to int64, uint8 to uint64, float16 to "
            "float64 or bfloat16, with lanes written as in 'uint8x64'"
        )
    name, lanes = match[1], int(match[2] or 1)
    if not 1 <= lanes <= MAX_LANES:
        raise ArgumentValueError(f"dtype {text!r}: a vector has 1 to {MAX_LANES} lanes")
    dtype = DType(name if lanes == 1 else f"{name}x{lanes}")
    dtype.storage = FORMATS[name]
    dtype.kind, dtype.bits = FORMATS[name][:2]
    dtype.lanes = lanes
    dtype.element_name = name
    if lanes > 1 and not dtype.is_data:
        raise ArgumentTypeError(f"dtype {text!r}: there are no vectors of {name}")
    return dtype


def as_dtype(value: Any) -> DType:
    """Return the `DType` that `value` names: a string, or a NumPy dtype or scalar type.

    >>> tir.as_dtype(np.int16).limits
    (-32768, 32767)
    """
    if isinstance(value, str):
        return _parse(value)
    if isinstance(value, np.dtype | type):
        return _parse(np.dtype(value).name)
    raise ArgumentTypeError(f"dtype must be a string or a NumPy dtype, not {type(value).__name__}")


BOOL = as_dtype("bool")
INDEX = as_dtype("int64")
HANDLE = as_dtype("handle")
VOID = as_dtype("void")
