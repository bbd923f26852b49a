"""Writes each launch of a kernel as a function in OpenCL C or CUDA C++, with the C printer."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.arith.scopes import function_scope, rewrite_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.backends.abi import Messages, symbol_of
from intrinlab.backends.c.dialects import DIALECTS
from intrinlab.backends.c.gpu_writer import GPUWriter
from intrinlab.backends.c.helpers import CNames, comment, memory_type_of, type_of
from intrinlab.passes.check_launches import shared_layout
from intrinlab.passes.warps.registers import Assembly
from intrinlab.tir import Buffer, DType, Expr, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.launch import ALIGNMENT, Launch, has_barrier, is_barrier, threads_meet_in
from intrinlab.tir.operators import constant_value
from intrinlab.tir.rewrite import find, written_buffers

_ALIGNED = f"__attribute__((aligned({ALIGNMENT})))"
_MOST_STATIC_BYTES = 48 * 1024  # CUDA gives more shared memory only to a launch that asks for it
_LARGEST_BLOCK = 1024
# Their keywords, vector types, built-in variables and macros.
_RESERVED = re.compile(
    r"kernel|global|local|constant|generic|pipe|uniform|(read|write)_(only|write)|vec_step|memcpy"
    r"|(u?(char|short|int|long|longlong)|float|double|half|bool|quad|dim)\d*|complex|imaginary"
    r"|(block|thread|grid)(Idx|Dim)|warpSize|barrier|(get|cl|cles|as)_\w+|[A-Z][A-Z0-9_]{2,}"
)


@dataclass(frozen=True, eq=False)
class Entry:
    """The function that one launch became. It takes `params`, and then a status if `can_fail`.

    It is right only where the condition `assumed` holds of its arguments.
    """

    name: str
    params: tuple[Buffer | Var, ...]
    can_fail: bool
    dynamic_shared_bytes: int
    assumed: Expr


@dataclass(frozen=True, eq=False)
class DeviceCode:
    """`function` is what the host runs, calling the entry of each launch that it comes to."""

    function: tir.Function
    source: str
    entries: dict[Launch, Entry]
    messages: Messages
    without_assumptions: Callable[[], DeviceCode]


def write_device_code(
    function: tir.Function, language: str, fast_math: bool, earlier: Messages | None = None
) -> DeviceCode:
    """`function` has been through `half_as_bits` and `flatten`.

    Given the `earlier` messages, it writes the same code again, without assumptions about sizes.
    """
    scopes: dict[Launch, Simplifier] = {}

    def note(stmt: Any, scope: Simplifier) -> None:
        if isinstance(stmt, Launch):
            scopes[stmt] = scope

    rewrite_in_scope(function.body, function_scope(function), note)
    messages = Messages() if earlier is None else earlier
    kernels = []
    entries = {}
    helpers: dict[str, str] = {}
    for number, (root, scope) in enumerate(scopes.items()):
        name = symbol_of(function) + (f"_launch{number}" if len(scopes) > 1 else "")
        writer = _DeviceWriter(name, root, scope, language, messages, assuming=earlier is None)
        entries[root], text = writer.write_launch()
        helpers |= writer.declarations
        kernels.append(text)
    exact = "\n#pragma OPENCL FP_CONTRACT OFF" if language == "opencl" and not fast_math else ""
    parts = [DIALECTS[language].preamble + exact, "\n".join(helpers.values()), *kernels]
    general = functools.partial(write_device_code, function, language, fast_math, messages)
    return DeviceCode(function, "\n\n".join(filter(None, parts)) + "\n", entries, messages, general)


class _DeviceNames(CNames):
    def fresh(self, hint: str) -> str:
        return super().fresh(f"v{hint}" if _RESERVED.fullmatch(hint) else hint)


class _DeviceWriter(GPUWriter):
    def __init__(
        self, symbol: str, root: Launch, scope: Simplifier, language: str, messages: Messages,
        assuming: bool,
    ) -> None:  # fmt: skip
        names = _DeviceNames(x.op.name for x in find(root, tir.Call))
        super().__init__(symbol, names, scope, root, language, assuming)
        self.root = root
        self.messages = messages
        self.helper_qualifier = self.dialect.helper
        self.can_fail = bool(find(root, tir.Require | tir.Assert))
        # The other threads would wait at a barrier for one that had returned.
        self.must_go_on = self.can_fail and threads_meet_in(root)

    def write_launch(self) -> tuple[Entry, str]:
        root = self.root
        names = self.names
        pointer = self.dialect.pointer
        inside = {x.buffer for x in find(root, tir.Allocate)}
        written = written_buffers(root)
        buffers = dict.fromkeys(x.buffer for x in find(root, Access) if x.buffer not in inside)
        variables = sorted(root.variables, key=lambda var: var.serial)
        # `restrict` says that no other thread changes the memory, so a value may be kept in a
        # register across a barrier.
        exchanged = written if has_barrier(root) else set()
        params = []
        for buffer in buffers:
            element = memory_type_of(buffer.dtype)
            declared = pointer.format(element if buffer in written else f"const {element}")
            restrict = "" if buffer in exchanged else self.dialect.restrict
            params.append(declared + restrict + names[buffer])
        params += map(self.parameter, variables)
        if self.can_fail:
            params.append(pointer.format("int32_t") + "status")
        for loop in root.loops:
            self.indices.define_loop(loop.loop_var, loop.min, loop.extent)
            dtype = self.declared_dtype(loop.loop_var)
            self.variable(dtype, names[loop.loop_var], self.dialect.numbers[loop.thread])
            self.scope = self.scope.in_loop(loop.loop_var, loop.min, loop.extent)
        if self.must_go_on:
            self.line(
                f"bool il_failed = false;  {comment('after which it touches only element 0')}"
            )
        self.write(root.body)
        threads = math.prod((loop.extent for loop in root.threads), start=tir.const(1, "int64"))
        most = max(threads.value, 1) if isinstance(threads, tir.IntImm) else _LARGEST_BLOCK
        header = f"{self.dialect.kernel.format(threads=most)} {self.symbol}({', '.join(params)}) {{"
        shared, dynamic_bytes = self._shared_declarations()
        text = "\n".join([header, *(f"    {line}" for line in shared), *self.lines, "}"])
        taken = (*buffers, *variables)
        assumed = self.indices.assumptions.condition
        return Entry(self.symbol, taken, self.can_fail, dynamic_bytes, assumed), text

    def _shared_declarations(self) -> tuple[list[str], int]:
        """OpenCL wants these at the top. With them come the bytes that a launch must ask for."""
        offsets, total = shared_layout(self.root)
        is_dynamic = self.language == "cuda" and total > _MOST_STATIC_BYTES
        lines = [f"extern __shared__ char il_shared[] {_ALIGNED};"] if is_dynamic else []
        for buffer, offset in offsets.items():
            element = memory_type_of(buffer.dtype)
            if is_dynamic:
                lines.append(
                    f"{element} *{self.names[buffer]} = ({element} *)(il_shared + {offset});"
                )
            else:
                lines.append(f"{self.dialect.shared} {self._declaration(buffer)};")
        return lines, total if is_dynamic else 0

    def _declaration(self, buffer: Buffer) -> str:
        size = int(buffer.size) or 1
        return f"{memory_type_of(buffer.dtype)} {self.names[buffer]}[{size}] {_ALIGNED}"

    def require(self, condition: str, message: str) -> None:
        stop = "il_failed = true" if self.must_go_on else "return"
        report = f"*status = {self.messages.status_of(message)}; {stop};"
        self.line(f"if (!({condition})) {{ {report} }}  {comment(message)}")

    def element(self, buffer: Buffer, index: str) -> str:
        return super().element(buffer, f"il_failed ? 0 : {index}" if self.must_go_on else index)

    def _allocate(self, buffer: Buffer) -> None:
        if buffer.scope != "shared":
            self.names.forget(buffer)
            self.line(f"{self._declaration(buffer)} = {{0}};")

    def _write(self, expr: Expr) -> str:
        number = constant_value(expr)
        if number is not None and not math.isfinite(number):  # they have no common name for these
            bits = tir.const(
                int(np.array(number).view(f"u{number.itemsize}")), f"uint{expr.dtype.bits}"
            )
            return self._reinterpret(bits, expr.dtype.scalar)
        return super()._write(expr)

    def _same_bits(self, old: DType, new: DType) -> str:
        if self.language == "opencl":
            return super()._same_bits(old, new)
        return f"{type_of(new)} b; memcpy(&b, &a, sizeof b); return b;"  # C++ forbids the union

    def _regrouped(self, text: str, old: DType, new: DType) -> str:
        if self.language == "opencl":
            return super()._regrouped(text, old, new)
        source = self.variable(old, self._temporary(), text)
        result = self._temporary()
        lanes = self.variable(new, result)
        self.line(f"memcpy(&{result}, &{source.removesuffix('[lane]')}, sizeof {result});")
        return lanes

    def _initializer(self, dtype: DType, text: str) -> str:
        return f"({type_of(dtype)})({text})"  # C++ does not narrow inside braces

    def _call(self, call: tir.Call) -> str:
        def argument(arg: Any) -> str:
            if isinstance(arg, tir.AddressOf):
                return f"&{self.place(arg)}"
            # A literal's type could pick the wrong one of a function's overloads.
            is_plain = isinstance(arg, tir.Var | tir.Load) and arg.dtype not in ("bool", "int64")
            return self.value(arg) if is_plain else f"({type_of(arg.dtype)}){self.operand(arg)}"

        if isinstance(call.op, Assembly):
            return self.assembly(call)
        if is_barrier(call):
            return self.dialect.barrier
        return f"{call.op.name}({', '.join(map(argument, call.args))})"
