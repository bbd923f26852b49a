"""Finds the C functions that a kernel calls."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.backends.abi import hook_of, symbol_of
from intrinlab.errors import ArgumentTypeError, CompileError, check_type
from intrinlab.runtime import jit
from intrinlab.targets.machine import Module, address_in_process, host
from intrinlab.tir.op import ExternFunction
from intrinlab.tir.rewrite import find, rebuild, rewrite

_POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes._Pointer)
# Windows's C library lacks these: its header defines each through the one for doubles.
_THROUGH_DOUBLES = {
    "fabsf": ["float"],
    "frexpf": ["float", "ptr"],
    "hypotf": ["float", "float"],
    "ldexpf": ["float", "i32"],
}


def extern_calls(function: tir.Function) -> list[tir.Call]:
    return [call for call in find(function.body, tir.Call) if isinstance(call.op, ExternFunction)]


def check_externs(externs: Any) -> dict[str, Any]:
    check_type("externs", externs, Mapping | None, "a dict from names to ctypes functions")
    for name, supplied in (externs or {}).items():
        check_type("each key of externs", name, str, "a string")
        wanted = "a ctypes function (ctypes.CFUNCTYPE makes one of a Python function)"
        check_type(f"externs[{name!r}]", supplied, ctypes._CFuncPtr, wanted)  # type: ignore[attr-defined]
    return dict(externs or {})


@functools.cache  # which also keeps the code loaded
def _through_double(name: str) -> Any:
    parameters, arguments, widening = [], [], []
    for number, kind in enumerate(_THROUGH_DOUBLES[name]):
        parameters.append(f"{kind} %x{number}")
        if kind == "float":
            widening.append(f"%wide{number} = fpext float %x{number} to double")
        arguments.append(f"double %wide{number}" if kind == "float" else parameters[-1])
    source = f"""
        declare double @{name[:-1]}({", ".join(arguments)}) nobuiltin
        define float @stand_in({", ".join(parameters)}) {{
            {" ".join(widening)}
            %wide = call double @{name[:-1]}({", ".join(arguments)})
            %result = fptrunc double %wide to float
            ret float %result
        }}"""
    return jit.load(Module(source, host()), ["stand_in"], {})


def _address_in_c_library(name: str) -> int | None:
    address = address_in_process(name)
    if not address and name in _THROUGH_DOUBLES:
        return _through_double(name)["stand_in"]
    return address


def resolve_externs(function: tir.Function, externs: Mapping[str, Any]) -> dict[str, int]:
    """Return the address of each function called, from `externs` or else from this process."""
    addresses = {}
    for call in extern_calls(function):
        name = call.op.name
        if name in (symbol_of(function), hook_of(symbol_of(function))):
            raise CompileError(f"{name} is the kernel's own symbol: give the function another name")
        if name in externs:
            address = ctypes.cast(externs[name], ctypes.c_void_p).value
        else:
            address = _address_in_c_library(name)
        if not address:
            raise CompileError(
                f"the function {name} was not found: expected it in the C library, or as a ctypes "
                f'function in build(..., externs={{"{name}": ...}})'
            )
        addresses[name] = address
    return addresses


def with_declared_types(function: tir.Function, externs: Mapping[str, Any]) -> tir.Function:
    """Hold each call against the types that its ctypes function declares, if it declares any."""

    def conform(call: Any) -> tir.Expr | None:
        is_extern = isinstance(call, tir.Call) and isinstance(call.op, ExternFunction)
        supplied = externs.get(call.op.name) if is_extern else None
        return None if supplied is None or supplied.argtypes is None else _conform(call, supplied)

    return function.with_body(rewrite(function.body, conform)) if externs else function


def _conform(call: tir.Call, supplied: Any) -> tir.Expr:
    def describe(kind: Any) -> str:
        if kind is None or issubclass(kind, _POINTERS):
            return "void" if kind is None else "handle"
        return np.dtype(kind).name if issubclass(kind, ctypes._SimpleCData) else kind.__name__

    declared = [describe(kind) for kind in (supplied.restype, *supplied.argtypes)]
    args = list(call.args)
    for position, wanted in enumerate(declared[1 : len(args) + 1]):
        if wanted in ("int32", "int64"):
            args[position] = tir.operators.adapt(args[position], tir.as_dtype(wanted))
    used = [call.dtype, *(arg.dtype for arg in args)]
    if declared[1:] != used[1:] or used[0] not in (declared[0], "void"):
        raise ArgumentTypeError(
            f"externs[{call.op.name!r}] expects ({', '.join(declared[1:])}) -> {declared[0]}, "
            f"but the kernel calls it as ({', '.join(used[1:])}) -> {used[0]}"
        )
    return rebuild(call, args=tuple(args))
