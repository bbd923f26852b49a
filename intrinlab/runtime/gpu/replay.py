"""Has a call's launches written down, as `plan.py` describes, and makes them on the device."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from intrinlab.backends.c.devices import DeviceCode
from intrinlab.errors import KernelError
from intrinlab.runtime.binding import as_scalar
from intrinlab.runtime.gpu.device import Device, Launcher
from intrinlab.runtime.gpu.memory import Block
from intrinlab.runtime.gpu.plan import EXTENTS, temporaries
from intrinlab.runtime.kernel import Runner
from intrinlab.tir import Buffer, Var

_FIRST_CAPACITY = 1024
_HEAD = 1 + len(EXTENTS)  # the words of a launch that come before its scalars


class Launches:
    """`planner` runs `planner_of(code)`. Its methods belong inside the device's `submit`."""

    def __init__(self, device: Device, code: DeviceCode, planner: Runner, fast_math: bool) -> None:
        device.check_not_inherited()
        self._device = device
        self._code = code
        self._planner = planner
        self._fast_math = fast_math
        self._temporaries = temporaries(code)
        self._make_room(_FIRST_CAPACITY + len(self._temporaries))
        # For each entry: its launcher, which of a call's buffers it takes, and its words in a plan.
        self._steps: list[tuple[Launcher, list[int], int]] = []
        self._add_steps(code)

    def _make_room(self, words: int) -> None:
        self._plan = np.empty(words, np.uint64)
        self._words = self._plan.data

    def _add_steps(self, code: DeviceCode) -> None:
        everything = [*code.function.buffers, *self._temporaries]
        launchers = self._device.compile(code, self._fast_math) if code.entries else []
        for launch, entry in zip(launchers, code.entries.values(), strict=True):
            buffers = [everything.index(x) for x in entry.params if isinstance(x, Buffer)]
            checked = (
                _with_status(launch, self._device, code.messages) if entry.can_fail else launch
            )
            self._steps.append((checked, buffers, _HEAD + len(entry.params) - len(buffers)))

    def run(self, addresses: list[int], numbers: Sequence[Any]) -> None:
        """`addresses` are aligned. `numbers` are the scalars as they were given, and the sizes."""
        if self._planner.entry(self._plan, *numbers):  # an unusual scalar, or a failed check
            function = self._code.function
            variables = [x for x in (*function.params, *function.sizes) if isinstance(x, Var)]
            self._planner.run([self._plan, *map(as_scalar, variables, numbers), len(self._plan)])
        if (end := self._words[0]) > len(self._words):
            self._make_room(end)
            return self.run(addresses, numbers)
        plan = self._words[:end].tolist()
        at = 1
        blocks = []
        for buffer in self._temporaries:
            blocks.append(block := self._device.pool.take(plan[at], buffer.name))
            addresses = [*addresses, block.address]
            at += 1
        while at < end:
            if plan[at] >= len(self._steps):  # as few calls need these, they are compiled late
                self._add_steps(self._code.without_assumptions())
            launch, buffers, length = self._steps[plan[at]]
            args = []
            for number in buffers:  # a comprehension would take twice as long
                args.append(addresses[number])
            launch(plan[at + 1 : at + _HEAD], args + plan[at + _HEAD : at + length])
            at += length

    def run_on_copies(
        self, spans: list[tuple[int, int]], outputs: Collection[int], numbers: Sequence[Any]
    ) -> None:
        """As `run`, where an array, given by its address and its bytes, may be unfit for a launch.

        Wide loads need an aligned start, and a thread that has failed reads element 0.
        """
        device = self._device
        addresses = [address for address, _ in spans]
        blocks = {}
        for number, (address, size) in enumerate(spans):
            if address % device.alignment or not size:
                blocks[number] = device.pool.take(size, self._code.function.buffers[number].name)
                addresses[number] = blocks[number].address
                if size:
                    device.copy(addresses[number], address, size)
        self.run(addresses, numbers)
        for number in blocks.keys() & outputs:
            address, size = spans[number]
            if size:
                device.copy(address, addresses[number], size)


def _with_status(launch: Launcher, device: Device, messages: Sequence[str]) -> Launcher:
    """A launch that has checks in it is waited for, so that its error is raised by its own call."""
    zeroed: list[Block] = []  # the status, for as long as it is known to be 0

    def launch_and_check(extents: Sequence[int], args: Sequence[int]) -> None:
        status = np.zeros(1, np.int32)
        if zeroed:
            block = zeroed.pop()
        else:
            block = device.pool.take(status.nbytes, "a status")
            device.upload(block.address, status)
        launch(extents, [*args, block.address])
        device.download(block.address, status)
        if status[0]:
            raise KernelError(messages[status[0] - 1])
        zeroed.append(block)

    return launch_and_check
