"""A CUDA device and NVIDIA's run-time compiler, through cuda-core."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from cuda import core
from cuda.bindings import driver, nvrtc

from intrinlab.errors import CompileError, Error, KernelError

_OLDEST_GPU = "75"  # the oldest that NVRTC 13 compiles for
_OLDEST_CORE = (1, 3)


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


def _install_line(cuda_version: int) -> str:
    return f'`pip install "cuda-core[cu{cuda_version}]>=1.3,<2"`'


def open_device() -> CUDADevice:
    """The first GPU. If it cannot be used, the error says why."""
    if tuple(map(int, core.__version__.split(".")[:2])) < _OLDEST_CORE:
        line = _install_line(driver.CUDA_VERSION // 1000)  # which keeps the toolkit that is there
        raise Error(f"cuda-core {core.__version__} is too old: run {line}, and restart Python")
    try:
        device = core.Device()
        _check_nvrtc_suits(device)
        return CUDADevice(device)
    except (RuntimeError, core.CUDAError) as error:  # no driver, no GPU or no NVRTC
        raise Error(str(error).partition("\n")[0]) from None


def _check_nvrtc_suits(device: Any) -> None:
    _, version, _ = nvrtc.nvrtcVersion()
    _, archs = nvrtc.nvrtcGetSupportedArchs()
    _, driver_version = driver.cuDriverGetVersion()
    if driver_version // 1000 < version:
        raise Error(
            f"the driver is older than CUDA {version}: update it, or for a driver of CUDA 12 run "
            f"{_install_line(12)}"
        )
    if int(device.arch) not in archs:
        is_old = int(device.arch) < min(archs)
        remedy = f"CUDA 12 starts at sm_50: run {_install_line(12)}" if is_old else "upgrade NVRTC"
        raise Error(
            f"the GPU is sm_{device.arch}, and NVRTC {version} compiles for sm_{min(archs)} to "
            f"sm_{max(archs)}; {remedy}"
        )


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
