"""Draws a matrix instruction: its three matrices, and the lane that holds each element."""

from __future__ import annotations

import textwrap
from typing import Any, NamedTuple

import numpy as np

from intrinlab import isa, tir
from intrinlab.viz import svg
from intrinlab.viz.lane_flow import LaneFlow

_COLUMNS = 104
_MOST_VALUES = 16  # with more elements along a side, there is room only for the lanes
_LISTED = 64  # lanes of a vector, in the text
_GAP = 34  # pixels
_FIRST_TINT, _LAST_TINT = np.array([238, 246, 255]), np.array([140, 186, 238])


class Matrix(NamedTuple):
    """`lanes[row, column]` holds that element. `step` elements along the sum share a cell."""

    name: str
    values: np.ndarray
    lanes: np.ndarray
    step: tuple[int, int] = (1, 1)

    @property
    def cells(self) -> np.ndarray:
        """The first lane of each."""
        return self.lanes[:: self.step[0], :: self.step[1]]


def factors(instruction: isa.Instruction) -> tuple[tir.Var, tir.Var] | None:
    """The operand that changes only from row to row, and the one that does by columns, if any."""
    pattern = instruction.pattern
    if pattern is None or len(pattern.output_shape) != 2 or len(pattern.reads) != 2:
        return None
    i, j, k = pattern.axes
    by_rows = [x for x, read in pattern.reads.items() if read.variables == {i, k}]
    by_columns = [x for x, read in pattern.reads.items() if read.variables == {j, k}]
    return (by_rows[0], by_columns[0]) if len(by_rows) == len(by_columns) == 1 else None


def draw_matrices(flow: LaneFlow, lane: int, about: list[str]) -> tuple[str, str, list[svg.Box]]:
    """Return the text, the image, and where it shows the results in the row of `lane`."""
    instruction = flow.instruction
    pattern = instruction.pattern
    operands = factors(instruction)
    assert pattern is not None and operands is not None
    first, second = operands
    left = Matrix(first.name, flow.values[first], pattern.lanes_of(first))
    top = Matrix(second.name, flow.values[second], pattern.lanes_of(second).T)
    result = Matrix("result", flow.result, pattern.result_lanes)
    row, column = map(int, np.argwhere(result.lanes == lane)[0])

    is_small = max(*left.lanes.shape, *result.lanes.shape) <= _MOST_VALUES
    shows_values = is_small and instruction.threads == 1
    run = 1 if shows_values else _run_length(left, top, instruction.threads)
    left = left._replace(step=(1, run))
    top = top._replace(step=(run, 1))
    drawn = _Grids(instruction.threads, [left, top, result], shows_values)

    total = [] if pattern.accumulator is None else [flow.values[pattern.accumulator][lane]]
    start = "".join(f"{pattern.accumulator}[i, j] + " for _ in total)
    steps = [
        f"result[i, j] = {start}the sum over k of {pattern.term}",
        f"With i = {row} and j = {column}, which is {drawn.place(result, lane)}:",
        f"  {left.name}[{row}, :] = {_listed(left.values[left.lanes[row]])}",
        f"  {top.name}[{column}, :] = {_listed(top.values[top.lanes[:, column]])}",
        *(f"  {pattern.accumulator}[{row}, {column}] = {_listed([x])}" for x in total),
        f"  result[{row}, {column}] = {_listed([flow.result[lane]])}",
    ]
    working = [
        line for step in steps for line in textwrap.wrap(step, _COLUMNS, subsequent_indent="      ")
    ]
    sheet = svg.Sheet()
    y = sheet.heading(instruction.name, about + textwrap.wrap(drawn.legend(run), _COLUMNS)) + 24
    x = _GAP + 24 + max(drawn.size(left)[0], 140)  # past its title too
    below = y + drawn.size(top)[1] + _GAP
    drawn.draw(sheet, top, x, y, f"{top.name}[j, k], with k down", np.s_[:, column])
    drawn.draw(sheet, left, 24, below, f"{left.name}[i, k]", np.s_[row, :])
    drawn.draw(sheet, result, x, below, "result[i, j]", np.s_[row, column])
    width, height = drawn.size(result)
    bottom = sheet.lines(below + height + 26, working)
    boxes = [
        svg.Box(
            int(held), x + n * drawn.width, below + row * drawn.height, drawn.width, drawn.height
        )
        for n, held in enumerate(result.lanes[row])
    ]

    named = [*((var.name, values) for var, values in flow.values.items()), ("result", flow.result)]
    listed = [f"{name}: {_listed(values)}" for name, values in named]
    text = "\n".join([repr(instruction), *about, *listed, *working])
    return (
        text,
        sheet.finish(max(x + width + 12, _COLUMNS * svg.CHARACTER_WIDTH + 24), bottom),
        boxes,
    )


