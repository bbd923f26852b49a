"""Functions that build calls: operations across lanes, memory hints, foreign code."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from intrinlab import tir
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


def q_multiply_shift(x: Any, y: Any, q: Any, s: Any) -> Expr:
    """`x * y * 2**(s - q)` for int32s, rounded once with halves up. A result too large wraps.

    `y` is a fraction with `q` bits after the point, and `s`, from -31 to 30, shifts left.

    >>> three_quarters = tir.q_multiply_shift(te.var("x", "int32"), 3 << 29, 31, 0)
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
    """The bits of `x` as `dtype`, which may have other lanes but must have the same total width.

    >>> tir.reinterpret("uint8x4", te.var("word", "int32"))
    reinterpret(uint8x4, word)
    """
    node = Reinterpret(as_dtype(dtype), as_expr(x))
    source = node.value.value if isinstance(node.value, Reinterpret) else node.value
    return source if source.dtype == node.dtype else Reinterpret(node.dtype, source)


def let(value: Any, body: Callable[[Expr], Any], name: str = "t") -> Expr:
    """Evaluate `value` once, and return what `body` makes of a variable `name` that holds it.

    >>> tir.let(te.var("i") + 1, lambda t: t * t)
    let(t := i + 1, t * t)
    """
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
    """The sum of the vector `x`'s lanes, in its own dtype and in no promised order.

    >>> tir.reduce_sum(te.var("v", "int8x16")).dtype
    'int8'
    """
    return _across_lanes("reduce_sum", x)


def reduce_min(x: Any) -> Expr:
    """The smallest of the vector `x`'s lanes.

    >>> tir.reduce_min(te.var("v", "float32x8")).dtype
    'float32'
    """
    return _across_lanes("reduce_min", x)


def reduce_max(x: Any) -> Expr:
    """The largest of the vector `x`'s lanes.

    >>> tir.reduce_max(te.var("v", "float32x8")).dtype
    'float32'
    """
    return _across_lanes("reduce_max", x)


def any_lane(mask: Any) -> Expr:
    """Whether some lane of `mask` is true.

    >>> tir.any_lane(te.var("v", "int32x8") > 0).dtype
    'bool'
    """
    return _across_lanes("any_lane", operators.as_condition(mask))


def all_lanes(mask: Any) -> Expr:
    """Whether every lane of `mask` is true.

    >>> tir.all_lanes(te.var("v", "int32x8") > 0).dtype
    'bool'
    """
    return _across_lanes("all_lanes", operators.as_condition(mask))


def mask_to_bits(mask: Expr) -> Expr:
    """A uint64 whose bit `i` is lane `i` of `mask`.

    >>> positives = tir.popcount(tir.mask_to_bits(te.var("v", "int32x8") > 0))
    """
    return built_in("mask_to_bits", mask)


def bits_to_mask(bits: Any, lanes: int) -> Expr:
    """A vector of `lanes` bools, whose lane `i` is bit `i` of the integer `bits`.

    >>> tir.bits_to_mask(te.var("bits", "uint8"), 4).dtype
    'boolx4'
    """
    bits = as_expr(bits)
    expect("bits", bits, ("int", "uint"), 1)
    lanes = check_integer("lanes", lanes, 2, bits.dtype.bits)
    return (
        bits & (const(1, bits.dtype) << Ramp(const(0, bits.dtype), const(1, bits.dtype), lanes))
        != 0
    )


def compress(values: Expr, mask: Expr) -> Expr:
    """The lanes of `values` where `mask` is true, moved to the front, and then zeros.

    >>> v = te.var("v", "int32x8")
    >>> positives_first = tir.compress(v, v > 0)
    """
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
    """The first half of `vector`'s lanes. `dtype` is the result's.

    >>> tir.vectorlow("int32x2", tir.const([10, 11, 12, 13]))[0]
    10
    """
    return _half(dtype, vector, 0)


def vectorhigh(dtype: Any, vector: Expr) -> Expr:
    """The second half of `vector`'s lanes. `dtype` is the result's.

    >>> tir.vectorhigh("int32x2", tir.const([10, 11, 12, 13]))[0]
    12
    """
    return _half(dtype, vector, 1)


def vectorcombine(dtype: Any, *vectors: Expr) -> Expr:
    """The lanes of `vectors`, end to end. `dtype` is the result's.

    >>> tir.vectorcombine("int32x4", tir.const([10, 11]), tir.const([20, 21]))[2]
    20
    """
    parts = list(map(as_expr, vectors))
    lanes = sum(part.dtype.lanes for part in parts)
    return _as_stated(dtype, operators.shuffle(parts, list(range(lanes))))


