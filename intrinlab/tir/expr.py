"""The nodes that treat every lane alike; `vector.py` has those that make or move lanes.

Nodes convert nothing: `operators.py` promotes types and folds constants.
"""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_integer, check_type
from intrinlab.tir.dtype import BOOL, INDEX, DType, as_dtype
from intrinlab.tir.node import Expr, serials

if TYPE_CHECKING:
    from intrinlab.tir.op import Op

_NUMBERS = ("int", "uint", "float")
_INTEGERS = ("int", "uint")
_DATA = (*_NUMBERS, "bool")


def expect(name: str, value: Any, kinds: Sequence[str] = _DATA, lanes: int | None = None) -> None:
    """Refuse `value` unless it is an expression of one of these kinds, with these lanes."""
    check_type(name, value, Expr, "an expression (tir.const makes one of a number)")
    if value.dtype.kind not in kinds:
        raise ArgumentTypeError(
            f"{name} must be {' or '.join(kinds)}, but `{value}` is {value.dtype}"
        )
    if lanes is not None and value.dtype.lanes != lanes:
        wanted = "a scalar" if lanes == 1 else f"a vector of {lanes} lanes"
        raise ArgumentTypeError(f"{name} must be {wanted}, but `{value}` is {value.dtype}")


def expect_same_dtype(name: str, a: Expr, b: Expr) -> None:
    if a.dtype != b.dtype:
        raise ArgumentTypeError(f"{name} needs equal dtypes, not {a.dtype} and {b.dtype}")


def as_index(name: str, value: Any) -> Expr:
    """Return an integer or an integer expression as int64, the type of sizes and indices."""
    if isinstance(value, numbers.Integral):
        return IntImm(INDEX, check_integer(name, int(value), *INDEX.limits))
    check_type(name, value, Expr, "an integer or an integer expression")
    expect(name, value, _INTEGERS)
    return value if value.dtype is INDEX else value.astype(INDEX)


class Var(Expr):
    """A value called `name`, of `dtype`: a size, a scalar argument, a loop's variable or a `Let`'s.

    >>> tir.Var("i") is tir.Var("i")  # a name is only a label
    False
    """

    name: str
    dtype: DType = INDEX

    def _check(self) -> None:
        check_type("name", self.name, str, "a string")
        self._set(dtype=as_dtype(self.dtype))
        expect("a variable", self, (*_DATA, "handle"))

    def _summarize(self) -> None:
        self._set(children=(), variables=frozenset([self]), reads_memory=False, has_effects=False)
        self._set(depth=1, branches=0, serial=next(serials))

    def _identity(self) -> None:
        return None


class SizeVar(Var):
    """A variable that is never negative."""

    def _check(self) -> None:
        super()._check()
        if self.dtype != INDEX:
            raise ArgumentTypeError(f"dtype of size {self.name!r} must be int64, not {self.dtype}")


class IndependentVar(Var):
    """The variable of a loop that we made ourselves, so that its turns share no element."""


class IntImm(Expr):
    """The integer or bool constant `value`, of the scalar `dtype`.

    >>> tir.IntImm("int8", 5) is tir.const(5, "int8")
    True
    """

    dtype: DType
    value: int

    def _check(self) -> None:
        dtype = as_dtype(self.dtype)
        if dtype.kind not in (*_INTEGERS, "bool") or dtype.lanes != 1:
            raise ArgumentTypeError(f"IntImm needs a scalar integer or bool dtype, not {dtype}")
        value = check_integer(f"a constant of dtype {dtype}", self.value, *dtype.limits)
        self._set(dtype=dtype, value=int(value))

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return self.value

    def __float__(self) -> float:
        return float(self.value)


class FloatImm(Expr):
    """The floating-point constant `value`, rounded to the scalar `dtype`.

    >>> tir.FloatImm("float16", 0.1).value
    0.0999755859375
    """

    dtype: DType
    value: float

    def _check(self) -> None:
        dtype = as_dtype(self.dtype)
        if not dtype.is_float or dtype.lanes != 1:
            raise ArgumentTypeError(f"FloatImm needs a scalar float dtype, not {dtype}")
        check_type("value", self.value, numbers.Real, "a number")
        try:
            with np.errstate(over="ignore"):
                self._set(dtype=dtype, value=float(dtype.numpy.type(float(self.value))))
        except OverflowError:
            raise ArgumentValueError("a constant is too large for any float") from None

    def _identity(self) -> tuple[Any, ...]:
        # The text tells 0.0 from -0.0, and makes NaN equal itself.
        return (FloatImm, self.dtype, repr(self.value))

    def __float__(self) -> float:
        return self.value


class Cast(Expr):
    """Converts each lane. Integers wrap; floats saturate to integers, and NaN gives 0."""

    dtype: DType
    value: Expr

    def _check(self) -> None:
        self._set(dtype=as_dtype(self.dtype))
        expect(f"the operand of a cast to {self.dtype}", self.value, lanes=self.dtype.lanes)
        if not self.dtype.is_data:
            raise ArgumentTypeError(f"cannot cast to {self.dtype}")


class Reinterpret(Expr):
    """The same bits under another dtype. Lane 0 holds the lowest bits."""

    dtype: DType
    value: Expr

    def _check(self) -> None:
        self._set(dtype=as_dtype(self.dtype))
        expect("the operand of reinterpret", self.value, _NUMBERS)
        source, target = self.value.dtype, self.dtype
        if target.kind not in _NUMBERS:
            raise ArgumentTypeError(f"cannot reinterpret as {target}: use an integer or float type")
        if source.total_bits != target.total_bits:
            raise ArgumentTypeError(
                f"cannot reinterpret {source} ({source.total_bits} bits) as {target} "
                f"({target.total_bits} bits): the widths must be equal; astype converts values"
            )


