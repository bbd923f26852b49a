"""The functions that compiled code calls outside itself, carried out on this side of the emulator.

They are a kernel's externs, the C library, and the arithmetic for which ARMv7 has no instruction.
"""

from __future__ import annotations

import ctypes
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.backends.abi import c_type
from intrinlab.errors import CompileError
from intrinlab.runtime.emulator.memory import Memory
from intrinlab.targets.machine import address_in_process
from intrinlab.tir import DType, semantics


@dataclass(frozen=True)
class Helper:
    """`run` takes the memory and NumPy scalars, and returns a value for each of `results`."""

    operands: tuple[DType, ...]
    results: tuple[DType, ...]
    run: Callable[..., Sequence[Any]]


def _helper(operands: str, results: str, run: Callable[..., Sequence[Any]]) -> Helper:
    first, second = (tuple(map(tir.as_dtype, names.split())) for names in (operands, results))
    return Helper(first, second, run)


def _in_this_process(address: int, operands: Sequence[DType], result: DType) -> Helper:
    function = ctypes.CFUNCTYPE(c_type(result), *map(c_type, operands))(address)

    def run(memory: Memory, *values: Any) -> list[Any]:
        pairs = zip(operands, (value.item() for value in values), strict=True)
        answer = function(*(memory.host_address(x) if t == "handle" else x for t, x in pairs))
        return [] if result == "void" else [answer]

    return Helper(tuple(operands), () if result == "void" else (result,), run)


def _malloc(memory: Memory, size: Any) -> list[int]:
    block = memory.allocate("a temporary buffer", int(size), 16)
    return [0 if block is None else block.address]


def _free(memory: Memory, address: Any) -> list[int]:
    if address:
        memory.free(int(address))
    return []


def _copy(memory: Memory, to: Any, source: Any, size: Any) -> list[Any]:
    if size:
        memory.bytes_at(int(to), int(size))[:] = memory.bytes_at(int(source), int(size))
    return [to]


def _fill(memory: Memory, to: Any, byte: Any, size: Any) -> list[Any]:
    if size:
        memory.bytes_at(int(to), int(size))[:] = byte & 255
    return [to]


def _divide(_: Memory, a: Any, b: Any) -> list[Any]:
    """As C does, toward zero."""
    remainder = np.fmod(a, b)
    return [(a - remainder) // b, remainder]


def _arithmetic(operands: str, result: str, compute: Callable[..., Any]) -> Helper:
    return _helper(operands, result, lambda _, *values: [compute(*values)])


def _conversion(source: str, result: str) -> Helper:
    return _arithmetic(source, result, lambda x: semantics.cast(x, tir.as_dtype(result)))


def _half_bits(value: Any) -> Any:
    return value.astype("float16").view("uint16")


# A size is as wide as an address, so it is a "handle" too. A float16 travels as its bits.
_HELPERS = {
    "malloc": _helper("handle", "handle", _malloc),
    "free": _helper("handle", "", _free),
    "memcpy": _helper("handle handle handle", "handle", _copy),
    "memmove": _helper("handle handle handle", "handle", _copy),
    "memset": _helper("handle int32 handle", "handle", _fill),
    "ldexpf": _arithmetic("float32 int32", "float32", np.ldexp),
    "ldexp": _arithmetic("float64 int32", "float64", np.ldexp),
    "__powisf2": _arithmetic("float32 int32", "float32", operator.pow),
    "__powidf2": _arithmetic("float64 int32", "float64", operator.pow),
    "__gnu_h2f_ieee": _arithmetic("uint16", "float32", lambda bits: bits.view("float16")),
    "__aeabi_h2f": _arithmetic("uint16", "float32", lambda bits: bits.view("float16")),
    "__gnu_f2h_ieee": _arithmetic("float32", "uint16", _half_bits),
    "__aeabi_f2h": _arithmetic("float32", "uint16", _half_bits),
    "__aeabi_d2h": _arithmetic("float64", "uint16", _half_bits),
    "__aeabi_f2lz": _conversion("float32", "int64"),
    "__aeabi_f2ulz": _conversion("float32", "uint64"),
    "__aeabi_d2lz": _conversion("float64", "int64"),
    "__aeabi_d2ulz": _conversion("float64", "uint64"),
    "__aeabi_l2f": _conversion("int64", "float32"),
    "__aeabi_ul2f": _conversion("uint64", "float32"),
    "__aeabi_l2d": _conversion("int64", "float64"),
    "__aeabi_ul2d": _conversion("uint64", "float64"),
    # A caller that wants only the quotient ignores the remainder.
    "__aeabi_idiv": _helper("int32 int32", "int32 int32", _divide),
    "__aeabi_idivmod": _helper("int32 int32", "int32 int32", _divide),
    "__aeabi_uidiv": _helper("uint32 uint32", "uint32 uint32", _divide),
    "__aeabi_uidivmod": _helper("uint32 uint32", "uint32 uint32", _divide),
    "__aeabi_ldivmod": _helper("int64 int64", "int64 int64", _divide),
    "__aeabi_uldivmod": _helper("uint64 uint64", "uint64 uint64", _divide),
}

# What LLVM turns its own maths intrinsics into, by their number of operands.
_MATHS = {
    1: r"floor|ceil|trunc|rint|nearbyint|round(even)?|sqrt|(exp|log)(2|10)?|a?(sin|cos|tan)h?",
    2: r"pow|fmod|fmin|fmax|atan2",
    3: r"fma",
}


def find_helper(name: str, calls: Mapping[str, tir.Call], addresses: Mapping[str, int]) -> Helper:
    """`calls` and `addresses` hold the kernel's own extern calls, by name."""
    is_users_own = name in calls and addresses[name] != address_in_process(name)
    if name in _HELPERS and not is_users_own:
        return _HELPERS[name]
    if (call := calls.get(name)) is not None:
        if call.dtype == "handle":
            raise CompileError(f"the emulator cannot call {name}, which returns an address")
        return _in_this_process(addresses[name], [arg.dtype for arg in call.args], call.dtype)
    for arity, names in _MATHS.items():
        found = re.fullmatch(f"({names})(?P<single>f?)", name)
        if found and (address := address_in_process(name)):
            dtype = tir.as_dtype("float32" if found["single"] else "float64")
            return _in_this_process(address, [dtype] * arity, dtype)
    raise CompileError(f"the kernel calls the helper function {name}, which the emulator lacks")
