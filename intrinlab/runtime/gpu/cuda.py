"""A CUDA device and NVIDIA's run-time compiler, through cuda-bindings."""

from __future__ import annotations

import contextlib
import ctypes
import struct
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from cuda.bindings import driver, nvrtc

from intrinlab.backends.c.devices import DeviceCode, Entry
from intrinlab.errors import CompileError, Error, KernelError
from intrinlab.runtime.gpu import dlpack
from intrinlab.runtime.gpu.device import Device, Launcher

T = TypeVar("T")

_DEFAULT_STREAM = driver.CUstream(dlpack.DEFAULT_STREAM)


class Compiled(NamedTuple):
    ptx: str
    cubin: bytes
    log: str  # with each function's registers and spills


def compile_source(source: str, fast_math: bool, generation: int) -> Compiled:
    """This needs no GPU."""
    options = [
        f"--gpu-architecture=sm_{generation}".encode(),
        b"--fmad=" + (b"true" if fast_math else b"false"),
        b"--ptxas-options=-v",
    ]
    if generation not in (known := nvrtc.nvrtcGetSupportedArchs()[1]):
        listed = ", ".join(f"sm_{each}" for each in known)
        raise CompileError(f"NVRTC does not compile for sm_{generation}, but for {listed}")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])

    def fetch(part: str) -> bytes:
        content = bytearray(getattr(nvrtc, f"nvrtcGet{part}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{part}")(program, content)
        return bytes(content)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = fetch("ProgramLog")[:-1].decode()
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(f"NVRTC failed:\n{log[:2000]}")
        return Compiled(fetch("PTX")[:-1].decode(), fetch("CUBIN"), log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checked(answer: tuple[Any, ...]) -> Any:
    """The driver's functions return a status, and then their result if they have one."""
    if answer[0]:
        raise KernelError(f"CUDA failed: {answer[0].name}")
    return answer[-1]


def open_device() -> CUDADevice:
    """The first GPU. If it cannot be used, the error says why."""
    try:
        _checked(driver.cuInit(0))
        gpu = _checked(driver.cuDeviceGet(0))
        major, minor = (_attribute(gpu, f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
        _check_nvrtc_suits(10 * major + minor)
        return CUDADevice(gpu, 10 * major + minor)
    except RuntimeError as error:  # no driver, no GPU or no NVRTC
        raise Error(str(error).partition("\n")[0]) from None


def _attribute(gpu: Any, name: str) -> int:
    which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return _checked(driver.cuDeviceGetAttribute(which, gpu))


def _check_nvrtc_suits(generation: int) -> None:
    _, version, _ = nvrtc.nvrtcVersion()
    _, known = nvrtc.nvrtcGetSupportedArchs()
    install = '`pip install "cuda-bindings[all]==12.*"`'
    if _checked(driver.cuDriverGetVersion()) // 1000 < version:
        raise Error(
            f"the driver is older than CUDA {version}: update it, or for a driver of CUDA 12 run "
            f"{install}"
        )
    if generation not in known:
        is_old = generation < min(known)
        remedy = f"CUDA 12 starts at sm_50: run {install}" if is_old else "upgrade NVRTC"
        raise Error(
            f"the GPU is sm_{generation}, and NVRTC {version} compiles for sm_{min(known)} to "
            f"sm_{max(known)}; {remedy}"
        )


class CUDADevice(Device):
    """It works in the GPU's primary context, which PyTorch and CuPy use too."""

    kind = "cuda"
    dlpack_type = dlpack.CUDA

    def __init__(self, gpu: Any, generation: int) -> None:
        super().__init__(_checked(driver.cuDeviceTotalMem(gpu)))
        self.generation = generation
        self.shared_bytes = _attribute(gpu, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(gpu))
        self._stream = _DEFAULT_STREAM  # of the latest work
        with self._current():
            untimed = int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
            self._done = _checked(driver.cuEventCreate(untimed))

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        """Each thread has a current context, and its caller may have chosen another GPU's."""
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def submit(self, stream: int, work: Callable[..., T], *args: Any) -> T:
        self.check_not_inherited()
        with self.lock:
            _checked(driver.cuCtxPushCurrent(self._context))  # `_current` would take 1 µs more
            try:
                if stream == dlpack.DEFAULT_STREAM and self._stream is _DEFAULT_STREAM:
                    return work(*args)
                return self._after_earlier_work(stream, work, args)
            finally:
                driver.cuCtxPopCurrent()

    def _after_earlier_work(self, stream: int, work: Callable[..., T], args: Any) -> T:
        """Only the default stream is sure to outlive a call, so any other is marked at its end."""
        if self._stream is _DEFAULT_STREAM:
            _checked(driver.cuEventRecord(self._done, _DEFAULT_STREAM))
        is_default = stream in (dlpack.DEFAULT_STREAM, dlpack.UNKNOWN_STREAM)
        chosen = _DEFAULT_STREAM if is_default else driver.CUstream(stream)
        _checked(driver.cuStreamWaitEvent(chosen, self._done, 0))
        self._stream = chosen
        try:
            return work(*args)
        finally:
            if stream == dlpack.UNKNOWN_STREAM:
                self.wait_for_stream()
            elif not is_default:
                _checked(driver.cuEventRecord(self._done, chosen))

    def wait(self) -> None:
        with self._current():
            _checked(driver.cuCtxSynchronize())

    def wait_for_stream(self) -> None:
        _checked(driver.cuStreamSynchronize(self._stream))

    def compile(self, code: DeviceCode, fast_math: bool) -> list[Launcher]:
        cubin = compile_source(code.source, fast_math, self.generation).cubin
        with self._current():
            module = _Module(self, _checked(driver.cuModuleLoadData(cubin)))
            return [self._launcher(module, entry) for entry in code.entries.values()]

    def _launcher(self, module: _Module, entry: Entry) -> Launcher:
        function = _checked(driver.cuModuleGetFunction(module.handle, entry.name.encode()))
        shared_bytes = entry.dynamic_shared_bytes
        if shared_bytes > self.shared_bytes:
            raise CompileError(
                f"a launch needs {shared_bytes} bytes of shared memory, and this GPU, an "
                f"sm_{self.generation}, allows {self.shared_bytes}"
            )
        if shared_bytes:
            opt_in = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _checked(driver.cuFuncSetAttribute(function, opt_in, shared_bytes))
        # The driver takes a pointer to each argument, and has copied them all when it returns.
        count = len(entry.params) + entry.can_fail
        values = (ctypes.c_uint64 * count)()
        pointers = (ctypes.c_void_p * count)(
            *(ctypes.addressof(values) + 8 * n for n in range(count))
        )
        table = ctypes.addressof(pointers) if count else 0
        pack = struct.Struct(f"<{count}Q").pack_into

        def launch(extents: Sequence[int], args: Sequence[int]) -> None:
            pack(values, 0, *args)
            answer = driver.cuLaunchKernel(function, *extents, shared_bytes, self._stream, table, 0)
            if answer[0]:
                _checked(answer)

        vars(launch)["owners"] = module, pointers
        return launch

    def allocate(self, size: int) -> int | None:
        with self._current():
            answer = driver.cuMemAlloc(size)
        is_full = answer[0] == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        return None if is_full else int(_checked(answer))

    def free(self, address: int) -> None:
        with self._current():
            _checked(driver.cuMemFree(address))

    def upload(self, address: int, data: np.ndarray) -> None:
        _checked(driver.cuMemcpyHtoDAsync(address, data.ctypes.data, data.nbytes, self._stream))
        self.wait_for_stream()

    def download(self, address: int, data: np.ndarray) -> None:
        _checked(driver.cuMemcpyDtoHAsync(data.ctypes.data, address, data.nbytes, self._stream))
        self.wait_for_stream()

    def copy(self, to: int, source: int, size: int) -> None:
        _checked(driver.cuMemcpyDtoDAsync(to, source, size, self._stream))

    def unload(self, module: Any) -> None:
        if not self.is_inherited:
            with self._current():
                driver.cuCtxSynchronize()  # its launches may still be queued
                driver.cuModuleUnload(module)


class _Module:
    """Code on the device, which goes when its kernel does."""

    def __init__(self, device: CUDADevice, handle: Any) -> None:
        self.handle = handle
        weakref.finalize(self, device.unload, handle).atexit = False
