"""Compiles LLVM IR for this process, and loads it."""

from __future__ import annotations

import itertools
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
