"""Finds the C functions that a kernel calls."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.backends.abi import hook_of, symbol_of
from intrinlab.errors import ArgumentTypeError, CompileError, check_type
from intrinlab.llvm.machine import address_in_process
from intrinlab.tir.op import ExternFunction
from intrinlab.tir.rewrite import find

_POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes._Pointer)


def c_type(dtype: tir.DType) -> Any:
    if not dtype.is_data:
        return ctypes.c_void_p if dtype == "handle" else None
    return np.ctypeslib.as_ctypes_type(dtype.numpy)


def extern_calls(function: tir.Function) -> list[tir.Call]:
    return [call for call in find(function.body, tir.Call) if isinstance(call.op, ExternFunction)]


def check_externs(externs: Any) -> dict[str, Any]:
    check_type("externs", externs, Mapping | None, "a dict from names to ctypes functions")
    for name, supplied in (externs or {}).items():
        check_type("each key of externs", name, str, "a string")
        wanted = "a ctypes function (ctypes.CFUNCTYPE makes one of a Python function)"
        check_type(f"externs[{name!r}]", supplied, ctypes._CFuncPtr, wanted)  # type: ignore[attr-defined]
    return dict(externs or {})


def resolve_externs(function: tir.Function, externs: Mapping[str, Any]) -> dict[str, int]:
    """Return the address of each function called, from `externs` or else from this process."""
    addresses = {}
    for call in extern_calls(function):
        name = call.op.name
        if name in (symbol_of(function), hook_of(symbol_of(function))):
            raise CompileError(f"{name} is the kernel's own symbol: give the function another name")
        if name in externs:
            _check_signature(call, externs[name])
            address = ctypes.cast(externs[name], ctypes.c_void_p).value
        else:
            address = address_in_process(name)
        if not address:
            raise CompileError(
                f"the function {name} was not found: expected it in the C library, or as a ctypes "
                f'function in build(..., externs={{"{name}": ...}})'
            )
        addresses[name] = address
    return addresses


def _check_signature(call: tir.Call, supplied: Any) -> None:
    """Hold a call against the types that the ctypes function declares, if it declares any."""
    if supplied.argtypes is None:
        return

    def describe(kind: Any) -> str:
        if kind is None or issubclass(kind, _POINTERS):
            return "void" if kind is None else "handle"
        return np.dtype(kind).name if issubclass(kind, ctypes._SimpleCData) else kind.__name__

    declared = [describe(kind) for kind in (supplied.restype, *supplied.argtypes)]
    used = [call.dtype, *(arg.dtype for arg in call.args)]
    if declared[1:] != used[1:] or used[0] not in (declared[0], "void"):
        raise ArgumentTypeError(
            f"externs[{call.op.name!r}] expects ({', '.join(declared[1:])}) -> {declared[0]}, "
            f"but the kernel calls it as ({', '.join(used[1:])}) -> {used[0]}"
        )
