"""Exports a kernel as an ordinary shared library with a C header, and loads one back."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from intrinlab import tir
from intrinlab.backends.abi import hook_of, symbol_of
from intrinlab.backends.c.helpers import CNames, comment, prototype
from intrinlab.errors import ArgumentValueError, Error, check_type
from intrinlab.runtime import c_compiler
from intrinlab.runtime.binding import Signature
from intrinlab.runtime.export.description import (
    FORMAT_VERSION,
    describe,
    find_description,
    signature_of,
)
from intrinlab.runtime.kernel import Kernel, NativeRunner
from intrinlab.runtime.threads import attach_pool
from intrinlab.targets.architectures import same_system
from intrinlab.targets.target import Target, features_missing_here


def _as_path(path: Any) -> Path:
    check_type("path", path, str | os.PathLike, "a string or a Path")
    return Path(path).expanduser()


def _header(function: tir.Function, target: Target, messages: Sequence[str]) -> str:
    notes = [
        str(Signature.of(function)),
        f"Compiled for {target} ({target.cpu}). Arrays are contiguous and row-major, and no output",
        "overlaps another array. The caller vouches for all of this, and for the sizes.",
        "It returns 0 on success" + (", or:" if messages else "."),
        *(f"  {status}: {message}" for status, message in enumerate(messages, 1)),
    ]
    declaration = prototype(function, symbol_of(function), CNames(), "")
    opening = "#pragma once\n#include <stdbool.h>\n#include <stdint.h>\n"
    linkage = '#ifdef __cplusplus\nextern "C"\n#endif'
    return "\n".join([opening, *map(comment, notes), linkage, f"{declaration};\n"])


def write_library(
    path: Any,
    function: tir.Function,
    target: Target,
    code: str | bytes,
    messages: Sequence[str],
    fast_math: bool,
) -> None:
    """`code` is C source, or an object file."""
    library = _as_path(path)
    if library.is_dir() or not library.parent.is_dir() or library.suffix == ".h":
        raise ArgumentValueError(
            f"path must name a library, such as 'kernel.so', in a folder that exists, "
            f"not '{library}'"
        )
    text = ", ".join(map(str, describe(function, target, messages)))
    files = {
        "kernel.c" if isinstance(code, str) else "kernel.o": code,
        "description.c": f"const char {symbol_of(function)}_description[] = {{{text}, 0}};\n",
    }
    content = c_compiler.link(files, fast_math)
    try:
        library.unlink(missing_ok=True)  # a program that has the old one loaded keeps it
        library.write_bytes(content)
        library.chmod(0o755)
        library.with_suffix(".h").write_text(_header(function, target, messages))
    except OSError as error:
        raise ArgumentValueError(f"path cannot be written: {error}") from None


class _LoadedProgram:
    def _refuse(self, *_: object) -> NoReturn:
        raise Error("a loaded library holds only machine code: build the kernel to do this")

    lowered = property(_refuse)
    source = export = _refuse


class _Unsuitable(Exception):
    """Says why a file will not be loaded."""


def load_module(path: str | os.PathLike[str]) -> Kernel:
    """Return the `Kernel` that `export_library` wrote to `path`. Its code runs, so trust the file.

    >>> il.load_module("missing.so")
    Traceback (most recent call last):
    intrinlab.errors.ArgumentValueError: path 'missing.so' cannot be loaded: ...
    """
    file = _as_path(path)
    try:
        return _load(file)
    except _Unsuitable as error:
        reason = str(error)
    except OSError as error:
        reason = error.strerror or str(error)
    except (LookupError, TypeError, ValueError) as error:
        reason = f"the file is damaged ({type(error).__name__}: {error})"
    raise ArgumentValueError(f"path '{file}' cannot be loaded: {reason}")


def _load(file: Path) -> Kernel:
    content = file.read_bytes()
    description = find_description(content)
    if description is None:
        raise _Unsuitable("it holds no kernel description, so export_library did not write it")
    if description["format"] > FORMAT_VERSION:
        raise _Unsuitable(f"its format, {description['format']}, needs a newer intrinlab")
    signature = signature_of(description)
    symbol = description["symbol"]
    if not same_system(description["triple"], Target("native").machine.triple):
        raise _Unsuitable(f"it was built for another kind of machine, {description['triple']}")
    if missing := features_missing_here(description["features"]):
        raise _Unsuitable(f"it needs CPU features that this one lacks: {', '.join(missing)}")
    # The system's loader crashes on a damaged file, so a child process goes first.
    trial = [sys.executable, "-I", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])"]
    if subprocess.run([*trial, file.resolve()], capture_output=True).returncode:
        raise _Unsuitable("the file is damaged, or needs a library that is missing")
    library = c_compiler.SharedLibrary(content)
    runner = NativeRunner(signature, library[symbol], description["statuses"], library)
    if description["parallel"]:
        attach_pool(library[hook_of(symbol)])
    return Kernel(signature, Target(description["target"]), "native", _LoadedProgram(), runner)
