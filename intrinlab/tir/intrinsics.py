"""Functions that build calls: maths, operations across lanes, memory hints, foreign code."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_integer, check_type
from intrinlab.tir import effects, operators
from intrinlab.tir.buffer import AddressOf, Load
from intrinlab.tir.dtype import as_dtype
from intrinlab.tir.expr import Call, Let, Reinterpret, Var, expect
from intrinlab.tir.node import Expr
from intrinlab.tir.op import BUILT_INS, ExternFunction, LLVMIntrinsic, Op, as_op
from intrinlab.tir.operators import adapt, as_expr, const, unify
from intrinlab.tir.vector import Broadcast, Ramp


def built_in(name: str, *args: Any) -> Expr:
    op = BUILT_INS[f"tir.{name}"]
    operands = tuple(map(as_expr, args))
    call = Call(op.result_dtype(operands), op, operands)
    return call if op.pure else effects.note(op.name, call)


def _lanewise(name: str, doc: str) -> Callable[[Any], Expr]:
    def function(x: Any) -> Expr:
        return built_in(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


exp = _lanewise("exp", "e to the power `x`.")
exp2 = _lanewise("exp2", "2 to the power `x`.")
log = _lanewise("log", "The natural logarithm.")
log2 = _lanewise("log2", "The logarithm to base 2.")
log10 = _lanewise("log10", "The logarithm to base 10.")
sqrt = _lanewise("sqrt", "The square root.")
sin = _lanewise("sin", "The sine of `x` radians.")
cos = _lanewise("cos", "The cosine of `x` radians.")
tan = _lanewise("tan", "The tangent of `x` radians.")
tanh = _lanewise("tanh", "The hyperbolic tangent.")
sigmoid = _lanewise("sigmoid", "`1 / (1 + exp(-x))`.")
floor = _lanewise("floor", "Round down.")
ceil = _lanewise("ceil", "Round up.")
trunc = _lanewise("trunc", "Round toward zero.")
round_even = _lanewise("round", "Round to the nearest whole number, and ties to the even one.")
absolute = _lanewise("abs", "The magnitude. The most negative integer stays as it is.")
fence = _lanewise("fence", "`x` itself. LLVM does not merge the float operations on either side.")
popcount = _lanewise("popcount", "How many bits are set.")
count_leading_zeros = _lanewise("count_leading_zeros", "The zero bits above the highest one.")
count_trailing_zeros = _lanewise("count_trailing_zeros", "The zero bits below the lowest one.")


def power(x: Any, y: Any) -> Expr:
    """`x` to the power `y`, for floats."""
    return built_in("pow", *unify(x, y))


def fma(a: Any, b: Any, c: Any) -> Expr:
    """`a * b + c` with one rounding."""
    return built_in("fma", *unify(a, b, c))


def q_multiply_shift(x: Any, y: Any, q: Any, s: Any) -> Expr:
    """`x * y * 2**(s - q)` for int32s, rounded once with halves up. A result too large wraps.

    `y` is a fraction with `q` bits after the point, and `s`, from -31 to 30, shifts left.
    """
    operands = {"x": x, "y": y, "q": q, "s": s}
    for name, (low, high) in {"q": (0, 31), "s": (-31, 30)}.items():
        if (number := operators.constant_value(as_expr(operands[name]))) is not None:
            check_integer(name, number, low, high)
    typed = [adapt(value, as_dtype("int32")) for value in operands.values()]
    for name, value in zip(operands, typed, strict=True):
        if value.dtype.scalar != "int32":
            raise ArgumentTypeError(f"{name} must be int32, but `{value}` is {value.dtype}")
    return built_in("q_multiply_shift", *unify(*typed))


def reinterpret(dtype: Any, x: Any) -> Expr:
    """The bits of `x` as `dtype`, which may have other lanes but must have the same total width."""
    node = Reinterpret(as_dtype(dtype), as_expr(x))
    source = node.value.value if isinstance(node.value, Reinterpret) else node.value
    return source if source.dtype == node.dtype else Reinterpret(node.dtype, source)


def let(value: Any, body: Callable[[Expr], Any], name: str = "t") -> Expr:
    """Evaluate `value` once and pass it, named, to `body`."""
    value = as_expr(value)
    if isinstance(value, Var):
        return as_expr(body(value))
    var = Var(name, value.dtype)
    return Let(var, value, as_expr(body(var)))


def _across_lanes(name: str, x: Any) -> Expr:
    x = as_expr(x)
    if isinstance(x, Broadcast) and name != "reduce_sum":
        return x.value
    return x if x.dtype.lanes == 1 else built_in(name, x)


def reduce_sum(x: Any) -> Expr:
    """The sum of a vector's lanes, in its own dtype and in no promised order."""
    return _across_lanes("reduce_sum", x)


def reduce_min(x: Any) -> Expr:
    """The smallest of a vector's lanes."""
    return _across_lanes("reduce_min", x)


def reduce_max(x: Any) -> Expr:
    """The largest of a vector's lanes."""
    return _across_lanes("reduce_max", x)


def any_lane(mask: Any) -> Expr:
    """Whether some lane is true."""
    return _across_lanes("any_lane", operators.as_condition(mask))


