"""Picks an instruction for a computation from the tables, and reshapes its loops to use it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from intrinlab import isa, tir
from intrinlab.errors import (
    ArgumentTypeError,
    ArgumentValueError,
    ScheduleError,
    check_integer,
    check_type,
)
from intrinlab.isa.index_maps import patterns_of
from intrinlab.isa.matcher import MismatchError
from intrinlab.support.limits import deep_recursion
from intrinlab.targets.target import Target
from intrinlab.te.inlining import inlined_formulas
from intrinlab.te.reduction import Axis, Reduce
from intrinlab.te.schedule import Schedule
from intrinlab.te.stage import Stage
from intrinlab.te.tensor import ComputeOp, Tensor
from intrinlab.te.tile_costs import Tiling, result_shape, tilings
from intrinlab.tir import Expr

_LONGEST_UNROLLED_REDUCTION = 2


@dataclass(frozen=True, eq=False, repr=False)
class TensorizeReport:
    """What `auto_tensorize` chose, and by name why it did not choose each other instruction.

    `lane_axis`, `reduce_axis` and `row_axis` name the axes that the lanes, a lane's terms and the
    tile's rows run along. `tile` is the rows and vectors that stay in registers. `outer_axes` are
    the loops around a tile, outermost first, which can still be fused or made parallel.
    `candidates` are the other ways that fit, cheapest first, and `chosen` is this one.
    """

    instruction: isa.Instruction
    lane_axis: str
    reduce_axis: str | None
    row_axis: str | None
    tile: tuple[int, int]
    layouts: dict[str, str]  # how each tensor's values get into a register
    outer_axes: tuple[Axis, ...]
    rejected: dict[str, str]
    candidates: tuple[Candidate, ...] = ()
    chosen: Candidate | None = None

    def __repr__(self) -> str:
        lanes = self.instruction.result_dtype.lanes
        rows, vectors = self.tile
        sums = f" and its sums along {self.reduce_axis}" if self.reduce_axis else ""
        along = f" along {self.row_axis}" if self.row_axis else ""
        lines = [
            f"Chose {self.instruction.name}, with its {lanes} lanes along {self.lane_axis}{sums}.",
            f"    register tile: {_count(rows, 'row')}{along} × {_count(vectors, 'vector')}",
            *(f"    {name}: {layout}" for name, layout in self.layouts.items()),
        ]
        if self.rejected:
            lines += ["Not chosen:", *_list(self.rejected)]
        return "\n".join(lines)


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """One way to tensorize `tensor`, at an estimated `cost` of so many times the cheapest's."""

    tensor: Tensor
    cost: float
    _term: Expr
    _tiling: Tiling

    @property
    def instruction(self) -> isa.Instruction:
        return self._tiling.pattern.instruction

    @property
    def tile(self) -> tuple[int, int]:
        """The rows and vectors that stay in registers."""
        return self._tiling.rows, self._tiling.vectors

    @deep_recursion()
    def apply(self, s: Schedule) -> TensorizeReport:
        """Schedule the tensor in this way in `s`, where it must not be scheduled yet."""
        check_type("s", s, Schedule, "a schedule")
        if _formula(s[self.tensor])[1] is not self._term:
            raise ScheduleError(
                f"this candidate was found for another formula of {self.tensor.name}: inline and "
                "cache the same stages as in the schedule that it came from"
            )
        tiling = self._tiling
        axes = tiling.lane_axis, tiling.reduce_axis, tiling.row_axis
        lanes, sums, rows = (None if axis is None else axis.name for axis in axes)
        layouts = {name: layout.value for name, layout in tiling.layouts.items()}
        for tensor, dtype in tiling.widened.items():
            layouts[tensor.name] += f", from a copy in {dtype}"
        if tiling.packing:
            layouts[tiling.packing.load.buffer.name] += ", from a packed copy"
        outer = _schedule(s, self.tensor, tiling)
        return TensorizeReport(
            self.instruction, str(lanes), sums, rows, self.tile, layouts, outer, {}, chosen=self
        )

    def __repr__(self) -> str:
        tiling = self._tiling
        along = [axis.name for axis in (tiling.row_axis, tiling.lane_axis) if axis is not None]
        sums = f", sums along {tiling.reduce_axis.name}" if tiling.reduce_axis is not None else ""
        packs = f", {tiling.packing.load.buffer.name} packed" if tiling.packing else ""
        tile = f"{tiling.rows} × {tiling.vectors} along {' × '.join(along)}"
        pairs = " in pairs" if tiling.pattern.in_pairs else ""
        return f"{self.instruction.name}{pairs}, {tile}{sums}{packs}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _list(rejected: dict[str, str]) -> list[str]:
    """One line for each reason."""
    names: dict[str, list[str]] = {}
    for name, reason in rejected.items():
        names.setdefault(reason, []).append(name)
    lines = []
    for reason, group in names.items():
        more = f" and {len(group) - 4} more" if len(group) > 4 else ""
        lines.append(f"    {', '.join(group[:4])}{more}: {reason}")
    return lines


