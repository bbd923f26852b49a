"""Compiles LLVM IR for this process, and loads it."""

from __future__ import annotations

import ctypes
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from intrinlab.errors import CompileError
from intrinlab.targets import machine

_library_numbers = itertools.count()


def load(module: machine.Module, exports: Iterable[str], imports: Mapping[str, int]) -> Any:
    """Return a mapping from `exports` to addresses. Dropping it frees the code."""
    code = module.object_code()
    try:
        return machine.link(code, f"kernel{next(_library_numbers)}", exports, imports)
    except RuntimeError as error:
        raise CompileError(
            f"the kernel needs a helper function that this process does not have: {error}"
        ) from None


def load_with_python(source: str, exports: Iterable[str], **others: int) -> Any:
    """Load LLVM IR that calls the interpreter's own C functions, and uses `others`, by address."""
    names = re.findall(r"^declare \w+ @(_?Py\w+)", source, re.MULTILINE)
    imports = {x: ctypes.cast(ctypes.pythonapi[x], ctypes.c_void_p).value or 0 for x in names}
    return load(machine.Module(source, machine.host()), exports, imports | others)
