"""Reads an instruction's meaning as a pattern, and matches formulas against it.

A lane of `vpdpbusd` is `acc[lane] + a[4 * lane] * b[4 * lane] + ... + a[4 * lane + 3] * ...`. That
is an accumulator and four copies of one term, `a * b`, so its pattern is that term, of depth 4.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from intrinlab import arith, tir
from intrinlab.arith.facts import Facts
from intrinlab.errors import CompileError
from intrinlab.isa.declaration import Instruction
from intrinlab.tir import DType, Expr, Var, semantics
from intrinlab.tir.operators import constant_value
from intrinlab.tir.rewrite import replace_variables, rewrite

COMMUTATIVE = (tir.Add, tir.Mul, tir.And, tir.Or, tir.Xor, tir.Min, tir.Max, tir.EQ, tir.NE)


class MismatchError(CompileError):
    """How a computation differs from what would replace it, and what to do about that."""

    def __init__(self, difference: str, repair: str = "choose another instruction") -> None:
        super().__init__(difference)
        self.difference, self.repair = difference, repair


@dataclass(frozen=True, eq=False)
class Pattern:
    """Each lane adds up `depth` values of `term`, whose variables stand for the `operands`."""

    instruction: Instruction
    term: Expr
    depth: int
    operands: dict[Var, Var]  # from the term's variables
    accumulator: Var | None = None
    saturates: bool = False

    @property
    def lanes(self) -> int:
        return self.instruction.result_dtype.lanes

    @property
    def ignores_zeros(self) -> bool:
        """Whether operands of zero add nothing, so that they can fill a partial tile."""
        zeros = {var: tir.const(0, var.dtype) for var in self.operands}
        return bool(constant_value(rewrite(replace_variables(self.term, zeros), _folded)) == 0)

    def match(self, formula: Expr) -> dict[Var, Expr]:
        """Return the part of `formula` that each operand must hold."""
        self._check_total(formula.dtype)
        parts = _match(self.term, formula, {})
        return {self.operands[var]: part for var, part in parts.items()}

    def _check_total(self, total: DType) -> None:
        result = self.instruction.result_dtype.scalar
        if total.is_integer and result.is_integer:
            low, high = (end * self.depth for end in _interval(self.term))
            # Sums wrap alike in their low bits, so only a wider total needs them to be whole.
            whole = self.saturates or all(_holds(t, low, high) for t in (self.term.dtype, result))
            wraps_alike = total.bits <= min(result.bits, self.term.dtype.bits)
            same_width = self.accumulator is None or total.bits == result.bits
            if (whole or wraps_alike) and same_width:
                return
        if total != result:
            raise MismatchError(f"it gives {result}, and the computation {total}")


@functools.lru_cache(1024)
def pattern_of(instruction: Instruction, is_sum: bool) -> Pattern:
    """As a term of a sum if `is_sum`, and otherwise as a formula for each element."""
    if instruction.lane is None or instruction.result_dtype.lanes == 1:
        raise MismatchError("its meaning is not given lane by lane")
    if instruction.immediates:
        raise MismatchError("it takes an immediate")
    meaning, saturates = rewrite(instruction.meaning, _spelled_out), False
    if is_sum and isinstance(meaning, tir.Cast) and meaning.value.dtype.is_integer:
        meaning = meaning.value
    while is_sum and isinstance(meaning, tir.Min | tir.Max) and isinstance(meaning.b, tir.IntImm):
        meaning, saturates = meaning.a, True
    terms = _addends(meaning) if is_sum else [meaning]
    totals = [x for x in instruction.operands if x.dtype == instruction.result_dtype]
    accumulator = next((x for x in totals if x[instruction.lane] in set(terms)), None)
    if accumulator is not None and len(terms) > 1:
        terms = [term for term in terms if term is not accumulator[instruction.lane]]
    else:
        accumulator = None
    scalars = {x: Var(x.name, x.dtype.scalar) for x in instruction.operands if x is not accumulator}
    found = [_one_term(term, instruction, scalars, len(terms)) for term in terms]
    term = found[0][0]
    alike = all(other is term for other, _ in found) and term.variables == set(scalars.values())
    if not alike or sorted(k for _, k in found) != list(range(len(terms))):
        raise MismatchError("its meaning is not a sum of terms that are all alike")
    operands = {scalar: operand for operand, scalar in scalars.items()}
    return Pattern(instruction, term, len(terms), operands, accumulator, saturates)


def _spelled_out(node: Any) -> Expr | None:
    if isinstance(node, tir.Let):
        return replace_variables(node.body, {node.var: node.value})
    is_fma = isinstance(node, tir.Call) and node.op.name == "tir.fma"
    return node.args[0] * node.args[1] + node.args[2] if is_fma else None


def _folded(node: Any) -> Expr | None:
    if not isinstance(node, tir.Call) or node.op.name not in semantics.INTRINSICS:
        return None
    values = list(map(constant_value, node.args))
    if any(value is None for value in values):
        return None
    with np.errstate(all="ignore"):
        return tir.const(semantics.INTRINSICS[node.op.name](*values), node.dtype)


def _addends(value: Expr) -> list[Expr]:
    return _addends(value.a) + _addends(value.b) if isinstance(value, tir.Add) else [value]


def _one_term(
    term: Expr, instruction: Instruction, scalars: dict[Var, Var], depth: int
) -> tuple[Expr, int]:
    """Return `term` without its indices, which must all be `depth * lane + k`, and that k."""
    assert instruction.lane is not None
    lanes, offsets = depth * instruction.result_dtype.lanes, set()

    def drop_index(node: Any) -> Expr | None:
        if node.dtype.lanes > 1:
            raise MismatchError("its lanes do not each read their own part of the operands")
        if not (isinstance(node, tir.Permute) and node.vector in scalars):
            return None
        form = arith.detect_linear_equation(node.index, [instruction.lane])  # type: ignore[list-item]
        fixed = [int(x) for x in form if isinstance(x, tir.IntImm)]
        if len(fixed) != 2 or fixed[0] != depth or node.vector.dtype.lanes != lanes:
            raise MismatchError("its lanes do not each read their own part of the operands")
        offsets.add(fixed[1])
        return scalars[node.vector]  # type: ignore[index]

    return rewrite(term, before=drop_index), offsets.pop() if len(offsets) == 1 else -1


def _interval(value: Expr) -> tuple[int, int]:
    return Facts().interval(value)


def _holds(dtype: DType, low: int, high: int) -> bool:
    return dtype.limits[0] <= low and high <= dtype.limits[1]


def _without_casts(value: Expr) -> Expr:
    """Leave out the conversions that change no value, so that their spelling does not matter."""
    while isinstance(value, tir.Cast) and value.dtype.is_integer and value.value.dtype.is_integer:
        if not _holds(value.dtype, *_interval(value.value)):
            break
        value = value.value
    return value


def _match(want: Expr, have: Expr, parts: dict[Var, Expr]) -> dict[Var, Expr]:
    want, have = _without_casts(want), _without_casts(have)
    integers = want.dtype.is_integer and have.dtype.is_integer
    if isinstance(want, Var):
        fits = _holds(want.dtype, *_interval(have)) if integers else want.dtype == have.dtype
        if not fits or parts.get(want, have) is not have:
            raise MismatchError(
                f"its operand {want.name}, of {want.dtype}, cannot hold {_brief(have)}"
            )
        return parts | {want: have}
    if isinstance(want, tir.IntImm) and isinstance(have, tir.IntImm) and want.value == have.value:
        return parts
    # Arithmetic that cannot overflow is the same in any dtype; counting bits is not.
    is_exact = integers and all(_interval(x) != x.dtype.limits for x in (want, have))
    by_value = is_exact and (isinstance(want, tir.Binary) or _name(want) == "tir.abs")
    same_step = type(want) is type(have) and _name(want) == _name(have)
    if not (
        same_step and (want.dtype == have.dtype or by_value) and (want.children or want is have)
    ):
        raise MismatchError(
            f"it computes {_brief(want)} of {want.dtype}, not {_brief(have)} of {have.dtype}"
        )

    def each(operands: tuple[Any, ...]) -> dict[Var, Expr]:
        pairs: Any = zip(want.children, operands, strict=True)
        return functools.reduce(lambda found, pair: _match(*pair, found), pairs, parts)  # type: ignore[call-arg]

    try:
        return each(have.children)
    except MismatchError:
        if not isinstance(want, COMMUTATIVE):
            raise
        return each(have.children[::-1])


def _brief(value: Expr) -> str:
    text = repr(value)
    return f"`{text if len(text) <= 40 else f'{text[:37]}...'}`"


def _name(value: Expr) -> str | None:
    return value.op.name if isinstance(value, tir.Call) else None
