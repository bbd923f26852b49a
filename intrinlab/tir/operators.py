"""Arithmetic as users write it: literals adapt, types widen, scalars broadcast, constants fold."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_integer, check_type
from intrinlab.support.floats import is_real
from intrinlab.support.limits import MAX_LANES
from intrinlab.tir import expr as nodes
from intrinlab.tir import semantics
from intrinlab.tir.dtype import BOOL, INDEX, DType, as_dtype
from intrinlab.tir.expr import Binary, FloatImm, IntImm, expect
from intrinlab.tir.indexable import Indexable
from intrinlab.tir.node import Expr
from intrinlab.tir.op import BUILT_INS
from intrinlab.tir.vector import Broadcast, Permute, Ramp, Shuffle


def const(value: Any, dtype: Any = None) -> Expr:
    """Return the constant `value`. Without a `dtype`, Python's numbers are bool, int32 or float32.

    A list gives one constant for each lane.

    >>> tir.const(1.5).dtype, tir.const([1, 2, 3], "int8").dtype
    ('float32', 'int8x3')
    """
    if type(value) is int and isinstance(dtype, str):
        return _whole_constant(value, dtype)
    if isinstance(value, list | tuple | np.ndarray) and np.ndim(value) == 1:
        return _constant_vector(value, dtype)
    return _constant(value, dtype)


def _constant(value: Any, dtype: Any) -> Expr:
    if not is_real(value):
        check_type("value", value, numbers.Real, "a number or a flat list of numbers")
    wanted = _literal_dtype(value) if dtype is None else as_dtype(dtype)
    if wanted.is_float:
        number: Any = value.item() if isinstance(value, np.generic) else value
        return broadcast(FloatImm(wanted.scalar, number), wanted.lanes)
    if not isinstance(value, numbers.Integral) and not float(value).is_integer():
        raise ArgumentValueError(f"value {value} is not a whole number, as {wanted} needs")
    return broadcast(IntImm(wanted.scalar, int(value)), wanted.lanes)


_whole_constant = functools.lru_cache(1024)(_constant)


def _constant_vector(values: Any, dtype: Any) -> Expr:
    check_integer("the number of values", len(values), 1, MAX_LANES)
    if dtype is None:
        dtype = _promote(*map(as_expr, values))[0].dtype
    wanted = as_dtype(dtype)
    if wanted.lanes not in (1, len(values)):
        raise ArgumentValueError(f"value has {len(values)} lanes, but dtype is {wanted}")
    lanes = tuple(const(value, wanted.scalar) for value in values)
    return Shuffle(lanes, tuple(range(len(lanes))))


def _literal_dtype(value: Any) -> DType:
    if isinstance(value, np.generic):
        return as_dtype(value.dtype)
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, int):
        return as_dtype("int32" if -(2**31) <= value < 2**31 else "int64")
    return as_dtype("float32")


def as_expr(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value
    if hasattr(value, "_as_expr"):
        return value._as_expr()
    if not is_real(value):
        check_type("an operand", value, numbers.Real, "an expression or a number")
    return const(value)


def adapt(value: Any, dtype: DType) -> Expr:
    """Give `dtype` to a number, a choice between whole numbers, or an index. Others stay."""
    if isinstance(value, nodes.Choice) and value.dtype == "int32" and _is_of_literals(value):
        yes, no = (adapt(getattr(arm, "value", arm), dtype.scalar) for arm in value.children[1:])
        return type(value)(value.condition, yes, no)
    if not isinstance(value, Expr | Indexable):
        return const(value, dtype)
    value = as_expr(value)
    if {value.dtype.scalar, dtype.scalar} != {"int32", "int64"}:
        return value
    if isinstance(value, IntImm):
        return const(value.value, dtype.scalar)
    # Loop variables are int64 whatever they count. Only data that is int64 needs an astype.
    is_wide_data = any(x.dtype.scalar == INDEX for x in tir.rewrite.find(value, tir.Load))
    return value if is_wide_data and dtype.bits == 32 else cast(value, dtype.scalar)


def _is_of_literals(value: Any) -> bool:
    if isinstance(value, nodes.Choice):
        return all(map(_is_of_literals, {value.true_value, value.false_value}))
    return isinstance(value, IntImm)


def broadcast(value: Expr, lanes: int) -> Expr:
    if value.dtype.lanes == lanes:
        return value
    if value.dtype.lanes != 1:
        raise ArgumentTypeError(f"`{value}` is {value.dtype}, where {lanes} lanes are needed")
    return Broadcast(value, lanes)


def constant_value(value: Expr) -> Any:
    """Return the NumPy scalar that every lane of `value` holds, or None."""
    scalar = value.value if isinstance(value, Broadcast) else value
    return scalar.dtype.numpy.type(scalar.value) if isinstance(scalar, IntImm | FloatImm) else None


def cast(value: Any, dtype: Any) -> Expr:
    value = as_expr(value)
    wanted = as_dtype(dtype)
    lanes = value.dtype.lanes if wanted.lanes == 1 else wanted.lanes
    if value.dtype.scalar == wanted.scalar:
        return broadcast(value, lanes)
    if isinstance(value, Broadcast):
        return broadcast(Broadcast(cast(value.value, wanted.scalar), value.lanes), lanes)
    number = constant_value(value)
    if number is not None and wanted.is_data:
        with np.errstate(all="ignore"):
            return const(semantics.cast(number, wanted.scalar), wanted.with_lanes(lanes))
    return broadcast(nodes.Cast(wanted.with_lanes(value.dtype.lanes), value), lanes)


def _common_dtype(a: DType, b: DType) -> DType:
    if a.kind == b.kind and a.bits == b.bits and a != b:  # neither 16-bit float holds the other
        return as_dtype("float32")
    if a.kind == b.kind:
        return a if a.bits >= b.bits else b
    if not (a.is_data and b.is_data):
        raise ArgumentTypeError(f"cannot combine {a} and {b}")
    if a.kind == "bool" or b.kind == "bool":
        return b if a.kind == "bool" else a
    if a.is_float or b.is_float:
        return a if a.is_float else b
    raise ArgumentTypeError(
        f"cannot combine {a} and {b}, whose signs differ: convert one with astype, "
        'as in x.astype("int32")'
    )


def _promote(*values: Expr) -> list[Expr]:
    dtype = functools.reduce(_common_dtype, (value.dtype.scalar for value in values))
    lanes = max(value.dtype.lanes for value in values)
    return [broadcast(cast(value, dtype), lanes) for value in values]


def unify(*values: Any) -> list[Expr]:
    """Bring operands to one dtype. A number takes the expressions' dtype if it is of that sort."""
    typed = [value.dtype.scalar for value in values if isinstance(value, Expr)]
    known = functools.reduce(_common_dtype, typed) if typed else BOOL

    def typed_operand(value: Any) -> Expr:
        whole = isinstance(value, numbers.Integral)
        adapts = known.is_float or (known.is_integer and whole)
        return const(value, known) if adapts and isinstance(value, numbers.Real) else as_expr(value)

    return _promote(*map(typed_operand, values))


