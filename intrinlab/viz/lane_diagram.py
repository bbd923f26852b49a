"""Draws an instruction: its operands above, its result below, and what feeds one lane."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import isa, tir
from intrinlab.errors import check_integer, check_type
from intrinlab.viz import svg
from intrinlab.viz.display import Drawing
from intrinlab.viz.lane_flow import LaneFlow, Sources
from intrinlab.viz.lane_matrices import draw_matrices, factors
from intrinlab.viz.svg import Box

MOST_LANES = 16
_ROW_HEIGHT, _ARROWS_HEIGHT, _GUTTER = 56, 30, 14  # pixels
_COLUMNS = 104
_ACCENT = "#c2570c"
_SHARED = "#d8dde3"  # for a lane that feeds several outputs
_BOLD_LINE = f'fill="none" stroke="{_ACCENT}" stroke-width="1.6"'
_THIN_LINE = 'fill="none" stroke="#aab2bb"'
_DASHED = ' stroke-dasharray="4 3"'
_SMALL = {"bool": [0, 1], "uint": [*range(1, 16)], "int": [-4, -3, -2, *range(1, 10)]}


@dataclass(frozen=True, repr=False)
class LaneDiagram(Drawing):
    result_boxes: list[Box]


def lanes(instruction: isa.Instruction, *arrays: Any, lane: int | None = None) -> Drawing:
    """Draw which input lanes of `instruction` feed which output lane, and work out `lane`.

    `arrays` are one 1-D array for each operand and an integer for an immediate, or none at all
    for example values. The drawing prints as text, and `.svg` is its image. Of a matrix instruction
    it shows the three matrices, and the lane that holds each element.

    >>> viz.lanes(isa.lookup("pmaddwd_128"), range(8), [10] * 8, lane=1)
    pmaddwd_128(a: int16x8, b: int16x8) -> int32x4
    ...
              = 2 * 10 + 3 * 10
              = 50
    """
    return draw_lanes(*run_once(instruction, arrays, lane))


def run_once(instruction: Any, arrays: Sequence[Any], lane: int | None) -> tuple[LaneFlow, int]:
    """Check the arguments of `lanes`, fill in those left out, and run the instruction."""
    if instruction is None:
        raise il.ArgumentTypeError(
            "instruction is None, which isa.lookup returns for a name that it does not know. "
            'Names end in their width, as in "vpdpbusd_128", and isa.instructions() lists them'
        )
    check_type("instruction", instruction, isa.Instruction, "an instruction, as from isa.lookup")
    last = instruction.result_dtype.lanes - 1
    lane = min(1, last) if lane is None else check_integer("lane", lane, 0, last)
    if not arrays:
        return _example(instruction), lane
    return LaneFlow(instruction, _checked(instruction, arrays)), lane


def draw_lanes(flow: LaneFlow, lane: int) -> LaneDiagram:
    instruction = flow.instruction
    about = textwrap.wrap(instruction.doc.partition("\n\n")[0].replace("`", ""), _COLUMNS)
    about += [f"{var.name} = {value} ({value:#b})" for var, value in flow.immediates.items()]
    if factors(instruction):
        return LaneDiagram(*draw_matrices(flow, lane, about))

    name = f"result[{lane}]" if len(flow.result) > 1 else "result"
    numbers = [flow.with_numbers(lane, look_up) for look_up in (False, True)]
    steps = [repr(flow.formula(lane)), *numbers, svg.format_value(flow.result[lane])]
    working = []
    for number, step in enumerate(dict.fromkeys(steps)):
        start = f"{name} = " if number == 0 else "= ".rjust(len(name) + 3)
        working += textwrap.wrap(
            step, _COLUMNS, initial_indent=start, subsequent_indent=" " * len(start), max_lines=4
        )

    named = [*((var.name, x) for var, x in flow.values.items()), ("result", flow.result)]
    listed = [f"{label}: {' '.join(map(svg.format_value, x))}" for label, x in named]
    text = "\n".join([repr(instruction), *about, *listed, *working])
    return LaneDiagram(text, *_draw(flow, lane, about, working))


def _example(instruction: isa.Instruction) -> LaneFlow:
    """Small numbers, so that the reader can check the arithmetic, unless the result is dull."""
    flows = []
    for kind in ("small", "positive", "large"):
        flows.append(LaneFlow(instruction, _checked(instruction, _operands(instruction, kind))))
        if np.mean(abs(flows[-1].result) > 1) >= 0.5:
            return flows[-1]
    return flows[0]


def _operands(instruction: isa.Instruction, kind: str) -> list[Any]:
    random = np.random.default_rng(0)
    operands: list[Any] = []
    for position, dtype in enumerate(instruction.operand_dtypes):
        if immediate := instruction.immediates.get(position):
            operands.append(immediate.low + (immediate.high - immediate.low + 1) * 3 // 8)
            continue
        if kind == "small" or dtype.kind == "bool":
            values = random.choice(_SMALL.get(dtype.kind, _SMALL["int"]), dtype.lanes)
        else:
            values = np.resize(1 + random.permutation(7), dtype.lanes)
        values = values / (2 if dtype.is_float else 1)
        if kind == "large" and dtype.kind in ("int", "uint"):
            values *= (dtype.limits[1] + 1) // 8
        operands.append(values.astype(dtype.numpy))
    return operands


def _checked(instruction: isa.Instruction, arrays: Any) -> list[Any]:
    if len(arrays) != len(instruction.operands):
        raise il.ArgumentTypeError(
            f"{instruction!r} takes {len(instruction.operands)} operands, not {len(arrays)}"
        )
    arguments = list(arrays)
    for position, operand in enumerate(instruction.operands):
        if position not in instruction.immediates:
            array = il.as_array(operand.name, arrays[position], operand.dtype.numpy)
            if array.ndim > 1 or array.size != operand.dtype.lanes:
                raise il.ArgumentValueError(
                    f"{operand.name} must be one {operand.dtype}, but has shape {array.shape}"
                )
            arguments[position] = array if array.size > 1 else array.reshape(())
    return arguments


@dataclass
class _Row:
    """The lanes of one vector that are on show, and where."""

    name: str
    dtype: tir.DType
    values: np.ndarray
    shown: list[int]
    left: float
    y: float

    @property
    def width(self) -> float:
        if self.dtype.lanes == 1:
            return max(84, svg.box_width(self.values))
        return svg.LANES_WIDTH / len(self.shown)

    def centre(self, lane: int) -> int:
        return round(self.left + (self.shown.index(lane) + 0.5) * self.width)

    def draw(
        self, sheet: svg.Sheet, fills: dict[int, str], chosen: list[int], is_result: bool = False
    ) -> None:
        part = [f"{len(self.shown)} shown"] if len(self.shown) < self.dtype.lanes else []
        sheet.row_label(self.y, self.name, self.dtype, *part)
        for lane in self.shown:
            fill = svg.CHOSEN if lane in chosen else fills.get(lane, svg.BLANK)
            outline = f'stroke="{_ACCENT}"' if lane in chosen else ""
            x = self.centre(lane) - self.width / 2
            sheet.lane(x, self.y, self.width, lane, self.values[lane], fill, outline, is_result)


def _room(values: np.ndarray) -> int:
    return min(MOST_LANES, 2 ** int(math.log2(svg.LANES_WIDTH / svg.box_width(values))))


def _window(flow: LaneFlow, lane: int) -> list[int]:
    """The output lanes around `lane`: as many as leave room for their share of every operand."""
    parts = max(math.ceil(len(x) / _room(x)) for x in [*flow.values.values(), flow.result])
    count = max(1, len(flow.result) // parts)
    return list(range(len(flow.result)))[lane // count * count :][:count]


def _shown(flow: LaneFlow, operand: tir.Var, sources: dict[int, Sources], lane: int) -> list[int]:
    """What the chosen lane reads comes first, then what its neighbours read, then the nearest."""
    values = flow.values[operand]
    read = [i for out in [lane, *sources] for var, i in sources[out] if var is operand]
    share = max(1, len(values) * len(sources) // len(flow.result))
    start = min(sources) * len(values) // len(flow.result)
    count = min(_room(values), max(share, len(set(read))))
    wanted = dict.fromkeys([*read, *range(start, len(values)), *range(start)])
    return sorted(list(wanted)[:count])


def _draw(flow: LaneFlow, lane: int, about: list[str], working: list[str]) -> tuple[str, list[Box]]:
    sheet = svg.Sheet()
    sources = {out: flow.sources(out) for out in _window(flow, lane)}
    data = {var for each in sources.values() for (var, _), steers in each.items() if not steers}
    left = 24 + _GUTTER + max([9, *(len(var.name) for var in flow.values)]) * svg.CHARACTER_WIDTH
    y = sheet.heading(flow.instruction.name, about) + 16
    rows = {}
    # Indices and conditions go on top, so that the data lies next to the result.
    for operand in sorted(flow.values, key=lambda var: var in data):
        shown = _shown(flow, operand, sources, lane)
        rows[operand] = _Row(operand.name, operand.dtype, flow.values[operand], shown, left, y)
        y += _ROW_HEIGHT
    y += _ARROWS_HEIGHT
    result = _Row("result", flow.instruction.result_dtype, flow.result, list(sources), left, y)

    tints = {out: svg.TINTS[out % len(svg.TINTS)] for out in sources}
    for operand, row in rows.items():
        reads = {
            out: {
                i: steers for (var, i), steers in each.items() if var is operand and i in row.shown
            }
            for out, each in sources.items()
        }
        if row is list(rows.values())[-1]:
            _draw_curves(sheet, row, result, reads, lane)
        elif reads[lane]:
            _draw_detour(sheet, row, result, reads[lane], lane)
        fills: dict[int, str] = {}
        for out, read in reads.items():
            fills |= {index: _SHARED if index in fills else tints[out] for index in read}
        row.draw(sheet, fills, list(reads[lane]))
    if sources[lane]:
        sheet.path(f"M{result.centre(lane)} {y}l-4 -8h8z", f'fill="{_ACCENT}"')
    result.draw(sheet, tints, [lane], is_result=True)

    bottom = sheet.lines(y + 62, working)
    boxes = [
        Box(out, result.centre(out) - result.width / 2, result.y, result.width) for out in sources
    ]
    return sheet.finish(left + svg.LANES_WIDTH + _GUTTER + 10, bottom), boxes


def _bold_line(read: dict[int, bool]) -> str:
    """Dashed if the lanes only steer."""
    return _BOLD_LINE + _DASHED if all(read.values()) else _BOLD_LINE


def _draw_curves(
    sheet: svg.Sheet, row: _Row, result: _Row, reads: dict[int, dict[int, bool]], lane: int
) -> None:
    """The row next to the result has room for every lane's lines."""
    top, bottom = row.y + svg.BOX_HEIGHT, result.y
    middle = (top + bottom) // 2

    def curves(out: int, end: float) -> str:
        x = result.centre(out)
        starts = map(row.centre, reads[out])
        return "".join(
            f"M{start} {top}C{start} {middle} {x} {middle} {x} {end}" for start in starts
        )

    sheet.path("".join(curves(out, bottom) for out in reads if out != lane), _THIN_LINE)
    sheet.path(curves(lane, bottom - 7), _bold_line(reads[lane]))


def _draw_detour(
    sheet: svg.Sheet, row: _Row, result: _Row, read: dict[int, bool], lane: int
) -> None:
    """Lines from a higher row go round the nearer side, so that they cross no numbers."""
    end = result.centre(lane)
    top = row.y + svg.BOX_HEIGHT
    goes_left = end <= row.left + svg.LANES_WIDTH / 2
    side = round(row.left - _GUTTER / 2 if goes_left else row.left + svg.LANES_WIDTH + _GUTTER / 2)
    starts = [row.centre(index) for index in read]
    stubs = "".join(f"M{start} {top}v9" for start in starts)
    farthest = max(starts) if goes_left else min(starts)
    route = f"M{farthest} {top + 9}H{side}V{result.y - 14}H{end}v7"
    sheet.path(stubs + route, _bold_line(read))