def _listed(values: np.ndarray | list[np.generic]) -> str:
    rest = [f"and {len(values) - _LISTED} more"] if len(values) > _LISTED else []
    return " ".join([*map(svg.format_value, values[:_LISTED]), *rest])


def _run_length(left: Matrix, top: Matrix, threads: int) -> int:
    """How many terms, up to 4, always lie side by side in both operands, and in one thread."""

    def holds(run: int, lanes: np.ndarray, count: int) -> bool:
        groups = lanes.reshape(-1, run)
        owners = groups // (count // threads)
        return bool((np.diff(groups) == 1).all() and not np.diff(owners).any())

    both = [(left.lanes, len(left.values)), (top.lanes.T, len(top.values))]
    runs = (run for run in (4, 2, 1) if left.lanes.shape[1] % run == 0)
    return next(run for run in runs if all(holds(run, *each) for each in both))


class _Grids:
    """Draws matrices in cells of one size, so that their rows and columns line up."""

    def __init__(self, threads: int, matrices: list[Matrix], shows_values: bool) -> None:
        self.threads = threads
        self.shows_values = shows_values
        longest = max(len(self._label(x, lane)) for x in matrices for lane in x.cells.flat)
        self.width = round(6 * longest + 5)
        self.height = 17
        if shows_values:
            self.width = round(max(36, *(svg.box_width(matrix.values) for matrix in matrices)))
            self.height = 30

    def legend(self, run: int) -> str:
        if self.shows_values:
            return "Each cell shows an element, under the number of the lane that holds it."
        holder = "thread (T) that holds it, and which of its values (v) that is"
        text = f"Each cell names the {holder if self.threads > 1 else 'lane that holds it'}."
        shared = f" A cell of an operand is {run} elements along k, from that one on."
        return text + shared if run > 1 else text

    def place(self, matrix: Matrix, lane: int) -> str:
        thread, value = divmod(lane, len(matrix.values) // self.threads)
        return f"value {value} of thread {thread}" if self.threads > 1 else f"lane {lane}"

    def _label(self, matrix: Matrix, lane: int) -> str:
        if self.threads == 1:
            return str(lane)
        thread, value = divmod(lane, len(matrix.values) // self.threads)
        return f"T{thread} v{value}"

    def size(self, matrix: Matrix) -> tuple[int, int]:
        rows, columns = matrix.cells.shape
        return columns * self.width, rows * self.height

    def draw(
        self, sheet: svg.Sheet, matrix: Matrix, left: int, top: int, title: str, chosen: Any
    ) -> None:
        """Later lanes are darker, so that the order in the register shows at a glance."""
        rows, columns = matrix.lanes.shape
        sheet.label(left, top - 7, f"{title}: {rows} × {columns}", 'font-weight="bold"')
        is_chosen = np.zeros(matrix.cells.shape, bool)
        is_chosen[chosen] = True
        with sheet.group('font-size="9.5"'):
            for (row, column), lane in np.ndenumerate(matrix.cells):
                x = left + column * self.width
                y = top + row * self.height
                tint = _FIRST_TINT + (_LAST_TINT - _FIRST_TINT) * lane // len(matrix.values)
                fill = svg.CHOSEN if is_chosen[row, column] else f"#{bytes(tint.tolist()).hex()}"
                sheet.path(f"M{x} {y}h{self.width - 1}v{self.height - 1}H{x}", f'fill="{fill}"')
                middle = x + self.width / 2
                sheet.text(middle, y + (10 if self.shows_values else 12), self._label(matrix, lane))
                if self.shows_values:
                    value = svg.format_value(matrix.values[lane])
                    sheet.text(middle, y + 24, value, 'font-size="12" font-weight="bold"')
