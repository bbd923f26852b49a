"""Array libraries on the mock driver, which speak DLPack as dlpack.h describes it.

They lay the structures out with `struct`, so that they share no mistake with intrinlab's own.
"""

import contextlib
import ctypes
import struct
import sys
from types import SimpleNamespace

import mock_driver as driver
import numpy as np

TENSOR = "PiiiBBHPPQ"  # data, device type and id, ndim, code, bits, lanes, shape, strides, offset
VERSIONED = "IIPPQ"  # major, minor, manager, deleter and flags, before the tensor
CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}

streams = [0]  # the current one is last, and 0 is the default
_lent = []  # what capsules point to


def _python(name, result, *types):
    return ctypes.PYFUNCTYPE(result, *types)((name, ctypes.pythonapi))


_new = _python("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
_open = _python("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_name = _python("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_rename = _python("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
USED = {b"dltensor": b"used_dltensor", b"dltensor_versioned": b"used_dltensor_versioned"}


def current():
    return streams[-1] or driver.LEGACY_STREAM


@contextlib.contextmanager
def on_new_stream():
    streams.append(driver.new_stream())
    try:
        yield streams[-1]
    finally:
        streams.pop()


class Array:
    """Of a library that offers the protocol and nothing more. It works on its current stream."""

    def __init__(self, values, skip=0, **fields):
        values = np.asarray(values)
        self.dtype, self.shape = values.dtype, values.shape
        self.strides = [
            step // values.itemsize for step in np.empty_like(values, order="C").strides
        ]
        self.data = driver.allocate(skip + values.nbytes + 1)
        self.byte_offset = skip
        self.device = 2, 0
        self.flags = 0
        self.major = 1
        self.fill(values)
        vars(self).update(fields)

    def _elements(self):
        size = self.dtype.itemsize * int(np.prod(self.shape))
        return driver.view(self.data + self.byte_offset, size).view(self.dtype).reshape(self.shape)

    def fill(self, values):
        elements = self._elements()
        driver.enqueue(current(), lambda: np.copyto(elements, values))

    def read_later(self):
        """A list that gets the values when this stream comes to it."""
        found, elements = [], self._elements()
        driver.enqueue(current(), lambda: found.append(elements.tolist()))
        return found

    def tolist(self):
        found = self.read_later()
        driver.finish(current())
        return found[0]

    def described(self):
        ndim = len(self.shape)
        self.numbers = (ctypes.c_int64 * (2 * ndim))(*self.shape, *(self.strides or ()))
        shape = ctypes.addressof(self.numbers)
        dtype = CODES[self.dtype.kind], 8 * self.dtype.itemsize, 1
        strides = shape + 8 * ndim if self.strides else 0
        fields = self.data, *self.device, ndim, *dtype, shape, strides, self.byte_offset
        return struct.pack(TENSOR, *fields)

    def __dlpack_device__(self):
        return self.device

    def _capsule(self, stream, header, name):
        assert stream in (-1, 1)
        if stream != -1:
            driver.wait_for(stream, driver.mark(current()))
        content = ctypes.create_string_buffer(header + self.described() + bytes(16))
        _lent.append((content, self.numbers))
        self.capsule = _new(ctypes.addressof(content), name, None)
        return self.capsule

    def is_on_loan(self):
        """Whether anything else holds its latest capsule."""
        return sys.getrefcount(self.capsule) > 2

    def __dlpack__(self, *, stream=None, max_version=None):
        assert max_version[0] == 1
        header = struct.pack(VERSIONED, self.major, 0, 0, 0, self.flags)
        return self._capsule(stream, header, b"dltensor_versioned")

    def __array__(self, dtype=None, copy=None):
        raise TypeError("copy it to the host first")


class OldArray(Array):
    """Of a library from before version 1, which leaves out the strides."""

    def __dlpack__(self, stream=None):
        self.strides = None
        return self._capsule(stream, b"", b"dltensor")


class CuPyArray(Array):
    __module__ = "cupy"


sys.modules["cupy"] = SimpleNamespace(
    cuda=SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=streams[-1]))
)


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
def _describe(array, tensor):
    ctypes.memmove(tensor, array.described(), struct.calcsize(TENSOR))
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
def _current_work_stream(device_type, device_id, stream):
    stream[0] = streams[-1] if (device_type, device_id) == (2, 0) else 0xBAD
    return 0


_functions = (ctypes.cast(x, ctypes.c_void_p).value for x in (_describe, _current_work_stream))
_TABLE_NAME = b"dlpack_exchange_api"  # a capsule does not copy its name
_table = ctypes.create_string_buffer(struct.pack("IIPPPPPP", 1, 3, 0, 0, 0, 0, *_functions))


class TorchArray(Array):
    """Of a library that has DLPack's table of C functions, as PyTorch does."""

    __dlpack_c_exchange_api__ = _new(ctypes.addressof(_table), _TABLE_NAME, None)


class Taken(Array):
    """What a consumer makes of another library's array. `drop` calls the deleter."""

    def __init__(self, array, **options):
        capsule = array.__dlpack__(**{"stream": current(), **options})
        name = _name(capsule)
        self.managed = at = _open(capsule, name)
        _rename(capsule, USED[name])
        if name == b"dltensor":
            _, self.deleter = _read("PP", at + struct.calcsize(TENSOR))
        else:
            self.major, _, _, self.deleter, self.flags = _read(VERSIONED, at)
            at += struct.calcsize(VERSIONED)
        self.data, *self.device, ndim, code, bits, lanes, shape, _, self.byte_offset = _read(
            TENSOR, at
        )
        self.type = code, bits, lanes
        self.shape = _read(f"{ndim}q", shape)
        kind = {code: kind for kind, code in CODES.items()}.get(code, "u")
        self.dtype = np.dtype(f"{kind}{bits // 8}")

    def drop(self):
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.deleter)(self.managed)


def _read(layout, address):
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))
