"""Takes lowered IR the rest of the way: to source, to something that runs, or to a library."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from intrinlab import isa, tir
from intrinlab.backends.abi import Messages, hook_of, symbol_of
from intrinlab.backends.c.expressions import pointer_name
from intrinlab.backends.c.statements import write_source
from intrinlab.backends.interpreter import interpret
from intrinlab.backends.llvm.statements import write_module
from intrinlab.backends.llvm.vetting import unvetted_calls, vet_intrinsics, vet_module
from intrinlab.errors import CompileError, check_choice
from intrinlab.extras import require
from intrinlab.limits import deep_recursion
from intrinlab.llvm.machine import Machine, Module
from intrinlab.passes.expand_instructions import expand_instructions
from intrinlab.passes.flatten import flatten
from intrinlab.passes.lower_intrinsics import IntrinsicLowering, Tables
from intrinlab.passes.pipeline import Lowered
from intrinlab.runtime import c_compiler, jit
from intrinlab.runtime.binding import Signature
from intrinlab.runtime.externs import resolve_externs
from intrinlab.runtime.kernel import NativeRunner, Runner
from intrinlab.runtime.library import write_library
from intrinlab.runtime.threads import attach_pool
from intrinlab.target import Target, compiling_for
from intrinlab.tir.function import has_parallel_loop
from intrinlab.tir.op import LLVMIntrinsic


@dataclass(frozen=True, eq=False)
class BuiltProgram:
    """`lowered` is for the engine in use; `lower_for_target` gives what the target compiles."""

    lowered: Lowered
    lower_for_target: Callable[[], Lowered]
    tables: Tables
    externs: Mapping[str, Any]
    fast_math: bool
    checked: bool
    auto_vectorize: bool

    @property
    def target(self) -> Target:
        return self.lowered.target

    @deep_recursion()
    def _compile(
        self, function: tir.Function, target: Target, machine: Machine | None = None
    ) -> tuple[Module, Messages]:
        function = vet_intrinsics(function, target)
        source, messages = write_module(flatten(function), target, self.fast_math, self.checked)
        if target._is_custom:
            vet_module(source, target)
        return Module(source, machine or target._machine, self.auto_vectorize), messages

    def _expanded(
        self, keep: Callable[[isa.Instruction], bool], interpreting: bool
    ) -> tir.Function:
        with compiling_for(self.target):
            lowering = IntrinsicLowering(self.target, interpreting, self.tables)
            return expand_instructions(self.lowered.function, keep, lowering)

    def _jit(self, function: tir.Function, target: Target) -> Runner:
        addresses = resolve_externs(function, self.externs)
        module, messages = self._compile(function, target)
        symbol = symbol_of(function)
        hooks = [hook_of(symbol)] * has_parallel_loop(function)
        library = jit.load(module, [symbol, *hooks], addresses)
        for hook in hooks:
            attach_pool(library[hook])
        return NativeRunner(
            Signature.of(function), library[symbol], messages, library, self.externs
        )

    @deep_recursion()
    def _c_source(self, function: tir.Function) -> tuple[str, Messages]:
        for call in unvetted_calls(function):
            raise CompileError(f"{call.op.name} is LLVM's, so the target c cannot call it")
        return write_source(flatten(function), self.externs)

    def native_runner(self) -> Runner:
        function = self.lowered.function
        if self.target.kind != "c":
            return self._jit(function, self.target)
        addresses = resolve_externs(function, self.externs)
        source, messages = self._c_source(function)
        library = c_compiler.compile_and_load(source, self.fast_math)
        for name in addresses.keys() & self.externs.keys():
            ctypes.c_void_p.from_address(library[pointer_name(name)]).value = addresses[name]
        address = library[symbol_of(function)]
        return NativeRunner(Signature.of(function), address, messages, library, self.externs)

    def portable_runner(self) -> Runner:
        host = Target("native")
        # Asked for on a CPU that has the target, it shows what any other CPU would run.
        keep = (lambda _: False) if self.target.runs_here else host.supports
        function = self._expanded(keep, interpreting=False)
        vet_intrinsics(self.lowered.function, self.target)
        try:
            vet_intrinsics(function, host)
        except CompileError as error:
            return unrunnable(
                f"it can be inspected but not run, because {error}. Declare the intrinsic with "
                "isa.instruction, and its meaning will run on any CPU"
                + ', or build with engine="emulator"'
                * self.target._can_be_emulated
            )
        return self._jit(function, host)

    def emulator_runner(self) -> Runner:
        emulator = require("intrinlab.emulator.runner", "emulator")
        function, machine = self.lowered.function, self.target._linux_machine
        addresses = resolve_externs(function, self.externs)
        module, messages = self._compile(function, self.target, machine)
        return emulator.EmulatorRunner(function, module.object_code(), machine, messages, addresses)

    def interpreter_runner(self) -> Runner:
        return self._interpreted(self._expanded(lambda _: False, interpreting=True))

    def _interpreted(self, function: tir.Function) -> Runner:
        for call in unvetted_calls(function):
            assert isinstance(call.op, LLVMIntrinsic)
            raise CompileError(
                f"the interpreter does not know what {call.op.name} means: declare it with "
                'isa.instruction, or build with engine="native"'
            )
        addresses = resolve_externs(function, self.externs)
        return Runner(lambda values: interpret(function, values, addresses))

    def source(self, language: str | None) -> str:
        own = self.target.kind
        check_choice("language", language or own, (own, "asm"))
        function = self.lower_for_target().function
        if own == "c":
            text = self._c_source(function)[0]
            return c_compiler.assemble(text, self.fast_math) if language == "asm" else text
        module = self._compile(function, self.target)[0]
        return module.assembly() if language == "asm" else module.text()

    def export(self, path: str | os.PathLike[str]) -> None:
        function = self.lower_for_target().function
        for name in resolve_externs(function, self.externs).keys() & self.externs.keys():
            raise CompileError(f"cannot export a kernel that calls {name}, which externs= supplies")
        if self.target._machine.triple != Target("native")._machine.triple:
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
        write_library(path, function, self.target, code, messages, self.fast_math)


def unrunnable(reason: str) -> Runner:
    def refuse(_: list[Any]) -> None:
        raise CompileError(f"this kernel is for another processor, and {reason}")

    return Runner(refuse)
