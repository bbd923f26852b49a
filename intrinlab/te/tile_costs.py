"""Estimates what each way of using an instruction costs, to choose axes and a register tile.

A cost counts vector operations for each term of the sum. It has only to rank the ways.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from intrinlab import tir
from intrinlab.arith.simplifier import Simplifier
from intrinlab.isa.index_maps import Pattern
from intrinlab.isa.matcher import MismatchError
from intrinlab.isa.operands import TILE_ROWS, Gather, Tile, tile_row, uses_tiles
from intrinlab.targets.target import Target
from intrinlab.te.packing import Packing, packing_for
from intrinlab.te.reduction import Axis
from intrinlab.te.tensor import ComputeOp, Tensor
from intrinlab.tir import Expr, Var
from intrinlab.tir.rewrite import find, replace_variables, rewrite, walk

_LOAD = 0.5  # loads have ports of their own
_STRIDED_VALUE = 7  # its address is taken out of a vector, and it is inserted lane by lane
_LEAST_STEP = 10  # a smaller step waits for the totals of the step before
_PARTIAL_TILE = 1.5  # how many times as much a partial tile costs
_PACKING_IN_VECTORS = 0.3  # for each element
_PACKING_BY_GROUPS = 2.5  # for each group
_TILE_PRODUCT = 32  # it takes 16 cycles, in each of which two vector operations could start
_UNKNOWN_EXTENT = 1200
_MOST_ROWS, _MOST_VECTORS = 8, 4


@dataclass(frozen=True, eq=False)
class Tiling:
    """The lanes run along `lane_axis`, and the tile is `rows` × `vectors` results.

    The result of a matrix instruction has rows of its own, which run along `row_axis`.
    """

    pattern: Pattern
    lane_axis: Axis
    reduce_axis: Axis | None
    row_axis: Axis | None
    rows: int
    vectors: int
    layouts: dict[str, Gather]  # by the name of the tensor
    widened: dict[Tensor, str]  # tensors to copy into these dtypes beforehand
    across_lanes: frozenset[Var]  # what the loads that differ from lane to lane depend on
    cost: float
    packing: Packing | None = None  # of a tensor, beforehand


def result_shape(pattern: Pattern) -> tuple[int, int]:
    """The rows and columns of one result."""
    return math.prod(pattern.output_shape[:-1]), pattern.output_shape[-1]


def tilings(
    op: ComputeOp, term: Expr, pattern: Pattern, target: Target, shape: tuple[int, int] | None
) -> list[Tiling]:
    """Return every choice of axes with every tile, or with the tile of this `shape`."""
    found: list[Tiling] = []
    rank = len(pattern.output_shape)
    failure = MismatchError(f"its result has {rank} axes, and each needs one of {op.name}'s")
    reduce_axes: list[Axis | None] = [*reversed(op.reduce_axis)]
    for lane_axis, reduce_axis in itertools.product(reversed(op.axis), reduce_axes or [None]):
        row_axes: list[Axis | None] = [axis for axis in reversed(op.axis) if axis is not lane_axis]
        for row_axis in row_axes or [None]:
            if rank > (1 if row_axis is None else 2):
                continue
            along = [row_axis, lane_axis, reduce_axis]
            try:
                parts = pattern.match(term, along[-rank - 1 :])
            except MismatchError as error:
                failure = error
                continue
            plain = list(_sized(op, pattern, parts, along, target, shape))
            found += [*plain, *_packed(op, parts, plain[0], target, shape)] if plain else []
    if not found:
        raise failure
    return found


def _packed(
    op: ComputeOp, parts: dict[Var, Expr], plain: Tiling, target: Target, shape: Any
) -> Iterator[Tiling]:
    """The tilings on the axes of `plain`, if a tensor that is slow to load is packed first."""
    pattern, lane_axis, reduce_axis = plain.pattern, plain.lane_axis, plain.reduce_axis
    if reduce_axis is None:
        return
    packing = packing_for(op, pattern, parts, lane_axis, reduce_axis)
    if packing is None or plain.layouts[packing.load.buffer.name] is Gather.PACKED:
        return
    name = packing.load.buffer.name
    uses = math.prod(_extent(axis) for axis in op.axis if axis not in packing.load.variables)
    each = _PACKING_IN_VECTORS if packing.is_vectorized else _PACKING_BY_GROUPS / packing.group
    packed = packing.buffer(result_shape(pattern)[1])
    reads = {packing.load: packing.read(packed)}
    parts = {operand: rewrite(part, before=reads.get) for operand, part in parts.items()}
    along = [plain.row_axis, lane_axis, reduce_axis]
    for tiling in _sized(op, pattern, parts, along, target, shape):
        layouts = {name if x == packed.name else x: how for x, how in tiling.layouts.items()}
        yield replace(tiling, layouts=layouts, cost=tiling.cost + each / uses, packing=packing)


def _sized(
    op: ComputeOp,
    pattern: Pattern,
    parts: dict[Var, Expr],
    along: list[Any],
    target: Target,
    shape: tuple[int, int] | None,
) -> Iterator[Tiling]:
    row_axis, lane_axis, reduce_axis = along
    height, width = result_shape(pattern)
    registers = target.vector_registers
    result = pattern.instruction.result_dtype
    total = op.outputs[0].dtype
    each = max(1, pattern.lanes * total.bits // target.vector_bits)  # registers for one result
    separate = pattern.accumulator is None and bool(op.reduce_axis)
    call = 1 + each * (separate + (total.bits > result.bits))
    if uses_tiles(pattern.instruction):
        registers = target.tile_registers
        each = 1
        call = _TILE_PRODUCT
    widened = _worth_widening(op, pattern, parts, lane_axis)
    work, layouts = _work(op, pattern, parts, along, widened)
    # Besides the totals and each vector's operand: the other, a product, and shuffles' masks.
    spare = 1 + separate + (2 if Gather.SPAN in layouts.values() else 0)
    if pattern.in_pairs:
        spare += 2  # the ones, and the mask that keeps an operand small
    across = frozenset().union(*(x.variables for x in layouts if lane_axis in x.variables))
    names = {load.buffer.name: layout for load, layout in layouts.items()}
    ragged = _raggedness(lane_axis, width) * _raggedness(reduce_axis, pattern.depth)
    ragged *= _raggedness(row_axis, height)
    terms = math.prod(_extent(axis) for axis in op.reduce_axis)
    scatter = 0 if lane_axis is op.axis[-1] else 2 / max(terms, 1)
    # Each axis of unknown length doubles the code, and a matrix's edge is gathered lane by lane.
    has_edges = any(axis is not None and not isinstance(axis.extent, tir.IntImm) for axis in along)
    most_calls = 6 if has_edges and height > 1 else math.inf
    if uses_tiles(pattern.instruction):  # the totals take half of the registers
        most_calls = registers // 2
    all_shapes = itertools.product(range(_MOST_ROWS, 0, -1), range(_MOST_VECTORS, 0, -1))
    for rows, vectors in [shape] if shape else all_shapes if op.reduce_axis else [(1, 1)]:
        fits = (rows * each + 1) * vectors + spare <= registers or rows == vectors == 1
        fills = (rows - 1) * height < _extent(row_axis) and (vectors - 1) * width < _extent(
            lane_axis
        )
        if not (shape or (fits and fills and rows * vectors <= most_calls)):
            continue
        rows = rows if row_axis is not None else 1
        step = call * rows * vectors + sum(
            cost * (rows if row_axis in used else 1) * (vectors if lane_axis in used else 1)
            for used, cost in work
        )
        cost = max(step, _LEAST_STEP) / (rows * vectors * pattern.lanes * pattern.depth)
        cost *= ragged * _waste(row_axis, rows * height) * _waste(lane_axis, vectors * width)
        axes = lane_axis, reduce_axis, row_axis
        yield Tiling(pattern, *axes, rows, vectors, names, widened, across, cost + scatter)


def _worth_widening(
    op: ComputeOp, pattern: Pattern, parts: dict[Var, Expr], lane_axis: Axis
) -> dict[Tensor, str]:
    """Values that all lanes share are slow to widen a few at a time, and every panel would."""
    is_product = isinstance(pattern.term, tir.Mul) and pattern.term.dtype == op.outputs[0].dtype
    has_panels = _extent(lane_axis) >= _MOST_VECTORS * pattern.lanes
    loads = find(op.body[0], tir.Load)
    casts = set(find(op.body[0], tir.Cast))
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
    along: list[Any],
    widened: dict[Tensor, str],
) -> tuple[list[tuple[frozenset[Var], float]], dict[tir.Load, Gather]]:
    """The operations that make the operands of one call, with the variables that each uses."""
    row_axis, lane_axis, k_axis = along
    known = [*op.axis, *op.reduce_axis, *(v for x in op.input_tensors for v in x.size.variables)]
    height, width = result_shape(pattern)
    work = []
    layouts = {}
    for operand, part in parts.items():
        is_column = height > 1 and lane_axis not in part.variables
        axis, lanes = (row_axis, height) if is_column else (lane_axis, width)
        tile = Tile.of(lanes, pattern.depth, Simplifier(known))
        row = tile_row(pattern, operand, Var("row"), Simplifier(known))
        tile, output, term = row or (tile, tile.i, tile.k)
        times = 1 if row is None else TILE_ROWS
        turn: dict[Var, Expr] = {axis: axis * lanes + output}
        if k_axis is not None:
            turn[k_axis] = k_axis * pattern.depth + term
        costs = {
            Gather.BROADCAST: _LOAD, Gather.PACKED: _LOAD, Gather.SPAN: 3,
            Gather.INTERLEAVED: 1.5 * tile.depth, Gather.WORDS: tile.lanes,
            Gather.GATHERED: tile.lanes * tile.depth,
        }  # fmt: skip
        for node in walk(part):
            if isinstance(node, tir.Load):
                load = tile.scope.simplify(replace_variables(node, turn))
                assert isinstance(load, tir.Load)
                layouts[node] = layout = tile.layout(load)
                cost = costs[layout]
                if layout is Gather.BROADCAST and not tile.is_adjacent(load):
                    cost += _STRIDED_VALUE * pattern.depth
                if node.dtype.bits < operand.dtype.bits and node.buffer not in widened:
                    cost += 2 if layout is Gather.BROADCAST else 1
                work.append((node.variables, cost * times))
            elif node.reads_memory:
                work.append((node.variables, 0 if isinstance(node, tir.Cast) else times))
    return work, layouts


def _extent(axis: Axis | None) -> int:
    if axis is None:
        return 1
    return max(int(axis.extent), 1) if isinstance(axis.extent, tir.IntImm) else _UNKNOWN_EXTENT


def _raggedness(axis: Axis | None, size: int) -> float:
    """The end of an axis takes a whole call, with masks."""
    extent = _extent(axis)
    return (extent // size + (_PARTIAL_TILE if extent % size else 0)) * size / extent


def _waste(axis: Axis | None, size: int) -> float:
    """A last, smaller register tile is less efficient than the others."""
    extent = _extent(axis)
    return 1 + (extent % size) / extent / 2 if isinstance(axis, Axis) else 1
