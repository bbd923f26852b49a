"""Arrays that stay on a device: our own, and those of other libraries, seen through DLPack."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, ArgumentValueError, Error, check_integer
from intrinlab.runtime.gpu import dlpack
from intrinlab.runtime.gpu.device import Device
from intrinlab.runtime.gpu.devices import find_device, home_of_arrays, why_no_device
from intrinlab.runtime.gpu.memory import Block
from intrinlab.support.floats import numpy_dtype
from intrinlab.support.limits import MAX_ALLOCATION_BYTES, MAX_AXES
from intrinlab.targets.target import Target


class DeviceForm(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    target: Target
    nbytes: int


class Memory:
    """What an array shares with its views. `owner` keeps it alive, and is None once it is freed.

    `current_stream` asks the library that it came from, if any, where work is to go just now.
    """

    __slots__ = ("current_stream", "device", "is_writable", "owner")

    def __init__(
        self,
        device: Device,
        owner: Any,
        current_stream: Callable[[], int] | None = None,
        is_writable: bool = True,
    ) -> None:
        self.device = device
        self.owner = owner
        self.current_stream = current_stream
        self.is_writable = is_writable


class DeviceArray:
    """A contiguous array in a device's memory, from `il.to_device`. Kernels take it as it is.

    It has `.shape`, `.dtype`, `.ndim`, `.size`, `.itemsize` and `.nbytes` as in NumPy, and its
    device's `.target`. `x[i]`, `x[a:b]` and `x.reshape` are views, and `x[...] = values` copies
    from the host. Another library takes it without a copy, as in `torch.from_dlpack(x)`.

    >>> x = il.to_device(np.arange(6), "opencl")  # doctest: +SKIP
    >>> x.reshape(3, 2)[1:].numpy().tolist()  # doctest: +SKIP
    [[2, 3], [4, 5]]
    """

    __slots__ = ("__weakref__", "address", "form", "memory")

    def __init__(self, form: DeviceForm, address: int, memory: Memory) -> None:
        self.form = form
        self.address = address
        self.memory = memory

    dtype = property(operator.attrgetter("form.dtype"))
    shape = property(operator.attrgetter("form.shape"))
    target = property(operator.attrgetter("form.target"))
    nbytes = property(operator.attrgetter("form.nbytes"))
    itemsize = property(operator.attrgetter("form.dtype.itemsize"))

    @property
    def ndim(self) -> int:
        return len(self.form.shape)

    @property
    def size(self) -> int:
        return math.prod(self.form.shape)

    def numpy(self) -> np.ndarray:
        """Wait for the work that writes it, and return a copy on the host."""
        array = np.empty(self.shape, self.dtype)
        self.transfer(self.memory.device.download, array)
        return array

    def empty(self, shape: Any, dtype: Any) -> DeviceArray:
        """A new array of `shape` and `dtype` on the same device, which holds anything."""
        memory = self.memory
        return _allocate(memory.device, shape, dtype, memory.current_stream)

    def reshape(self, *shape: Any) -> DeviceArray:
        """A view with another `shape`, in which one size may be -1."""
        try:
            sizes = np.empty(self.shape, "V0").reshape(*shape).shape  # its items take no memory
        except (TypeError, ValueError) as error:
            raise ArgumentValueError(f"shape does not suit {self!r}: {error}") from None
        return self._view(sizes, 0)

    def ravel(self) -> DeviceArray:
        """A view with one axis."""
        return self if len(self.form.shape) == 1 else self._view((self.size,), 0)

    def free(self) -> None:
        """Give the memory back now, and not when the last view is dropped. They all become void."""
        self.memory.owner = None

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError(f"{self!r} has no axes")
        return self.shape[0]

    def __getitem__(self, key: Any) -> DeviceArray:
        if key is ...:
            return self
        try:
            rows = range(len(self))[key]
        except TypeError:
            problem = f"{self!r} takes one integer or slice for its first axis, and not {key!r}"
            raise ArgumentTypeError(f"{problem}: for more, copy it with .numpy()") from None
        except (IndexError, ValueError) as error:
            raise ArgumentValueError(f"{key!r} is no index of {self!r}: {error}") from None
        row = self.shape[1:]
        if isinstance(rows, int):
            return self._view(row, rows * math.prod(row))
        if rows.step != 1:
            raise ArgumentValueError(f"a device array is contiguous, so {key!r} cannot have a step")
        return self._view((len(rows), *row), rows.start * math.prod(row))

    def __setitem__(self, key: Any, values: Any) -> None:
        view = self[key]
        if not self.memory.is_writable:
            raise ArgumentValueError(f"{self!r} is read-only")
        host = np.empty(view.shape, view.dtype)
        try:
            host[...] = values
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentValueError(f"the values cannot fill {view!r}: {error}") from None
        view.transfer(self.memory.device.upload, host)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def _view(self, shape: tuple[int, ...], first: int) -> DeviceArray:
        form = _form(shape, self.dtype, self.memory.device.kind)
        return DeviceArray(form, self.address + first * self.itemsize, self.memory)

    def overlaps(self, other: DeviceArray) -> bool:
        ours, theirs = self.form.nbytes, other.form.nbytes
        return min(ours, theirs) > 0 and -theirs < other.address - self.address < ours

    def transfer(self, copy: Callable[[int, np.ndarray], None], array: np.ndarray) -> None:
        """`copy` is the device's `upload` or `download`."""
        device = _alive("the array", self).memory.device
        device.submit(stream_for([self]), device.transfer, copy, self.address, array)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.memory.device.dlpack_type, 0

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Any = None,
    ) -> Any:
        memory = _alive("the array", self).memory
        device = memory.device
        is_versioned = max_version is not None and max_version[0] >= 1
        here = self.__dlpack_device__()
        wanted = here if dl_device is None else tuple(dl_device)
        if wanted == (dlpack.CPU, 0) and (copy or (copy is None and wanted != here)):
            host = self.numpy()
            place = dlpack.CPU, host.ctypes.data, 0
            return dlpack.lend(host, self.form[:2], place, True, is_versioned)
        if wanted != here or copy:
            raise dlpack.ExchangeError(f"{self!r} can be shared where it is, or copied to the CPU")
        if device.dlpack_type != dlpack.CUDA:
            device.submit(dlpack.DEFAULT_STREAM, device.wait)
        elif stream != dlpack.NO_ORDER:
            for each in (stream_for([self]), stream or dlpack.DEFAULT_STREAM):
                device.submit(each, lambda: None)  # which puts the second after the first
        if isinstance(memory.owner, Block):
            memory.owner.was_lent = True
        place = device.dlpack_type, *device.dlpack_place(self.address)
        return dlpack.lend(memory.owner, self.form[:2], place, memory.is_writable, is_versioned)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise ArgumentTypeError(
            f"it is on the {self.target} device, and is needed on the host: copy it with .numpy()"
        )

    def _needs_values(self, *_: Any) -> NoReturn:
        self.__array__()

    # Python's own `==` would compare identities, and so find `x[0] == 0` false.
    __bool__ = __eq__ = __int__ = __float__ = _needs_values
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return copy_to_device, (self.numpy(), self.target.kind)

    def __repr__(self) -> str:
        state = "freed " if self.memory.owner is None else ""
        return f"<{state}{self.dtype.name} array of shape {self.shape} on {self.target}>"


