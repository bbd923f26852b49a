"""Builds an instruction's operand from memory in any layout.

Lane `depth * i + k` of the operand holds a formula's value in turn `i` of the output loop and turn
`k` of the reduction. How far a load moves for each of the two decides how it is gathered.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace

from intrinlab import tir
from intrinlab.arith.linear import linear_form
from intrinlab.arith.simplifier import Simplifier
from intrinlab.isa.declaration import Instruction
from intrinlab.isa.index_maps import Pattern
from intrinlab.tir import Expr, IntImm, Var
from intrinlab.tir.op import Op
from intrinlab.tir.operators import broadcast, ramp, shuffle
from intrinlab.tir.rewrite import map_children, rebuild, replace_variables
from intrinlab.tir.widen import Widener

TILE_ROWS, TILE_ROW_BYTES = 16, 64  # of one of AMX's registers
_LONGEST_SPAN = 4  # times the operand's length


def fills_a_tile(dtype: tir.DType) -> bool:
    return dtype.total_bits == 8 * TILE_ROWS * TILE_ROW_BYTES


def uses_tiles(op: Op) -> bool:
    return isinstance(op, Instruction) and op.arch == "x86" and fills_a_tile(op.result_dtype)


class Gather(enum.Enum):
    BROADCAST = "a few values, broadcast"
    PACKED = "one load"
    INTERLEAVED = "a load for each term, interleaved"
    SPAN = "a span, shuffled"
    WORDS = "a short load for each lane"
    GATHERED = "gathered"


@dataclass(frozen=True, eq=False)
class Tile:
    """`scope` knows that `i` runs over `lanes` and `k` over `depth`, both from zero."""

    i: Var
    k: Var
    lanes: int
    depth: int
    scope: Simplifier

    @staticmethod
    def of(lanes: int, depth: int, scope: Simplifier) -> Tile:
        i = Var("i")
        k = Var("k")
        zero = tir.const(0, "int64")
        scope = scope.in_loop(i, zero, zero + lanes).in_loop(k, zero, zero + depth)
        return Tile(i, k, lanes, depth, scope)

    def layout(self, load: tir.Load) -> Gather:
        if self.i not in load.variables:
            return Gather.BROADCAST
        if (form := self._form(load)) is None:
            return Gather.GATHERED
        across, along = (int(step) if isinstance(step, IntImm) else -1 for step in form[:2])
        along = 1 if self.depth == 1 else along
        if (across, along) == (self.depth, 1):
            return Gather.PACKED
        if across == 1:
            return Gather.INTERLEAVED
        span = across * (self.lanes - 1) + along * (self.depth - 1) + 1
        if across > 0 and along >= 0 and span <= _LONGEST_SPAN * self.lanes * self.depth:
            return Gather.SPAN
        return Gather.WORDS if along == 1 and self.depth > 1 else Gather.GATHERED

    def is_adjacent(self, load: tir.Load) -> bool:
        """Whether the values that one lane takes follow each other in memory."""
        form = self._form(load)
        return self.depth == 1 or (form is not None and form[1] is _index(1))

    def operand(self, value: Expr, dtype: tir.DType) -> Expr:
        value = self.scope.simplify(value)
        if self.i in value.variables or (
            isinstance(value, tir.Load) and value.dtype == dtype.scalar
        ):
            return self._vector(value).astype(dtype)
        # What all lanes share is worked out once, before it is repeated.
        return self._spread([replace(self, lanes=1)._vector(value).astype(dtype.scalar)])

    def _form(self, load: tir.Load) -> list[Expr] | None:
        offset = self.scope.simplify(load.offset)
        return linear_form(offset, [self.i, self.k], self.scope) if load.predicate is None else None

    def _is_padded(self, load: tir.Load) -> bool:
        """Whether it is packed, and in bounds even in a partial tile, so that a mask will do."""
        places = zip(load.indices, load.extents, strict=True)
        return self.layout(load) is Gather.PACKED and all(
            self.scope.can_prove((index >= 0) & (index < extent)) for index, extent in places
        )

    def _vector(self, value: Expr) -> Expr:
        moving = {self.i, self.k}
        if value.variables.isdisjoint(moving):
            return broadcast(value, self.lanes * self.depth)
        match value:
            case tir.Load():
                return self._load(value)
            case tir.Cast(dtype, source):
                return self._vector(source).astype(dtype)
            case tir.Binary() | tir.Not() | tir.Select():
                return map_children(value, self._vector)
            case tir.Call(dtype, op, args) if op.elementwise:
                wide = dtype.with_lanes(self.lanes * self.depth)
                return tir.Call(wide, op, tuple(map(self._vector, args)))
            case tir.Conditional(test, yes, no) if test.variables.isdisjoint(moving):
                return tir.if_then_else(test, self._vector(yes), self._vector(no))
            case tir.Conditional(test, tir.Load() as load, IntImm(_, 0)) if self._is_padded(load):
                return rebuild(self._load(load), predicate=self._interleaved(test))
        return self._interleaved(value)

    def _interleaved(self, value: Expr) -> Expr:
        """Vectorize over the lanes for each k, which works for any formula and keeps its guards."""
        turns = (replace_variables(value, {self.k: _index(k)}) for k in range(self.depth))
        rows = [Widener(self.i, _index(0), self.lanes).full(turn) for turn in turns]
        return shuffle(rows, [k * self.lanes + i for i, k in self._places()])

    def _places(self) -> list[tuple[int, int]]:
        return [(i, k) for i in range(self.lanes) for k in range(self.depth)]

    def _load(self, load: tir.Load) -> Expr:
        layout = self.layout(load)
        form = self._form(load)
        if form is None or layout in (Gather.INTERLEAVED, Gather.GATHERED):
            return self._interleaved(load)
        across, along, first = form

        def row(start: Expr, count: int, step: Expr | int = 1) -> Expr:
            return tir.Load(load.buffer, (ramp(start, _index(0) + step, count),), flat=True)

        if layout is Gather.PACKED:
            return row(first, self.lanes * self.depth)
        if layout is Gather.SPAN:  # two loads that overlap, so that neither passes an end
            places = [i * int(across) + k * int(along) for i, k in self._places()]
            span = places[-1] + 1
            count = 1 << span.bit_length() - 1
            halves = [row(first, count), row(first + (span - count), count)]
            return shuffle(halves, [p if p < count else p + 2 * count - span for p in places])
        count = 1 if layout is Gather.BROADCAST else self.lanes
        return self._spread([row(first + across * i, self.depth, along) for i in range(count)])

    def _spread(self, groups: list[Expr]) -> Expr:
        """Join the terms of each lane, or repeat those that all lanes share."""
        dtype = groups[0].dtype
        if dtype.kind == "bool" or (bits := dtype.total_bits) not in (16, 32, 64):
            return shuffle(groups, [(i % len(groups)) * self.depth + k for i, k in self._places()])
        # As one integer, a few bytes are loaded and placed by one instruction.
        words = [tir.reinterpret(f"int{bits}", group) for group in groups]
        return tir.reinterpret(
            dtype.with_lanes(self.lanes * self.depth),
            shuffle(words, [i % len(words) for i in range(self.lanes)]),
        )


def tile_row(
    pattern: Pattern, operand: Var, row: Var, scope: Simplifier
) -> tuple[Tile, Expr, Expr] | None:
    """For an operand that fills a tile register: one row, and the output and term in its lanes."""
    group = pattern.group_of(operand) if fills_a_tile(operand.dtype) else None
    outputs, depth = pattern.lanes_of(operand).shape
    scope = scope.in_loop(row, _index(0), _index(TILE_ROWS))
    if outputs == TILE_ROWS and group == depth:  # the terms of one output
        tile = Tile.of(depth, 1, scope)
        return tile, row, tile.i
    if group is not None and depth == TILE_ROWS * group:  # a few terms of every output
        tile = Tile.of(outputs, group, scope)
        return tile, tile.i, row * group + tile.k
    return None


def _index(number: int) -> Expr:
    return tir.const(number, "int64")
