"""The emulated address space: blocks with unmapped gaps between them, so that overruns fault."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import unicorn

from intrinlab.errors import KernelError

_PAGE = 4096
_GAP = 16 * _PAGE
_FIRST, _LAST = 0x1000_0000, 0xFFFF_0000  # within reach of 32-bit pointers


class Block(NamedTuple):
    name: str
    address: int
    data: np.ndarray  # its bytes, shared with the emulator
    pages: range


class Memory:
    def __init__(self, cpu: Any) -> None:
        self._cpu = cpu
        self._blocks: dict[int, Block] = {}

    def allocate(self, name: str, size: int, alignment: int, writable: bool = True) -> Block | None:
        """Return zeroed bytes that end where their last page does, or None if there is no room."""
        length = (size + alignment) // _PAGE * _PAGE + _PAGE
        start = _FIRST
        for pages in (self._blocks[address].pages for address in sorted(self._blocks)):
            if start + length + _GAP <= pages.start:
                break
            start = pages.stop + _GAP
        if start + length > _LAST:
            return None
        host = np.zeros(length + _PAGE, np.uint8)
        host = host[-host.ctypes.data % _PAGE :][:length]
        access = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE * writable
        self._cpu.mem_map_ptr(start, length, access, host.ctypes.data)
        offset = (length - size) // alignment * alignment
        pages = range(start, start + length, _PAGE)
        block = Block(name, start + offset, host[offset : offset + size], pages)
        self._blocks[block.address] = block
        return block

    def free(self, address: int) -> None:
        if (block := self._blocks.get(address)) is None:
            raise KernelError(f"the emulated code freed {self.describe(address)}")
        self._cpu.mem_unmap(block.pages.start, len(block.pages) * _PAGE)
        del self._blocks[address]

    def bytes_at(self, address: int, size: int) -> np.ndarray:
        for block in self._blocks.values():
            if 0 <= (offset := address - block.address) <= len(block.data) - size:
                return block.data[offset : offset + size]
        raise KernelError(f"a function was passed {size} bytes from {self.describe(address)}")

    def host_address(self, address: int) -> int:
        """Where a function of this process finds what the emulated code has at `address`."""
        for block in self._blocks.values():
            if 0 <= (offset := address - block.address) <= len(block.data):
                return int(block.data.ctypes.data) + offset
        raise KernelError(f"a function was passed {self.describe(address)}")

    def describe(self, address: int) -> str:
        for block in self._blocks.values():
            if block.pages.start - _GAP // 2 <= address < block.pages.stop + _GAP // 2:
                offset = address - block.address
                size = len(block.data)
                return f"byte {offset} of {block.name}, which has {size} bytes"
        return f"the address {address:#x}, where there is no array"