def binary(kind: type[Binary], a: Any, b: Any) -> Expr:
    """Build `kind(a, b)`, or something simpler that always has the same value."""
    if not (isinstance(a, Expr) and isinstance(b, Expr) and a.dtype == b.dtype):
        a, b = unify(a, b)
    node = kind(a, b)
    x, y = constant_value(a), constant_value(b)
    if x is not None and y is not None:
        with np.errstate(all="ignore"):
            return const(semantics.BINARY[kind](x, y), node.dtype)
    if isinstance(a, Broadcast) and isinstance(b, Broadcast):
        return Broadcast(binary(kind, a.value, b.value), a.lanes)
    # Floats get no identities: x * 0 and x + 0 would lose NaN and the sign of zero.
    if a.dtype.is_float or node.has_effects:
        return node
    for fold in (_fold_identity, _fold_ramps):
        if (simpler := fold(node)) is not None:
            return simpler
    return node


def _fold_identity(node: Binary) -> Expr | None:
    kind = type(node)
    x = constant_value(node.a)
    y = constant_value(node.b)
    neutral = {nodes.Add: 0, nodes.Mul: 1, nodes.Or: 0, nodes.Xor: 0}
    absorbing = {nodes.Mul: 0, nodes.And: 0}
    if node.dtype.kind == "bool":
        neutral[nodes.And] = absorbing[nodes.Or] = 1
    for number, same, other in ((x, node.a, node.b), (y, node.b, node.a)):
        if number is not None and number == neutral.get(kind):
            return other
        if number is not None and number == absorbing.get(kind):
            return same
    if y == 0 and kind in (nodes.Sub, nodes.ShiftLeft, nodes.ShiftRight):
        return node.a
    if y == 1 and kind in (nodes.FloorDiv, nodes.FloorMod):
        return node.a if kind is nodes.FloorDiv else const(0, node.dtype)
    return None


