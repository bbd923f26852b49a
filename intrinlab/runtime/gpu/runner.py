"""Runs a kernel on a device. Arrays that are on the host are copied in, and results out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from intrinlab.backends.c.devices import DeviceCode
from intrinlab.errors import KernelError
from intrinlab.runtime.binding import BoundCall, Signature, as_scalar
from intrinlab.runtime.gpu.device import Device, Launcher
from intrinlab.runtime.gpu.device_array import DeviceArray, copy_to_device, on_device, stream_for
from intrinlab.runtime.gpu.plan import EXTENTS, temporaries
from intrinlab.runtime.kernel import Runner
from intrinlab.runtime.shim import NOT_BOUND
from intrinlab.tir import Buffer, Var

_MOST_FORMS = 256
_FIRST_CAPACITY = 1024
_HEAD = 1 + len(EXTENTS)  # the words of a launch that come before its scalars


class _Step(NamedTuple):
    launch: Launcher
    buffers: list[int]  # which of a call's addresses it takes
    length: int  # in a plan
    can_fail: bool


class DeviceRunner(Runner):
    """`planner` runs `planner_of(code)`. `signature` is the kernel's as its caller knows it."""

    def __init__(
        self,
        device: Device,
        signature: Signature,
        code: DeviceCode,
        planner: Runner,
        fast_math: bool,
    ) -> None:
        device.check_not_inherited()
        super().__init__(self._run_checked)
        self.entry = self._run_if_familiar
        self._device = device
        self._signature = signature
        self._planner = planner
        self._failures = code.messages
        params = signature.params
        self._buffers = [(n, x.name) for n, x in enumerate(params) if isinstance(x, Buffer)]
        self._scalars = [(n, x) for n, x in enumerate(params) if isinstance(x, Var)]
        self._outputs = [
            n for n, (at, _) in enumerate(self._buffers) if params[at] in signature.outputs
        ]
        in_shapes = {v for at, _ in self._buffers for n in params[at].shape for v in n.variables}  # type: ignore[union-attr]
        self._shaping = [n for n, (_, var) in enumerate(self._scalars) if var in in_shapes]
        self._sizes: dict[tuple[Any, ...], list[int]] = {}  # for each form of call that has passed
        self._temporaries = temporaries(code)
        self._make_room(_FIRST_CAPACITY + len(self._temporaries))
        self._code = code
        self._fast_math = fast_math
        self._steps: list[_Step] = []
        self._add_steps(code)

    def _add_steps(self, code: DeviceCode) -> None:
        everything = [*code.function.buffers, *self._temporaries]
        launchers = self._device.compile(code, self._fast_math) if code.entries else []
        for launch, entry in zip(launchers, code.entries.values(), strict=True):
            buffers = [everything.index(x) for x in entry.params if isinstance(x, Buffer)]
            length = _HEAD + len(entry.params) - len(buffers)
            self._steps.append(_Step(launch, buffers, length, entry.can_fail))

    def _make_room(self, words: int) -> None:
        self._plan = np.empty(words, np.uint64)
        self._words = self._plan.data

    def _key(self, arrays: list[DeviceArray], scalars: list[Any]) -> tuple[Any, ...]:
        return tuple([array.form for array in arrays] + [scalars[n] for n in self._shaping])

    def _run_if_familiar(self, *args: Any) -> int:
        """The quick way in, for device arrays of dtypes and shapes that have passed every check."""
        if len(args) != len(self._signature.params):
            return NOT_BOUND
        arrays = []
        for position, name in self._buffers:
            if (array := on_device(name, args[position])) is None:
                return NOT_BOUND
            arrays.append(array)
        scalars = []
        for position, var in self._scalars:
            value = args[position]
            scalars.append(value if type(value) in (int, float) else as_scalar(var, value))
        if (sizes := self._sizes.get(self._key(arrays, scalars))) is None:
            return NOT_BOUND
        for number in self._outputs:
            output = arrays[number]
            start = output.address
            end = start + output.form.nbytes
            overlaps = 0
            for other in arrays:
                if other.address < end and start < other.address + other.form.nbytes:
                    overlaps += 1
            if overlaps > 1 or not output.memory.is_writable:  # it always overlaps itself
                return NOT_BOUND
        try:
            self._device.submit(stream_for(arrays), self._run, arrays, scalars, sizes)
        except KernelError as error:
            raise BoundCall(self._signature, args, self._device.kind).explain(error) from None
        return 0

    def _run_checked(self, values: list[Any]) -> None:
        given = [values[position] for position, _ in self._buffers]
        scalars = [values[position] for position, _ in self._scalars]
        sizes = values[len(self._signature.params) :]
        device = self._device
        # Outputs are copied in too, since the kernel may write only a part of them.
        arrays = [x if type(x) is DeviceArray else copy_to_device(x, device.kind) for x in given]
        if len(self._sizes) >= _MOST_FORMS:
            self._sizes.clear()
        self._sizes[self._key(arrays, scalars)] = sizes
        device.submit(stream_for(arrays), self._run, arrays, scalars, sizes)
        for number in self._outputs:
            if given[number] is not arrays[number]:
                arrays[number].transfer(device.download, given[number])

    def _write_plan(self, scalars: list[Any], sizes: list[int]) -> list[int]:
        if self._planner.entry(self._plan, *scalars, *sizes):  # an odd scalar, or a failed check
            clean = [as_scalar(var, x) for (_, var), x in zip(self._scalars, scalars, strict=True)]
            self._planner.run([self._plan, *clean, *sizes, len(self._plan)])
        if (length := self._words[0]) > len(self._words):
            self._make_room(length)
            return self._write_plan(scalars, sizes)
        return self._words[:length].tolist()

    def _run(self, arrays: list[DeviceArray], scalars: list[Any], sizes: list[int]) -> None:
        device = self._device
        plan = self._write_plan(scalars, sizes)
        addresses = []
        staged = {}
        for number, array in enumerate(arrays):
            # Wide loads need an aligned start, and a thread that has failed reads element 0.
            if array.address % device.alignment or not array.form.nbytes:
                staged[number] = device.pool.take(array.nbytes, self._buffers[number][1])
                addresses.append(staged[number].address)
                if array.nbytes:
                    device.copy(addresses[number], array.address, array.nbytes)
            else:
                addresses.append(array.address)
        at = 1
        blocks = []
        for buffer in self._temporaries:
            blocks.append(device.pool.take(plan[at], buffer.name))
            addresses.append(blocks[-1].address)
            at += 1
        while at < len(plan):
            if plan[at] >= len(self._steps):  # as few calls need these, they are compiled late
                self._add_steps(self._code.without_assumptions())
            launch, buffers, length, can_fail = self._steps[plan[at]]
            args = [addresses[number] for number in buffers] + plan[at + _HEAD : at + length]
            if can_fail:
                self._launch_and_check(launch, plan[at + 1 : at + _HEAD], args)
            else:
                launch(plan[at + 1 : at + _HEAD], args)
            at += length
        for number in staged:
            if number in self._outputs and arrays[number].nbytes:
                device.copy(arrays[number].address, addresses[number], arrays[number].nbytes)

    def _launch_and_check(self, launch: Launcher, extents: list[int], args: list[int]) -> None:
        status = np.zeros(1, np.int32)
        block = self._device.pool.take(status.nbytes, "a status")
        self._device.upload(block.address, status)
        launch(extents, [*args, block.address])
        self._device.download(block.address, status)
        if status[0]:
            raise KernelError(self._failures[status[0] - 1])


def through_the_host(run: Callable[[list[Any]], None], signature: Signature) -> Any:
    """Let an engine that works on the host take device arrays, by copying them."""

    def run_on_copies(values: Sequence[Any]) -> None:
        copies = [x.numpy() if type(x) is DeviceArray else x for x in values]
        run(copies)
        for param, value, copy in zip(signature.params, values, copies, strict=False):
            if param in signature.outputs and value is not copy:
                value.transfer(value.memory.device.upload, copy)

    return run_on_copies
