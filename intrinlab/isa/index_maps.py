"""Reads off an instruction's meaning the loops that it stands for, and where each element lies.

A lane of `smmla` is `acc[lane] + a[lane // 2 * 8] * b[lane % 2 * 8] + ...`: an accumulator, and
eight terms that are alike. Working out every index shows that the four lanes are a 2 × 2 grid, on
which `a` changes only down and `b` only across. So it is `out[i, j] += a[i, k] * b[j, k]`.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from intrinlab import tir
from intrinlab.isa.matcher import (
    LayoutMismatchError,
    MismatchError,
    Nest,
    brief,
    can_hold,
    interval,
    match_formula,
)
from intrinlab.isa.rounding import RoundedStep
from intrinlab.tir import DType, Expr, Var, semantics
from intrinlab.tir.operators import constant_value
from intrinlab.tir.rewrite import replace_variables, rewrite
from intrinlab.tir.stmt import NOTHING

if TYPE_CHECKING:
    from intrinlab.isa.declaration import Instruction

_NOT_ALIKE = "its meaning is not a sum of terms that are all alike"


@dataclass(frozen=True, eq=False, repr=False)
class Pattern:
    """An instruction as loops: each element of the result adds up `depth` values of `term`.

    `axes` are those of the result, and then that of the sum. `reads` gives the element of each
    operand that `term` uses, and `lane_indices[operand][i, k]` the lane that holds it.
    `result_lanes[i]` is the lane of each total.
    """

    instruction: Instruction
    axes: dict[Var, int]
    term: Expr
    reads: dict[Var, tir.Load]
    lane_indices: dict[Var, np.ndarray]
    is_sum: bool
    accumulator: Var | None
    saturates: bool
    result_lanes: np.ndarray
    in_pairs: bool  # whether each total is two neighbouring lanes of the result, widened and added

    @property
    def output_shape(self) -> tuple[int, ...]:
        return tuple(self.axes.values())[:-1]

    @property
    def reduction_shape(self) -> tuple[int, ...]:
        return tuple(self.axes.values())[-1:]

    @property
    def lanes(self) -> int:
        return math.prod(self.output_shape)

    @property
    def depth(self) -> int:
        return self.reduction_shape[0]

    def lanes_of(self, operand: Var) -> np.ndarray:
        """The lane of each element of the operand's own matrix, which has a row for each output."""
        *_, k = self.axes
        own = self.reads[operand].variables
        table = self.lane_indices[operand][tuple(slice(None) if x in own else 0 for x in self.axes)]
        return table.reshape(-1, self.depth if k in own else 1)

    def group_of(self, operand: Var) -> int | None:
        """The `group` for which an array `[k // group, output, k % group]` is the operand as it is.

        Weights that are packed in that way take one load.
        """
        table = self.lanes_of(operand)
        outputs, depth = table.shape
        for group in (size for size in range(depth, 0, -1) if depth % size == 0):
            packed = table.reshape(outputs, -1, group).swapaxes(0, 1)
            if np.array_equal(packed.ravel(), range(operand.dtype.lanes)):
                return group
        return None

    @property
    def ignores_zeros(self) -> bool:
        """Whether operands of zero add nothing, so that they can fill a partial tile."""
        zeros = {read: tir.const(0, read.dtype) for read in self.reads.values()}
        return bool(constant_value(rewrite(self.term, _folded, zeros.get)) == 0)

    @property
    def nest(self) -> Nest:
        *outputs, _ = self.axes
        out = tir.decl_buffer(self.output_shape, self.instruction.result_dtype.scalar, "out")
        value = self.term.astype(out.dtype)
        store = out.vstore(outputs, out[outputs] + value if self.is_sum else value)
        loops = [tir.For(x, 0, n, tir.ForKind.SERIAL, NOTHING) for x, n in self.axes.items()]  # type: ignore[arg-type]
        return Nest(tuple(loops), (), store)

    def __repr__(self) -> str:
        return repr(self.nest.as_loops())

    def match(self, formula: Expr, along: Sequence[Var | None] = ()) -> dict[Var, Expr]:
        """Return the part of `formula` that each operand must hold.

        `along` holds the formula's variable for each of `axes`, where those are already chosen.
        """
        self._check_total(formula.dtype)
        operands = {read: operand for operand, read in self.reads.items()}

        def bind(read: tir.Load, have: Expr, parts: dict[Var, Expr]) -> dict[Var, Expr]:
            operand = operands[read]
            dtype = read.dtype
            is_whole = dtype.is_integer and have.dtype.is_integer
            fits = can_hold(dtype, *interval(have)) if is_whole else dtype == have.dtype
            if not fits or parts.get(operand, have) is not have:
                raise MismatchError(
                    f"its operand {operand.name}, of {dtype}, cannot hold {brief(have)}"
                )
            for axis, var in zip(self.axes, along, strict=False):
                if axis not in read.variables and var in have.variables:
                    raise LayoutMismatchError(
                        f"`{read}` is the same for every {axis.name}, and {brief(have)} is not"
                    )
            return parts | {operand: have}

        return match_formula(self.term, formula, bind, {})

    def may_saturate(self, parts: dict[Var, Expr]) -> bool:
        """False if, with these `parts` as operands, no sum can reach the limits of its lane."""
        if not self.saturates or self.accumulator is not None:  # a total could be anything
            return self.saturates
        values = {read: parts[x].astype(read.dtype) for x, read in self.reads.items()}
        return not self._lane_holds(rewrite(self.term, before=values.get))

    def _lane_holds(self, term: Expr) -> bool:
        """Whether a lane's sum of such terms is always in range."""
        count = self.depth // 2 if self.in_pairs else self.depth
        low, high = (count * end for end in interval(term))
        return all(can_hold(x, low, high) for x in (term.dtype, self.instruction.result_dtype))

    def _check_total(self, total: DType) -> None:
        result = self.instruction.result_dtype.scalar
        fits = total == result == self.term.dtype
        if all(dtype.is_integer for dtype in (total, result, self.term.dtype)):
            # Sums wrap alike in their low bits, so only a wider total needs them to be whole.
            is_whole = self._lane_holds(self.term)
            wraps_alike = total.bits <= min(result.bits, self.term.dtype.bits)
            has_room = self.accumulator is None or total.bits == result.bits
            fits = (is_whole or wraps_alike or self.saturates) and has_room
        if not fits:
            raise MismatchError(f"it adds up {self.term.dtype} to {result}, not to {total}")


