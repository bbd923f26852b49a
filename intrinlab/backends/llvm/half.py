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


def _widen(half: Expr) -> Expr:
    bits = tir.reinterpret("uint16", half).astype("uint32")
    magnitude = (bits & 0x7FFF) << 13
    # Scaling moves the exponent to float32's bias, and normalizes subnormals on the way.
    finite = tir.reinterpret("uint32", tir.reinterpret("float32", magnitude) * 2.0**112)
    widened = tir.select(magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, finite)
    return tir.reinterpret("float32", widened | (bits & 0x8000) << 16)


def _narrow(value: Expr) -> Expr:
    bits = tir.reinterpret("uint64", value.astype("float64"))
    magnitude = bits & (2**63 - 1)
    size = tir.reinterpret("float64", magnitude)
    # Half a step, less one if the kept part is even, rounds ties to even.
    normal = (magnitude - ((1023 - 15) << 52) + (2**41 - 1) + (magnitude >> 42 & 1)) >> 42
    # Added to 2**28, a small value is rounded to whole steps of 2**-24 in the low bits.
    subnormal = tir.reinterpret("uint64", size + 2.0**28) & 0x7FF
    result = tir.select(size < 2.0**-14, subnormal, tir.min(normal, 0x7C00))
    result = tir.select(size != size, 0x7E00, result)
    return tir.reinterpret("float16", (result | bits >> 48 & 0x8000).astype("uint16"))


_CONVERSIONS: dict[str, tuple[str, Callable[[Expr], Expr]]] = {
    "__extendhfsf2": ("float16", _widen),
    "__truncsfhf2": ("float32", _narrow),
    "__truncdfhf2": ("float64", _narrow),
}


@functools.cache
def half_conversions() -> str:
    definitions = []
    for name, (dtype, convert) in _CONVERSIONS.items():
        writer, x = ExpressionWriter(), tir.Var("x", tir.as_dtype(dtype))
        writer.values[x] = Value(type_of(x.dtype), "%x")
        result = writer.value(convert(x))
        writer.out.do(f"ret {result}")
        header = f"weak hidden {result.type} @{name}({writer.values[x]}) nounwind"
        definitions.append(writer.out.finish(header))
    return "\n" + "\n\n".join(definitions) + "\n"
