"""Keeps float16 values as their bits, for GPU compilers that have no such type without extras.

B[i] = A[i] * A[i]  ->  B[i] = narrow_to_bits(widen_bits(A[i]) * widen_bits(A[i])), written out
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.tir import Buffer, Expr, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.half import narrow_to_bits, widen_bits
from intrinlab.tir.node import Node
from intrinlab.tir.rewrite import map_children, rebuild


def half_as_bits(function: tir.Function) -> tir.Function:
    """Every float16 buffer, variable and value becomes uint16. Arithmetic goes through float32."""
    done: dict[Any, Any] = {}

    def twin(named: Any) -> Any:
        if named.dtype.computed_in and named not in done:
            dtype = _bits(named.dtype)
            done[named] = (
                Var(named.name, dtype)
                if isinstance(named, Var)
                else Buffer(named.shape, dtype, named.name, scope=named.scope)
            )
        return done.get(named, named)

    def value_of(node: Any) -> Any:
        return tir.let(visit(node), widen_bits, "bits") if node.dtype.computed_in else visit(node)

    def visit(node: Node) -> Any:
        if node not in done:
            done[node] = convert(node)
        return done[node]

    def convert(node: Any) -> Any:
        is_half = isinstance(node, Expr) and node.dtype.computed_in
        match node:
            case Var():
                return twin(node)
            case tir.FloatImm(dtype, number) if is_half:
                return tir.const(int(dtype.numpy.type(number).view(_bits(dtype))), _bits(dtype))
            case tir.Reinterpret(dtype, source):
                return tir.reinterpret(_bits(dtype) if is_half else dtype, visit(source))
            case tir.Cast(dtype, source):
                return _rounded(value_of(source)) if is_half else value_of(source).astype(dtype)
            case tir.Binary(a, b):
                result = tir.operators.binary(type(node), value_of(a), value_of(b))
                return _rounded(result) if is_half else result
            case Access():
                fields = {name: getattr(node, name, None) for name in ("value", "predicate")}
                changes = {name: visit(x) for name, x in fields.items() if x is not None}
                indices = tuple(map(visit, node.indices))
                return rebuild(node, buffer=twin(node.buffer), indices=indices, **changes)
            case tir.Allocate(buffer, body):
                return tir.Allocate(twin(buffer), visit(body))
            case tir.Let(var, value, body) | tir.LetStmt(var, value, body):
                return type(node)(twin(var), visit(value), visit(body))
        return map_children(node, visit)

    return tir.Function(function.name, tuple(map(twin, function.params)), visit(function.body))


def _bits(dtype: tir.DType) -> tir.DType:
    return tir.as_dtype(f"uint{dtype.bits}").with_lanes(dtype.lanes)


def _rounded(value: Expr) -> Expr:
    return tir.let(value.astype("float64"), narrow_to_bits, "value")
