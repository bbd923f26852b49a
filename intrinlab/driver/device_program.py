"""Takes lowered IR for OpenCL or CUDA on: to source, to a device, or to this CPU."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from intrinlab import tir
from intrinlab.backends.c.devices import DeviceCode, write_device_code
from intrinlab.driver.program import BuiltProgram, unrunnable
from intrinlab.driver.vetting import unvetted_names
from intrinlab.errors import CompileError, check_choice
from intrinlab.passes.pipeline import Lowered, Pipeline
from intrinlab.passes.warps.checking import check_warps
from intrinlab.passes.warps.exchange import exchange_in_shared_memory
from intrinlab.runtime.binding import Signature
from intrinlab.runtime.externs import extern_calls
from intrinlab.runtime.gpu.devices import find_device
from intrinlab.runtime.gpu.plan import planner_of
from intrinlab.runtime.gpu.runner import DeviceRunner, through_the_host
from intrinlab.runtime.kernel import Runner
from intrinlab.support.extras import require
from intrinlab.support.limits import deep_recursion
from intrinlab.support.locks import cached_property
from intrinlab.targets.target import Target
from intrinlab.tir.op import BUILT_INS, ExternFunction
from intrinlab.tir.rewrite import find, rewrite
from intrinlab.tir.stmt import NOTHING


class DeviceProgram(BuiltProgram):
    @deep_recursion()
    def _code(self) -> DeviceCode:
        function = self.for_target
        if names := [*unvetted_names(function), *self.externs]:
            raise CompileError(
                f"{names[0]} is for a CPU, so the target {self.target} cannot call it"
            )
        return write_device_code(function, self.target.kind, self.fast_math)

    def native_runner(self, function: tir.Function) -> Runner:
        device = find_device(self.target.kind)
        assert device is not None
        code = self._code()
        planner = planner_of(code)
        planner = planner.with_body(rewrite(planner.body, _meaning))
        for call in extern_calls(planner):
            raise CompileError(f"{call.op.name} is the device's, so call it inside a launch")
        signature = Signature.of(self.lowered.function)
        on_cpu = self._on_this_cpu(planner, checked=False)
        with self._naming_users_ptx():
            return DeviceRunner(device, signature, code, on_cpu, self.fast_math)

    @contextlib.contextmanager
    def _naming_users_ptx(self) -> Iterator[None]:
        """The assembler's complaint has only a line's number, in a file that nobody has seen."""
        try:
            yield
        except CompileError as error:
            ops = {call.op for call in find(self.pipeline.lowered(None).function.body, tir.Call)}
            names = sorted(x.name for x in ops if getattr(x, "ptx", None) and not x.built_in)
            if not names or self.target.kind != "cuda":
                raise
            raise CompileError(
                f"the ptx of {' or '.join(names)} may be wrong, or need more than the target "
                f"{self.target} has. {error}"
            ) from None

    @cached_property
    def lowered(self) -> Lowered:
        """Without the device, its limits and users' rules apply, but not its built-in rules."""
        return self.pipeline.lowered("native" if self.engine == "native" else "interpreter")

    def interpreter_runner(self, function: tir.Function) -> Runner:
        return self._without_the_device(function, super().interpreter_runner)

    def portable_runner(self, function: tir.Function) -> Runner:
        return self._without_the_device(function, self._as_loops)

    def _without_the_device(
        self, function: tir.Function, make_runner: Callable[[tir.Function], Runner]
    ) -> Runner:
        function = function.with_body(rewrite(function.body, _meaning))
        if names := {call.op.name for call in extern_calls(function)} - self.externs.keys():
            return unrunnable(f"the {self.engine} engine does not know what {min(names)} computes")
        runner = make_runner(function)
        runner.run = through_the_host(runner.run, Signature.of(function))
        return runner

    def _as_loops(self, function: tir.Function) -> Runner:
        """Compile the launches for this CPU, where LLVM may turn a block's threads into lanes."""
        function = exchange_in_shared_memory(check_warps(function, False), None)
        return self._on_this_cpu(function, self.pipeline.checked)

    def _on_this_cpu(self, function: tir.Function, checked: bool) -> Runner:
        tables = self.pipeline.tables.copy()
        tables.rules = []  # they have had their turn
        pipeline = Pipeline(function, NOTHING, Target("native"), (), checked, tables)
        on_cpu = BuiltProgram(pipeline, False, "native", self.externs, self.fast_math, True)
        return on_cpu.native_runner(on_cpu.for_target)

    def source(self, language: str | None) -> str:
        own = self.target.kind
        check_choice("language", language or own, (own, "asm") if own == "cuda" else (own,))
        text = self._code().source
        if language == "asm":
            cuda = require("intrinlab.runtime.gpu.cuda", "cuda")
            with self._naming_users_ptx():
                return cuda.compile_source(text, self.fast_math, self.target.generation).ptx
        return text

    def export(self, path: str | os.PathLike[str]) -> None:
        raise CompileError(f"cannot export for the target {self.target}: save its get_source()")


def _meaning(call: Any) -> tir.Expr | None:
    """A device's maths functions, such as `__expf` and `native_exp`, mean what their names say."""
    if not (isinstance(call, tir.Call) and isinstance(call.op, ExternFunction)):
        return None
    name = re.sub(r"^(__|native_|half_)", "", call.op.name)
    op = BUILT_INS.get(f"tir.{name}") or BUILT_INS.get(f"tir.{name.removesuffix('f')}")
    fits = op and op.elementwise and len(call.args) == op.arity and op.result(*call.args)
    return tir.Call(call.dtype, op, call.args) if op and fits == call.dtype else None
