"""Lays ELF objects out in one block of memory, and fills in the addresses that they leave open."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from intrinlab.errors import CompileError

BASE = 0x10000  # page 0 stays unmapped, so that a null pointer faults


@dataclass(frozen=True)
class Image:
    """`content` belongs at `BASE`. `kernel_code` spans the first object."""

    content: bytes
    symbols: dict[str, int]
    kernel_code: range


def _symbols(elf: ELFFile) -> list[Any]:
    table: Any = elf.get_section_by_name(".symtab")
    return list(table.iter_symbols())


def undefined_symbols(code: bytes) -> list[str]:
    """What an object calls and does not define. Unwinding is left out, since nothing throws."""
    names = (s.name for s in _symbols(ELFFile(io.BytesIO(code))) if s["st_shndx"] == "SHN_UNDEF")
    return [name for name in names if name and not name.startswith("__aeabi_unwind")]


def link(objects: Sequence[bytes], fixed: Mapping[str, int]) -> Image:
    """Join `objects`. `fixed` gives the addresses of symbols that none of them defines."""
    files = [ELFFile(io.BytesIO(code)) for code in objects]
    linker = _Linker(fixed)
    starts = [linker.place(elf) for elf in files]
    for elf, sections in zip(files, starts, strict=True):
        linker.relocate(elf, sections)
    # Code need not be in ".text": LLVM puts a function that always fails in a section of its own.
    code = range(BASE, min(starts[1].values()))
    return Image(bytes(linker.content), linker.symbols, code)


class _Linker:
    def __init__(self, fixed: Mapping[str, int]) -> None:
        self.content = bytearray()
        self.symbols = dict(fixed)
        self.table: dict[int, int] = {}

    def append(self, data: bytes, alignment: int) -> int:
        self.content += bytes(-len(self.content) % max(alignment, 1)) + data
        return BASE + len(self.content) - len(data)

    def place(self, elf: ELFFile) -> dict[int, int]:
        """Copy the code and data in, and return each section's address by its number."""
        starts = {
            number: self.append(section.data(), section["sh_addralign"])
            for number, section in enumerate(elf.iter_sections())
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC
            and not section.name.startswith((".eh_frame", ".ARM.ex"))
        }
        for symbol in _symbols(elf):
            if symbol["st_info"]["bind"] != "STB_LOCAL" and symbol["st_shndx"] in starts:
                self.symbols[symbol.name] = starts[symbol["st_shndx"]] + symbol["st_value"]
        return starts

    def relocate(self, elf: ELFFile, starts: dict[int, int]) -> None:
        symbols = _symbols(elf)
        tables: list[Any] = [*elf.iter_sections("SHT_REL"), *elf.iter_sections("SHT_RELA")]
        for table in (table for table in tables if table["sh_info"] in starts):
            for entry in table.iter_relocations():
                symbol = symbols[entry["r_info_sym"]]
                if symbol["st_shndx"] in starts:
                    value = starts[symbol["st_shndx"]] + symbol["st_value"]
                else:
                    value = self.symbols[symbol.name]
                value += entry["r_addend"] if entry.is_RELA() else 0
                place = starts[table["sh_info"]] + entry["r_offset"]
                self.patch(entry["r_info_type"], place, value)

    def patch(self, kind: int, place: int, value: int) -> None:
        if kind not in _RELOCATIONS:
            raise CompileError(
                f"the emulator cannot link this kernel: relocation {kind} is unknown"
            )
        if kind in _THROUGH_A_TABLE:  # the code loads the address from the global offset table
            if value not in self.table:
                self.table[value] = self.append(value.to_bytes(8, "little"), 8)
            value = self.table[value]
        span = slice(place - BASE, place - BASE + 4)
        word = int.from_bytes(self.content[span], "little")
        self.content[span] = (_RELOCATIONS[kind](word, value, place) % 2**32).to_bytes(4, "little")


def _with_field(word: int, position: int, width: int, value: int) -> int:
    mask = (1 << width) - 1 << position
    return word & ~mask | value << position & mask


def _page_distance(word: int, value: int, place: int) -> int:
    pages = (value >> 12) - (place >> 12)
    return _with_field(_with_field(word, 29, 2, pages), 5, 19, pages >> 2)


def _offset_in_page(unit: int) -> Callable[[int, int, int], int]:
    return lambda word, value, place: _with_field(word, 10, 12, value % 4096 // unit)


def _aarch64_branch(word: int, value: int, place: int) -> int:
    return _with_field(word, 0, 26, value - place >> 2)


def _arm_branch(word: int, value: int, place: int) -> int:
    return _with_field(word, 0, 24, word + (value - place >> 2))


# By its number in Arm's ELF supplements, each relocation gives the new 32-bit word at `place`.
_RELOCATIONS: dict[int, Callable[[int, int, int], int]] = {
    # R_ARM_..., where the old word holds the addend
    2: lambda word, value, place: word + value,  # ABS32
    3: lambda word, value, place: word + value - place,  # REL32
    96: lambda word, value, place: word + value - place,  # GOT_PREL
    28: _arm_branch,  # CALL
    29: _arm_branch,  # JUMP24
    # R_AARCH64_...
    257: lambda word, value, place: value,  # ABS64, whose high half stays zero
    261: lambda word, value, place: value - place,  # PREL32
    282: _aarch64_branch,  # JUMP26
    283: _aarch64_branch,  # CALL26
    275: _page_distance,  # ADR_PREL_PG_HI21
    311: _page_distance,  # ADR_GOT_PAGE
    312: _offset_in_page(8),  # LD64_GOT_LO12_NC
    277: _offset_in_page(1),  # ADD_ABS_LO12_NC
    278: _offset_in_page(1),  # LDST8_ABS_LO12_NC, and then those for 16 to 128 bits
    284: _offset_in_page(2),
    285: _offset_in_page(4),
    286: _offset_in_page(8),
    299: _offset_in_page(16),
}
_THROUGH_A_TABLE = (96, 311, 312)
