"""Takes lowered IR the rest of the way: to source, to something that runs, or to a library."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from intrinlab import isa, tir
from intrinlab.backends.abi import POLL, Messages, hook_of, symbol_of
from intrinlab.backends.c.expressions import pointer_name
from intrinlab.backends.c.statements import write_source
from intrinlab.backends.interpreter import interpret
from intrinlab.backends.llvm.statements import write_module
from intrinlab.driver.vetting import unvetted_names, vet_intrinsics, vet_module
from intrinlab.errors import CompileError, check_choice
from intrinlab.isa.operands import uses_tiles
from intrinlab.passes.pipeline import Lowered, Pipeline
from intrinlab.runtime import c_compiler, interrupts, jit
from intrinlab.runtime.binding import Signature
from intrinlab.runtime.export.library import write_library
from intrinlab.runtime.externs import resolve_externs, with_declared_types
from intrinlab.runtime.kernel import Kernel, NativeRunner, Runner
from intrinlab.runtime.threads import attach_pool
from intrinlab.support.extras import require
from intrinlab.support.limits import deep_recursion
from intrinlab.support.locks import cached_property
from intrinlab.targets.machine import Machine, Module
from intrinlab.targets.target import Target
from intrinlab.tir.function import has_parallel_loop
from intrinlab.tir.rewrite import find


@dataclass(frozen=True, eq=False)
class BuiltProgram:
    """What `build` was given. `is_scheduled` says that its tensors also define its result."""

    pipeline: Pipeline
    is_scheduled: bool
    engine: str
    externs: Mapping[str, Any]
    fast_math: bool
    auto_vectorize: bool

    @property
    def target(self) -> Target:
        return self.pipeline.target

    @cached_property
    def lowered(self) -> Lowered:
        return self.pipeline.lowered(self.engine)

    @property
    def signature(self) -> Signature:
        """As the user declared it, before any 16-bit float became its bits."""
        return Signature.of(self.lowered.function)

    @property
    def for_target(self) -> tir.Function:
        """What the target compiles, whichever engine is in use."""
        return self.pipeline.lowered("native").steps[-1].function

    @deep_recursion()
    def kernel(self) -> Kernel:
        make_runner = {
            "native": self.native_runner,
            "portable": self.portable_runner,
            "emulator": self.emulator_runner,
            "interpreter": self.interpreter_runner,
        }[self.engine]
        runner = make_runner(with_declared_types(self.lowered.steps[-1].function, self.externs))
        return Kernel(self.signature, self.target, self.engine, self, runner)

    @deep_recursion()
    def _compile(
        self,
        function: tir.Function,
        target: Target,
        machine: Machine | None = None,
        polls: bool = False,
    ) -> tuple[Module, Messages]:
        function = vet_intrinsics(function, target)
        checked = self.pipeline.checked
        source, messages = write_module(
            function, target, self.fast_math, checked, checked and polls
        )
        has_tiles = any(uses_tiles(call.op) for call in find(function.body, tir.Call))
        if target.is_custom or has_tiles or not target.architecture.is_well_tried:
            vet_module(source, target)
        return Module(source, machine or target.machine, self.auto_vectorize), messages

    def _jit(self, function: tir.Function, target: Target) -> Runner:
        addresses = resolve_externs(function, self.externs)
        module, messages = self._compile(function, target, polls=True)
        if POLL in module.source:
            addresses = {**addresses, POLL: interrupts.address_of("poll_interrupt")}
        symbol = symbol_of(function)
        hooks = [hook_of(symbol)] if has_parallel_loop(function) else []
        library = jit.load(module, [symbol, *hooks], addresses)
        for hook in hooks:
            attach_pool(library[hook])
        return NativeRunner(self.signature, library[symbol], messages, library, self.externs)

    @deep_recursion()
    def _c_source(self, function: tir.Function) -> tuple[str, Messages]:
        if names := unvetted_names(function):
            raise CompileError(f"{names[0]} is LLVM's, so the target c cannot call it")
        return write_source(function, self.externs)

    def native_runner(self, function: tir.Function) -> Runner:
        if self.target.kind != "c":
            return self._jit(function, self.target)
        addresses = resolve_externs(function, self.externs)
        source, messages = self._c_source(function)
        library = c_compiler.compile_and_load(source, self.fast_math)
        for name in addresses.keys() & self.externs.keys():
            ctypes.c_void_p.from_address(library[pointer_name(name)]).value = addresses[name]
        address = library[symbol_of(function)]
        return NativeRunner(self.signature, address, messages, library, self.externs)

    def portable_runner(self, function: tir.Function) -> Runner:
        host = Target("native")
        vet_intrinsics(self.lowered.function, self.target)
        try:
            vet_intrinsics(function, host)
        except CompileError as error:
            other_way = ', or build with engine="emulator"' if self.target.can_be_emulated else ""
            return unrunnable(
                f"it can be inspected but not run, because {error}. Declare the intrinsic with "
                f"isa.instruction, and its meaning will run on any CPU{other_way}"
            )
        return self._jit(function, host)

    def emulator_runner(self, function: tir.Function) -> Runner:
        for op in (call.op for call in find(function.body, tir.Call)):
            if isinstance(op, isa.Instruction) and op.built_in and not self.target.emulates(op):
                raise CompileError(
                    f"the emulator has no {'+'.join(op.needs[0])}, which {op.name} needs: "
                    'engine="portable" runs its meaning'
                )
        emulator = require("intrinlab.runtime.emulator.runner", "emulator")
        # The emulator reads only Linux's object files.
        machine = self.target.machine._replace(triple=self.target.architecture.triple)
        addresses = resolve_externs(function, self.externs)
        module, messages = self._compile(function, self.target, machine)
        return emulator.EmulatorRunner(function, module.object_code(), machine, messages, addresses)

    def interpreter_runner(self, function: tir.Function) -> Runner:
        if names := unvetted_names(function):
            raise CompileError(
                f"the interpreter does not know what {names[0]} means: declare it with "
                'isa.instruction, or build with engine="native"'
            )
        addresses = resolve_externs(function, self.externs)
        return Runner(lambda values: interpret(function, values, addresses))

    def source(self, language: str | None) -> str:
        own = self.target.kind
        check_choice("language", language or own, (own, "asm"))
        if own == "c":
            text = self._c_source(self.for_target)[0]
            return c_compiler.assemble(text, self.fast_math) if language == "asm" else text
        module = self._compile(self.for_target, self.target, polls=self.engine == "native")[0]
        return module.assembly() if language == "asm" else module.text()

    def export(self, path: str | os.PathLike[str]) -> None:
        function = self.for_target
        if names := resolve_externs(function, self.externs).keys() & self.externs.keys():
            raise CompileError(
                f"cannot export a kernel that calls {min(names)}, which externs= supplies"
            )
        if self.target.machine.triple != Target("native").machine.triple:
            raise CompileError(
                f"cannot export for the target {self.target}: the C compiler links only for this "
                "machine's architecture and system"
            )
        code: str | bytes
        if self.target.kind == "c":
            code, messages = self._c_source(function)
        else:
            module, messages = self._compile(function, self.target)
            code = module.object_code()
        write_library(
            path, self.pipeline.lowered(None).function, self.target, code, messages, self.fast_math
        )


def unrunnable(reason: str) -> Runner:
    def refuse(_: list[Any]) -> None:
        raise CompileError(f"this kernel is for another processor, and {reason}")

    return Runner(refuse)
