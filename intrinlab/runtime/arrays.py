"""Takes arrays as users hold them, and gives them as kernels need them."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from intrinlab.errors import ArgumentTypeError, ArgumentValueError
from intrinlab.runtime.gpu.device_array import DeviceArray, common_device, copy_to_device, on_device
from intrinlab.support.floats import kind_of, numpy_dtype
from intrinlab.targets.target import Target

_CACHE_LINE_BYTES = 64


def _view(name: str, value: Any) -> np.ndarray:
    """Return `value` as a NumPy array, sharing its memory if it has any."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise ArgumentTypeError(f"{name} is a masked array: say what the gaps hold with .filled()")
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    try:
        if getattr(value, "requires_grad", False):
            value = value.detach()
        if str(getattr(value, "dtype", "")) == "torch.bfloat16":  # NumPy can have only its bits
            return np.asarray(value.view(sys.modules["torch"].int16)).view(numpy_dtype("bfloat16"))
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentTypeError(f"{name} cannot be read as an array: {error}") from None


def _is_untyped(value: Any) -> bool:
    """Whether `value` is made of Python's numbers, which have no dtype of their own."""
    return isinstance(value, (list, tuple, range)) or type(value) in (bool, int, float)


def _same_type(a: np.dtype[Any], b: np.dtype[Any]) -> bool:
    """Whether two dtypes differ at most in byte order."""
    return a is b or a.type is b.type or (a.kind == b.kind != "V" and a.itemsize == b.itemsize)


def as_array(name: str, value: Any, dtype: Any = None, *, keep_device: bool = False) -> Any:
    """Return `value` as a contiguous, aligned array in this machine's byte order.

    It is copied only if it has to be. An array must already have `dtype`, if one is given; a list
    is converted if its values fit. `bytes` are uint8, and a tensor that requires grad is read as if
    detached. Errors call it `name`. An array on a device is refused, unless `keep_device` asks for
    it as an `il.DeviceArray`, which is never a copy.

    >>> il.as_array("x", [1, 2], "int8")
    array([1, 2], dtype=int8)
    """
    if keep_device and (shared := on_device(name, value)) is not None:
        if dtype is not None and not _same_type(shared.dtype, wanted := numpy_dtype(dtype)):
            raise ArgumentTypeError(f"{name} must have dtype {wanted}, not {shared.dtype.name}")
        return shared
    array = value if type(value) is np.ndarray else _view(name, value)
    found = array.dtype
    if found.kind not in "biuf" and kind_of(found) != "f":
        held = f"an array of {found}" if array.ndim else type(value).__name__
        raise ArgumentTypeError(f"{name} must be an array of real numbers, not {held}")
    if (
        dtype is not None
        and found.type is not dtype
        and not _same_type(found, wanted := numpy_dtype(dtype))
    ):
        if not _is_untyped(value):
            raise ArgumentTypeError(
                f"{name} must have dtype {wanted}, not {found.name}: convert it with astype"
            )
        return _convert_numbers(name, value, array, wanted)
    flags = array.flags
    if flags.c_contiguous and flags.aligned and found.isnative:
        return array
    return np.array(array, found.newbyteorder("="), order="C")


def _convert_numbers(name: str, value: Any, array: np.ndarray, wanted: np.dtype[Any]) -> np.ndarray:
    if kind_of(wanted) == "f":
        with np.errstate(over="ignore"):
            return array.astype(wanted)
    exact = np.array(value, dtype=object)  # NumPy's own guess may round large integers
    low, high = (0, 1) if wanted.kind == "b" else (np.iinfo(wanted).min, np.iinfo(wanted).max)
    for number in exact.flat:
        if not (low <= number <= high and number == int(number)):
            raise ArgumentValueError(f"{name} holds {number}, which does not fit in {wanted}")
    return exact.astype(wanted)


