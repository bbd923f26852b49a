"""A built kernel: something to call, and to look into."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from intrinlab.backends.abi import c_type
from intrinlab.errors import Error, KernelError
from intrinlab.passes.pipeline import Lowered
from intrinlab.runtime.binding import BoundCall, Signature
from intrinlab.runtime.interrupts import raise_for
from intrinlab.runtime.shim import NOT_BOUND, make_entry
from intrinlab.targets.target import Target
from intrinlab.tir import Buffer

# For each `record` block now open: its thread, and the kernels that have run.
_recordings: list[tuple[int, list[Kernel]]] = []


class Program(Protocol):
    """Where a kernel came from: something built here, or a library that was loaded."""

    @property
    def lowered(self) -> Lowered: ...

    def source(self, language: str | None) -> str: ...

    def export(self, path: str | os.PathLike[str]) -> None: ...


class Runner:
    """Runs a kernel on bound arguments. `entry` may first try to bind and run them natively."""

    def __init__(self, run: Callable[[list[Any]], None]) -> None:
        self.run = run
        self.entry: Callable[..., int] = lambda *args: NOT_BOUND
        self.messages: Sequence[str] = ()
        self.instruction_count: int | None = None


class NativeRunner(Runner):
    """Calls machine code. `owners` are whatever must outlive it."""

    def __init__(
        self, signature: Signature, address: int, messages: Sequence[str], *owners: Any
    ) -> None:
        params = (*signature.params, *signature.sizes)
        types = [ctypes.c_void_p if isinstance(p, Buffer) else c_type(p.dtype) for p in params]
        function = ctypes.CFUNCTYPE(ctypes.c_int32, *types)(address)

        def run(values: list[Any]) -> None:
            pairs = zip(params, values, strict=True)
            status = function(*[v.ctypes.data if isinstance(p, Buffer) else v for p, v in pairs])
            if status:
                raise_for(status, messages)

        super().__init__(run)
        self.entry = make_entry(signature, address)
        self.messages = messages
        self._owners = owners


class Kernel:
    """What `il.build` returns. Call it with one argument for each of `args`, outputs included.

    Arrays must have the declared dtypes and shapes. It writes the outputs, and returns None. A
    GPU's kernel also takes arrays that are all on its device, and then only queues its work.

    >>> C = te.compute((4,), lambda i: i * i, "C")
    >>> il.build(te.create_schedule(C.op), [C])(out := np.empty(4, "int64"))
    >>> out.tolist()
    [0, 1, 4, 9]
    """

    def __init__(
        self, signature: Signature, target: Target, engine: str, program: Program, runner: Runner
    ) -> None:
        self.name = signature.name
        self.signature = signature
        self.target = target
        self.engine = engine
        self.program = program
        self._runner = runner
        self._entry = runner.entry

    def __call__(self, *args: Any) -> None:
        status = self._entry(*args)
        if status or _recordings:
            self._finish(status, args)

    def _finish(self, status: int, args: tuple[Any, ...]) -> None:
        if status:
            call = BoundCall(self.signature, args, self.target.kind if self.target.is_gpu else None)
            try:
                if status != NOT_BOUND:
                    raise_for(status, self._runner.messages)
                self._runner.run(call.values)
            except KernelError as error:
                raise call.explain(error) from None
            call.write_back()
        for thread, ran in _recordings:
            if thread == threading.get_ident() and self not in ran:
                ran.append(self)

    @property
    def lowered(self) -> Lowered:
        """The loop IR, with every pass's step."""
        return self.program.lowered

    @property
    def instruction_count(self) -> int:
        """How many instructions the emulator executed in the latest call, helpers' apart."""
        if (count := self._runner.instruction_count) is None:
            raise Error(
                f'{self.name} has no instruction count: build it with engine="emulator" and run it'
            )
        return count

    def get_source(self, language: str | None = None) -> str:
        """The target's code as text: optimized LLVM IR, C, OpenCL or CUDA.

        With the `language` "asm", it is the assembly.

        >>> C = te.compute((4,), lambda i: i * i, "C")
        >>> "ret" in il.build(te.create_schedule(C.op), [C], "x86-avx2").get_source("asm")
        True
        """
        return self.program.source(language)

    def export_library(self, path: str | os.PathLike[str]) -> None:
        """Write a shared library to `path`, and a C header beside it. This needs a C compiler.

        >>> kernel.export_library("kernel.so")  # doctest: +SKIP
        """
        self.program.export(path)

    def __repr__(self) -> str:
        return f"<kernel {self.signature}, target={self.target.name!r}, engine={self.engine!r}>"


@contextlib.contextmanager
def record() -> Iterator[list[Kernel]]:
    """Collect the kernels that this thread runs inside the block, in the order of first use.

    >>> C = te.compute((4,), lambda i: i * i, "C")
    >>> with il.record() as ran:
    ...     il.build(te.create_schedule(C.op), [C], name="squares")(np.empty(4, "int64"))
    >>> [kernel.name for kernel in ran]
    ['squares']
    """
    recording: tuple[int, list[Kernel]] = (threading.get_ident(), [])
    _recordings.append(recording)
    try:
        yield recording[1]
    finally:
        _recordings[:] = [other for other in _recordings if other is not recording]
