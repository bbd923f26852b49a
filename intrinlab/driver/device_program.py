"""Takes lowered IR for OpenCL or CUDA on: to source, to a device, or to the interpreter."""

from __future__ import annotations

import os
import re
from typing import Any

from intrinlab import tir
from intrinlab.backends.c.devices import DeviceCode, write_device_code
from intrinlab.driver.program import BuiltProgram, unrunnable
from intrinlab.driver.vetting import unvetted_names
from intrinlab.errors import CompileError, check_choice
from intrinlab.runtime.externs import extern_calls
from intrinlab.runtime.gpu.devices import DeviceRunner, find_device
from intrinlab.runtime.kernel import Runner
from intrinlab.support.extras import require
from intrinlab.support.limits import deep_recursion
from intrinlab.tir.op import BUILT_INS, ExternFunction
from intrinlab.tir.rewrite import rewrite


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
        return DeviceRunner(device, self._code(), self.fast_math)

    def interpreter_runner(self, function: tir.Function) -> Runner:
        function = function.with_body(rewrite(function.body, _meaning))
        if names := {call.op.name for call in extern_calls(function)} - self.externs.keys():
            return unrunnable(
                f"the interpreter does not know what its function {min(names)} computes"
            )
        return super().interpreter_runner(function)

    def source(self, language: str | None) -> str:
        own = self.target.kind
        check_choice("language", language or own, (own, "asm") if own == "cuda" else (own,))
        text = self._code().source
        if language == "asm":
            return require("intrinlab.runtime.gpu.cuda", "cuda").to_ptx(text, self.fast_math)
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
