"""Arithmetic and casts in LLVM IR, with NumPy's answer wherever LLVM's own is undefined."""

from __future__ import annotations

from intrinlab import tir
from intrinlab.backends.llvm.writer import FunctionWriter, Value, constant, type_of
from intrinlab.tir import DType
from intrinlab.tir.operators import constant_value

_OPCODES = {"+": "add", "-": "sub", "*": "mul", "/": "div", "&": "and", "|": "or", "^": "xor"}
_PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def binary(out: FunctionWriter, node: tir.Binary, a: Value, b: Value, fast_math: bool) -> Value:
    dtype = node.a.dtype
    symbol = node.symbol
    if symbol in _PREDICATES:
        return _compare(out, dtype, symbol, a, b)
    if symbol in ("min", "max"):
        b_wins = _compare(out, dtype, "<" if symbol == "min" else ">", b, a)
        best = out.select(b_wins, b, a)
        return out.select(out.compare("fcmp uno", b, b), b, best) if dtype.is_float else best
    if dtype.is_float:
        flags = " contract reassoc" if fast_math else ""
        return out.binary(f"f{_OPCODES[symbol]}{flags}", a, b)
    if symbol in ("<<", ">>"):
        return _shift(out, dtype, symbol, a, b)
    if symbol in ("//", "%"):
        return _divide(out, node, a, b)
    return out.binary(_OPCODES[symbol], a, b)


def _compare(out: FunctionWriter, dtype: DType, symbol: str, a: Value, b: Value) -> Value:
    predicate = _PREDICATES[symbol]
    if dtype.is_float:  # only != is true of NaN
        return out.compare(f"fcmp {'u' if symbol == '!=' else 'o'}{predicate}", a, b)
    sign = "" if symbol in ("==", "!=") else "s" if dtype.kind == "int" else "u"
    return out.compare(f"icmp {sign}{predicate}", a, b)


def _shift(out: FunctionWriter, dtype: DType, symbol: str, a: Value, count: Value) -> Value:
    """A count that is negative or too large shifts every bit out."""
    fits = out.compare("icmp ult", count, constant(dtype, dtype.bits))
    if symbol == ">>" and dtype.kind == "int":
        return out.binary("ashr", a, out.select(fits, count, constant(dtype, dtype.bits - 1)))
    shifted = out.binary("shl" if symbol == "<<" else "lshr", a, count)
    return out.select(fits, shifted, constant(dtype, 0))


def _divide(out: FunctionWriter, node: tir.Binary, a: Value, b: Value) -> Value:
    """Round down, give 0 for a zero divisor, and let the lowest integer over -1 wrap."""
    dtype = node.dtype
    wants_quotient = node.symbol == "//"
    zero, one = constant(dtype, 0), constant(dtype, 1)
    known = int(constant_value(node.b) or 0)
    if known > 0 and known & (known - 1) == 0:
        if not wants_quotient:
            return out.binary("and", a, constant(dtype, known - 1))
        return _shift(out, dtype, ">>", a, constant(dtype, known.bit_length() - 1))
    by_zero = out.compare("icmp eq", b, zero)
    if dtype.kind == "uint":
        result = out.binary("udiv" if wants_quotient else "urem", a, out.select(by_zero, one, b))
        return out.select(by_zero, zero, result)
    traps = out.binary("or", by_zero, out.compare("icmp eq", b, constant(dtype, -1)))
    divisor = out.select(traps, one, b)
    remainder = out.binary("srem", a, divisor)
    signs_differ = out.compare("icmp slt", out.binary("xor", remainder, divisor), zero)
    overshot = out.binary("and", out.compare("icmp ne", remainder, zero), signs_differ)
    if not wants_quotient:
        return out.binary("add", remainder, out.select(overshot, divisor, zero))
    quotient = out.binary("sub", out.binary("sdiv", a, divisor), out.select(overshot, one, zero))
    return out.select(traps, out.binary("mul", a, b), quotient)


def cast(out: FunctionWriter, value: Value, source: DType, target: DType) -> Value:
    to = type_of(target)
    if source.kind == target.kind == "bool":
        return value
    if target.kind == "bool":
        return _compare(out, source, "!=", value, constant(source, 0))
    if source.is_float and target.is_float:
        return out.convert("fpext" if target.bits > source.bits else "fptrunc", value, to)
    if source.is_float:
        return _saturate(out, value, source, target)
    if target.is_float:
        return out.convert("sitofp" if source.kind == "int" else "uitofp", value, to)
    if source.kind != "bool" and target.bits < source.bits:
        return out.convert("trunc", value, to)
    return out.convert("sext" if source.kind == "int" else "zext", value, to)


def _saturate(out: FunctionWriter, value: Value, source: DType, target: DType) -> Value:
    if wider := source.computed_in:  # the limits may not fit in it
        value, source = cast(out, value, source, wider), wider
    low, high = target.limits
    result = out.convert("fptosi" if target.kind == "int" else "fptoui", value, type_of(target))
    for predicate, edge, answer in (("oge", high + 1, high), ("ole", low, low), ("uno", 0, 0)):
        beyond = out.compare(f"fcmp {predicate}", value, constant(source, float(edge)))
        result = out.select(beyond, constant(target, answer), result)
    return result
