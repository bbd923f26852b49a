"""The script that a child process runs, to try what might make LLVM or the CPU abort.

It reads one request as JSON, and prints its answer as JSON if it survives.
"""

from __future__ import annotations

import ctypes
import itertools
import json
import os
import sys
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm

if TYPE_CHECKING:
    from intrinlab.targets import machine
else:  # as a script, this finds its neighbour without importing the whole package
    sys.path.insert(0, os.path.dirname(__file__))  # PYTHONSAFEPATH leaves it out
    import machine

_ELEMENTS = ("i8", "i16", "i32", "i64", "half", "float", "double", "i1")
_TYPES = [
    *_ELEMENTS,
    "ptr",
    *(f"<{lanes} x {t}>" for lanes, t in itertools.product((2, 4, 8, 16, 32, 64), _ELEMENTS)),
]
_MOST_OPERANDS = 8


def compile_source(source: str, target: list[str], run: str | None) -> str | None:
    """Compile `source`, and call the function `run` if one is named. Return LLVM's complaint."""
    try:
        code = machine.Module(source, machine.Machine(*target)).object_code()
        if run:
            library = machine.link(code, "trial", [run], {})
            print("running", file=sys.stderr, flush=True)
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library[run])(
                ctypes.create_string_buffer(2**17)
            )
    except RuntimeError as error:
        return str(error)
    return None


def list_processors(triple: str) -> None:
    """Have LLVM print the CPUs and features that it knows to stderr."""
    source = "define void @f() { ret void }"
    machine.Module(source, machine.Machine(triple, "", "+help")).text()


def _complaint(name: str, result: str, operands: list[str], declared: bool = True) -> str:
    listed = ", ".join(f"{operand} undef" for operand in operands)
    source = f"declare {result} @{name}({', '.join(operands)})\n" if declared else ""
    source += f"define void @f() {{ call {result} @{name}({listed})  ret void }}"
    try:
        llvm.parse_assembly(source).verify()
    except RuntimeError as error:
        return str(error)
    return ""


def is_intrinsic(name: str) -> bool:
    return "unknown intrinsic" not in _complaint(name, "void", [], declared=False)


def find_signature(name: str, guesses: list[str]) -> list[str] | None:
    """Return an intrinsic's result and operand types, preferring `guesses` where several fit.

    LLVM will not tell them, but its verifier objects to the first wrong one, so they can be
    found from left to right.
    """
    found: list[str] = []
    for position in range(_MOST_OPERANDS + 1):
        for candidate in [*guesses[position : position + 1], *guesses, *_TYPES, "void"]:
            if candidate == "void" and found:
                continue
            result, *operands = [*found, candidate]
            complaint = _complaint(name, result, operands)
            if "incorrect" not in complaint and "parsing error" not in complaint:
                break
        else:
            return None
        found.append(candidate)
        if "variable arguments" not in complaint:  # the verifier's words for "too few"
            return found
    return None


if __name__ == "__main__":
    request: dict[str, Any] = json.load(sys.stdin)
    json.dump(globals()[request.pop("function")](**request), sys.stdout)
