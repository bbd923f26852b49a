"""C's types and literals, and small functions for what its own operators leave undefined."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from intrinlab import tir
from intrinlab.tir import Buffer, DType, Var
from intrinlab.tir.printer import Names

_KEYWORDS = """
    alignas alignof asm auto bool break case catch char class const constexpr continue default
    delete do done double else enum extern false float for free friend goto if inline int lane long
    malloc namespace new nullptr offsetof operator private protected public register restrict return
    short signed sizeof static status struct switch template this throw true try typedef typename
    typeof union unsigned using virtual void volatile while NULL
    and and_eq bitand bitor compl concept const_cast consteval constinit decltype dynamic_cast
    explicit export mutable noexcept not not_eq or or_eq reinterpret_cast requires static_assert
    static_cast thread_local typeid xor xor_eq linux unix
"""


def type_of(dtype: DType) -> str:
    return dtype.storage.c


def memory_type_of(dtype: DType) -> str:
    return "uint8_t" if dtype.kind == "bool" else type_of(dtype)


def literal(dtype: DType, number: float) -> str:
    if dtype.kind == "bool":
        return "true" if number else "false"
    if dtype.is_integer:
        if number == -(2**63):  # its digits alone overflow, and GPU compilers lack INT64_MIN
            return f"({number + 1} - 1)"
        if dtype.scalar == "uint64":  # a small one would have 32 bits, and so would its `~`
            return f"(uint64_t){number}u"
        return f"{number}u" if dtype.scalar == "uint32" else str(number)
    if not math.isfinite(number):
        sign = "-" if number < 0 else ""
        special = '__builtin_nan("")' if math.isnan(number) else f"{sign}__builtin_inf()"
        return f"({type_of(dtype)}){special}"
    if dtype.computed_in:
        return f"({type_of(dtype)}){number!r}"
    return f"{dtype.numpy.type(number)!s}{'f' if dtype.bits == 32 else ''}"


class CNames(Names):
    """Keeps users' names clear of C's keywords, its headers' names and ours."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        super().__init__([*_KEYWORDS.split(), *taken], re.ASCII)

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"\W", "_", hint, flags=re.ASCII)
        reserved = re.search(r"^(_|il_|\d|$)|_t$|^[A-Z0-9_]+_(MIN|MAX|C|WIDTH)$", stem)
        return super().fresh(f"v{stem}_" if reserved else stem)


def prototype(function: tir.Function, symbol: str, names: CNames, restrict: str) -> str:
    def declare(param: Buffer | Var) -> str:
        if isinstance(param, Var):
            return f"{type_of(param.dtype)} {names[param]}"
        qualifier = "" if param in function.outputs else "const "
        return f"{qualifier}{memory_type_of(param.dtype)} *{restrict}{names[param]}"

    params = ", ".join(map(declare, (*function.params, *function.sizes)))
    return f"int32_t {symbol}({params or 'void'})"


def comment(text: str) -> str:
    """Text that stays text: nothing in it can end the comment."""
    return (
        f"/* {ascii(text)[1:-1].replace('*/', '* /').replace('/*', '/ *').replace('??', '? ?')} */"
    )


def binary_body(symbol: str, dtype: DType) -> str:
    """The body of a function of `a` and `b`, with NumPy's answer for every input."""
    wide = "uint64_t" if dtype.bits == 64 else "uint32_t"  # unsigned arithmetic wraps
    fits = f"(uint64_t)b < {dtype.bits}"
    signed = dtype.kind == "int"
    match symbol:
        case "+" | "-" | "*":
            return f"return ({wide})a {symbol} ({wide})b;"
        case "min" | "max":
            is_nan = " || b != b" if dtype.is_float else ""
            return f"return b {'<' if symbol == 'min' else '>'} a{is_nan} ? b : a;"
        case "<<":
            return f"return {fits} ? ({wide})a << b : 0;"
        case ">>":
            return f"return {fits} ? a >> b : {'-(a < 0)' if signed else '0'};"
        case "//" if signed:
            rounds = "(a % b != 0 && (a < 0) != (b < 0))"
            return f"if (b == 0 || b == -1) return ({wide})a * ({wide})b; return a / b - {rounds};"
        case "%" if signed:
            crosses = "a % b != 0 && (a < 0) != (b < 0)"
            return f"if (b == 0 || b == -1) return 0; return a % b + ({crosses} ? b : 0);"
    return f"return b == 0 ? 0 : a {symbol[0]} b;"


def saturate_body(source: DType, target: DType) -> str:
    """The body of a function that converts the float `a` to an integer."""
    low, high = target.limits
    above = f"a >= {literal(source, float(high + 1))} ? {literal(target, high)}"
    below = f"a <= {literal(source, float(low))} ? {literal(target, low)}"
    return f"return a != a ? 0 : {above} : {below} : ({type_of(target)})a;"


def atomic_add_body(dtype: DType) -> str:
    if dtype.is_integer:
        return "return __atomic_fetch_add(a, b, __ATOMIC_SEQ_CST);"
    order = "__ATOMIC_SEQ_CST"
    return (
        f"{type_of(dtype)} old, sum; __atomic_load(a, &old, {order}); do sum = old + b; "
        f"while (!__atomic_compare_exchange(a, &old, &sum, false, {order}, {order})); return old;"
    )
