"""Keeps 16-bit floats as their bits: bfloat16 everywhere, and float16 for GPUs and WebAssembly.

B[i] = A[i] * A[i]  ->  B[i] = narrow_to_bits(widen_bits(A[i]) * widen_bits(A[i])), written out
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.tir import Buffer, Expr, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.half import narrow_to_bits, widen_bits
from intrinlab.tir.node import Node
from intrinlab.tir.op import Subroutine
from intrinlab.tir.rewrite import map_children, rebuild, walk


def half_as_bits(function: tir.Function, names: tuple[str, ...]) -> tir.Function:
    """Buffers, variables and values of these dtypes become uint16. Arithmetic is in float32."""
    done: dict[Any, Any] = {}

    def is_half(node: Any) -> bool:
        return isinstance(node, Expr | Buffer) and node.dtype.element_name in names

    def twin(named: Any) -> Any:
        if is_half(named) and named not in done:
            dtype = _bits(named.dtype)
            done[named] = (
                Var(named.name, dtype)
                if isinstance(named, Var)
                else Buffer(named.shape, dtype, named.name, scope=named.scope)
            )
        return done.get(named, named)

    def value_of(node: Any) -> Any:
        if not is_half(node):
            return visit(node)
        return tir.let(visit(node), lambda bits: widen_bits(bits, node.dtype.scalar), "bits")

    def visit(node: Node) -> Any:
        if node not in done:
            done[node] = convert(node)
        return done[node]

    def convert(node: Any) -> Any:
        match node:
            case Var():
                return twin(node)
            case tir.FloatImm(dtype, number) if is_half(node):
                return tir.const(int(dtype.numpy.type(number).view(_bits(dtype))), _bits(dtype))
            case tir.Reinterpret(dtype, source):
                return tir.reinterpret(_bits(dtype) if is_half(node) else dtype, visit(source))
            case tir.Cast(dtype, source):
                value = value_of(source)
                return _rounded(value, dtype) if is_half(node) else value.astype(dtype)
            case tir.Binary(a, b):
                result = tir.operators.binary(type(node), value_of(a), value_of(b))
                return _rounded(result, node.dtype) if is_half(node) else result
            case tir.Call(dtype, Subroutine() as op, args):  # it has had this pass too
                return tir.Call(
                    _bits(dtype) if is_half(node) else dtype, op, tuple(map(visit, args))
                )
            case tir.Call(dtype, _, args):  # an instruction takes and gives the floats themselves
                held = (
                    tir.reinterpret(x.dtype, visit(x)) if is_half(x) else visit(x) for x in args
                )
                call = rebuild(node, args=tuple(held))
                return tir.reinterpret(_bits(dtype), call) if is_half(node) else call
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

    if not any(map(is_half, (*function.params, *walk(function.body)))):
        return function
    return tir.Function(function.name, tuple(map(twin, function.params)), visit(function.body))


def _bits(dtype: tir.DType) -> tir.DType:
    return tir.as_dtype(f"uint{dtype.bits}").with_lanes(dtype.lanes)


def _rounded(value: Expr, dtype: tir.DType) -> Expr:
    return tir.let(value, lambda x: narrow_to_bits(x, dtype.scalar), "value")