@deep_recursion()
def auto_tensorize(
    s: Schedule,
    T: Tensor,
    target: str | Target = "native",
    *,
    instructions: Sequence[isa.Instruction] | None = None,
    tile: tuple[int, int] | None = None,
) -> TensorizeReport:
    """Schedule `T`, a `te.sum` or an elementwise formula, onto the best instruction of `target`.

    It changes the schedule `s`, and returns a `TensorizeReport`. Every declared instruction that is
    exact for the operands' ranges is a candidate, or else just `instructions`, which is also how to
    ask for one that may saturate. `tile` fixes the rows and vectors of the register tile. If
    nothing fits, the error gives every reason and the schedule is left as it was. Weights that many
    rows share are packed in a stage of their own.

    >>> A, k = te.placeholder((8, 32), "int16", "A"), te.reduce_axis((0, 32))
    >>> C = te.compute((8,), lambda i: te.sum(A[i, k].astype("int32") * A[0, k], k), "C")
    >>> te.auto_tensorize(te.create_schedule(C.op), C, "x86-avx2").instruction.mnemonic
    'pmaddwd'
    """
    check_type("s", s, Schedule, "a schedule")
    check_type("T", T, Tensor, "a tensor")
    check_type("instructions", instructions, list | tuple | None, "a list of instructions")
    if instructions is not None and not instructions:
        raise ArgumentValueError("instructions is empty: leave it out to try them all")
    for each in instructions or ():
        check_type("each of instructions", each, isa.Instruction, "an instruction")
    target = Target(target)
    stage = s[T]
    shape = _tile_shape(tile)
    op, term = _formula(stage)
    found: list[Tiling] = []
    rejected = {}
    candidates = instructions or isa.instructions()
    # Of two that cost the same the first wins, so a user's own come first.
    for instruction in sorted(candidates, key=lambda x: (not target.supports(x), x.built_in)):
        try:
            if not target.supports(instruction):
                raise MismatchError(f"the target {target} lacks it")
            patterns = patterns_of(instruction, bool(op.reduce_axis), term.dtype)
            if patterns[0].may_saturate(patterns[0].match(term)) and instructions is None:
                raise MismatchError("it saturates, and was not asked for in instructions=")
            for pattern in patterns:
                found += tilings(op, term, pattern, target, shape)
        except MismatchError as error:
            rejected[instruction.name] = error.difference
    if not found:
        reasons = "\n".join(_list(rejected))
        read = [x.name for x in op.input_tensors if x.op.reduce_axis]
        hint = f"\nDid you mean the sum {read[0]}, which it reads?" if read else ""
        raise ScheduleError(f"auto_tensorize: no instruction computes `{term}`:\n{reasons}{hint}")
    found.sort(key=lambda tiling: tiling.cost)
    best, *others = (Candidate(T, x.cost / found[0].cost, term, x) for x in found)
    slower: dict[str, str] = {}
    for other in (x for x in others if x.instruction is not best.instruction):
        reason = f"it fits, at an estimated {other.cost:.1f} times the cost"
        slower.setdefault(other.instruction.name, reason)
    return replace(best.apply(s), rejected=slower | rejected, candidates=tuple(others))


def _tile_shape(tile: Any) -> tuple[int, int] | None:
    if tile is None:
        return None
    if not isinstance(tile, tuple | list) or len(tile) != 2:
        raise ArgumentTypeError(f"tile must be a pair (rows, vectors), not {tile!r}")
    return check_integer("tile's rows", tile[0], 1, 32), check_integer(
        "tile's vectors", tile[1], 1, 16
    )