def as_output(
    name: str, value: Any, dtype: Any, shape: tuple[int, ...] | None = None, /, **inputs: Any
) -> Any:
    """Return a view of `value`'s own memory, to write a result into. Errors call it `name`.

    It must be writable, have `dtype` and `shape`, and share no memory with any of `inputs`. One
    that is on a device comes back as an `il.DeviceArray`, and the inputs must be there too.

    >>> il.as_output("out", np.zeros(2, "int8"), "int8", (2,), x=np.ones(2))
    array([0, 0], dtype=int8)
    """
    held = None if type(value) is np.ndarray else on_device(name, value)
    array: Any = _view(name, value) if held is None else held
    wanted = numpy_dtype(dtype)
    if getattr(value, "requires_grad", False):
        raise ArgumentTypeError(f"{name} is an output, but it requires grad: pass its .detach()")
    if held is None and not isinstance(value, np.ndarray) and _is_a_copy(array, name, value):
        raise ArgumentTypeError(
            f"{name} is an output, so it must be an array to write into, not {type(value).__name__}"
        )
    if not _same_type(array.dtype, wanted):
        raise ArgumentTypeError(f"{name} must have dtype {wanted}, not {array.dtype.name}")
    if shape is not None and array.shape != shape:
        raise ArgumentValueError(f"{name} must have shape {shape}, not {array.shape}")
    if not (array.flags.writeable if held is None else held.memory.is_writable):
        raise ArgumentValueError(f"{name} is an output, but the array is read-only")
    if held is None and not array.flags.forc and _overlaps_itself(array):
        raise ArgumentValueError(f"{name} is an output, but its elements share memory")
    for other_name, other in inputs.items():
        check_no_overlap(name, array, other_name, other)
    return array


def _is_a_copy(array: np.ndarray, name: str, value: Any) -> bool:
    """Whether writing to `array` would miss `value`: if not, a second view has the same memory."""
    return array.size > 0 and not np.may_share_memory(array, _view(name, value))


def _overlaps_itself(array: np.ndarray) -> bool:
    reach = array.itemsize
    for step, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and step < reach:
            return True
        reach += step * (size - 1)
    return False


def check_no_overlap(output_name: str, output: Any, name: str, other: Any) -> None:
    if type(other) is not np.ndarray and (other is None or _is_untyped(other)):
        return
    if type(output) is DeviceArray or type(other) is DeviceArray:
        if hasattr(other, "__dlpack_device__"):  # packed weights, for one, are no array
            common_device([(output_name, output), (name, other)])
        overlaps = (held := on_device(name, other)) is not None and output.overlaps(held)
    else:
        overlaps = np.shares_memory(output, _view(name, other))
    if overlaps:
        raise ArgumentValueError(
            f"the output {output_name} overlaps {name} in memory: pass a copy of one of them"
        )


def to_device(array: Any, target: str | Target) -> DeviceArray:
    """Return `array` as an `il.DeviceArray` on the device of `target`, "cuda" or "opencl".

    One that is there already, such as a CUDA tensor of PyTorch or CuPy, is not copied. Without such
    a device this warns and keeps the copy on the host, where the other engines can work on it.

    >>> il.to_device([1.0, 2.0], "opencl")  # doctest: +SKIP
    <float64 array of shape (2,) on opencl>
    """
    target = Target(target)
    if not target.is_gpu:
        raise ArgumentValueError(f'target must be "cuda" or "opencl", not {target.name!r}')
    held = on_device("array", array, is_for_long=True)
    if held is not None and held.target.kind == target.kind:
        return held
    return copy_to_device(as_array("array", array) if held is None else held.numpy(), target.kind)


def aligned_empty(shape: Any, dtype: Any) -> np.ndarray:
    """`np.empty(shape, dtype)`, starting on a cache line, so that no vector load straddles two.

    >>> il.aligned_empty((3, 5), "float32").ctypes.data % 64
    0
    """
    shape = tuple(shape) if np.ndim(shape) else (shape,)
    dtype = numpy_dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    block = np.empty(size + _CACHE_LINE_BYTES, np.uint8)
    start = -block.ctypes.data % _CACHE_LINE_BYTES
    return block[start : start + size].view(dtype).reshape(shape)
