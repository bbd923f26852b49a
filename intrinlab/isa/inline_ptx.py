"""The text of a GPU instruction: PTX, in which `$result` and `$operand` stand for registers.

A value of several registers becomes a list of them. One in square brackets, `[$rows]`, stays in
shared memory, and the instruction gets its address.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import Template
from typing import TYPE_CHECKING

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_type
from intrinlab.tir import DType, Var

if TYPE_CHECKING:
    from intrinlab.isa.declaration import Instruction


def check_declaration(
    ptx: str | None, llvm_name: str | None, needs: Sequence[Sequence[str]], warp: bool
) -> None:
    check_type("ptx", ptx, str | None, "a string")
    if ptx is None and warp:
        raise ArgumentValueError("warp=True is for a GPU's instruction, which needs ptx=")
    if ptx is not None and llvm_name is not None:
        raise ArgumentValueError("an instruction has an LLVM name or ptx=, and this has both")
    for feature in (feature for each in needs for feature in each if ptx is not None):
        if not re.fullmatch(r"sm_\d{2,3}", feature):
            raise ArgumentValueError(f'needs must be a generation such as "sm_80", not {feature!r}')


def check_instruction(declared: Instruction) -> None:
    name = declared.name
    operands = declared.operands
    if (ptx := declared.ptx) is None:
        return
    register_dtype(declared.thread_dtype(declared.result_dtype))
    for position, operand in enumerate(operands):
        if position not in declared.immediates:
            register_dtype(declared.thread_dtype(operand.dtype))
    if not (ptx.isascii() and " ".join(ptx.split()).isprintable() and Template(ptx).is_valid()):
        raise ArgumentValueError(f"ptx of {name} must be plain ASCII, with a name after each $")
    known = {"result", *(operand.name for operand in operands)}
    used = set(Template(ptx).get_identifiers())
    if len(known) <= len(operands):
        raise ArgumentValueError(f"an operand of {name} is called result, as ptx calls its result")
    if used - known:
        raise ArgumentValueError(f"ptx of {name} has ${min(used - known)}, which is no operand")
    if known - used:
        raise ArgumentValueError(f"ptx of {name} never uses ${min(known - used)}")


def mnemonic_of(ptx: str) -> str | None:
    """The last instruction that is given the result's registers first."""
    found = re.findall(r"([a-z][\w.:]*)\s+{?\s*\$result\b", ptx)
    return found[-1] if found else None


def is_in_memory(ptx: str, operand: Var) -> bool:
    return re.search(rf"\[\s*\${operand.name}\s*\]", ptx) is not None


def register_dtype(dtype: DType) -> DType:
    """The registers that hold one thread's `dtype`, low lanes first. A bool is 0 or 1 in one."""
    if dtype == "bool":
        return tir.as_dtype("uint32")
    if dtype.kind != "bool" and dtype.bits >= 32:
        return dtype
    if dtype.kind == "bool" or (dtype.total_bits != 16 and dtype.total_bits % 32):
        raise ArgumentTypeError(
            f"{dtype} does not fill a GPU's registers: use one bool, 16 bits, or a multiple of 32"
        )
    return tir.as_dtype("uint16" if dtype.total_bits == 16 else f"uint32x{dtype.total_bits // 32}")


def numbered(ptx: str, counts: dict[str, int]) -> str:
    """As a compiler wants it, with `%0`, `%1`, ... for the registers of each name in turn."""
    lists = {}
    first = 0
    for name, count in counts.items():
        lists[name] = ", ".join(f"%{number}" for number in range(first, first + count))
        first += count
    code = re.sub(r"//.*", "", ptx).replace("%", "%%").strip()
    a_line_each = re.sub(r"(;|^{)\s*(?=\S)", r"\1\n\t", code)
    return Template(a_line_each).substitute(lists)
