"""A stage that lays weights out so that an instruction's operand is a single load.

B[k, n]  ->  B_packed[n // 64, k // 4, n % 64][k % 4]
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from intrinlab import tir
from intrinlab.isa.index_maps import Pattern
from intrinlab.te.reduction import Axis
from intrinlab.te.stage import Stage
from intrinlab.te.tensor import ComputeOp, Tensor, compute
from intrinlab.tir import Expr, Var
from intrinlab.tir.operators import shuffle
from intrinlab.tir.rewrite import find, replace_variables

_STEPS_IN_A_BLOCK = 16  # so that the lines being written stay in the cache
_ZERO = tir.const(0, "int64")


@dataclass(frozen=True, eq=False)
class Packing:
    """Of the tensor that `load` reads: `group` terms of the sum lie together, for each lane."""

    load: tir.Load
    lane_axis: Axis
    reduce_axis: Axis
    group: int

    @property
    def _others(self) -> list[Any]:
        return [x for x in self.load.indices if x not in {self.lane_axis, self.reduce_axis}]

    @property
    def is_vectorized(self) -> bool:
        """Whether the lanes run along the weights' rows."""
        return self.load.indices[-1] is self.lane_axis

    def buffer(self, width: int) -> tir.Buffer:
        """The shape of the packed copy, in panels of `width` lanes."""
        panels = (self.lane_axis.extent + (width - 1)) // width
        steps = (self.reduce_axis.extent + (self.group - 1)) // self.group
        shape = (panels, *(axis.extent for axis in self._others), steps, width)
        dtype = self.load.dtype.with_lanes(self.group)
        return tir.decl_buffer(shape, dtype, f"{self.load.buffer.name}_packed")

    def tensor(self, width: int) -> Tensor:
        """The packed copy itself. Zeros fill its last panel and group."""
        lanes, terms = self.lane_axis, self.reduce_axis

        def element(panel: Var, *rest: Var) -> Expr:
            *outer, step, lane = rest
            place: dict[Var, Expr] = dict(zip(self._others, outer, strict=True))
            place[lanes] = panel * width + lane
            group = []
            for term in range(self.group):
                place[terms] = step * self.group + term
                is_inside = tir.all(place[lanes] < lanes.extent, place[terms] < terms.extent)
                group.append(tir.if_then_else(is_inside, replace_variables(self.load, place), 0))
            return shuffle(group, list(range(self.group)))

        buffer = self.buffer(width)
        return compute(buffer.shape, element, buffer.name)

    def read(self, packed: tir.Buffer) -> tir.Load:
        """What takes the place of `load`."""
        lane, term, width = self.lane_axis, self.reduce_axis, packed.shape[-1]
        indices = [lane // width, *self._others, term // self.group, lane % width]
        return tir.Load(packed, (*indices, term % self.group) if self.group > 1 else tuple(indices))

    def schedule(self, stage: Stage, lanes: int) -> None:
        """Read the weights along their rows."""
        panel, *others, step, lane = stage.op.axis
        if self.is_vectorized:
            stage.reorder(*others, step, panel, lane)
            stage.vectorize(stage.split(lane, lanes)[1])
        else:
            block, step = stage.split(step, _STEPS_IN_A_BLOCK)
            stage.reorder(panel, *others, block, lane, step)


def packing_for(
    op: ComputeOp, pattern: Pattern, parts: dict[Var, Expr], lane_axis: Axis, reduce_axis: Axis
) -> Packing | None:
    """How to pack the first tensor, if any, that is read whole with an axis for each index."""
    axes = {*op.axis, *op.reduce_axis}
    own_loads = set(find(op.body[0], tir.Load))
    for operand, part in parts.items():
        for load in (x for x in find(part, tir.Load) if x in own_loads):
            used = set(load.indices)
            if not {lane_axis, reduce_axis} <= used <= axes or len(used) < len(load.indices):
                continue
            sizes = zip(load.indices, load.buffer.array_shape, strict=True)
            is_whole = all(x.dom[0] is _ZERO and x.extent is size for x, size in sizes)
            group = pattern.group_of(operand)
            if is_whole and group and isinstance(load.buffer, Tensor) and load.predicate is None:
                return Packing(load, lane_axis, reduce_axis, group)
    return None