def _formula(stage: Stage) -> tuple[ComputeOp, Expr]:
    """Return the operation, and what it adds up or else gives each element."""
    op = stage.op
    problem = None
    if not isinstance(op, ComputeOp) or len(op.body) != 1 or op.body[0].dtype.lanes > 1:
        raise ScheduleError(f"auto_tensorize: {op.name} must be a te.compute of one scalar value")
    (value,) = op.body if stage.inlined else inlined_formulas(stage.schedule)[stage]
    if not op.axis:
        problem = "has no axis for the lanes to run along"
    elif stage.is_reshaped or stage.inlined:
        problem = "is already scheduled: start from a new te.create_schedule"
    elif isinstance(value, Reduce):
        (total,), (new,), (result,) = value.combiner.lhs, value.combiner.rhs, value.combiner.result
        if result is not tir.Add(total, new) and result is not tir.Add(new, total):
            problem = f"is a {value.combiner.name}, and only a sum can be matched"
        value = value.source[0]
    if problem:
        raise ScheduleError(f"auto_tensorize: {op.name} {problem}")
    return op, value


def _schedule(s: Schedule, T: Tensor, tiling: Tiling) -> tuple[Axis, ...]:
    """Reshape the loops, and return those around a tile."""
    stage = s[T]
    height, width = result_shape(tiling.pattern)
    for tensor, dtype in tiling.widened.items():
        wide = s._widen(tensor, dtype, T)
        s[wide].vectorize(s[wide].fuse(*wide.op.axis))
    if packing := tiling.packing:
        packed = packing.tensor(tiling.vectors * width)
        s._read_instead(T, packing.load, packing.read(packed))
        packing.schedule(s[packed], width)
    totals = s.cache_write(T, "local") if tiling.reduce_axis is not None else None
    tiled = {tiling.lane_axis, tiling.row_axis}
    panel, column = stage.split(tiling.lane_axis, tiling.vectors * width)
    tile_axes = []
    inner = [column]
    if tiling.row_axis is not None:
        tile, row = stage.split(tiling.row_axis, tiling.rows * height)
        tile_axes = [tile]
        inner = [row, column]
        if height == 1 or (totals is not None and height <= 2):
            stage.unroll(row)
    # What differs from lane to lane is the most to load, so it stays in the cache for longest.
    others = [axis for axis in stage.op.axis if axis not in tiled]
    outer = [axis for axis in others if axis in tiling.across_lanes]
    outer += [panel, *(axis for axis in others if axis not in tiling.across_lanes), *tile_axes]
    stage.reorder(*outer, *inner)
    if totals is None:
        stage.tensorize(column if height == 1 else inner[0], tiling.pattern.instruction)
    else:
        stage.vectorize(column)
        s[totals].compute_at(stage, outer[-1])
        _schedule_totals(s[totals], dict(zip(stage.op.axis, totals.op.axis, strict=True)), tiling)
    return tuple(outer)


def _schedule_totals(stage: Stage, own: dict[Axis, Axis], tiling: Tiling) -> None:
    assert tiling.reduce_axis is not None
    height, width = result_shape(tiling.pattern)
    vector, lane = stage.split(own[tiling.lane_axis], width)
    step, k = stage.split(tiling.reduce_axis, tiling.pattern.depth)
    unrolled = [vector]
    call = [lane, k]
    if tiling.row_axis is not None:
        row = own[tiling.row_axis]
        if height > 1:
            row, own_row = stage.split(row, height)
            call.insert(0, own_row)
        unrolled.insert(0, row)
    inner = [step, *unrolled, *call]
    stage.reorder(*(x for x in stage.leaf_axes if x not in set(inner)), *inner)
    extent = tiling.reduce_axis.extent
    longest = _LONGEST_UNROLLED_REDUCTION * tiling.pattern.depth
    if isinstance(extent, tir.IntImm) and extent.value <= longest:
        stage.unroll(step)
    for axis in unrolled:
        stage.unroll(axis)
    stage.tensorize(call[0], tiling.pattern.instruction)
