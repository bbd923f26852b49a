"""The float16 conversions that LLVM calls on x86 CPUs that have no instruction for them.

A C compiler's runtime would supply these. We write them in our own IR, and add them to the module.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from intrinlab import tir
from intrinlab.backends.llvm.expressions import ExpressionWriter
from intrinlab.backends.llvm.writer import Value, type_of
from intrinlab.tir import Expr
from intrinlab.tir.half import narrow_to_bits, widen_bits


def _widen(half: Expr) -> Expr:
    return widen_bits(tir.reinterpret("uint16", half))


def _narrow(value: Expr) -> Expr:
    return tir.reinterpret("float16", narrow_to_bits(value))


_CONVERSIONS: dict[str, tuple[str, Callable[[Expr], Expr]]] = {
    "__extendhfsf2": ("float16", _widen),
    "__truncsfhf2": ("float32", _narrow),
    "__truncdfhf2": ("float64", _narrow),
}


@functools.cache
def half_conversions() -> str:
    definitions = []
    for name, (dtype, convert) in _CONVERSIONS.items():
        writer = ExpressionWriter()
        x = tir.Var("x", tir.as_dtype(dtype))
        writer.values[x] = Value(type_of(x.dtype), "%x")
        result = writer.value(convert(x))
        writer.out.do(f"ret {result}")
        header = f"weak hidden {result.type} @{name}({writer.values[x]}) nounwind"
        definitions.append(writer.out.finish(header))
    return "\n" + "\n\n".join(definitions) + "\n"
