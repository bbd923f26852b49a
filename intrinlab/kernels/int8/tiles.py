"""Chooses the instructions and the register tile of an 8-bit product from the declarations.

Any instruction will do whose lanes each add up products of their own bytes or words, or that
multiplies matrices of them. So one that a user declares is chosen as soon as it makes more products
an instruction than the others.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import isa, te
from intrinlab.kernels.common.windows import SLACK
from intrinlab.kernels.microkernels.dot import data_and_weights, factors

_NARROW_PANEL, _WIDE_PANEL = 16, 64


class WeightsForm(NamedTuple):
    """All that a choice may know of weights. `rows` and `columns` are their shape as a matrix."""

    rows: int
    columns: int
    shape: tuple[int, ...]
    dtype: str
    pairs_fit: bool  # whether two neighbouring products always fit in 16 bits
    has_zero_points: bool = False

    @property
    def largest(self) -> int:
        """The most that a weight, less its zero point, can be in size."""
        return 255 if self.has_zero_points or self.dtype == "uint8" else 128


class RegisterTile(NamedTuple):
    """`rows` × `columns` totals stay in registers, and each step takes `depth` values of k.

    One result covers `lanes` columns. A matrix instruction's covers `height` rows too, and it may
    take several `steps` at once.
    """

    instructions: tuple[isa.Instruction, ...]  # as `dot_from` takes them, or none for plain vectors
    data_dtype: str
    weight_dtype: str
    depth: int = 1
    saturates: bool = False
    lanes: int = _NARROW_PANEL
    rows: int = 4
    columns: int = _NARROW_PANEL
    height: int = 1
    steps: int = 1

    @property
    def rate(self) -> float:
        """Products for each instruction, or 0 for plain vectors, whose instructions are unknown."""
        products = self.height * self.lanes * self.steps * self.depth
        return products / _cost(self.instructions) if self.instructions else 0


def choose_tile(
    target: il.Target, a_dtype: str, weights: WeightsForm, saturating: bool, lanewise: bool = False
) -> RegisterTile:
    """Return the fastest tile that is exact for these weights, or else the saturating one.

    With `lanewise`, each of at most 16 lanes has data of its own, as a depthwise filter needs.
    """
    for tile in _fastest_first(target, a_dtype, weights.dtype):
        if lanewise and (tile.lanes > _NARROW_PANEL or tile.height > 1):
            continue
        if tile.saturates == saturating or (tile.saturates and weights.pairs_fit):
            is_narrow = weights.columns <= _NARROW_PANEL
            return tile._replace(columns=max(tile.lanes, _NARROW_PANEL)) if is_narrow else tile
    raise il.ArgumentValueError(
        f"saturating=True needs pmaddubsw, which the target {target} lacks: "
        'use an x86 target such as "x86-avx2"'
    )


@il.cached
def _fastest_first(target: il.Target, a_dtype: str, weight_dtype: str) -> list[RegisterTile]:
    products = [x for x in isa.instructions() if _adds_products(x, target)]
    usable = [x for x in products if _is_lanewise(x)]
    sequences = [(x,) for x in usable] + [(x, y) for x in usable for y in usable if _feeds(x, y)]
    tiles = [_tile(instructions, weight_dtype, target) for instructions in sequences]
    tiles += [_matrix_tile(x, weight_dtype, target) for x in products]

    def merit(tile: RegisterTile) -> tuple[Any, ...]:
        """A tie goes to what converts least, and then to a user's instruction."""
        return tile.rate, tile.depth, tile.data_dtype == a_dtype, not tile.instructions[0].built_in

    plain = RegisterTile((), "int16", weight_dtype)
    return [*sorted(filter(None, tiles), key=merit, reverse=True), plain]


def _cost(instructions: tuple[Any, ...]) -> int:
    """Unless the last instruction adds to the totals, that takes one more."""
    return len(instructions) + (1 if instructions[-1].pattern.accumulator is None else 0)


