"""Writes a kernel as one C function, with the calling convention of `abi.py`."""

from __future__ import annotations

import math
from collections.abc import Collection

from intrinlab import tir
from intrinlab.arith.scopes import function_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.backends.abi import Messages, StackBudget, byte_count, out_of_memory, symbol_of
from intrinlab.backends.c.expressions import ExpressionWriter
from intrinlab.backends.c.helpers import CNames, comment, memory_type_of, prototype, type_of
from intrinlab.tir import Buffer, Expr, ForKind, Stmt
from intrinlab.tir.rewrite import find

_INCLUDES = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>"


def write_source(function: tir.Function, supplied: Collection[str]) -> tuple[str, Messages]:
    """Return the C of a flattened function, and what its statuses mean."""
    names = CNames(call.op.name for call in find(function.body, tir.Call))
    symbol = symbol_of(function)
    header = prototype(function, symbol, names, "restrict ")
    writer = StatementWriter(symbol, names, function_scope(function), supplied)
    writer.write(function.body)
    blocks = writer.heap_blocks
    opening = ["int32_t status = 0;", *(f"void *{block} = NULL;" for block in blocks)]
    closing = [*(f"free({block});" for block in blocks), "return status;"]
    body = [
        *(f"    {line}" for line in opening),
        *writer.lines,
        *(["done:"] if writer.messages else []),
        *(f"    {line}" for line in closing),
    ]
    parts = [
        _INCLUDES,
        "\n".join(writer.declarations.values()),
        "\n".join([f"{header} {{", *body, "}"]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n", writer.messages


class StatementWriter(ExpressionWriter):
    def __init__(
        self, symbol: str, names: CNames, scope: Simplifier, supplied: Collection[str]
    ) -> None:
        super().__init__(symbol, names, scope, supplied)
        self.messages = Messages()
        self.stack = StackBudget()
        self.heap_blocks: list[str] = []

    def require(self, condition: str, message: str) -> None:
        stop = f"status = {self.messages.status_of(message)}; goto done;"
        self.line(f"if (!({condition})) {{ {stop} }}  {comment(message)}")

    def write(self, stmt: Stmt) -> None:
        self.begin_statement([child for child in stmt.children if isinstance(child, Expr)])
        match stmt:
            case tir.Store():
                self._store(stmt)
            case tir.SeqStmt(seq):
                for each in seq:
                    self.write(each)
            case tir.For():
                self._loop(stmt)
            case tir.While(condition, body):
                with self.block("while (true)"):
                    self.line(f"if (!{self.operand(condition)}) break;")
                    self.write(body)
            case tir.Break():
                self.line("break;")
            case tir.IfThenElse(condition, then_case, else_case):
                with self.block(f"if ({self.value(condition)})"):
                    self.write(then_case)
                if else_case is not None:
                    with self.block("else"):
                        self.write(else_case)
            case tir.LetStmt(var, value, body):
                self.define(var, value)
                if var not in body.variables:
                    self._discard(self.names[var])
                self.write(body)
            case tir.Allocate(buffer, body):
                self._allocate(buffer)
                if not any(load.buffer is buffer for load in find(body, tir.Load)):
                    self._discard(self.names[buffer])
                self.write(body)
            case tir.Assert(condition, message):
                self.require(self.value(condition), message)
            case tir.Evaluate(value) if value.dtype == "void":
                self.value(value)
            case tir.Evaluate(value):
                self._discard(self.stored(value).removesuffix("[lane]"))
            case tir.AttrStmt(body=body):
                self.write(body)

    def _discard(self, name: str) -> None:
        """Compilers warn of a variable that is never read."""
        self.line(f"(void){name};")

    def _store(self, store: tir.Store) -> None:
        lanes = store.value.dtype.lanes

        def before_any_lane_is_written(part: Expr) -> str:
            reads_target = any(load.buffer is store.buffer for load in find(part, tir.Load))
            return self.stored(part) if lanes > 1 and reads_target else self.value(part)

        value, index = map(before_any_lane_is_written, (store.value, store.indices[0]))
        mask = (
            ""
            if store.predicate is None
            else f"if ({before_any_lane_is_written(store.predicate)}) "
        )
        self.each_lane(lanes, f"{mask}{self.element(store.buffer, index)} = {value};")

    def _loop(self, loop: tir.For) -> None:
        start = tir.Var("start") if loop.min.reads_memory or loop.min.has_effects else loop.min
        if start is not loop.min:
            self.define(start, loop.min)  # type: ignore[arg-type]
        first = self.value(start)
        end = self.scope.simplify(start + loop.extent)
        stop = self.value(end) if self.scope.is_index(end) else self.stored(end)
        outer = self.scope
        var = self.names[loop.loop_var]
        self.scope = outer.in_loop(loop.loop_var, start, loop.extent)
        if loop.kind is ForKind.PARALLEL:
            self.line(comment("The turns are independent; in C they run on one thread."))
        self.note_loop(loop, start)
        counter = type_of(self.declared_dtype(loop.loop_var))
        with self.block(f"for ({counter} {var} = {first}; {var} < {stop}; ++{var})"):
            self.write(loop.body)
        self.scope = outer
        self.names.release(loop.loop_var)

    def note_loop(self, loop: tir.For, start: Expr) -> None:
        """For a writer that may count in a narrower dtype, or put a pragma before the loop."""

    def _allocate(self, buffer: Buffer) -> None:
        self.names.forget(buffer)
        name = self.names[buffer]
        element = memory_type_of(buffer.dtype)
        if self.stack.take(buffer) is not None:
            self.line(f"{element} {name}[{math.prod(map(int, buffer.array_shape)) or 1}] = {{0}};")
            return
        self.declarations["malloc"] = "void *malloc(size_t);\nvoid free(void *);"
        block = f"il_block{len(self.heap_blocks)}"
        self.heap_blocks.append(block)
        size, fits = byte_count(buffer)
        self.require(self.value(fits), out_of_memory(buffer))
        self.line(f"free({block});")
        self.line(f"{element} *{name} = {block} = malloc({self.value(size + 1)});")
        self.require(name, out_of_memory(buffer))
