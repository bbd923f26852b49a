"""Runs a kernel on a device. Arrays that are on the host are copied in, and results out."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from intrinlab.backends.c.devices import DeviceCode
from intrinlab.errors import KernelError
from intrinlab.runtime.binding import BoundCall, Signature, as_scalar
from intrinlab.runtime.gpu.device import Device
from intrinlab.runtime.gpu.device_array import DeviceArray, copy_to_device, on_device, stream_for
from intrinlab.runtime.gpu.replay import Launches
from intrinlab.runtime.kernel import Runner
from intrinlab.runtime.shim import NOT_BOUND
from intrinlab.tir import Buffer, Var

_MOST_FORMS = 256


class _Familiar(NamedTuple):
    """What is known of calls whose dtypes and shapes have passed every check."""

    sizes: list[int]
    apart: list[tuple[int, int, int, int]]  # two arrays that must not overlap, and their bytes
    has_empty_array: bool


class DeviceRunner(Runner):
    """`signature` is the kernel's as its caller knows it, and the rest is as for `Launches`."""

    def __init__(
        self, device: Device, signature: Signature, code: DeviceCode, planner: Runner,
        fast_math: bool,
    ) -> None:  # fmt: skip
        super().__init__(self._run_checked)
        self.entry = self._run_if_familiar
        self._device = device
        self._signature = signature
        self._launches = Launches(device, code, planner, fast_math)
        buffers = {n: x for n, x in enumerate(signature.params) if isinstance(x, Buffer)}
        scalars = {n: x for n, x in enumerate(signature.params) if isinstance(x, Var)}
        in_shapes = {v for buffer in buffers.values() for n in buffer.shape for v in n.variables}
        self._buffers = [(position, buffer.name) for position, buffer in buffers.items()]
        self._outputs = [n for n, x in enumerate(buffers.values()) if x in signature.outputs]
        self._scalars = list(scalars)
        self._shaping = [(position, var) for position, var in scalars.items() if var in in_shapes]
        self._familiar: dict[tuple[Any, ...], _Familiar] = {}

    def _run_if_familiar(self, *args: Any) -> int:
        """The quick way in. Its plain loops are quicker than comprehensions and calls would be."""
        if len(args) != len(self._signature.params):
            return NOT_BOUND
        arrays = []
        key: list[Any] = []
        addresses = []
        for position, name in self._buffers:
            if (array := on_device(name, args[position])) is None:
                return NOT_BOUND
            arrays.append(array)
            key.append(array.form)
            addresses.append(array.address)
        for position, var in self._shaping:
            key.append(as_scalar(var, args[position]))
        if (familiar := self._familiar.get(tuple(key))) is None:
            return NOT_BOUND
        for a, b, a_bytes, b_bytes in familiar.apart:
            if -b_bytes < addresses[b] - addresses[a] < a_bytes:
                return NOT_BOUND
        for number in self._outputs:
            if not arrays[number].memory.is_writable:
                return NOT_BOUND
        try:
            self._submit(arrays, addresses, args, familiar)
        except KernelError as error:
            raise BoundCall(self._signature, args, self._device.kind).explain(error) from None
        return 0

    def _submit(
        self, arrays: list[DeviceArray], addresses: list[int], args: Any, familiar: _Familiar
    ) -> None:
        device = self._device
        numbers = []
        for position in self._scalars:
            numbers.append(args[position])
        numbers += familiar.sizes
        needs_copies = familiar.has_empty_array
        for address in addresses:
            if address % device.alignment:
                needs_copies = True
        if needs_copies:
            spans = [(array.address, array.nbytes) for array in arrays]
            run = self._launches.run_on_copies
            device.submit(stream_for(arrays), run, spans, self._outputs, numbers)
        else:
            device.submit(stream_for(arrays), self._launches.run, addresses, numbers)

    def _run_checked(self, values: list[Any]) -> None:
        given = [values[position] for position, _ in self._buffers]
        # Outputs are copied in too, since the kernel may write only a part of them.
        kind = self._device.kind
        arrays = [x if type(x) is DeviceArray else copy_to_device(x, kind) for x in given]
        spans = [array.nbytes for array in arrays]
        apart = [
            (a, b, spans[a], spans[b])
            for a, b in itertools.combinations(range(len(arrays)), 2)
            if (a in self._outputs or b in self._outputs) and spans[a] and spans[b]
        ]
        familiar = _Familiar(values[len(self._signature.params) :], apart, 0 in spans)
        if len(self._familiar) >= _MOST_FORMS:
            self._familiar.clear()
        shaping = [values[position] for position, _ in self._shaping]
        self._familiar[*(array.form for array in arrays), *shaping] = familiar
        self._submit(arrays, [array.address for array in arrays], values, familiar)
        for number in self._outputs:
            if given[number] is not arrays[number]:
                arrays[number].transfer(self._device.download, given[number])


def through_the_host(run: Callable[[list[Any]], None], signature: Signature) -> Any:
    """Let an engine that works on the host take device arrays, by copying them."""

    def run_on_copies(values: Sequence[Any]) -> None:
        copies = [x.numpy() if type(x) is DeviceArray else x for x in values]
        run(copies)
        for param, value, copy in zip(signature.params, values, copies, strict=False):
            if param in signature.outputs and value is not copy:
                value.transfer(value.memory.device.upload, copy)

    return run_on_copies
