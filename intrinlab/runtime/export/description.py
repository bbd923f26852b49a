"""What an exported library says about itself: JSON inside the file, as `docs/export.md` defines."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from intrinlab import tir
from intrinlab.backends.abi import symbol_of
from intrinlab.errors import CompileError, check_choice, check_integer, check_type
from intrinlab.runtime.binding import Signature
from intrinlab.targets.target import Target
from intrinlab.tir import Buffer, Expr, Var
from intrinlab.tir.function import has_parallel_loop, verify
from intrinlab.tir.stmt import NOTHING

FORMAT_VERSION = 1
MARKER = b"intrinlab-kernel:"

_KEYS = {
    "name": str, "symbol": str, "target": str, "triple": str, "features": list, "parallel": bool,
    "parameters": list, "statuses": list,
}  # fmt: skip
_OPERATORS = {
    kind.symbol: kind
    for kind in (tir.Add, tir.Sub, tir.Mul, tir.FloorDiv, tir.FloorMod, tir.Min, tir.Max)
}


def describe(function: tir.Function, target: Target, messages: Sequence[str]) -> bytes:
    params = (*function.params, *function.sizes)
    positions = {param: position for position, param in enumerate(params)}

    def size(value: Expr) -> Any:
        match value:
            case tir.IntImm(_, number):
                return number
            case Var() | tir.Cast(_, Var(dtype=tir.DType(is_integer=True))):
                return ["parameter", positions[next(iter(value.variables))]]
            case tir.Binary(a, b) if value.symbol in _OPERATORS:
                return [value.symbol, size(a), size(b)]
        raise CompileError(f"cannot export the size `{value}`: use only {' '.join(_OPERATORS)}")

    def parameter(position: int, param: Buffer | Var) -> dict[str, Any]:
        common = {"name": param.name, "dtype": param.dtype}
        if isinstance(param, Buffer):
            role = "output" if param in function.outputs else "input"
            return {**common, "role": role, "shape": [size(extent) for extent in param.shape]}
        role = "count" if isinstance(param, tir.SizeVar) else "scalar"
        return {**common, "role": role if position < len(function.params) else "size"}

    description = {
        "format": FORMAT_VERSION,
        "name": function.name,
        "symbol": symbol_of(function),
        "target": target.name,
        "triple": target.machine.triple,
        "features": target.required_features,
        "parallel": target.kind == "llvm" and has_parallel_loop(function),
        "parameters": [parameter(*item) for item in enumerate(params)],
        "statuses": list(messages),
    }
    return MARKER + json.dumps(description).encode()


def find_description(content: bytes) -> dict[str, Any] | None:
    _, marker, rest = content.partition(MARKER + b'{"format"')
    return json.loads(b'{"format"' + rest.partition(b"\0")[0]) if marker else None


def signature_of(description: dict[str, Any]) -> Signature:
    """A description that breaks the format raises LookupError, TypeError or ValueError."""
    for key, kind in _KEYS.items():
        check_type(key, description[key], kind, f"a {kind.__name__}")
    check_integer("format", description["format"], 1, FORMAT_VERSION)
    entries = description["parameters"]
    for entry in entries:
        roles = ("input", "output") if "shape" in entry else ("scalar", "count", "size")
        check_choice("role", entry["role"], roles)
    variables = {
        position: (tir.SizeVar if entry["role"] == "count" else Var)(entry["name"], entry["dtype"])
        for position, entry in enumerate(entries)
        if "shape" not in entry
    }

    def size(value: Any) -> Expr:
        if isinstance(value, int):
            return tir.const(value, "int64")
        if value[0] == "parameter":
            return variables[value[1]].astype("int64")
        return _OPERATORS[value[0]](size(value[1]), size(value[2]))

    def parameter(position: int, entry: dict[str, Any]) -> Any:
        if position in variables:
            return variables[position]
        return Buffer(list(map(size, entry["shape"])), entry["dtype"], entry["name"])

    by_role = [(entry["role"], parameter(i, entry)) for i, entry in enumerate(entries)]
    params = tuple(param for role, param in by_role if role != "size")
    sizes = tuple(param for _, param in by_role[len(params) :])
    function = tir.Function(description["name"], params, NOTHING)
    verify(function)
    if set(sizes) != set(function.sizes):
        raise ValueError("the sizes must come last, and each must be a whole axis of an array")
    outputs = frozenset(param for role, param in by_role if role == "output")
    return Signature(function.name, params, sizes, outputs)
