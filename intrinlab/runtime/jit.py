"""Compiles LLVM IR for this process, and loads it."""

from __future__ import annotations

import ctypes
import functools
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from intrinlab.errors import CompileError
from intrinlab.targets import machine

_library_numbers = itertools.count()
_METH_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_built_in = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.py_object
)(("PyCFunction_NewEx", ctypes.pythonapi))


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
    return load(machine.Module(source, machine.host(), speed_level=0), exports, imports | others)


def load_built_in(source: str, name: str, self: Any) -> Any:
    """Make a Python built-in of the function `name(self, args, count)` in some LLVM IR."""
    definition, library = _compile(source, name)
    # Its `__module__` keeps what it runs on alive.
    return _new_built_in(definition, self, (definition, library))


@functools.lru_cache(256)
def _compile(source: str, name: str) -> tuple[_MethodDef, Any]:
    library = load_with_python(source, [name])
    return _MethodDef(name.encode(), library[name], _METH_FASTCALL, None), library
