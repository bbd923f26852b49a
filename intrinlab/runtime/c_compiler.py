"""Runs the system's C compiler, and loads what it makes."""

from __future__ import annotations

import _ctypes
import ctypes
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path

from intrinlab.errors import CompileError

# Without -fno-builtin, GCC 12.2 turns a loop over lanes into an inline memcpy, and can then drop
# the stores that it reads. Its loop vectorizer reorders stores that overlap, as `B[i + j] = i` has.
# Clang takes these flags too, as it does not GCC's narrower ones.
_FLAGS = ("-std=c11", "-O2", "-fPIC", "-fno-builtin", "-fno-tree-vectorize", "-ftree-slp-vectorize")
_OUTPUT = "kernel.out"  # to a name without a suffix, MinGW would add ".exe"


def _compiler() -> list[str]:
    """The command that CC holds, as a list of words."""
    setting = os.environ.get("CC", "")
    if shutil.which(setting):  # a path, which may hold spaces
        return [setting]
    words = shlex.shlex(setting, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    if sys.platform == "win32":
        words.escape = ""  # there a backslash is part of a path
    try:
        return list(words) or ["gcc" if sys.platform == "win32" else "cc"]
    except ValueError as error:
        raise CompileError(f"the environment variable CC is malformed: {error}") from None


def _run(files: Mapping[str, str | bytes], options: list[str], fast_math: bool) -> bytes:
    """Compile `files`, given by name and content, and return the output file's bytes."""
    compiler = _compiler()
    floats = f"-ffp-contract={'fast' if fast_math else 'off'}"
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        command = [*compiler, *_FLAGS, floats, *files, *options, "-o", _OUTPUT]
        try:
            result = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise CompileError(
                f"this needs a C compiler, and {compiler[0]!r} cannot be run ({error.strerror}): "
                "install GCC or Clang, or name one in the environment variable CC"
            ) from None
        if result.returncode:
            raise CompileError(f"{compiler[0]} failed:\n{result.stderr[:2000]}")
        return Path(folder, _OUTPUT).read_bytes()


def assemble(source: str, fast_math: bool) -> str:
    return _run({"kernel.c": source}, ["-S"], fast_math).decode()


def link(files: Mapping[str, str | bytes], fast_math: bool) -> bytes:
    return _run(files, ["-shared", "-lm"], fast_math)


class SharedLibrary:
    """Maps symbols to addresses, and is unloaded when it is dropped.

    It loads a private copy, so that the file that it came from can be replaced and loaded again.
    """

    def __init__(self, content: bytes) -> None:
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        path = Path(folder.name, "kernel.so")
        path.write_bytes(content)
        with folder:
            self._library = ctypes.CDLL(str(path))
        if hasattr(_ctypes, "dlclose"):
            weakref.finalize(self, _ctypes.dlclose, self._library._handle).atexit = False

    def __getitem__(self, symbol: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._library, symbol))


def compile_and_load(source: str, fast_math: bool) -> SharedLibrary:
    try:
        return SharedLibrary(link({"kernel.c": source}, fast_math))
    except OSError as error:
        raise CompileError(f"the compiled kernel cannot be loaded: {error}") from None