@functools.lru_cache(1024)
def _form(shape: tuple[int, ...], dtype: Any, kind: str) -> DeviceForm:
    check_integer("the number of axes", len(shape), 0, MAX_AXES)
    shape = tuple(check_integer("each size in shape", n, 0, MAX_ALLOCATION_BYTES) for n in shape)
    dtype = tir.as_dtype(numpy_dtype(dtype)).numpy  # which refuses what no kernel could take
    return DeviceForm(dtype, shape, Target(kind), math.prod(shape) * dtype.itemsize)


def _allocate(device: Device, shape: Any, dtype: Any, current_stream: Any = None) -> DeviceArray:
    try:
        sizes = shape if type(shape) is tuple else tuple(shape) if np.iterable(shape) else (shape,)
        form = _form(sizes, dtype, device.kind)
    except TypeError as error:
        raise ArgumentTypeError(f"no array has shape {shape} and dtype {dtype}: {error}") from None
    block = device.pool.take(form.nbytes, "an array")
    return DeviceArray(form, block.address, Memory(device, block, current_stream))


def copy_to_device(array: np.ndarray, kind: str) -> DeviceArray:
    """`array` is as `as_array` gives it."""
    device = home_of_arrays(kind)
    copy = _allocate(device, array.shape, array.dtype)
    copy.transfer(device.upload, array)
    return copy


def _alive(name: str, array: DeviceArray) -> DeviceArray:
    if array.memory.owner is None:
        raise ArgumentValueError(f"the memory of {name} has been freed")
    return array