def _fold_ramps(node: Binary) -> Expr | None:
    """Keep evenly spaced lanes as a `Ramp`, so that a load of them is one instruction."""
    a = node.a
    b = node.b
    kind = type(node)
    if not (isinstance(a, Ramp | Broadcast) and isinstance(b, Ramp | Broadcast)):
        return None
    if kind is nodes.Mul:
        line, scale = (b, a) if isinstance(a, Broadcast) else (a, b)
        if isinstance(line, Ramp) and isinstance(scale, Broadcast):
            return ramp(line.base * scale.value, line.stride * scale.value, a.lanes)
    if kind in (nodes.Add, nodes.Sub):
        zero = const(0, a.dtype.scalar)
        (p, s), (q, t) = (
            (v.base, v.stride) if isinstance(v, Ramp) else (v.value, zero) for v in (a, b)
        )
        return ramp(binary(kind, p, q), binary(kind, s, t), a.lanes)
    return None


def ramp(base: Expr, stride: Expr, lanes: int) -> Expr:
    if lanes == 1 or constant_value(stride) == 0:
        return broadcast(base, lanes)
    return Ramp(base, stride, lanes)


def _builder(kind: type[Binary]) -> Callable[[Any, Any], Expr]:
    return functools.partial(binary, kind)


add, subtract, multiply = _builder(nodes.Add), _builder(nodes.Sub), _builder(nodes.Mul)
bitwise_and, bitwise_or = _builder(nodes.And), _builder(nodes.Or)
bitwise_xor = _builder(nodes.Xor)
equal, not_equal = _builder(nodes.EQ), _builder(nodes.NE)
less, less_equal = _builder(nodes.LT), _builder(nodes.LE)
greater, greater_equal = _builder(nodes.GT), _builder(nodes.GE)


def _shift(kind: type[Binary], a: Any, count: Any) -> Expr:
    """The count's sign need not match. One that is negative or too large shifts all bits out."""
    kinds = {x.dtype.kind for x in (a, count) if isinstance(x, Expr)}
    if kinds == {"int", "uint"}:
        count = minimum(count.astype(f"uint{count.dtype.bits}"), 64).astype(a.dtype.scalar)
    return binary(kind, a, count)


shift_left = functools.partial(_shift, nodes.ShiftLeft)
shift_right = functools.partial(_shift, nodes.ShiftRight)


def minimum(a: Any, b: Any, *more: Any) -> Expr:
    """The smallest of `a`, `b` and `more` in each lane, or NaN if any is.

    >>> tir.min(te.var("n"), 8)
    min(n, 8)
    """
    return functools.reduce(_builder(nodes.Min), unify(a, b, *more))


def maximum(a: Any, b: Any, *more: Any) -> Expr:
    """The largest of `a`, `b` and `more` in each lane, or NaN if any is.

    >>> tir.max(te.var("n"), 0)
    max(n, 0)
    """
    return functools.reduce(_builder(nodes.Max), unify(a, b, *more))


def divide(a: Any, b: Any) -> Expr:
    a, b = unify(a, b)
    if not a.dtype.is_float:
        raise ArgumentTypeError(
            f'`/` on {a.dtype} is ambiguous: use `//` to floor, or astype("float32") first'
        )
    return binary(nodes.Div, a, b)


def _flooring(kind: type[Binary], float_op: str, a: Any, b: Any) -> Expr:
    a, b = unify(a, b)
    if a.dtype.is_float:
        return nodes.Call(a.dtype, BUILT_INS[float_op], (a, b))
    return binary(kind, a, b)


def floordiv(a: Any, b: Any) -> Expr:
    """`a // b`, rounded down. An integer divided by zero gives zero, as in NumPy.

    >>> tir.floordiv(-7, 2).value
    -4
    """
    return _flooring(nodes.FloorDiv, "tir.floordiv", a, b)


def floormod(a: Any, b: Any) -> Expr:
    """`a % b`, which has the sign of `b`.

    >>> tir.floormod(-7, 2).value
    1
    """
    return _flooring(nodes.FloorMod, "tir.floormod", a, b)


def power(a: Any, b: Any) -> Expr:
    """`a ** b`. A square, and any power of an integer, is made of multiplications."""
    a, b = unify(a, b)
    exponent = constant_value(b)
    if a.dtype.is_float and exponent != 2:
        return nodes.Call(a.dtype, BUILT_INS["tir.pow"], (a, b))
    if exponent is None or exponent < 0 or a.dtype.kind == "bool":
        raise ArgumentTypeError(
            f"`**` on {a.dtype} needs an exponent that is a constant from 0 up, not `{b}`: use "
            'astype("float32") first, or `1 << n` for a power of two'
        )
    base = nodes.Var("base", a.dtype) if a.has_effects else a  # an effect must happen only once
    result = base if exponent else const(1, a.dtype)
    for bit in f"{int(exponent):b}"[1:]:
        result = result * result * base if bit == "1" else result * result
    return nodes.Let(base, a, result) if isinstance(base, nodes.Var) and base is not a else result


