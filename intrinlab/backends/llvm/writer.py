"""The text of LLVM IR: types, constants, and a function's instructions and blocks."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from intrinlab.tir import DType
from intrinlab.tir.printer import Names

T = TypeVar("T")


class Value(NamedTuple):
    """An operand. It prints with its type, as most instructions want it."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def padded(lanes: int) -> int:
    """The next power of two. LLVM aborts on some other vector lengths, so it never sees one.

    The extra lanes hold harmless values, and never reach memory.
    """
    return 1 << (lanes - 1).bit_length()


def pad(items: list[T]) -> list[T]:
    return items + items[-1:] * (padded(len(items)) - len(items))


def vector_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{padded(lanes)} x {element}>"


def type_of(dtype: DType) -> str:
    return vector_of(dtype.storage.llvm, dtype.lanes)


def memory_type_of(dtype: DType) -> str:
    """A bool is one bit in a register, and a byte in memory."""
    return vector_of("i8", dtype.lanes) if dtype.kind == "bool" else type_of(dtype)


def c_parameter_type(dtype: DType) -> str:
    """C widens small integers when it passes them."""
    extension = "signext" if dtype.kind == "int" else "zeroext"
    return f"{type_of(dtype)} {extension}" if dtype.bits in (8, 16) else type_of(dtype)


def constant(dtype: DType, number: float) -> Value:
    """`number` in every lane."""
    if dtype.is_float:  # the bits of a double spell any float exactly
        text = "0x" + struct.pack(">d", dtype.numpy.type(number)).hex().upper()
    else:
        text = str(bool(number)).lower() if dtype.kind == "bool" else str(number)
    element = Value(type_of(dtype.scalar), text)
    return element if dtype.lanes == 1 else Value(type_of(dtype), f"splat ({element})")


def lane_numbers(element: str, numbers: Iterable[int]) -> Value:
    items = pad([f"{element} {number}" for number in numbers])
    return Value(f"<{len(items)} x {element}>", f"<{', '.join(items)}>")


class FunctionWriter:
    def __init__(self) -> None:
        self.names = Names(["entry"], re.ASCII)
        self.block = "entry"
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def local(self, hint: str = "") -> str:
        # A user's name never holds a dot, so it cannot be taken for a numbered one.
        self._count += 1
        return f"%{self.names.fresh(hint[:64])}" if hint else f"%t.{self._count}"

    def label(self, hint: str) -> str:
        self._count += 1
        return f"{hint}.{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def value(self, result_type: str, instruction: str, hint: str = "") -> Value:
        result = Value(result_type, self.local(hint))
        self.do(f"{result.name} = {instruction}")
        return result

    def binary(self, opcode: str, a: Value, b: Value | int) -> Value:
        return self.value(a.type, f"{opcode} {a}, {b if isinstance(b, int) else b.name}")

    def compare(self, predicate: str, a: Value, b: Value | int) -> Value:
        result = re.sub(r"\w+(>?)$", r"i1\1", a.type)
        return self.value(result, f"{predicate} {a}, {b if isinstance(b, int) else b.name}")

    def convert(self, opcode: str, value: Value, to: str) -> Value:
        return value if value.type == to else self.value(to, f"{opcode} {value} to {to}")

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        return self.value(yes.type, f"select {condition}, {yes}, {no}")

    def call(self, result_type: str, function: str, *args: object, suffix: str = "") -> Value:
        text = f"call {result_type} {function}({', '.join(map(str, args))}){suffix}"
        if result_type == "void":
            self.do(text)
            return Value("void", "")
        return self.value(result_type, text)

    def load(self, value_type: str, address: Value) -> Value:
        return self.value(value_type, f"load {value_type}, {address}")

    def field(self, element: str, base: Value, index: Value | int) -> Value:
        position = f"i64 {index}" if isinstance(index, int) else index
        return self.value("ptr", f"getelementptr {element}, {base}, {position}")

    def slot(self, slot_type: str, hint: str, start: str | None = None, align: int = 8) -> Value:
        """Reserve stack space on entry, where LLVM can turn it into registers."""
        address = Value("ptr", self.local(hint))
        self._prologue.append(f"  {address.name} = alloca {slot_type}, align {align}")
        if start is not None:
            self.on_entry(f"store {slot_type} {start}, {address}")
        return address

    def on_entry(self, instruction: str) -> None:
        self._prologue.append(f"  {instruction}")

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: Value, yes: str, no: str) -> None:
        self.do(f"br {condition}, label %{yes}, label %{no}")

    def continue_if(self, condition: Value, otherwise: str) -> None:
        following = self.label("ok")
        self.branch(condition, following, otherwise)
        self.start(following)

    def finish(self, header: str) -> str:
        return "\n".join([f"define {header} {{", "entry:", *self._prologue, *self._lines, "}"])
