"""An OpenCL device, through pyopencl."""

from __future__ import annotations

import contextlib
import math
import operator
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from intrinlab.errors import CompileError, KernelError


def open_device() -> OpenCLDevice | None:
    """A GPU if there is one, and else any device, such as PoCL's on the CPU."""
    devices = []
    with contextlib.suppress(cl.Error):  # raised when there are no platforms
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                devices += platform.get_devices()
    devices.sort(key=lambda device: not device.type & cl.device_type.GPU)
    return OpenCLDevice(devices[0]) if devices else None


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise KernelError(f"OpenCL failed: {error}") from None


class OpenCLDevice:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)

    def compile(self, source: str, names: Sequence[str], fast_math: bool) -> dict[str, Any]:
        if not self._device.double_fp_config and re.search(r"\bdouble\b", source):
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
                program = cl.Program(self._context, source).build(options, cache_dir=False)
            return {name: cl.Kernel(program, name) for name in names}
        except cl.Error as error:
            raise CompileError(f"the OpenCL compiler failed:\n{str(error)[:2000]}") from None

    @_reported()
    def allocate(self, size: int) -> Any:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)

    @_reported()
    def upload(self, memory: Any, array: np.ndarray) -> None:
        cl.enqueue_copy(self._queue, memory, array)

    @_reported()
    def download(self, memory: Any, array: np.ndarray) -> None:
        cl.enqueue_copy(self._queue, array, memory)

    @_reported()
    def launch(self, kernel: Any, grid: list[int], block: list[int], args: list[Any]) -> None:
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        sides = self._device.max_work_item_sizes[:3]
        if math.prod(block) > most or any(map(operator.gt, block, sides)):
            raise KernelError(
                f"a block has {tuple(block)} threads along x, y and z, and for this kernel "
                f"{self._device.name} allows {tuple(sides)}, and {most} in all"
            )
        kernel.set_args(*args)
        threads = [blocks * each for blocks, each in zip(grid, block, strict=True)]
        cl.enqueue_nd_range_kernel(self._queue, kernel, threads, block)