class Binary(Expr):
    """Two operands `a` and `b` of one dtype, combined lane by lane. Operators build these.

    >>> node = te.var("i") * 2
    >>> isinstance(node, tir.Mul), node.a, node.b
    (True, i, 2)
    """

    a: Expr
    b: Expr
    symbol: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]] = _NUMBERS

    def _check(self) -> None:
        expect(f"an operand of {self.symbol}", self.a, self.kinds)
        expect(f"an operand of {self.symbol}", self.b, self.kinds)
        expect_same_dtype(self.symbol, self.a, self.b)
        self._set(dtype=self.a.dtype)


class Add(Binary):
    symbol = "+"


class Sub(Binary):
    symbol = "-"


class Mul(Binary):
    symbol = "*"


class Div(Binary):
    symbol = "/"
    kinds = ("float",)


class FloorDiv(Binary):
    symbol = "//"
    kinds = _INTEGERS


class FloorMod(Binary):
    symbol = "%"
    kinds = _INTEGERS


class Min(Binary):
    symbol = "min"
    kinds = _DATA


class Max(Binary):
    symbol = "max"
    kinds = _DATA


class And(Binary):
    """Bitwise on integers, logical on bools. Both operands are evaluated."""

    symbol = "&"
    kinds = (*_INTEGERS, "bool")


class Or(Binary):
    symbol = "|"
    kinds = (*_INTEGERS, "bool")


class Xor(Binary):
    symbol = "^"
    kinds = (*_INTEGERS, "bool")


class ShiftLeft(Binary):
    symbol = "<<"
    kinds = _INTEGERS


class ShiftRight(Binary):
    symbol = ">>"
    kinds = _INTEGERS


class Compare(Binary):
    """A comparison, which gives a bool for each lane."""

    kinds = _DATA

    def _check(self) -> None:
        super()._check()
        self._set(dtype=BOOL.with_lanes(self.a.dtype.lanes))


class EQ(Compare):
    symbol = "=="


class NE(Compare):
    symbol = "!="


class LT(Compare):
    symbol = "<"


class LE(Compare):
    symbol = "<="


class GT(Compare):
    symbol = ">"


class GE(Compare):
    symbol = ">="


class Not(Expr):
    """Bitwise on integers, logical on bools."""

    a: Expr

    def _check(self) -> None:
        expect("the operand of ~", self.a, (*_INTEGERS, "bool"))
        self._set(dtype=self.a.dtype)


class Choice(Expr):
    """One of two values."""

    condition: Expr
    true_value: Expr
    false_value: Expr

    def _check(self) -> None:
        if not (isinstance(self.true_value, Expr) and isinstance(self.false_value, Expr)):
            yes, no = tir.operators.unify(self.true_value, self.false_value)
            self._set(true_value=yes, false_value=no)
        expect("true_value", self.true_value)
        expect("false_value", self.false_value)
        expect_same_dtype(type(self).__name__, self.true_value, self.false_value)
        self._set(dtype=self.true_value.dtype)
        expect("condition", self.condition, ("bool",))
        if self.condition.dtype.lanes != 1:
            expect("condition", self.condition, ("bool",), self.dtype.lanes)


class Select(Choice):
    """Evaluates both values and picks lane by lane, so it cannot guard a load."""


class Conditional(Choice):
    """Evaluates only the value that its scalar condition picks; `if_then_else` builds it."""

    def _check(self) -> None:
        super()._check()
        expect("condition", self.condition, ("bool",), 1)

    def _summarize(self) -> None:
        super()._summarize()
        self._set(branches=self.branches + 1)


class Let(Expr):
    """Evaluates `value` once, and then `body` with `var` standing for it."""

    var: Var
    value: Expr
    body: Expr
    defines = "var"

    def _check(self) -> None:
        check_type("var", self.var, Var, "a Var")
        check_type("value", self.value, Expr, "an expression")
        check_type("body", self.body, Expr, "an expression")
        expect_same_dtype("Let", self.var, self.value)
        self._set(dtype=self.body.dtype)


class Require(Expr):
    """Gives `value` if `condition` holds, and otherwise stops the kernel with `message`."""

    condition: Expr
    message: str
    value: Expr

    def _check(self) -> None:
        expect("condition", self.condition, ("bool",), 1)
        check_type("message", self.message, str, "a string")
        check_type("value", self.value, Expr, "an expression")
        self._set(dtype=self.value.dtype)


class Call(Expr):
    """`op`, an intrinsic, instruction or external function, applied to `args`, giving `dtype`.

    >>> call = tir.exp(te.var("x", "float32"))
    >>> call.op.name, call.args
    ('tir.exp', (x,))
    """

    dtype: DType
    op: Op
    args: tuple[Expr, ...]

    def _check(self) -> None:
        from intrinlab.tir.op import as_op

        check_type("args", self.args, list | tuple, "a list of expressions")
        self._set(dtype=as_dtype(self.dtype), op=as_op(self.op), args=tuple(self.args))
        for arg in self.args:
            expect(f"an argument of {self.op.name}", arg, (*_DATA, "handle"))
        self.op.check(self.dtype, self.args)

    def _summarize(self) -> None:
        super()._summarize()
        if not self.op.pure:
            self._set(has_effects=True)
        if any(arg.dtype.kind == "handle" for arg in self.args):
            self._set(reads_memory=True)
