"""A device's memory, kept for reuse: asking the driver for it takes far longer than a launch."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING

from intrinlab.errors import KernelError
from intrinlab.support.limits import MAX_ALLOCATION_BYTES

if TYPE_CHECKING:
    from intrinlab.runtime.gpu.device import Device

_SMALLEST_BLOCK = 512
_MOST_IDLE_BYTES = 2**30
_MOST_LENT_BLOCKS = 32


class Block:
    """A piece of the device's memory, which goes back to its pool when nothing holds it."""

    __slots__ = ("address", "pool", "size", "was_lent")

    def __init__(self, pool: Pool, address: int, size: int) -> None:
        self.pool = pool
        self.address = address
        self.size = size
        self.was_lent = False  # to another library

    def __del__(self) -> None:
        self.pool.give_back(self)


class Pool:
    """A device does our work in the order of asking, so a block can be handed out again at once.

    Only one that was lent may still be in use, on a stream that we know nothing of. Those are held
    back until there are enough of them to be worth a wait for the whole device.
    """

    def __init__(self, device: Device, device_bytes: int) -> None:
        self.most_idle_bytes = min(_MOST_IDLE_BYTES, device_bytes // 8)
        self.idle_bytes = 0
        self._device = device
        self._idle: dict[int, list[int]] = {}  # addresses, by their size
        self._lent: list[tuple[int, int]] = []

    def take(self, size: int, name: str) -> Block:
        """A block of at least `size` bytes, for the array `name`."""
        rounded = _rounded_up(size)
        with self._device.lock:
            if idle := self._idle.get(rounded):
                self.idle_bytes -= rounded
                return Block(self, idle.pop(), rounded)
            self._device.check_not_inherited()
            if size <= MAX_ALLOCATION_BYTES:
                if (address := self._device.allocate(rounded)) is None:
                    self._shrink_to(0)
                    address = self._device.allocate(rounded)
                if address is not None:
                    return Block(self, address, rounded)
        raise KernelError(
            f"there is not enough memory for {name}: the {self._device.kind} device cannot "
            f"spare {size:,} bytes"
        )

    def give_back(self, block: Block) -> None:
        if self._device.is_inherited or sys.is_finalizing():
            return
        with self._device.lock:
            self.idle_bytes += block.size
            if block.was_lent:
                self._lent.append((block.size, block.address))
            else:
                self._idle.setdefault(block.size, []).append(block.address)
            if self.idle_bytes > self.most_idle_bytes or len(self._lent) > _MOST_LENT_BLOCKS:
                self._shrink_to(self.most_idle_bytes, sparing=block.size)

    def _shrink_to(self, most_bytes: int, sparing: int = 0) -> None:
        """Blocks of the size `sparing`, which was in use just now, are the last to go."""
        lent, self._lent = self._lent, []
        self._device.wait()
        for size, address in lent:
            self._idle.setdefault(size, []).append(address)
        is_kept_longest = {sparing: sparing <= most_bytes}
        for size in sorted(self._idle, key=lambda x: (is_kept_longest.get(x, False), -x)):
            while self._idle[size] and self.idle_bytes > most_bytes:
                self.idle_bytes -= size
                self._device.free(self._idle[size].pop())


@functools.lru_cache(1024)
def _rounded_up(size: int) -> int:
    """Eight sizes to each doubling, so that similar arrays share blocks and little is wasted."""
    step = max(_SMALLEST_BLOCK, 2 ** size.bit_length() // 16)
    return max(-(-size // step), 1) * step
