"""A CUDA device and NVIDIA's run-time compiler, through cuda-core."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from cuda import core
from cuda.bindings import driver, nvrtc

from intrinlab.errors import CompileError, KernelError

_OLDEST_GPU = "75"  # the oldest that NVRTC 13 compiles for


def _compile(source: str, fast_math: bool, arch: str) -> tuple[str, bytes]:
    """Return the PTX and the machine code. cuda-core's own wrapper wants a driver for PTX."""
    options = [
        f"--gpu-architecture=sm_{arch}".encode(),
        b"--fmad=" + (b"true" if fast_math else b"false"),
    ]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])

    def fetch(part: str) -> bytes:
        content = bytearray(getattr(nvrtc, f"nvrtcGet{part}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{part}")(program, content)
        return bytes(content)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(f"NVRTC failed:\n{fetch('ProgramLog')[:-1].decode()[:2000]}")
        return fetch("PTX")[:-1].decode(), fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def to_ptx(source: str, fast_math: bool) -> str:
    """This needs no GPU."""
    return _compile(source, fast_math, _OLDEST_GPU)[0]


def open_device() -> CUDADevice | None:
    try:
        return CUDADevice(core.Device())
    except (RuntimeError, core.CUDAError):  # there is no driver, or no device
        return None


class CUDADevice:
    def __init__(self, device: Any) -> None:
        self._device = device
        device.set_current()
        self._stream = device.default_stream

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            self._device.set_current()  # each thread has its own current device
            yield
        except core.CUDAError as error:
            raise KernelError(f"CUDA failed: {error}") from None

    def compile(self, source: str, names: Sequence[str], fast_math: bool) -> dict[str, Any]:
        with self._in_use():
            code = core.ObjectCode.from_cubin(_compile(source, fast_math, self._device.arch)[1])
            return {name: code.get_kernel(name) for name in names}

    def allocate(self, size: int) -> Any:
        with self._in_use():
            return self._device.allocate(size, stream=self._stream)

    def _copy(self, copy: Any, to: int, source: int, size: int) -> None:
        with self._in_use():
            self._stream.sync()
            (status,) = copy(to, source, size)
            self._device.sync()
        if status != driver.CUresult.CUDA_SUCCESS:
            raise KernelError(f"CUDA failed to copy {size} bytes: {status.name}")

    def upload(self, memory: Any, array: np.ndarray) -> None:
        self._copy(driver.cuMemcpyHtoD, int(memory.handle), array.ctypes.data, array.nbytes)

    def download(self, memory: Any, array: np.ndarray) -> None:
        self._copy(driver.cuMemcpyDtoH, array.ctypes.data, int(memory.handle), array.nbytes)

    def launch(self, kernel: Any, grid: list[int], block: list[int], args: list[Any]) -> None:
        with self._in_use():
            config = core.LaunchConfig(grid=tuple(grid), block=tuple(block))
            core.launch(self._stream, config, kernel, *args)
