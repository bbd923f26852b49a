"""The one matcher: holds the loops of a computation against those that something stands for.

Both sides are a `Nest`. For `smmla` it is `out[i, j] += a[i, k] * b[j, k]` over 2 × 2 × 8, and for
a tensor intrinsic it is the computation that was declared. The loops are paired, the formulas are
walked side by side, and each read of the pattern is bound to what stands in its place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from intrinlab import tir
from intrinlab.arith.facts import Facts
from intrinlab.errors import CompileError
from intrinlab.tir import DType, Expr, IntImm, Stmt, Var
from intrinlab.tir.launch import nest
from intrinlab.tir.rewrite import find, replace_variables

Bindings = TypeVar("Bindings")

_COMMUTATIVE = (tir.Add, tir.Mul, tir.And, tir.Or, tir.Xor, tir.Min, tir.Max, tir.EQ, tir.NE)


class MismatchError(CompileError):
    """How a computation differs from what would replace it, and what to do about that."""

    def __init__(self, difference: str, repair: str = "choose another instruction") -> None:
        super().__init__(difference)
        self.difference = difference
        self.repair = repair


class LayoutMismatchError(MismatchError):
    """The formula fits, and an operand lies otherwise in memory."""


@dataclass(frozen=True, eq=False)
class Nest:
    """Loops around one store, and the conditions among them."""

    loops: tuple[tir.For, ...]
    guards: tuple[tir.IfThenElse, ...]
    store: tir.Store

    @staticmethod
    def of(stmt: Stmt) -> Nest:
        loops, guards = [], []
        while not isinstance(stmt, tir.Store):
            if isinstance(stmt, tir.For):
                loops.append(stmt)
                is_single = isinstance(stmt.extent, IntImm) and stmt.extent.value == 1
                stmt = replace_variables(stmt.body, {stmt.loop_var: stmt.min} if is_single else {})
            elif isinstance(stmt, tir.IfThenElse) and stmt.else_case is None:
                guards.append(stmt)
                stmt = stmt.then_case
            else:
                raise MismatchError(
                    "the loops hold more than one plain store",
                    "move any condition into the formula, and give each output its own te.compute",
                )
        return Nest(tuple(loops), tuple(guards), stmt)

    @property
    def outputs(self) -> list[tir.For]:
        """The loops over the output, without those that run once."""
        return [loop for loop in self.loops if loop.loop_var in self.store.offset.variables]

    @property
    def reductions(self) -> list[tir.For]:
        others = [loop for loop in self.loops if loop not in self.outputs]
        return [loop for loop in others if loop.extent is not tir.const(1, "int64")]

    @property
    def summand(self) -> Expr | None:
        """What the store adds to its own element, if that is what it does."""
        store = self.store
        value = self.store.value
        own = tir.Load(store.buffer, store.indices, flat=store.flat)
        if not (isinstance(value, tir.Add) and (value.a is own or value.b is own)):
            return None
        term = value.b if value.a is own else value.a
        return None if any(x.buffer is store.buffer for x in find(term, tir.Load)) else term

    def as_loops(self) -> Stmt:
        return nest(self.loops, self.store)


def describe_loops(loops: list[tir.For], label: str) -> str:
    extents = " × ".join(str(loop.extent) for loop in loops)
    return f"{label} loops of {extents}" if loops else f"no {label} loop"


def match_formula(
    want: Expr, have: Expr, bind: Callable[[Any, Expr, Bindings], Bindings], found: Bindings
) -> Bindings:
    """Return `found` with what `bind` adds for each read and variable of `want`."""
    want, have = _without_casts(want), _without_casts(have)
    if isinstance(want, tir.Load | Var):
        return bind(want, have, found)
    if isinstance(want, IntImm) and isinstance(have, IntImm) and want.value == have.value:
        return found
    if not _is_same_step(want, have):
        raise mismatch(want, have)

    def each(operands: tuple[Any, ...]) -> Bindings:
        bound = found
        for expected, actual in zip(want.children, operands, strict=True):
            bound = match_formula(expected, actual, bind, bound)  # type: ignore[arg-type]
        return bound

    try:
        return each(have.children)
    except MismatchError as first:
        if not isinstance(want, _COMMUTATIVE):
            raise
        try:
            return each(have.children[::-1])
        except MismatchError as second:  # the order that came further says more
            came_further = type(second) is LayoutMismatchError is not type(first)
            raise (second if came_further else first) from None


def mismatch(want: Expr, have: Expr) -> MismatchError:
    expected, actual = brief(want), brief(have)
    if want.dtype != have.dtype:
        expected, actual = f"{expected} of {want.dtype}", f"{actual} of {have.dtype}"
    return MismatchError(
        f"expected {expected}, found {actual}",
        "write the formula as expected, with its dtypes, and move the rest to another te.compute",
    )


def _is_same_step(want: Expr, have: Expr) -> bool:
    if type(want) is not type(have) or len(want.children) != len(have.children):
        return False
    if not want.children:
        return want is have
    if any(getattr(want, x, None) != getattr(have, x, None) for x in ("op", "lanes", "indices")):
        return False
    # Arithmetic that cannot overflow is the same in any dtype; counting bits is not.
    is_exact = all(x.dtype.is_integer and interval(x) != x.dtype.limits for x in (want, have))
    is_abs = isinstance(want, tir.Call) and want.op.name == "tir.abs"
    by_value = is_exact and (isinstance(want, tir.Binary) or is_abs)
    return want.dtype == have.dtype or (by_value and want.dtype.lanes == have.dtype.lanes)


def interval(value: Expr) -> tuple[int, int]:
    return Facts().interval(value)


def can_hold(dtype: DType, low: int, high: int) -> bool:
    return dtype.limits[0] <= low and high <= dtype.limits[1]


def _without_casts(value: Expr) -> Expr:
    """Leave out the conversions that change no value, so that their spelling does not matter."""
    while isinstance(value, tir.Cast) and value.dtype.is_integer and value.value.dtype.is_integer:
        if not can_hold(value.dtype, *interval(value.value)):
            break
        value = value.value
    return value


def brief(value: Expr) -> str:
    text = repr(value)
    return f"`{text if len(text) <= 60 else f'{text[:57]}...'}`"
