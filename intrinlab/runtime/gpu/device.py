"""What OpenCL and CUDA have in common. A place in a device's memory is an integer, its address."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from intrinlab.backends.c.devices import DeviceCode
from intrinlab.errors import KernelError
from intrinlab.runtime.gpu import dlpack
from intrinlab.runtime.gpu.memory import Pool
from intrinlab.support.locks import module_lock
from intrinlab.tir.launch import ALIGNMENT

T = TypeVar("T")

# Takes the grid's three extents and the block's, and the arguments: addresses, then scalars' bits.
Launcher = Callable[[Sequence[int], Sequence[int]], None]


class Device:
    """A failure at run time raises `KernelError`. Launches and copies belong inside `submit`."""

    kind: str
    dlpack_type: int
    generation = 0  # of a CUDA device
    shared_bytes = 0  # the most that one block of threads can have
    is_inherited = False  # by a forked process
    alignment = ALIGNMENT  # of an address that a launch can take

    def __init__(self, memory_bytes: int) -> None:
        self.lock = module_lock()
        self.pool = Pool(self, memory_bytes)
        self.copied_bytes = 0
        self.copying_seconds = 0.0

    def check_not_inherited(self) -> None:
        """A driver's own threads do not survive a fork, and a child would wait for them forever."""
        if self.is_inherited:
            raise KernelError(
                "the device was opened before this process was forked, and cannot be used after a "
                'fork: start processes with multiprocessing.get_context("spawn")'
            )

    def submit(self, stream: int, work: Callable[..., T], *args: Any) -> T:
        """Call `work(*args)`. What it asks of the device goes on `stream`, after earlier work."""
        self.check_not_inherited()
        with self.lock:
            return work(*args)

    def transfer(self, copy: Callable[[int, np.ndarray], None], address: int, array: Any) -> None:
        """`upload` or `download` a contiguous array, and count the time apart from earlier work."""
        if array.size:
            self.wait_for_stream()
            start = time.perf_counter()
            copy(address, array.reshape(-1).view(np.uint8))
            self.copying_seconds += time.perf_counter() - start
            self.copied_bytes += array.nbytes

    def dlpack_place(self, address: int) -> tuple[int, int]:
        """What DLPack calls `data` and `byte_offset`."""
        return address, 0

    def wait(self) -> None:
        """Until the device has finished everything, other libraries' work too."""

    def wait_for_stream(self) -> None:
        self.wait()

    def compile(self, code: DeviceCode, fast_math: bool) -> list[Launcher]:
        """One for each of `code.entries`."""
        raise NotImplementedError

    def allocate(self, size: int) -> int | None:
        """None if there is no room."""
        raise NotImplementedError

    def free(self, address: int) -> None:
        raise NotImplementedError

    def upload(self, address: int, data: np.ndarray) -> None:
        """It has finished when it returns, as `download` has."""
        raise NotImplementedError

    def download(self, address: int, data: np.ndarray) -> None:
        raise NotImplementedError

    def copy(self, to: int, source: int, size: int) -> None:
        raise NotImplementedError


class AbsentDevice(Device):
    """Keeps the arrays of a device that is not there in this process, for the other engines."""

    dlpack_type = dlpack.CPU

    def __init__(self, kind: str) -> None:
        super().__init__(memory_bytes=0)  # so that the pool keeps nothing
        self.kind = kind
        self._blocks: dict[int, np.ndarray] = {}

    def allocate(self, size: int) -> int | None:
        try:
            block = np.empty(size, np.uint8)
        except MemoryError:
            return None
        self._blocks[block.ctypes.data] = block
        return block.ctypes.data

    def free(self, address: int) -> None:
        del self._blocks[address]

    def upload(self, address: int, data: np.ndarray) -> None:
        ctypes.memmove(address, data.ctypes.data, data.nbytes)

    def download(self, address: int, data: np.ndarray) -> None:
        ctypes.memmove(data.ctypes.data, address, data.nbytes)
