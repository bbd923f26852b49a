"""TOPI's elementwise functions, which take whole tensors and broadcast as NumPy does."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from intrinlab import arith, te, tir
from intrinlab.compat.values import VALUES

_AS_IN_TE = """exp erf log log2 log10 sqrt rsqrt sigmoid sin cos tan asin acos atan sinh cosh
    tanh asinh acosh atanh abs isnan isinf isfinite power floor ceil trunc round"""
_FORMULAS: dict[str, Any] = {
    **{name: VALUES.get(name) or getattr(te, name) for name in _AS_IN_TE.split()},
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": te.div,
    "mod": te.truncmod, "floor_divide": te.floordiv, "floor_mod": te.floormod,
    "maximum": tir.max, "minimum": tir.min, "identity": operator.pos, "negative": operator.neg,
    "left_shift": operator.lshift, "right_shift": operator.rshift,
    "equal": operator.eq, "not_equal": operator.ne, "less": operator.lt, "less_equal": operator.le,
    "greater": operator.gt, "greater_equal": operator.ge,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert, "logical_and": te.all, "logical_or": te.any,
    "logical_xor": lambda x, y: te.all(x) ^ te.all(y), "logical_not": lambda x: ~te.all(x),
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "clip": lambda x, a_min, a_max: tir.max(tir.min(x, a_max), a_min),
    "full_like": lambda x, fill_value: tir.const(fill_value, x.dtype),
    "cast": lambda x, dtype: x.astype(dtype),
    "reinterpret": lambda x, dtype: tir.reinterpret(dtype, x),
}  # fmt: skip


def _elementwise(name: str, formula: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    operands += tuple(options.pop(key) for key in ("x", "data", "lhs", "rhs") if key in options)
    tensors = [x for x in operands if isinstance(x, te.Tensor)]
    if not tensors:
        return formula(*operands, **options)
    # Our own `+` knows how shapes broadcast.
    shape = functools.reduce(operator.add, [te.placeholder(t.shape) for t in tensors]).shape

    def element(operand: Any, indices: tuple[Any, ...]) -> Any:
        if not isinstance(operand, te.Tensor):
            return operand
        own = zip(indices[len(shape) - len(operand.shape) :], operand.shape, strict=True)
        return operand(*(0 if arith.can_prove(size == 1) else index for index, size in own))

    tag = "broadcast" if len(tensors) > 1 else "elemwise"
    return te.compute(
        shape, lambda *i: formula(*(element(x, i) for x in operands), **options), f"T_{name}", tag
    )


def get_const_tuple(in_tuple: Any) -> tuple[Any, ...]:
    """Python's integers for the sizes that are constant. The others stay expressions."""
    sizes = map(arith.simplify, in_tuple)
    return tuple(size.value if isinstance(size, tir.IntImm) else size for size in sizes)


ELEMENTWISE: dict[str, Any] = {
    name: functools.partial(_elementwise, name, x) for name, x in _FORMULAS.items()
}
ELEMENTWISE["elemwise_sum"] = lambda xs: _elementwise("sum", lambda *x: sum(x[1:], x[0]), *xs)