def negate(a: Expr) -> Expr:
    return binary(nodes.Sub, -0.0 if a.dtype.is_float else 0, a)


def invert(a: Expr) -> Expr:
    node = nodes.Not(a)
    number = constant_value(a)
    if number is not None:
        return const(~number, a.dtype)
    return a.a if isinstance(a, nodes.Not) else node


def as_condition(value: Any) -> Expr:
    """Return whether each lane is not zero."""
    return cast(value, BOOL)


def if_then_else(condition: Any, true_value: Any, false_value: Any) -> Expr:
    """`true_value` if `condition` holds, else `false_value`.

    Only the chosen one is evaluated, so the condition can guard a load.

    >>> A, i = te.placeholder((8,), "int32", "A"), te.var("i")
    >>> tir.if_then_else(i < 8, A[i], 0)
    A[i] if i < 8 else 0
    """
    condition = as_condition(condition)
    true_value, false_value = unify(true_value, false_value)
    if isinstance(condition, IntImm):
        return true_value if condition.value else false_value
    lanes = condition.dtype.lanes
    if lanes == 1:
        return nodes.Conditional(condition, true_value, false_value)
    if any(arm.reads_memory or arm.has_effects for arm in (true_value, false_value)):
        raise ArgumentTypeError(
            f"condition is {condition.dtype}, and cannot keep single lanes from reading memory: "
            "use tir.select to evaluate both values, and vload's predicate= to mask a load"
        )
    return select(condition, true_value, false_value)


def select(condition: Any, true_value: Any, false_value: Any) -> Expr:
    """Evaluate both `true_value` and `false_value`, and let `condition` choose lane by lane.

    >>> v = te.var("v", "int32x8")
    >>> tir.select(v > 0, v, 0).dtype
    'int32x8'
    """
    condition = as_condition(condition)
    true_value, false_value = unify(true_value, false_value)
    lanes = max(condition.dtype.lanes, true_value.dtype.lanes)
    node = nodes.Select(condition, broadcast(true_value, lanes), broadcast(false_value, lanes))
    known = constant_value(condition)
    if known is None or node.has_effects:
        return node
    return node.true_value if known else node.false_value


def all_of(*conditions: Any) -> Expr:
    """Whether all `conditions` hold. As with `and`, earlier scalars guard later loads.

    >>> tir.all((i := te.var("i")) >= 0, i < 8)
    (i >= 0) & (i < 8)
    """
    return _short_circuit(conditions, stop_at=False)


def any_of(*conditions: Any) -> Expr:
    """Whether one of `conditions` holds. As with `or`, earlier scalars guard later loads.

    >>> tir.any((i := te.var("i")) < 0, i >= 8)
    (i < 0) | (i >= 8)
    """
    return _short_circuit(conditions, stop_at=True)


def _short_circuit(conditions: tuple[Any, ...], stop_at: bool) -> Expr:
    result = const(not stop_at)
    for condition in map(as_condition, conditions):
        if result.dtype.lanes == 1 and (condition.reads_memory or condition.has_effects):
            arms = (True, condition) if stop_at else (condition, False)
            result = if_then_else(result, *arms)
        else:
            result = result | condition if stop_at else result & condition
    return result


def select_lanes(vector: Expr, key: Any) -> Expr:
    """`vector[key]`: one lane, a slice or list of lanes, or lanes chosen at run time."""
    expect("what is indexed", vector)
    lanes = vector.dtype.lanes
    if isinstance(key, Expr) and not isinstance(key, IntImm):
        return Permute(vector, key)
    if isinstance(key, slice):
        key = range(lanes)[key]
    keys = key if isinstance(key, list | range | np.ndarray) else [key]
    name = f"a lane of {vector.dtype}"
    return shuffle([vector], [check_integer(name, k, -lanes, lanes - 1) % lanes for k in keys])


def shuffle(vectors: list[Expr], indices: list[int]) -> Expr:
    node = Shuffle(tuple(vectors), tuple(indices))
    if len(vectors) > 1:
        return node
    (vector,) = vectors
    if indices == list(range(vector.dtype.lanes)):
        return vector
    if vector.dtype.lanes == 1 or isinstance(vector, Broadcast):
        return broadcast(vector.value if isinstance(vector, Broadcast) else vector, len(indices))
    if isinstance(vector, Ramp) and len(indices) == 1 and vector.base.dtype == INDEX:
        return vector.base + vector.stride * indices[0]
    if isinstance(vector, Shuffle) and len(indices) == 1 and not vector.has_effects:
        sources = [(part, lane) for part in vector.vectors for lane in range(part.dtype.lanes)]
        part, lane = sources[vector.indices[indices[0]]]
        return shuffle([part], [lane])
    return node
