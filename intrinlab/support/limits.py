"""Sizes past which a program is refused quickly instead of compiling for minutes."""

import contextlib
import sys
from collections.abc import Iterator

from intrinlab.support.locks import module_lock

MAX_LANES = 1024
MAX_UNROLLED_STATEMENTS = 4096
MAX_INSTRUCTIONS = 60_000
MAX_EXPRESSION_DEPTH = 2500
MAX_ALLOCATION_BYTES = 2**46
MAX_THREADS = 256
MAX_AXES = 64  # as many as a NumPy array can have
MAX_ARGUMENTS = 1024  # as many as ctypes can pass

_FRAMES_PER_LEVEL = 8
_lock = module_lock()
_saved_limits: list[int] = []


@contextlib.contextmanager
def deep_recursion() -> Iterator[None]:
    """Let recursive walks reach the deepest allowed expression, then restore Python's limit."""
    with _lock:
        _saved_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(_saved_limits[0] + _FRAMES_PER_LEVEL * MAX_EXPRESSION_DEPTH)
    try:
        yield
    finally:
        with _lock:
            saved = _saved_limits.pop()
            if not _saved_limits:
                sys.setrecursionlimit(saved)
