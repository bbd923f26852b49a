"""Asks the system for AMX, whose registers Linux saves only for a process that has asked."""

from __future__ import annotations

import ctypes
import functools
import sys

from intrinlab.targets.machine import this_cpu

# From "Using XSTATE features in user space applications", in Linux's documentation.
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


def may_use_amx(feature: str) -> bool:
    """Whether `feature` is a part of AMX that this CPU has, and that the system lets us use."""
    is_here = feature.startswith("amx-") and f"+{feature}" in this_cpu().features.split(",")
    return is_here and _is_granted()


@functools.cache
def _is_granted() -> bool:
    if sys.platform != "linux":  # Windows makes room for the registers at their first use
        return True
    request = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return bool(ctypes.CDLL(None).syscall(*request) == 0)
