"""Runs a kernel on a GPU: copies its arrays in, makes its launches, and copies the results out."""

from __future__ import annotations

import functools
import importlib
import math
import os
import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from intrinlab.backends.abi import out_of_memory
from intrinlab.backends.c.devices import DeviceCode
from intrinlab.backends.interpreter import Interpreter
from intrinlab.errors import Error, KernelError
from intrinlab.runtime.kernel import Runner
from intrinlab.support.locks import module_lock
from intrinlab.tir import Buffer
from intrinlab.tir.launch import Launch


class Device(Protocol):
    """A failure at run time raises `KernelError`."""

    def compile(self, source: str, names: Sequence[str], fast_math: bool) -> dict[str, Any]: ...

    def allocate(self, size: int) -> Any: ...

    def upload(self, memory: Any, array: np.ndarray) -> None: ...

    def download(self, memory: Any, array: np.ndarray) -> None: ...

    def launch(self, kernel: Any, grid: list[int], block: list[int], args: list[Any]) -> None: ...


_opening = module_lock()
_openers: dict[Device, int] = {}  # the process that opened each device


def find_device(language: str) -> Device | None:
    """The first device, or None if there is none that can be used."""
    with _opening:
        return _open(language)[0]


def why_no_device(language: str) -> str:
    with _opening:
        return _open(language)[1]


@functools.cache
def _open(language: str) -> tuple[Device | None, str]:
    """A device, or else the reason why there is none."""
    try:
        device = importlib.import_module(f"intrinlab.runtime.gpu.{language}").open_device()
    except ModuleNotFoundError:
        return None, f"it takes a driver and the [{language}] extra"
    except (ImportError, Error) as error:  # the package is there, and says what is wrong
        return None, str(error)
    if device is None:
        return None, "it takes a driver"
    _openers[device] = os.getpid()
    return device, ""


def _check_not_inherited(device: Device) -> None:
    """A driver's own threads do not survive a fork, and the child would wait for them forever."""
    if _openers[device] != os.getpid():
        raise KernelError(
            "the device was opened before this process was forked, and cannot be used after a "
            'fork: start processes with multiprocessing.get_context("spawn")'
        )


class DeviceRunner(Runner):
    def __init__(self, device: Device, code: DeviceCode, fast_math: bool) -> None:
        _check_not_inherited(device)
        super().__init__(self._call)
        self._device = device
        self._code = code
        self._lock = threading.Lock()
        names = [entry.name for entry in code.entries.values()]
        self._kernels = device.compile(code.source, names, fast_math) if names else {}

    def _call(self, values: list[Any]) -> None:
        _check_not_inherited(self._device)
        function = self._code.function
        host = _Host(self._device, self._code, self._kernels)
        pairs = list(zip((*function.params, *function.sizes), values, strict=True))
        with self._lock, np.errstate(all="ignore"):  # a kernel object holds its arguments
            for param, value in pairs:
                if isinstance(param, Buffer):  # outputs too, of which it may write only a part
                    host.arrays[param] = host.copy_of(value)
                else:
                    host.variables[param] = param.dtype.numpy.type(value)
            host.finish(function.body)
            for param, value in pairs:
                if param in function.outputs and value.size:
                    self._device.download(host.arrays[param], value)


class _Host(Interpreter):
    """The interpreter runs what lies between the launches, which touches only sizes."""

    def __init__(self, device: Device, code: DeviceCode, kernels: dict[str, Any]) -> None:
        super().__init__({})
        self.device = device
        self.code = code
        self.kernels = kernels
        self.arrays: dict[Any, Any] = {}

    def copy_of(self, array: np.ndarray) -> Any:
        memory = self.device.allocate(max(array.nbytes, 8))
        if array.size:
            self.device.upload(memory, array)
        return memory

    def allocate(self, buffer: Buffer) -> None:
        count = math.prod(max(int(self.value(size)), 0) for size in buffer.array_shape)
        try:
            self.arrays[buffer] = self.device.allocate(max(count * buffer.dtype.bits // 8, 8))
        except KernelError:
            raise KernelError(out_of_memory(buffer)) from None

    def launch(self, root: Launch) -> None:
        entry = self.code.entries[root]
        extents = {loop.thread: int(self.value(loop.extent)) for loop in root.loops}
        grid, block = ([extents.get(f"{x}Idx.{a}", 1) for a in "xyz"] for x in ("block", "thread"))
        if min(*grid, *block) > 0:
            args = [self.arrays[x] if x in self.arrays else self.variables[x] for x in entry.params]  # type: ignore[index]
            status = np.zeros(1, np.int32)
            flag = [self.copy_of(status)] if entry.can_fail else []
            self.device.launch(self.kernels[entry.name], grid, block, args + flag)
            for memory in flag:
                self.device.download(memory, status)
            if status[0]:
                raise KernelError(self.code.messages[status[0] - 1])
