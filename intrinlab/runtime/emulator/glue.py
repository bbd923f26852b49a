"""Emulated code that moves arguments between a mailbox in memory and the calling convention.

It is LLVM IR, so LLVM works out the registers and the stack, and nothing here needs to know them.
The mailbox is a row of 8-byte slots. Slot 0 says which helper to run, or is 0 when the kernel ends.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from intrinlab.backends.llvm.writer import FunctionWriter, Value, c_parameter_type, type_of
from intrinlab.runtime.emulator.helpers import Helper
from intrinlab.tir import DType

ENTRY, MAILBOX, PAUSE = "emulator.entry", "emulator.mailbox", "emulator.pause"


def write_glue(symbol: str, params: Sequence[DType], helpers: Mapping[str, Helper]) -> str:
    slots = 2 + max([len(params), *(len(helper.operands) for helper in helpers.values())])
    stubs = [_stub(number, *item) for number, item in enumerate(helpers.items(), 1)]
    declarations = [
        f"@{MAILBOX} = hidden global [{slots} x i64] zeroinitializer",
        f"declare void @{PAUSE}()",
        f"declare i32 @{symbol}({', '.join(map(c_parameter_type, params))})",
    ]
    return "\n\n".join([*declarations, _entry(symbol, params), *stubs])


def _slot(out: FunctionWriter, number: int) -> Value:
    return out.field("i64", Value("ptr", f"@{MAILBOX}"), number)


def _read(out: FunctionWriter, dtypes: Sequence[DType]) -> list[Value]:
    return [out.load(type_of(dtype), _slot(out, n)) for n, dtype in enumerate(dtypes, 1)]


def _pause(out: FunctionWriter, request: int, values: Sequence[Value]) -> None:
    for number, value in enumerate([Value("i64", str(request)), *values]):
        out.do(f"store volatile {value}, {_slot(out, number)}")
    out.call("void", f"@{PAUSE}")


def _entry(symbol: str, params: Sequence[DType]) -> str:
    out = FunctionWriter()
    pairs = zip(params, _read(out, params), strict=True)
    args = [f"{c_parameter_type(dtype)} {value.name}" for dtype, value in pairs]
    _pause(out, 0, [out.call("i32", f"@{symbol}", *args)])
    out.do("ret void")
    return out.finish(f"void @{ENTRY}() nounwind")


def _stub(number: int, name: str, helper: Helper) -> str:
    out = FunctionWriter()
    params = [Value(type_of(dtype), out.local()) for dtype in helper.operands]
    _pause(out, number, params)
    # Several results come back in consecutive registers, as a structure's fields do.
    values = _read(out, helper.results)
    result = Value(f"{{ {', '.join(value.type for value in values)} }}", "poison")
    for position, value in enumerate(values):
        result = out.value(result.type, f"insertvalue {result}, {value}, {position}")
    out.do(f"ret {result}")
    # Arm's run-time helpers keep floats in integer registers, even where other functions do not.
    convention = "arm_aapcscc " if name.startswith(("__aeabi_", "__gnu_")) else ""
    header = f"{convention}{result.type} @{name}({', '.join(map(str, params))})"
    return out.finish(f"{header} nounwind nobuiltin")
