"""Finds the intrinsics whose names are near a misspelled one."""

from __future__ import annotations

import difflib
import functools
import re
from pathlib import Path

import llvmlite.binding as llvm


@functools.cache
def _all_names() -> list[str]:
    # llvmlite has no call that lists them, but its library holds LLVM's table as plain text.
    library = Path(llvm.ffi.lib._name).read_bytes()
    return sorted(
        {name.decode() for name in re.findall(rb"llvm\.[a-z0-9_.]+[a-z0-9](?=\0)", library)}
    )


def similar_intrinsics(name: str) -> list[str]:
    return difflib.get_close_matches(name, _all_names(), n=3, cutoff=0.7)
