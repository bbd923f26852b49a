"""DLPack, by which libraries share arrays. The layouts and numbers are those of dlpack.h 1.3."""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_void_p
from importlib import resources
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from intrinlab.errors import Error
from intrinlab.runtime.jit import load_built_in

CPU, CUDA, CUDA_HOST, OPENCL, CUDA_MANAGED = 1, 2, 3, 4, 13
DEFAULT_STREAM = 1  # CUDA's legacy one
UNKNOWN_STREAM = 0  # the work goes on the default stream, and the call waits for it
NO_ORDER = -1  # a consumer's way to say that it sees to the order of work itself
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_BFLOAT = 4
_READ_ONLY, _IS_COPIED = 1, 2

# A tensor's layout, as bytes that can be a cache's key; its `data`; and its `byte_offset`.
Described = tuple[bytes, int, int]

# For a library that has no table of C functions to tell it.
_CURRENT_STREAMS: dict[str, Callable[[], int]] = {
    "torch": lambda: sys.modules["torch"].cuda.current_stream(0).cuda_stream or DEFAULT_STREAM,
    "cupy": lambda: sys.modules["cupy"].cuda.get_current_stream().ptr or DEFAULT_STREAM,
}


class ExchangeError(Error, BufferError):
    """An array cannot be handed over through DLPack."""


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),  # in elements. Before version 1.2, null meant contiguous
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


class _ExchangeTable(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("unused", c_void_p * 4),
        ("describe", c_void_p),
        ("current_stream", c_void_p),
    )


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, c_char_p)((name, ctypes.pythonapi))


_is_named = _capsule_function("PyCapsule_IsValid", c_int32)
_pointer_in = _capsule_function("PyCapsule_GetPointer", c_void_p)


class Layout(NamedTuple):
    device_type: int
    device_id: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # or none, if it is contiguous


def described(tensor: Tensor) -> Described:
    ndim = tensor.ndim
    numbers = tensor.shape[:ndim] + (tensor.strides[:ndim] if tensor.strides else [])
    kind = bytes(tensor)[Tensor.device_type.offset : Tensor.shape.offset]
    return kind + struct.pack(f"{len(numbers)}q", *numbers), tensor.data or 0, tensor.byte_offset


def read_layout(layout: bytes) -> Layout:
    device_type, device_id, ndim, code, bits, lanes = struct.unpack_from("iiiBBH", layout)
    numbers = tuple(memoryview(layout)[16:].cast("q"))
    kind = _KINDS.get(code, f"DLPack's type {code} of ")
    scalar = "bool" if (kind, bits) == ("bool", 8) else f"{kind}{bits}"
    dtype = scalar if lanes == 1 else f"{scalar}x{lanes}"
    return Layout(device_type, device_id, dtype, numbers[:ndim], numbers[ndim:])


class Library(NamedTuple):
    """What the library behind one type of array offers beyond `__dlpack__`."""

    current_stream: Callable[[], int]
    describe: Callable[[Any], Described] | None = None  # far quicker than a capsule


def _unknown_stream() -> int:
    return UNKNOWN_STREAM


@functools.lru_cache(64)
def library_of(kind: Any) -> Library | None:
    """None for a type that does not speak DLPack, or whose arrays are always on the host."""
    if not hasattr(kind, "__dlpack_device__") or issubclass(kind, np.ndarray):
        return None
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if _is_named(capsule, b"dlpack_exchange_api"):
        table = _ExchangeTable.from_address(_pointer_in(capsule, b"dlpack_exchange_api"))
        if table.major == 1:
            source = resources.files(__package__).joinpath("dlpack.ll").read_text("utf-8")
            describe = table.describe and load_built_in(source, "describe", table.describe)
            return Library(load_built_in(source, "current_stream", table.current_stream), describe)
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return Library(next(filter(None, map(_CURRENT_STREAMS.get, packages)), _unknown_stream))


def borrow(array: Any, library: Library) -> tuple[Any, Described, bool]:
    """Return a capsule that keeps the memory alive, its description, and whether it is writable.

    The capsule keeps its name, so dropping it calls the producer's deleter.
    """
    stream = DEFAULT_STREAM if library.current_stream is _unknown_stream else NO_ORDER
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # as the protocol asks, for a producer from before version 1
        capsule = array.__dlpack__(stream=stream)
    tensor, flags = _contents(capsule)
    return capsule, described(tensor), not flags & (_READ_ONLY | _IS_COPIED)


def _contents(capsule: Any) -> tuple[Tensor, int]:
    if _is_named(capsule, b"dltensor"):
        return Tensor.from_address(_pointer_in(capsule, b"dltensor")), 0
    if not _is_named(capsule, b"dltensor_versioned"):
        raise ExchangeError("its __dlpack__ gives no unused DLPack capsule")
    versioned = _Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise ExchangeError(f"it speaks version {versioned.major} of DLPack, and not 1")
    return versioned.tensor, versioned.flags


def lend(
    owner: Any,
    form: tuple[np.dtype[Any], tuple[int, ...]],
    place: tuple[int, int, int],
    is_writable: bool,
    is_versioned: bool,
) -> Any:
    """A capsule that keeps `owner` alive. `place` is the device's type, `data` and `byte_offset`.

    NumPy makes it, of an array that is never read, because a deleter must be native code: it may
    be called from any thread, during an exception, or after Python has ended.
    """
    dtype, shape = form
    is_bfloat = dtype.name == "bfloat16"
    interface = {
        "version": 3,
        "shape": shape,
        "typestr": "u2" if is_bfloat else dtype.str,
        "data": (id(owner), not is_writable),
    }
    decoy: Any = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    is_versioned &= not np.__version__.startswith("2.0.")  # a consumer must take either form
    capsule = decoy.__dlpack__(max_version=(1, 0)) if is_versioned else decoy.__dlpack__()
    tensor = _contents(capsule)[0]
    tensor.device_type, tensor.data, tensor.byte_offset = place
    if is_bfloat:
        tensor.code = _BFLOAT
    return capsule
