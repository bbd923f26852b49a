"""Picks an instruction for a computation from the tables, and reshapes its loops to use it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from intrinlab import isa, tir
from intrinlab.errors import (
    ArgumentTypeError,
    ArgumentValueError,
    ScheduleError,
    check_integer,
    check_type,
)
from intrinlab.isa.pattern import MismatchError, pattern_of
from intrinlab.limits import deep_recursion
from intrinlab.target import Target
from intrinlab.te.inlining import inlined_formulas
from intrinlab.te.reduction import Axis, Reduce
from intrinlab.te.schedule import Schedule
from intrinlab.te.stage import Stage
from intrinlab.te.tensor import ComputeOp, Tensor
from intrinlab.te.tile_costs import Way, ways
from intrinlab.tir import Expr

_LONGEST_UNROLLED_REDUCTION = 2


@dataclass(frozen=True, eq=False, repr=False)
class TensorizeReport:
    """What `auto_tensorize` chose, and by name why it did not choose each other instruction.

    `lane_axis`, `reduce_axis` and `row_axis` name the axes that the lanes, a lane's terms and the
    tile's rows run along. `tile` is the rows and vectors that stay in registers. `outer_axes` are
    the loops around a tile, outermost first, which can still be fused or made parallel.
    """

    instruction: isa.Instruction
    lane_axis: str
    reduce_axis: str | None
    row_axis: str | None
    tile: tuple[int, int]
    layouts: dict[str, str]  # how each tensor's values get into a register
    outer_axes: tuple[Axis, ...]
    rejected: dict[str, str]

    def __repr__(self) -> str:
        lanes, (rows, vectors) = self.instruction.result_dtype.lanes, self.tile
        lines = [f"Chose {self.instruction.name}, with its {lanes} lanes along {self.lane_axis}"]
        lines[0] += f" and its sums along {self.reduce_axis}." if self.reduce_axis else "."
        along = f" along {self.row_axis}" if self.row_axis else ""
        height, width = f"{rows} row{'s' * (rows > 1)}", f"{vectors} vector{'s' * (vectors > 1)}"
        lines.append(f"    register tile: {height}{along} × {width}")
        lines += [f"    {name}: {layout}" for name, layout in self.layouts.items()]
        return "\n".join([*lines, *["Not chosen:"] * bool(self.rejected), *_list(self.rejected)])


def _list(rejected: dict[str, str]) -> list[str]:
    """One line for each reason."""
    names: dict[str, list[str]] = {}
    for name, reason in rejected.items():
        names.setdefault(reason, []).append(name)
    return [
        f"    {', '.join(group[:4])}{f' and {len(group) - 4} more' * (len(group) > 4)}: {reason}"
        for reason, group in names.items()
    ]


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

    Every declared instruction that is exact is a candidate, or else just `instructions`, which is
    also how to ask for one that saturates. `tile` fixes the rows and vectors of the register
    tile. If nothing fits, the error gives every reason and the schedule is left as it was.
    """
    check_type("s", s, Schedule, "a schedule")
    check_type("T", T, Tensor, "a tensor")
    check_type("instructions", instructions, list | tuple | None, "a list of instructions")
    if instructions is not None and not instructions:
        raise ArgumentValueError("instructions is empty: leave it out to try them all")
    for each in instructions or ():
        check_type("each of instructions", each, isa.Instruction, "an instruction")
    target, stage, shape = Target(target), s[T], _tile_shape(tile)
    op, term = _formula(stage)
    best, rejected = {}, {}
    for instruction in sorted(
        instructions or isa.instructions(), key=lambda x: not target.supports(x)
    ):
        try:
            if not target.supports(instruction):
                raise MismatchError(f"the target {target} lacks it")
            pattern = pattern_of(instruction, bool(op.reduce_axis))
            parts = pattern.match(term)
            if pattern.saturates and instructions is None:
                raise MismatchError("it saturates, and was not asked for in instructions=")
            best[instruction] = min(ways(op, pattern, parts, target, shape), key=_cost)
        except MismatchError as error:
            rejected[instruction.name] = error.difference
    if not best:
        reasons = "\n".join(_list(rejected))
        read = [x.name for x in op.input_tensors if x.op.reduce_axis]
        hint = f"\nDid you mean the sum {read[0]}, which it reads?" if read else ""
        raise ScheduleError(f"auto_tensorize: no instruction computes `{term}`:\n{reasons}{hint}")
    way, *others = sorted(best.values(), key=_cost)
    slower = {
        other.pattern.instruction.name: (
            f"it fits, at an estimated {other.cost / way.cost:.1f} times the cost"
        )
        for other in others
    }
    axes = way.lane_axis, way.reduce_axis, way.row_axis
    lanes, sums, rows = (None if axis is None else axis.name for axis in axes)
    layouts = {name: layout.value for name, layout in way.layouts.items()}
    for tensor, dtype in way.widened.items():
        layouts[tensor.name] += f", from a copy in {dtype}"
    return TensorizeReport(
        way.pattern.instruction, str(lanes), sums, rows, (way.rows, way.vectors),
        layouts,
        _schedule(s, T, way), slower | rejected,
    )  # fmt: skip


def _cost(way: Way) -> float:
    return way.cost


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
    op, problem = stage.op, None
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


def _schedule(s: Schedule, T: Tensor, way: Way) -> tuple[Axis, ...]:
    """Reshape the loops, and return those around a tile."""
    stage, lanes = s[T], way.pattern.lanes
    for tensor, dtype in way.widened.items():
        wide = s._widen(tensor, dtype, T)
        s[wide].vectorize(s[wide].fuse(*wide.op.axis))
    totals = s.cache_write(T, "local") if way.reduce_axis is not None else None
    tiled = {way.lane_axis, way.row_axis}
    panel, column = stage.split(way.lane_axis, way.vectors * lanes)
    tile_axes, inner = [], [column]
    if way.row_axis is not None:
        tile, row = stage.split(way.row_axis, way.rows)
        tile_axes, inner = [tile], [row, column]
        stage.unroll(row)
    # What differs from lane to lane is the most to load, so it stays in the cache for longest.
    others = [axis for axis in stage.op.axis if axis not in tiled]
    outer = [axis for axis in others if axis in way.across_lanes]
    outer += [panel, *(axis for axis in others if axis not in way.across_lanes), *tile_axes]
    stage.reorder(*outer, *inner)
    if totals is None:
        stage.tensorize(column, way.pattern.instruction)
    else:
        stage.vectorize(column)
        s[totals].compute_at(stage, outer[-1])
        _schedule_totals(s[totals], dict(zip(stage.op.axis, totals.op.axis, strict=True)), way)
    return tuple(outer)


def _schedule_totals(stage: Stage, own: dict[Axis, Axis], way: Way) -> None:
    assert way.reduce_axis is not None
    vector, lane = stage.split(own[way.lane_axis], way.pattern.lanes)
    step, k = stage.split(way.reduce_axis, way.pattern.depth)
    unrolled = [*([] if way.row_axis is None else [own[way.row_axis]]), vector]
    inner = {*unrolled, lane, step, k}
    stage.reorder(*(x for x in stage.leaf_axes if x not in inner), step, *unrolled, lane, k)
    extent = way.reduce_axis.extent
    is_short = isinstance(extent, tir.IntImm) and (
        extent.value <= _LONGEST_UNROLLED_REDUCTION * way.pattern.depth
    )
    for axis in [step] * is_short + unrolled:
        stage.unroll(axis)
    stage.tensorize(lane, way.pattern.instruction)