def patterns_of(instruction: Instruction, is_sum: bool, total: DType) -> list[Pattern]:
    """The ways to use an instruction for totals of this dtype.

    Narrow sums take two registers to widen one by one, and only one if neighbours are added on the
    way, as by `pmaddwd` against ones. That makes half as many totals, of twice as many terms.
    """
    plain = pattern_of(instruction, is_sum)
    result = instruction.result_dtype
    is_narrow = is_sum and plain.accumulator is None and total.bits > result.bits
    is_lanewise = all(np.array_equal(x.ravel(), range(x.size)) for x in plain.lane_indices.values())
    if is_narrow and is_lanewise and result.lanes % 4 == 0:
        return [plain, pattern_of(instruction, is_sum, in_pairs=True)]
    return [plain]


@functools.lru_cache(1024)
def pattern_of(instruction: Instruction, is_sum: bool, in_pairs: bool = False) -> Pattern:
    """As a term of a sum if `is_sum`, and otherwise as a formula for each element."""
    lane = instruction.lane
    result = instruction.result_dtype
    if lane is None or result.lanes == 1:
        raise MismatchError("its meaning is not given lane by lane")
    if instruction.immediates:
        raise MismatchError("it takes an immediate")
    meaning = rewrite(instruction.meaning, _spelled_out)
    saturates = False
    if is_sum and isinstance(meaning, tir.Cast) and meaning.value.dtype.is_integer:
        meaning = meaning.value
    while is_sum and (unclamped := _unclamped(meaning, result)) is not None:
        meaning = unclamped
        saturates = True
    terms = _addends(meaning) if is_sum else [meaning]
    totals = [x for x in instruction.operands if x.dtype == result and x[lane] in set(terms)]
    accumulator = totals[0] if totals and len(terms) > 1 else None
    if accumulator is not None:
        del terms[[term is accumulator[lane] for term in terms].index(True)]
    scalars = {x: Var(x.name, x.dtype.scalar) for x in instruction.operands if x is not accumulator}
    if not scalars:
        raise MismatchError("it has no term that reads an operand")
    forms, indices = zip(*(_one_term(x, scalars, lane, result.lanes) for x in terms), strict=True)
    if len(set(forms)) > 1 or forms[0].variables != set(scalars.values()):
        raise MismatchError(_NOT_ALIKE)
    # By operand: the lane that each lane of the result reads in each term.
    if instruction.threads == 1:  # a warp's terms are spread over its threads, in no order of lanes
        indices = tuple(sorted(indices, key=lambda found: [found[x] for x in scalars]))
    tables = {x: np.array([found[x] for found in indices]).T for x in scalars}
    depth = 2 * len(terms) if in_pairs else len(terms)
    tables = {operand: table.reshape(-1, depth) for operand, table in tables.items()}
    result_lanes = _result_lanes(list(tables.values()), instruction.threads)
    shape = (*result_lanes.shape, depth)
    names = {2: "ik", 3: "ijk", 4: "hijk"}[len(shape)]
    axes = dict(zip(map(Var, names), shape, strict=True))
    tables = {operand: table[result_lanes] for operand, table in tables.items()}
    reads: dict[Var, Any] = {}
    for operand, table in tables.items():
        used = [list(axes)[position] for position in _used_axes(table)]
        matrix = tir.decl_buffer([axes[x] for x in used], operand.dtype.scalar, operand.name)
        reads[operand] = matrix[used]
    term = replace_variables(forms[0], {scalars[x]: read for x, read in reads.items()})
    traits = is_sum, accumulator, saturates, result_lanes, in_pairs
    return Pattern(instruction, axes, term, reads, tables, *traits)