def _adds_products(instruction: isa.Instruction, target: il.Target) -> bool:
    """Whether the target has it, and each lane adds up values or products of them."""
    values = [te.var(x.name, x.dtype.scalar).astype("int32") for x in factors(instruction)]
    # One of no architecture is only a formula, which no CPU would run quickly.
    is_real = values and instruction.arch and instruction.result_dtype.is_integer
    is_real = is_real and target.supports(instruction)
    if not is_real or (pattern := instruction.pattern) is None:
        return False
    try:
        pattern.match(math.prod(values[1:], start=values[0]))
    except il.CompileError:
        return False
    # `pairs_fit` speaks only of two products of unlike bytes, held within 16 bits.
    dtypes = {x.dtype.scalar for x in instruction.operands} | {instruction.result_dtype.scalar}
    return not pattern.saturates or (pattern.depth, dtypes) == (2, {"uint8", "int8", "int16"})


def _is_lanewise(instruction: Any) -> bool:
    """Whether each lane has its own part of every operand."""
    reads = instruction.pattern.lane_indices.items()
    return all(np.array_equal(lanes.ravel(), range(x.dtype.lanes)) for x, lanes in reads)


def _feeds(multiply: Any, add: isa.Instruction) -> bool:
    """Whether `add` can widen what `multiply` gives: beside totals, or against ones."""
    takes_them = all(x.dtype == multiply.result_dtype for x in factors(add))
    return takes_them and len(add.operands) == 2 and multiply.pattern.accumulator is None


def _tile(instructions: Any, weight_dtype: str, target: il.Target) -> RegisterTile | None:
    """Return None unless the instructions take these weights to 32-bit totals."""
    totals = instructions[-1].result_dtype
    operands = data_and_weights(instructions[0], weight_dtype)
    if not operands or totals.bits != 32 or _WIDE_PANEL % totals.lanes:
        return None
    data = operands[0].dtype
    depth = data.lanes // totals.lanes
    if data.scalar not in ("uint8", "int8", "int16") or depth > SLACK:
        return None
    bits = min(totals.total_bits, target.vector_bits)
    columns = max(totals.lanes, _WIDE_PANEL if bits == 512 else _NARROW_PANEL)
    vectors = 32 * columns // bits
    # Besides the totals there is a row of weights, the data, and any products on their way.
    free = target.vector_registers - vectors - 1
    if _cost(instructions) > 1:
        free -= 4 if target.arch == "aarch64" else 2
    step = depth, instructions[0].pattern.saturates, totals.lanes
    rows = max(1, free // vectors)
    return RegisterTile(instructions, data.scalar, weight_dtype, *step, rows, columns)


def _matrix_tile(instruction: Any, weight_dtype: str, target: il.Target) -> RegisterTile | None:
    """Return None unless it multiplies rows of data by columns of these weights, in 32 bits."""
    pattern = instruction.pattern
    if len(pattern.output_shape) != 2 or len(pattern.reads) != 2 or pattern.accumulator is None:
        return None
    down, across, _ = pattern.axes
    data, weights = sorted(pattern.reads, key=lambda x: across in pattern.reads[x].variables)
    height, width = pattern.output_shape
    depth = pattern.group_of(weights)
    fits = instruction.result_dtype.bits == 32 and weights.dtype.scalar == weight_dtype
    fits = fits and down not in pattern.reads[weights].variables and data.dtype.bits == 8
    if not fits or depth is None or depth > SLACK or _NARROW_PANEL % width:
        return None
    if instruction.result_dtype.total_bits > target.vector_bits:  # 2 × 2 totals, and 2 + 2 operands
        rows, columns = 2 * height, 2 * width
    else:  # besides the totals, there is a row of weights and the data
        vectors = _NARROW_PANEL // width
        rows = max(1, (target.vector_registers - vectors - 1) // vectors) * height
        columns = _NARROW_PANEL
    return RegisterTile(
        (instruction,), data.dtype.scalar, weight_dtype, depth, lanes=width, rows=rows,
        columns=columns, height=height, steps=pattern.depth // depth,
    )  # fmt: skip
