"""One vector core, and a launcher that runs a kernel on many."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Generator
from typing import Any

import intrinlab as il
from intrinlab.ascend.composites import Composites
from intrinlab.ascend.queues import Queue
from intrinlab.ascend.unit import FORGOTTEN_YIELD, Call
from intrinlab.errors import check_integer, check_type

MOST_CORES = 1024


class Core(Composites):
    """An Ascend vector core of `arch`, emulated byte for byte on its unified buffer.

    A call that breaks a rule raises before it writes. With `check`, so do two mistakes that a
    device would let pass: sorting a score that was never written, and merging an unsorted queue.

    >>> ascend.Core(2002)
    <core of arch 2002 (Ascend 310P), using 0 of 262,144 bytes>
    """

    _place: tuple[int, int] | None = None  # its number and the number of cores, during a launch

    def queue(self, dtype: Any, count: int, depth: int = 1, *, name: str | None = None) -> Queue:
        """Reserve `depth` tensors called `name`, of `count` elements of `dtype`, for the core's
        life.

        >>> len(ascend.Core().queue("float32", 8, depth=2).alloc_tensor())
        8
        """
        return Queue(self, dtype, count, depth, name)

    def get_block_idx(self) -> int:
        """This core's number in its launch."""
        return self._place[0] if self._place else 0

    def get_block_num(self) -> int:
        """How many cores its launch has."""
        return self._place[1] if self._place else 1

    def sync_all(self) -> Core:
        """A barrier: in a launched kernel, `yield core.sync_all()` waits for every other core."""
        Call(self, "sync_all").finish()
        self._at_barrier = self._place is not None
        return self

    def __repr__(self) -> str:
        return f"<core of {self.chip}, using {self._buffer.usage}>"


def launch(
    kernel: Callable[..., Any], cores: int, *args: Any, arch: int = 2201, check: bool = True
) -> list[Core]:
    """Run `kernel(core, *args)` on each of `cores` new `Core(arch, check)`, and return them.

    They take turns, lowest number first, each running until it yields at a barrier or ends.

    >>> cores = ascend.launch(lambda core: print(core.get_block_idx(), core.get_block_num()), 2)
    0 2
    1 2
    """
    check_type("kernel", kernel, Callable, "a function")
    team = [Core(arch, check) for _ in range(check_integer("cores", cores, 1, MOST_CORES))]
    with contextlib.ExitStack() as cleanup:
        runs = []
        for number, core in enumerate(team):
            core._place = number, len(team)
            cleanup.callback(setattr, core, "_place", None)
            runs.append(cleanup.enter_context(contextlib.closing(_run(kernel, core, args))))
        barrier = 1
        while any(waits := [next(run, False) for run in runs]):
            if not all(waits):
                raise il.KernelError(
                    f"unequal barriers: core {waits.index(True)} waits at its barrier number "
                    f"{barrier}, but core {waits.index(False)} has ended after {barrier - 1}, so a "
                    f"device would hang. Every core must call sync_all equally often"
                )
            barrier += 1
    return team


def _run(kernel: Callable[..., Any], core: Core, args: Any) -> Generator[bool, None, None]:
    """Run one core, yielding True at each barrier."""
    try:
        steps = kernel(core, *args)
        if inspect.isgenerator(steps):
            yield from _barriers(steps, core)
        if core._at_barrier:
            raise il.KernelError(FORGOTTEN_YIELD)
    except Exception as error:
        error.add_note(f"on core {core.get_block_idx()} of {core.get_block_num()}")
        raise


def _barriers(steps: Generator[Any, Any, Any], core: Core) -> Generator[bool, None, None]:
    with contextlib.closing(steps):
        for yielded in steps:
            if yielded is not core or not core._at_barrier:
                raise il.KernelError(f"a kernel may yield only core.sync_all(), not {yielded!r}")
            yield True
            core._at_barrier = False
