"""A lane diagram with controls: pick an instruction, edit its lanes, and watch the result."""

from __future__ import annotations

import math
from html import escape
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import isa, tir
from intrinlab.extras import require
from intrinlab.support.views import note
from intrinlab.viz.display import RED, tinted
from intrinlab.viz.lane_diagram import draw_lanes, run_once
from intrinlab.viz.lane_flow import LaneFlow
from intrinlab.viz.svg import format_value

_FIRST, _LANES_PER_LINE = "pmaddubsw_128", 32
_HINT = "Edit the lanes. A shorter list repeats, so one number fills them all."


def explorer(
    instruction: isa.Instruction | None = None, *arrays: Any, lane: int | None = None
) -> Explorer:
    """A lane diagram that follows your edits. It starts from what `lanes` would draw.

    Where widgets cannot run, as on a web page, it shows as that drawing.
    """
    first = isa.lookup(_FIRST) if instruction is None else instruction
    return Explorer(*run_once(first, arrays, lane))


class Explorer:
    """Shows in a notebook as widgets, and otherwise as the diagram of their latest values."""

    def __init__(self, flow: LaneFlow, lane: int) -> None:
        self._widgets = widgets = require("ipywidgets", "lab")
        self._style = {"description_width": "130px"}
        choices = {each.name: each for each in [*isa.instructions(), flow.instruction]}
        self._menu = widgets.Dropdown(
            options=sorted(choices.items()), value=flow.instruction, description="instruction",
            style=self._style,
        )  # fmt: skip
        self._lane = widgets.IntSlider(description="work out lane", style=self._style)
        self._boxes = widgets.VBox()
        self._message, self._picture = widgets.HTML(), widgets.HTML()
        top = widgets.HBox([self._menu, self._lane], layout={"flex_flow": "row wrap"})
        self._panel = widgets.VBox([top, self._boxes, self._message, self._picture])
        self._load(flow, lane)
        self._menu.observe(self._pick, "value")

    def _pick(self, change: Any) -> None:
        self._lane.unobserve(self._edit, "value")  # or moving it would draw the old operands
        self._load(*run_once(self._menu.value, (), None))

    def _load(self, flow: LaneFlow, lane: int) -> None:
        values = flow.values | {var: np.array([x]) for var, x in flow.immediates.items()}
        old = self._boxes.children
        self._boxes.children = [self._box(var, values[var]) for var in flow.instruction.operands]
        for box in old:
            box.close()
        self._lane.max, self._lane.value = len(flow.result) - 1, lane
        self._lane.observe(self._edit, "value")
        self._show(flow, lane)

    def _box(self, operand: tir.Var, values: np.ndarray) -> Any:
        # `str` keeps all of a float's digits, so that an edit to one lane changes no other.
        words = map(str if operand.dtype.is_float else format_value, values)
        box = self._widgets.Textarea(
            " ".join(words), description=f"{operand.name}: {operand.dtype}", style=self._style,
            rows=math.ceil(len(values) / _LANES_PER_LINE),
            layout={"width": "auto", "max_width": "780px"},
        )  # fmt: skip
        box.observe(self._edit, "value")
        return box

    def _edit(self, change: Any) -> None:
        instruction, lane = self._menu.value, self._lane.value
        try:
            arrays = [
                _parse(operand, box.value)
                for operand, box in zip(instruction.operands, self._boxes.children, strict=True)
            ]
            self._show(*run_once(instruction, arrays, lane))
        except il.Error as error:  # half-typed numbers are normal, so keep the last picture
            self._message.value = tinted(escape(f"Not drawn: {error}"), RED)

    def _show(self, flow: LaneFlow, lane: int) -> None:
        self._drawing = draw_lanes(flow, lane)
        # The drawing leaves out some lanes of a wide result.
        result = note(f"result: {' '.join(map(format_value, flow.result))}").html
        self._message.value, self._picture.value = _HINT, self._drawing.html + result

    def __repr__(self) -> str:
        return repr(self._drawing)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return self._panel._repr_mimebundle_() | self._drawing._repr_mimebundle_()


def _parse(operand: tir.Var, text: str) -> Any:
    """The operand's lanes, or one number for a scalar, from numbers between spaces or commas."""
    words, lanes = text.replace(",", " ").split(), operand.dtype.lanes
    if not 0 < len(words) <= lanes:
        wanted = f"1 to {lanes} numbers" if lanes > 1 else "one number"
        raise il.ArgumentValueError(f"{operand.name} takes {wanted}, not {len(words)}")
    numbers = [_number(operand, word) for word in words]
    return (numbers * lanes)[:lanes] if lanes > 1 else numbers[0]


def _number(operand: tir.Var, word: str) -> int | float:
    try:
        return float(word) if operand.dtype.is_float else int(word, 0)
    except ValueError:
        kind = "a number" if operand.dtype.is_float else "an integer such as 7, 0x1f or 0b101"
        raise il.ArgumentValueError(f"{operand.name} holds {word!r}, not {kind}") from None