def _spelled_out(node: Any) -> Expr | None:
    if isinstance(node, tir.Let):
        return replace_variables(node.body, {node.var: node.value})
    if isinstance(node, tir.Call) and isinstance(node.op, RoundedStep):
        return node.op.ideal(*node.args)
    is_fma = isinstance(node, tir.Call) and node.op.name == "tir.fma"
    return node.args[0] * node.args[1] + node.args[2] if is_fma else None


def _unclamped(value: Expr, result: DType) -> Expr | None:
    """What `value` keeps within the range of `result`, if it does just that."""
    match value:
        case tir.Max(inner, tir.IntImm(_, low)) if low == result.limits[0]:
            return inner
        case tir.Min(inner, tir.IntImm(_, high)) if high == result.limits[1]:
            return inner
    return None


def _folded(node: Any) -> Expr | None:
    if not isinstance(node, tir.Call) or node.op.name not in semantics.INTRINSICS:
        return None
    values = list(map(constant_value, node.args))
    if any(value is None for value in values):
        return None
    with np.errstate(all="ignore"):
        return tir.const(semantics.INTRINSICS[node.op.name](*values), node.dtype)


def _addends(value: Expr) -> list[Expr]:
    if not isinstance(value, tir.Add):
        return [value]
    # Python's sum() starts from a zero, which floats do not fold away.
    return [x for side in (value.a, value.b) if constant_value(side) != 0 for x in _addends(side)]


def _one_term(
    term: Expr, scalars: dict[Var, Var], lane: Var, lanes: int
) -> tuple[Expr, dict[Var, list[int]]]:
    """Return `term` without its indices, and the lane of each operand that each `lane` reads."""
    indices: dict[Var, list[int]] = {}

    def drop_index(node: Any) -> Expr | None:
        match node:
            case tir.Permute(Var() as operand, index):
                found = semantics.for_each(index, lane, range(lanes))
            case tir.Shuffle((Var() as operand,), (position,)):
                found = [position] * lanes
            case Var() as operand if operand in scalars and operand.dtype.lanes == 1:
                found = [0] * lanes
            case _ if node.dtype.lanes == 1:
                return None
            case _:
                found = None
        if found is None:
            raise MismatchError("the lanes that it reads are not plain arithmetic on `lane`")
        found = [position % operand.dtype.lanes for position in found]
        if operand not in scalars or indices.setdefault(operand, found) != found:
            raise MismatchError(_NOT_ALIKE)
        return scalars[operand]

    return rewrite(term, before=drop_index), indices


def _used_axes(table: np.ndarray) -> list[int]:
    """Those along which the lane changes. One of extent 1 could, for all that is seen."""
    return [x for x, size in enumerate(table.shape) if size == 1 or np.diff(table, axis=x).any()]


def _result_lanes(tables: list[np.ndarray], threads: int) -> np.ndarray:
    """The lanes on the fewest axes for which each operand has one lane for each of its elements."""
    lanes = len(tables[0])
    divisors = [size for size in range(2, lanes + 1) if lanes % size == 0]
    shapes = [shape for rank in (1, 2, 3) for shape in itertools.product(divisors, repeat=rank)]
    # Totals that are not in row-major order are sorted by where their operands start, which in a
    # warp means by the value first, and then by the thread.
    starts = [divmod(table[:, 0], table.max() // threads + 1) for table in reversed(tables)]
    orders = np.arange(lanes), np.lexsort([key for start in starts for key in start])
    for shape in (shape for shape in shapes if math.prod(shape) == lanes):
        for order in orders:
            grids = [table[order.reshape(shape)] for table in tables]
            if all(
                len(np.unique(x)) == math.prod(x.shape[n] for n in _used_axes(x)) for x in grids
            ):
                return order.reshape(shape)
    raise MismatchError("its lanes read overlapping parts of an operand")
