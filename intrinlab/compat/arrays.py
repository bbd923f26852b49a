"""TVM's devices and arrays. An array lives in this process's memory, whatever its device."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import tir
from intrinlab.compat.lacking import Partial, lacks
from intrinlab.compat.target import KINDS
from intrinlab.errors import check_integer, check_type

_DEVICE_NAMES = {
    "llvm": "cpu", "c": "cpu", "stackvm": "cpu", "gpu": "cuda", "nvptx": "cuda", "cl": "opencl",
    "1": "cpu", "2": "cuda", "4": "opencl",
}  # fmt: skip


def enabled(target: Any) -> bool:
    """Whether kernels for a target or device run here. A GPU's always do, if only on the CPU."""
    return str(target).partition(" ")[0] in (*KINDS, "cpu", "gpu", "cl")


@dataclass(frozen=True)
class Device(Partial):
    kind: str
    device_id: int = 0

    @property
    def exist(self) -> bool:
        return enabled(self.kind) and self.device_id == 0

    @property
    def max_threads_per_block(self) -> int:
        return il.Target(self.kind).max_num_threads

    @property
    def max_shared_memory_per_block(self) -> int:
        """In bytes. Every CUDA device has this limit on arrays of a constant size."""
        if self.kind != "cuda":
            raise lacks(f"Device.max_shared_memory_per_block for {self}")
        return 48 * 1024

    def sync(self) -> None:
        """There is nothing to wait for: a kernel has finished when its call returns."""

    def __repr__(self) -> str:
        return f"{self.kind}({self.device_id})"


def device(dev_type: Any, dev_id: int = 0) -> Device:
    name = str(dev_type).partition(" ")[0]
    return Device(_DEVICE_NAMES.get(name, name), dev_id)


DEVICES = {
    name: functools.partial(device, name)
    for name in ("cpu", "gpu", "cuda", "cl", "opencl", "metal", "rocm", "vulkan")
}


class NDArray(Partial):
    """With a vector dtype, `memory` has the lanes as one more axis."""

    def __init__(
        self, shape: Any, dtype: Any = "float32", device: Any = None, *, ctx: Any = None
    ) -> None:
        self.device = self.ctx = self.context = device or ctx or Device("cpu")
        if not self.device.exist:
            raise lacks(f"device {self.device}")
        self.dtype = tir.as_dtype(dtype)
        sizes = shape if isinstance(shape, list | tuple | np.ndarray) else [shape]
        self.shape = tuple(check_integer("each size in shape", size, 0, 2**46) for size in sizes)
        lanes = (self.dtype.lanes,) if self.dtype.lanes > 1 else ()
        self.memory = il.aligned_empty(self.shape + lanes, self.dtype.numpy)

    def numpy(self) -> np.ndarray:
        return self.memory.copy()

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> "NDArray":
        source = il.as_array("source_array", source_array)
        if source.shape != self.memory.shape:
            raise il.ArgumentValueError(
                f"source_array must have shape {self.memory.shape}, not {source.shape}"
            )
        self.memory[...] = source
        return self

    def copyto(self, target: Any) -> "NDArray":
        check_type("target", target, NDArray | Device, "an NDArray or a device")
        other = NDArray(self.shape, self.dtype, target) if isinstance(target, Device) else target
        return other.copyfrom(self)

    def same_as(self, other: Any) -> bool:
        return self is other

    def __setitem__(self, key: Any, value: Any) -> None:
        self.memory[key] = value

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.memory, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<tvm.nd.NDArray shape={self.shape}, {self.device}>\n{self.memory!r}"

    def __str__(self) -> str:
        return str(self.memory)


def array(arr: Any, device: Any = None, *, ctx: Any = None) -> NDArray:
    source = il.as_array("arr", arr)
    return NDArray(source.shape, source.dtype, device or ctx).copyfrom(source)
