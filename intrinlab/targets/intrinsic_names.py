"""Tells whether LLVM has an intrinsic, and finds the names that are near a misspelled one."""

from __future__ import annotations

import difflib
import functools
import re
from pathlib import Path

import llvmlite.binding as llvm

from intrinlab.targets import child


@functools.cache
def _all_names() -> list[str]:
    # llvmlite has no call that lists them, but its library holds LLVM's table as plain text.
    library = Path(llvm.ffi.lib._name).read_bytes()
    return sorted(
        {name.decode() for name in re.findall(rb"llvm\.[a-z0-9_.]+[a-z0-9](?=\0)", library)}
    )


@functools.cache
def is_intrinsic(name: str) -> bool:
    """LLVM also takes an old name, or aborts in trying to. It ignores only one that it lacks."""
    outcome = child.ask("is_intrinsic", name=name)
    return not outcome.survived or outcome.answer


def unknown_intrinsic(name: str) -> str:
    # An overloaded name ends in its types, which the table leaves out.
    stem = re.sub(r"(\.(v\d+)?(i|b?f)\d+)+$", "", name[:200])
    close = difflib.get_close_matches(stem, _all_names(), n=3, cutoff=0.7)
    listed = ", ".join(close) or "llvm.x86.avx2.pmadd.wd"
    return f"LLVM has no intrinsic named {name}; expected a name such as {listed}"