def all_lanes(mask: Any) -> Expr:
    """Whether every lane is true."""
    return _across_lanes("all_lanes", operators.as_condition(mask))


def mask_to_bits(mask: Expr) -> Expr:
    """A uint64 whose bit `i` is lane `i` of `mask`."""
    return built_in("mask_to_bits", mask)


def bits_to_mask(bits: Any, lanes: int) -> Expr:
    """A vector of bools whose lane `i` is bit `i` of the integer `bits`."""
    bits = as_expr(bits)
    expect("bits", bits, ("int", "uint"), 1)
    lanes = check_integer("lanes", lanes, 2, bits.dtype.bits)
    return (
        bits & (const(1, bits.dtype) << Ramp(const(0, bits.dtype), const(1, bits.dtype), lanes))
        != 0
    )


def compress(values: Expr, mask: Expr) -> Expr:
    """The lanes of `values` where `mask` is true, moved to the front, and then zeros."""
    return built_in("compress", values, mask)


def _half(dtype: Any, vector: Expr, start: int) -> Expr:
    expect("vector", vector)
    half, odd = divmod(vector.dtype.lanes, 2)
    if odd:
        raise ArgumentTypeError(f"vector must have an even number of lanes, but is {vector.dtype}")
    return _as_stated(dtype, vector[start * half : (start + 1) * half])


def _as_stated(dtype: Any, result: Expr) -> Expr:
    if as_dtype(dtype) != result.dtype:
        raise ArgumentTypeError(f"dtype must be {result.dtype} here, not {as_dtype(dtype)}")
    return result


def vectorlow(dtype: Any, vector: Expr) -> Expr:
    """The first half of a vector's lanes."""
    return _half(dtype, vector, 0)


def vectorhigh(dtype: Any, vector: Expr) -> Expr:
    """The second half of a vector's lanes."""
    return _half(dtype, vector, 1)


def vectorcombine(dtype: Any, *vectors: Expr) -> Expr:
    """The lanes of `vectors`, end to end."""
    parts = list(map(as_expr, vectors))
    lanes = sum(part.dtype.lanes for part in parts)
    return _as_stated(dtype, operators.shuffle(parts, list(range(lanes))))


def address_of(element: Expr) -> Expr:
    """The address of an element such as `A[i]`, which is not read."""
    check_type("element", element, Load, "an element of a buffer, such as A[i]")
    assert isinstance(element, Load)
    first = tuple(index[0] for index in element.indices)
    return AddressOf(element.buffer, first, element.flat)


def atomic_add(address: Expr, value: Any) -> Expr:
    """Add `value` to the element at `address` in one indivisible step, and give its old value."""
    check_type("address", address, AddressOf, "tir.address_of(an element)")
    assert isinstance(address, AddressOf)
    address = dataclasses.replace(address, writes=True)
    return built_in("atomic_add", address, adapt(value, address.buffer.dtype.scalar))


def prefetch(address: Expr, rw: int = 0, locality: int = 3, cache: int = 1) -> Expr:
    """Ask for the cache line at `address`, which may lie outside its buffer.

    `rw` is 1 if it will be written, `locality` runs from 0 (used once) to 3 (keep it nearest),
    and `cache` is 1 for data and 0 for instructions.
    """
    return built_in("prefetch", _read_only(address), rw, locality, cache)


def barrier() -> Expr:
    """Wait until every thread of the block is here, and then see all that they wrote."""
    return built_in("barrier")


def context_id() -> Expr:
    """The number of the innermost "cthread" virtual thread, and 0 outside any."""
    return built_in("context_id")


def _read_only(arg: Any) -> Any:
    return dataclasses.replace(arg, writes=False) if isinstance(arg, AddressOf) else arg


def _call(dtype: Any, op: Op, args: tuple[Any, ...]) -> Expr:
    check_type("name", op.name, str, "a string")
    return Call(as_dtype(dtype), op, tuple(map(as_expr, args)))


def call_intrin(dtype: Any, name: str, *args: Any) -> Expr:
    """Call an intrinsic by name: a built-in such as "tir.exp", or your own with its own rule."""
    op = as_op(name)
    if op.name == "tir.prefetch":
        return built_in("prefetch", *map(_read_only, args))
    if op.name.startswith("llvm."):
        raise ArgumentValueError(f"name {name!r} is LLVM's: call it with tir.call_llvm_intrin")
    return _call(dtype, op, args)


def call_extern(dtype: Any, name: str, *args: Any) -> Expr:
    """Call a C function. Nothing checks its signature or what it does with an address."""
    return effects.note("tir.call_extern", _call(dtype, ExternFunction(name, pure=False), args))


def call_pure_extern(dtype: Any, name: str, *args: Any) -> Expr:
    """Call a C function that changes nothing, so that equal calls may be merged or dropped."""
    return _call(dtype, ExternFunction(name), tuple(map(_read_only, args)))


def call_llvm_intrin(dtype: Any, name: str, *args: Any) -> Expr:
    """Call any LLVM intrinsic. Its name, types and CPU features are checked when it is built."""
    return _call(dtype, LLVMIntrinsic(name), args)
