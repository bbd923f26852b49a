"""Estimates what each way of using an instruction costs, to choose axes and a register tile.

A cost counts vector operations for each term of the sum. It has only to rank the ways.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from intrinlab import tir
from intrinlab.arith.simplifier import Simplifier
from intrinlab.isa.operands import Layout, Tile
from intrinlab.isa.pattern import Pattern
from intrinlab.target import Target
from intrinlab.te.reduction import Axis
from intrinlab.te.tensor import ComputeOp, Tensor
from intrinlab.tir import Expr, Var
from intrinlab.tir.rewrite import find, replace_variables

_LOAD = 0.5  # loads have ports of their own
_STRIDED_VALUE = 7  # its address is taken out of a vector, and it is inserted lane by lane
_LEAST_STEP = 10  # a smaller step waits for the totals of the step before
_PARTIAL_TILE = 1.5  # how many times as much a partial tile costs
_UNKNOWN_EXTENT = 1200
_MOST_ROWS, _MOST_VECTORS = 8, 4


@dataclass(frozen=True, eq=False)
class Way:
    """The lanes run along `lane_axis`, and the tile is `rows` × `vectors` results."""

    pattern: Pattern
    lane_axis: Axis
    reduce_axis: Axis | None
    row_axis: Axis | None
    rows: int
    vectors: int
    layouts: dict[str, Layout]  # by the name of the tensor
    widened: dict[Tensor, str]  # tensors to copy into these dtypes beforehand
    across_lanes: frozenset[Var]  # what the loads that differ from lane to lane depend on
    cost: float


def ways(
    op: ComputeOp,
    pattern: Pattern,
    parts: dict[Var, Expr],
    target: Target,
    shape: tuple[int, int] | None,
) -> Iterator[Way]:
    """Yield every choice of axes with every tile, or with the tile of this `shape`."""
    registers = 32 if target.arch == "aarch64" or target.vector_bits == 512 else 16
    result, total = pattern.instruction.result_dtype, op.outputs[0].dtype
    each = max(1, result.lanes * total.bits // target.vector_bits)  # registers for one result
    separate = pattern.accumulator is None and bool(op.reduce_axis)
    call = 1 + each * (separate + (total.bits > result.bits))
    all_shapes = itertools.product(range(_MOST_ROWS, 0, -1), range(_MOST_VECTORS, 0, -1))
    shapes = [shape] if shape else list(all_shapes) if op.reduce_axis else [(1, 1)]
    terms = math.prod(_extent(axis) for axis in op.reduce_axis)
    reduce_axes: list[Axis | None] = [*reversed(op.reduce_axis)]
    for lane_axis, reduce_axis in itertools.product(reversed(op.axis), reduce_axes or [None]):
        widened = _worth_widening(op, pattern, parts, lane_axis)
        work, layouts = _work(op, pattern, parts, lane_axis, reduce_axis, widened)
        # Besides the totals and each vector's operand: the other, a product, and shuffles' masks.
        spare = 1 + separate + 2 * (Layout.SPAN in layouts.values())
        across = frozenset().union(*(x.variables for x in layouts if lane_axis in x.variables))
        names = {load.buffer.name: layout for load, layout in layouts.items()}
        ragged = _raggedness(lane_axis, pattern.lanes) * _raggedness(reduce_axis, pattern.depth)
        scatter = 0 if lane_axis is op.axis[-1] else 2 / max(terms, 1)
        row_axes: list[Axis | None] = [axis for axis in reversed(op.axis) if axis is not lane_axis]
        for row_axis, (rows, vectors) in itertools.product(row_axes or [None], shapes):
            fits = (rows * each + 1) * vectors + spare <= registers or rows == vectors == 1
            if not (shape or (fits and _fills(row_axis, rows, lane_axis, vectors, pattern.lanes))):
                continue
            rows = rows if row_axis is not None else 1
            step = call * rows * vectors + sum(
                cost * (rows if row_axis in used else 1) * (vectors if lane_axis in used else 1)
                for used, cost in work
            )
            cost = max(step, _LEAST_STEP) / (rows * vectors * pattern.lanes * pattern.depth)
            cost *= ragged * _waste(row_axis, rows) * _waste(lane_axis, vectors * pattern.lanes)
            axes = lane_axis, reduce_axis, row_axis
            yield Way(pattern, *axes, rows, vectors, names, widened, across, cost + scatter)


def _worth_widening(
    op: ComputeOp, pattern: Pattern, parts: dict[Var, Expr], lane_axis: Axis
) -> dict[Tensor, str]:
    """Values that all lanes share are slow to widen a few at a time, and every panel would."""
    is_product = isinstance(pattern.term, tir.Mul) and pattern.term.dtype == op.outputs[0].dtype
    has_panels = _extent(lane_axis) >= _MOST_VECTORS * pattern.lanes
    loads, casts = find(op.body[0], tir.Load), set(find(op.body[0], tir.Cast))
    return {
        part.buffer: operand.dtype.scalar
        for operand, part in parts.items()
        if is_product and has_panels and isinstance(part, tir.Load)
        and part.dtype.bits < operand.dtype.bits and lane_axis not in part.variables
        and isinstance(part.buffer, Tensor) and part.buffer.shape
        and [x for x in loads if x.buffer is part.buffer] == [part]
        and part.astype(pattern.term.dtype) in casts
    }  # fmt: skip


def _work(
    op: ComputeOp,
    pattern: Pattern,
    parts: dict[Var, Expr],
    lane_axis: Axis,
    k_axis: Axis | None,
    widened: dict[Tensor, str],
) -> tuple[list[tuple[frozenset[Var], float]], dict[tir.Load, Layout]]:
    """The operations that make the operands of one call, with the variables that each uses."""
    known = [*op.axis, *op.reduce_axis, *(v for x in op.input_tensors for v in x.size.variables)]
    tile = Tile.of(pattern.lanes, pattern.depth, Simplifier(known))
    turn: dict[Var, Expr] = {lane_axis: lane_axis * pattern.lanes + tile.i}
    turn |= {} if k_axis is None else {k_axis: k_axis * pattern.depth + tile.k}
    costs = {
        Layout.BROADCAST: _LOAD, Layout.PACKED: _LOAD, Layout.SPAN: 3,
        Layout.INTERLEAVED: 1.5 * pattern.depth, Layout.WORDS: pattern.lanes,
        Layout.GATHERED: pattern.lanes * pattern.depth,
    }  # fmt: skip
    work, layouts = [], {}

    @functools.cache
    def visit(node: Expr, bits: int) -> None:
        if isinstance(node, tir.Load):
            load = tile.scope.simplify(replace_variables(node, turn))
            assert isinstance(load, tir.Load)
            layouts[node] = layout = tile.layout(load)
            strided = layout is Layout.BROADCAST and not tile.is_adjacent(load)
            converts = node.dtype.bits < bits and node.buffer not in widened
            cost = (
                costs[layout]
                + _STRIDED_VALUE * pattern.depth * strided
                + converts * (1 + (layout is Layout.BROADCAST))
            )
            work.append((node.variables, cost))
        elif node.reads_memory:
            work.append((node.variables, 0 if isinstance(node, tir.Cast) else 1))
            for child in node.children:
                visit(child, bits)  # type: ignore[arg-type]

    for operand, part in parts.items():
        visit(part, operand.dtype.bits)
    return work, layouts


def _extent(axis: Axis | None) -> int:
    if axis is None:
        return 1
    return max(int(axis.extent), 1) if isinstance(axis.extent, tir.IntImm) else _UNKNOWN_EXTENT


def _fills(row_axis: Axis | None, rows: int, lane_axis: Axis, vectors: int, lanes: int) -> bool:
    return rows <= _extent(row_axis) and (vectors - 1) * lanes < _extent(lane_axis)


def _raggedness(axis: Axis | None, size: int) -> float:
    """The end of an axis takes a whole call, with masks."""
    extent = _extent(axis)
    return (extent // size + _PARTIAL_TILE * bool(extent % size)) * size / extent


def _waste(axis: Axis | None, size: int) -> float:
    """A last, smaller register tile is less efficient than the others."""
    extent = _extent(axis)
    return 1 + (extent % size) / extent / 2 if isinstance(axis, Axis) else 1
