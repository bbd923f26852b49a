"""An OpenCL device, through pyopencl."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl

from intrinlab.backends.c.devices import DeviceCode, Entry
from intrinlab.errors import CompileError, KernelError
from intrinlab.runtime.gpu import dlpack
from intrinlab.runtime.gpu.device import Device, Launcher
from intrinlab.tir import Var

T = TypeVar("T")

# OpenCL has no addresses, so we make them up: a buffer's number times this, plus an offset.
_SPACING = 2**48
_NO_ROOM = (
    cl.status_code.INVALID_BUFFER_SIZE,
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


def open_device() -> OpenCLDevice | None:
    """A GPU if there is one, and else any device, such as PoCL's on the CPU."""
    devices = []
    with contextlib.suppress(cl.Error):  # raised when there are no platforms
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                devices += platform.get_devices()
    devices.sort(key=lambda device: not device.type & cl.device_type.GPU)
    return OpenCLDevice(devices[0]) if devices else None


def _failure(error: Exception) -> KernelError:
    return KernelError(f"OpenCL failed: {error}")


class OpenCLDevice(Device):
    """It has one queue, which keeps its order, and no streams."""

    kind = "opencl"
    dlpack_type = dlpack.OPENCL
    alignment = _SPACING  # a launch takes whole buffers

    def __init__(self, device: Any) -> None:
        super().__init__(device.global_mem_size)
        self.shared_bytes = device.local_mem_size
        self._device = device
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        self._buffers: dict[int, Any] = {}
        self._starts = itertools.count(_SPACING, _SPACING)

    def submit(self, stream: int, work: Callable[..., T], *args: Any) -> T:
        self.check_not_inherited()
        with self.lock:
            try:
                result = work(*args)
                self._queue.flush()  # or the device may not start until something waits for it
            except cl.Error as error:
                raise _failure(error) from None
        return result

    def wait(self) -> None:
        try:
            self._queue.finish()
        except cl.Error as error:
            raise _failure(error) from None

    def compile(self, code: DeviceCode, fast_math: bool) -> list[Launcher]:
        if not self._device.double_fp_config and re.search(r"\bdouble\b", code.source):
            raise CompileError(
                f"{self._device.name} has no float64, which this kernel needs: use float32, or "
                'engine="interpreter"'
            )
        can_round = (
            self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        )
        options = ["-w", "-cl-fp32-correctly-rounded-divide-sqrt"] if can_round else ["-w"]
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                program = cl.Program(self._context, code.source).build(options, cache_dir=False)
            return [self._launcher(program, entry) for entry in code.entries.values()]
        except cl.Error as error:
            raise CompileError(f"the OpenCL compiler failed:\n{str(error)[:2000]}") from None

    def _launcher(self, program: Any, entry: Entry) -> Launcher:
        kernel = cl.Kernel(program, entry.name)
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        sides = tuple(self._device.max_work_item_sizes[:3])
        # Told the types, pyopencl sets a scalar in a twentieth of the time.
        dtypes = [
            f"u{x.dtype.numpy.itemsize}" if isinstance(x, Var) else None for x in entry.params
        ]
        if entry.can_fail:
            dtypes.append(None)
        kernel.set_scalar_arg_dtypes([None if x is None else np.dtype(x) for x in dtypes])
        buffers = [number for number, dtype in enumerate(dtypes) if dtype is None]
        fitting = set()

        def launch(extents: Sequence[int], args: Sequence[int]) -> None:
            x, y, z, *block = extents
            if (shape := tuple(block)) not in fitting:
                if math.prod(shape) > most or any(map(operator.gt, shape, sides)):
                    raise KernelError(
                        f"a block has {shape} threads along x, y and z, and for this kernel "
                        f"{self._device.name} allows {sides}, and {most} in all"
                    )
                fitting.add(shape)
            values = list(args)
            for number in buffers:
                values[number] = self._buffers[args[number]]
            kernel.set_args(*values)
            threads = x * shape[0], y * shape[1], z * shape[2]
            cl.enqueue_nd_range_kernel(self._queue, kernel, threads, shape)

        return launch

    def allocate(self, size: int) -> int | None:
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
        except cl.Error as error:
            if error.code in _NO_ROOM:
                return None
            raise _failure(error) from None
        self._buffers[address := next(self._starts)] = buffer
        return address

    def free(self, address: int) -> None:
        del self._buffers[address]

    def _place(self, address: int) -> tuple[Any, int]:
        offset = address % _SPACING
        return self._buffers[address - offset], offset

    def dlpack_place(self, address: int) -> tuple[int, int]:
        buffer, offset = self._place(address)
        return buffer.int_ptr, offset

    def upload(self, address: int, data: np.ndarray) -> None:
        buffer, offset = self._place(address)
        cl.enqueue_copy(self._queue, buffer, data, dst_offset=offset)

    def download(self, address: int, data: np.ndarray) -> None:
        buffer, offset = self._place(address)
        cl.enqueue_copy(self._queue, data, buffer, src_offset=offset)

    def copy(self, to: int, source: int, size: int) -> None:
        (new, new_offset), (old, old_offset) = map(self._place, (to, source))
        cl.enqueue_copy(
            self._queue, new, old, byte_count=size, dst_offset=new_offset, src_offset=old_offset
        )
