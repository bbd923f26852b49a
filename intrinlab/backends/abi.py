"""The one calling convention: `int32_t il_name(parameters..., sizes...)`, which returns a status.

Arrays are pointers to contiguous, aligned elements, and sizes are int64. Status 0 is success.
"""

from __future__ import annotations

import re

from intrinlab import tir

# A global that holds the function which runs parallel loops.
PARALLEL_HOOK = "intrinlab_parallel_for"


def symbol_of(function: tir.Function) -> str:
    """The prefix keeps a kernel named `exp` or `free` from replacing the C library's."""
    return "il_" + re.sub(r"\W", "_", function.name[:200], flags=re.ASCII)


class Messages(list[str]):
    """What each status from 1 up means."""

    def status_of(self, message: str) -> int:
        if message not in self:
            self.append(message)
        return self.index(message) + 1
