"""Calls a kernel on an emulated processor: arrays in, helpers served, results out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.backends.abi import symbol_of
from intrinlab.errors import ArgumentValueError, KernelError
from intrinlab.runtime.emulator import glue, linker
from intrinlab.runtime.emulator.helpers import find_helper
from intrinlab.runtime.emulator.memory import Block
from intrinlab.runtime.emulator.processor import PAUSE_ADDRESS, Processor
from intrinlab.runtime.externs import extern_calls
from intrinlab.runtime.kernel import Runner
from intrinlab.targets.architectures import architecture_of
from intrinlab.targets.machine import Machine, Module
from intrinlab.tir import Buffer, DType
from intrinlab.tir.dtype import HANDLE, as_dtype


class EmulatorRunner(Runner):
    """Each call gets a new processor, so that calls share nothing and a fault leaves no trace."""

    def __init__(
        self,
        function: tir.Function,
        code: bytes,
        machine: Machine,
        messages: Sequence[str],
        externs: Mapping[str, int],
    ) -> None:
        super().__init__(self._call)
        self.messages = messages
        self._outputs = function.outputs
        self._is_64_bit = architecture_of(machine.triple).pointer_bits == 64
        self._params = (*function.params, *function.sizes)
        self._dtypes = [HANDLE if isinstance(p, Buffer) else p.dtype for p in self._params]
        calls = {call.op.name: call for call in extern_calls(function)}
        helpers = {x: find_helper(x, calls, externs) for x in linker.undefined_symbols(code)}
        self._helpers = list(helpers.values())
        stubs = Module(glue.write_glue(symbol_of(function), self._dtypes, helpers), machine)
        self._image = linker.link([code, stubs.object_code()], {glue.PAUSE: PAUSE_ADDRESS})

    def _call(self, values: list[Any]) -> None:
        processor = Processor(self._image, self._is_64_bit)
        arrays = {p: x for p, x in zip(self._params, values, strict=True) if isinstance(p, Buffer)}
        blocks = {buffer: self._copy_in(processor, buffer, x) for buffer, x in arrays.items()}
        pairs = zip(self._params, values, strict=True)
        args = [blocks[p].address if isinstance(p, Buffer) else x for p, x in pairs]
        with np.errstate(all="ignore"):
            self._post(processor, self._dtypes, args)
            status = self._run(processor)
        self.instruction_count = processor.instruction_count
        if status:
            raise KernelError(self.messages[status - 1])
        for buffer in self._outputs:
            arrays[buffer].reshape(-1).view(np.uint8)[:] = blocks[buffer].data

    def _copy_in(self, processor: Processor, buffer: Buffer, array: np.ndarray) -> Block:
        writable = buffer in self._outputs
        block = processor.memory.allocate(buffer.name, array.nbytes, array.itemsize, writable)
        if block is None:
            raise ArgumentValueError(f"{buffer.name} does not fit in the emulator's 3.7 GiB")
        block.data[:] = array.reshape(-1).view(np.uint8)
        return block

    def _run(self, processor: Processor) -> int:
        """Serve the kernel's calls until it returns, and return its status."""
        address = self._image.symbols[glue.ENTRY]
        while True:
            address = processor.run_until_pause(address)
            if not (request := self._read(processor, 0, HANDLE)):
                return int(self._read(processor, 1, as_dtype("int32")))
            helper = self._helpers[request - 1]
            operands = [self._read(processor, *item) for item in enumerate(helper.operands, 1)]
            self._post(processor, helper.results, helper.run(processor.memory, *operands))

    def _numpy_type(self, dtype: DType) -> np.dtype[Any]:
        return np.dtype("u8" if self._is_64_bit else "u4") if dtype == HANDLE else dtype.numpy

    def _read(self, processor: Processor, slot: int, dtype: DType) -> Any:
        data = processor.cpu.mem_read(self._image.symbols[glue.MAILBOX] + 8 * slot, 8)
        return np.frombuffer(data, self._numpy_type(dtype))[0]

    def _post(self, processor: Processor, dtypes: Sequence[DType], values: Sequence[Any]) -> None:
        typed = (self._numpy_type(t).type(x) for t, x in zip(dtypes, values, strict=True))
        data = b"".join(value.tobytes().ljust(8, b"\0") for value in typed)
        processor.cpu.mem_write(self._image.symbols[glue.MAILBOX] + 8, data)