def stream_for(arrays: Iterable[DeviceArray]) -> int:
    """The caller's stream: the current one of the library that the arrays came from."""
    stream = dlpack.DEFAULT_STREAM
    asked = None
    for array in arrays:
        ask = array.memory.current_stream
        if ask is not None and ask is not asked:
            stream = ask() if asked is None else _common_stream(stream, ask())
            asked = ask
    return stream


def _common_stream(a: int, b: int) -> int:
    if {a, b} == {dlpack.DEFAULT_STREAM, dlpack.UNKNOWN_STREAM}:
        return dlpack.UNKNOWN_STREAM
    if a != b:
        raise ArgumentValueError(
            "the arrays come from libraries whose current streams differ: make one stream current "
            "in both, or convert the arrays to one library"
        )
    return a


def on_device(name: str, value: Any, is_for_long: bool = False) -> DeviceArray | None:
    """`value` as a `DeviceArray` that shares its memory, or None if it is not on a device.

    One that `is_for_long` keeps the memory alive even if `value` is given another.
    """
    if type(value) is DeviceArray:
        return _alive(name, value) if value.memory.owner is None else value
    if (library := dlpack.library_of(value.__class__)) is None:
        return None
    requires_grad = getattr(value, "requires_grad", False)
    try:
        if library.describe and not is_for_long:
            layout, data, byte_offset = library.describe(value)
            owner = value
            is_writable = True
        elif _device_at(*value.__dlpack_device__()) is None:
            return None
        else:
            lent = dlpack.borrow(value.detach() if requires_grad else value, library)
            owner, (layout, data, byte_offset), is_writable = lent
        if (found := _device_and_form(layout)) is None:
            return None
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        kind = type(error) if isinstance(error, Error) else ArgumentTypeError
        reason = str(error).partition("\n")[0]
        raise kind(f"{name} cannot be read as an array: {reason}") from None
    device, form = found
    if not data and form.nbytes:
        raise ArgumentValueError(f"the memory of {name} has been freed")
    memory = Memory(device, owner, library.current_stream, is_writable and not requires_grad)
    return DeviceArray(form, data + byte_offset, memory)


def _device_at(device_type: int, device_id: int) -> Device | None:
    """None for the host."""
    if device_type in (dlpack.CPU, dlpack.CUDA_HOST):
        return None
    if device_type not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        raise ArgumentTypeError(
            f"its device has the DLPack type {device_type}, and only CUDA's arrays can be shared: "
            "copy it to the host"
        )
    if device_id:
        raise ArgumentValueError(
            f"it is on GPU {device_id}, and kernels run on GPU 0: move it, or choose the GPU with "
            "CUDA_VISIBLE_DEVICES"
        )
    if (device := find_device("cuda")) is None:
        raise ArgumentValueError(f"its GPU cannot be used ({why_no_device('cuda')})")
    return device


@functools.lru_cache(1024)
def _device_and_form(layout: bytes) -> tuple[Device, DeviceForm] | None:
    device_type, device_id, dtype, shape, strides = dlpack.read_layout(layout)
    if (device := _device_at(device_type, device_id)) is None:
        return None
    form = _form(shape, dtype, device.kind)
    for axis, stride in enumerate(strides):
        if form.nbytes and shape[axis] > 1 and stride != math.prod(shape[axis + 1 :]):
            raise ArgumentValueError(
                f"it has shape {shape} and strides {strides}, and on a device it must be "
                "contiguous: copy it, as with .contiguous() or cupy.ascontiguousarray"
            )
    return device, form


def device_of(**arrays: Any) -> Target | None:
    """The target of the device that the `arrays` are on, or None if they are on the host.

    If they are in different places, the error names two of them. None counts as no array.

    >>> print(il.device_of(x=np.ones(3), y=[1, 2], out=None))
    None
    """
    return common_device(arrays.items())


def common_device(arrays: Iterable[tuple[str, Any]]) -> Target | None:
    first: dict[Target | None, str] = {}
    for name, value in arrays:
        if value is not None:
            array = None if type(value) is np.ndarray else on_device(name, value)
            first.setdefault(None if array is None else array.target, name)
    if len(first) > 1:
        places = (f"{name} is on the {f'{x} device' if x else 'host'}" for x, name in first.items())
        raise ArgumentValueError(
            f"{', and '.join(places)}: bring them together with il.to_device or .numpy()"
        )
    return next(iter(first), None)