def address_of(element: Expr) -> Expr:
    """The address of an `element` such as `A[i]`, which is not read.

    >>> tir.address_of(tir.decl_buffer((8,), name="A")[2])
    address_of(A[2])
    """
    check_type("element", element, Load, "an element of a buffer, such as A[i]")
    assert isinstance(element, Load)
    first = tuple(index[0] for index in element.indices)
    return AddressOf(element.buffer, first, element.flat)


def atomic_add(address: Expr, value: Any) -> Expr:
    """Add `value` to the element at `address` in one indivisible step, and give its old value.

    >>> Count = tir.decl_buffer((1,), "int32", "Count")
    >>> ticket = tir.atomic_add(tir.address_of(Count[0]), 1)
    """
    check_type("address", address, AddressOf, "tir.address_of(an element)")
    assert isinstance(address, AddressOf)
    address = dataclasses.replace(address, writes=True)
    return built_in("atomic_add", address, adapt(value, address.buffer.dtype.scalar))


def prefetch(address: Expr, rw: int = 0, locality: int = 3, cache: int = 1) -> Expr:
    """Ask for the cache line at `address`, which may lie outside its buffer.

    `rw` is 1 if it will be written, `locality` runs from 0 (used once) to 3 (keep it nearest),
    and `cache` is 1 for data and 0 for instructions.

    >>> A, ib = tir.decl_buffer((1000,)), tir.ir_builder.create()
    >>> ib.emit(tir.prefetch(tir.address_of(A[64])))
    """
    return built_in("prefetch", _read_only(address), rw, locality, cache)


def barrier() -> Expr:
    """Wait until every thread of the block is here, and then see all that they wrote.

    >>> tir.ir_builder.create().emit(tir.barrier())
    """
    return built_in("barrier")


def context_id() -> Expr:
    """The number of the innermost "cthread" virtual thread, and 0 outside any.

    >>> tir.context_id().dtype
    'int64'
    """
    return built_in("context_id")


def _read_only(arg: Any) -> Any:
    return dataclasses.replace(arg, writes=False) if isinstance(arg, AddressOf) else arg


def _call(dtype: Any, op: Op, args: tuple[Any, ...]) -> Expr:
    check_type("name", op.name, str, "a string")
    return Call(as_dtype(dtype), op, tuple(map(as_expr, args)))


# These are nodes or formulas here, and calls in TVM, whose spelling carries over.
_TAKE_A_DTYPE = ("tir.reinterpret", "tir.vectorlow", "tir.vectorhigh", "tir.vectorcombine")
_MADE_OF_OTHERS = (
    "tir.address_of", "tir.if_then_else", "tir.nearbyint", "tir.isnan", "tir.isinf", "tir.isfinite",
)  # fmt: skip


def call_intrin(dtype: Any, name: str, *args: Any) -> Expr:
    """Call the intrinsic `name` on `args`, giving `dtype`: a built-in, or yours with its own rule.

    >>> tir.call_intrin("float32", "tir.exp", te.var("x", "float32"))
    exp(x)
    """
    op = as_op(name)
    short = op.name.removeprefix("tir.")
    if op.name in _TAKE_A_DTYPE:
        return getattr(tir, short)(dtype, *args)
    if op.name in _MADE_OF_OTHERS:
        return _as_stated(dtype, getattr(tir, short)(*args))
    if op.name == "tir.prefetch":
        return built_in("prefetch", *map(_read_only, args))
    if op.name.startswith("llvm."):
        raise ArgumentValueError(f"name {name!r} is LLVM's: call it with tir.call_llvm_intrin")
    return _call(dtype, op, args)


def call_extern(dtype: Any, name: str, *args: Any) -> Expr:
    """Call the C function `name` on the scalars or addresses `args`, giving `dtype`.

    Nothing checks its signature or what it does with an address.

    >>> tir.call_extern("int32", "putchar", 65)
    putchar(65)
    """
    return effects.note("tir.call_extern", _call(dtype, ExternFunction(name, pure=False), args))


def call_pure_extern(dtype: Any, name: str, *args: Any) -> Expr:
    """Call the C function `name` on `args`, giving `dtype`.

    It must change nothing, since equal calls may be merged or dropped.

    >>> tir.call_pure_extern("float32", "cbrtf", te.var("x", "float32"))
    cbrtf(x)
    """
    return _call(dtype, ExternFunction(name), tuple(map(_read_only, args)))


def call_llvm_intrin(dtype: Any, name: str, *args: Any) -> Expr:
    """Call LLVM's intrinsic `name` on `args`, giving `dtype`.

    Its name, types and CPU features are checked when it is built.

    >>> tir.call_llvm_intrin("uint32", "llvm.bswap", te.var("x", "uint32"))
    llvm.bswap(x)
    """
    return _call(dtype, LLVMIntrinsic(name), args)
