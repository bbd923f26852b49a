"""A lane diagram with controls: find an instruction, edit its lanes, and watch the result."""

from __future__ import annotations

import functools
import math
import re
from types import ModuleType
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import isa, tir
from intrinlab.support.views import View, join, note
from intrinlab.viz import svg
from intrinlab.viz.display import RED, as_view, message
from intrinlab.viz.lane_diagram import MOST_LANES, draw_lanes, run_once
from intrinlab.viz.lane_flow import LaneFlow
from intrinlab.viz.live import find_widgets, show_live
from intrinlab.viz.tables import ARCHITECTURE_NAMES

_FIRST = "pmaddubsw_128"
_FOUND = "found by the search"
_CHARACTERS_PER_LINE = 72
_MOST_LINES = 4
_HINT = "Edit the lanes: a shorter list repeats. Click a lane of the result to work it out."
_LABEL_STYLE = {"description_width": "110px"}
_WIDE = {"width": "auto", "max_width": "780px"}
# What surrounds the numbers when a list or an array is pasted.
_PUNCTUATION = re.compile(r"[\w.]+\(|dtype=\S+|[][(){},;]")


class _LeftOut:
    """Tells `explorer()` from `explorer(isa.lookup(name))` with a name that is not found."""

    def __repr__(self) -> str:
        return "None"


_LEFT_OUT: Any = _LeftOut()


def explorer(
    instruction: isa.Instruction | str = _LEFT_OUT, *arrays: Any, lane: int | None = None
) -> Explorer:
    """A lane diagram that follows your edits, and shows as a still one where widgets cannot run.

    It starts from what `lanes` draws for `instruction`, `arrays` and `lane`. Leave `instruction`
    out to start at pmaddubsw, or give a text to start from a search, as for `isa.search`. What is
    declared is then drawn, and for anything else it shows the declaration to fill in.

    >>> viz.explorer(isa.lookup("pmaddwd_128"), [3] * 8, [2] * 8)
    pmaddwd_128(a: int16x8, b: int16x8) -> int32x4
    ...
    result: 12 12 12 12
    ...
    """
    text = instruction if isinstance(instruction, str) else ""
    if instruction is _LEFT_OUT or isinstance(instruction, str):
        declared, advice = _search(text)
        if text and arrays and not declared:
            raise il.ArgumentValueError(f"there is nothing to run the arrays on. {advice.text}")
        instruction = declared[0] if declared else isa.lookup(_FIRST)  # type: ignore[assignment]
    return Explorer(*run_once(instruction, arrays, lane), keep_values=bool(arrays), text=text)


def _search(text: str) -> tuple[list[isa.Instruction], View]:
    """The declared instructions that match, best first, and what to say if they do not suffice."""
    if not text.strip():
        return [], View("", "")
    everything = isa.instructions()
    entries = isa.search(text)
    words = text.lower().split()
    named = [
        x for x in everything if all(word in f"{x.name} {x.mnemonic}".lower() for word in words)
    ]
    named.sort(key=lambda x: (x.name != text.strip(), x.mnemonic not in words))
    by_types: dict[Any, list[isa.Instruction]] = {}
    for each in everything:
        by_types.setdefault((each.arch, each.operand_dtypes, each.result_dtype), []).append(each)
    listed = [
        each
        for entry in entries
        for each in by_types.get((entry.arch, entry.operand_dtypes, entry.result_dtype), [])
        if _is_same(each, entry)
    ]
    # An exact name leads, whether it is C's or ours.
    leads = bool(entries) and entries[0].c_name.lower() in words
    found = list(dict.fromkeys(listed + named if leads else named + listed))
    if found and (not leads or _is_same(found[0], entries[0])):
        return found, View("", "")
    advice = [note("It has no meaning yet. Declare it, and it is drawn here.")] if entries else []
    return [], join([as_view(entries), *advice])


def _is_same(instruction: isa.Instruction, entry: isa.Entry) -> bool:
    if instruction.llvm_name and entry.llvm_name:
        return instruction.llvm_name == entry.llvm_name
    return (entry.mnemonic or "").removeprefix("v") == instruction.mnemonic.removeprefix("v")


class Explorer:
    """Shows in a notebook as widgets, and otherwise as the diagram of their latest values."""

    def __init__(self, flow: LaneFlow, lane: int, keep_values: bool, text: str) -> None:
        self._found, self._advice = _search(text)
        self._drawing = draw_lanes(flow, lane)
        self._panel = None
        # The reader's own lanes by the operand's name, which follow to the next instruction.
        self._typed = _texts(flow) if keep_values else {}
        self._is_loading = False
        if widgets := find_widgets():
            self._lay_out(widgets, flow.instruction, text)
            self._load(flow, lane, _texts(flow))

    def _lay_out(self, widgets: ModuleType, first: isa.Instruction, text: str) -> None:
        self._widgets = widgets
        self._groups: dict[str, list[isa.Instruction]] = {}
        by_name = {each.name: each for each in [*isa.instructions(), first]}
        for _, each in sorted(by_name.items()):
            self._groups.setdefault(_group_of(each), []).append(each)
        self._query = widgets.Text(
            text, description="search", placeholder="a C name, a mnemonic, or a part of one",
            continuous_update=False, style=_LABEL_STYLE, layout=_WIDE,
        )  # fmt: skip
        self._query.observe(self._look_up, "value")
        self._listing = widgets.HTML(self._advice.html)
        self._group = widgets.Dropdown(description="family", style=_LABEL_STYLE)
        self._menu = widgets.Dropdown(description="instruction", style=_LABEL_STYLE, layout=_WIDE)
        self._lane = widgets.IntSlider(description="work out lane", style=_LABEL_STYLE)
        self._boxes = widgets.VBox()
        self._message = widgets.HTML()
        self._result = widgets.HTML()
        self._group.observe(self._pick_group, "value")
        self._menu.observe(self._pick, "value")
        self._lane.observe(self._edit, "value")

        # An image reports no clicks, so clear buttons lie on its lanes, in the same cell of a grid.
        self._picture = widgets.HTML(layout={"grid_area": "1 / 1", "margin": "0"})
        self._buttons = [widgets.Button(tooltip="Work this lane out") for _ in range(MOST_LANES)]
        for position, button in enumerate(self._buttons):
            button.add_class("intrinlab-lane")
            button.style.button_color = "transparent"
            button.layout.grid_area = "1 / 1"
            button.on_click(functools.partial(self._click, position))
        layout = {"grid_template_columns": "max-content", "overflow": "auto"}
        stack = widgets.GridBox([self._picture, *self._buttons], layout=layout)
        choosing = [self._query, self._listing, self._group, self._menu]
        self._panel = widgets.VBox(
            [*choosing, self._boxes, self._lane, self._message, stack, self._result]
        )

    @property
    def _families(self) -> dict[str, list[isa.Instruction]]:
        found = {_FOUND: self._found} if self._found else {}
        return found | dict(sorted(self._groups.items()))

    def _look_up(self, change: Any) -> None:
        self._found, self._advice = _search(change.new)
        self._listing.value = self._advice.html
        self._switch_to(self._found[0] if self._found else self._flow.instruction)

    def _pick_group(self, change: Any) -> None:
        if not self._is_loading:
            group = self._families[change.new]
            alike = (each for each in group if each.mnemonic == self._flow.instruction.mnemonic)
            self._switch_to(next(alike, group[0]), change.new)

    def _pick(self, change: Any) -> None:
        if not self._is_loading:
            self._switch_to(change.new, self._group.value)

    def _switch_to(self, instruction: isa.Instruction, family: str | None = None) -> None:
        """An operand keeps the lanes typed for its name, or for the one whose place it takes."""
        flow, lane = run_once(instruction, (), None)
        texts = _texts(flow)
        before = [operand.name for operand in self._flow.values]
        for old, new in zip(reversed(before), reversed(flow.values), strict=False):
            if old in self._typed and old not in texts and new.name not in before:
                self._typed.setdefault(new.name, self._typed[old])
        misfits = []
        for operand in instruction.operands:
            if operand.name in self._typed:
                text = " ".join(_words(self._typed[operand.name])[: operand.dtype.lanes])
                try:
                    il.as_array(operand.name, _parse(operand, text), operand.dtype.numpy)
                    texts[operand.name] = text
                except il.Error as error:
                    misfits.append(f"{error}, so it shows an example.")
        if self._lane.value < len(flow.result):
            lane = self._lane.value
        self._load(flow, lane, texts, family)
        self._edit()
        self._message.value += "".join(note(text).html for text in misfits)

    def _load(
        self, flow: LaneFlow, lane: int, texts: dict[str, str], family: str | None = None
    ) -> None:
        self._is_loading = True
        instruction = flow.instruction
        family = family or (_FOUND if instruction in self._found else _group_of(instruction))
        self._group.options = list(self._families)
        self._group.value = family
        self._menu.options = [(_describe(each), each) for each in self._families[family]]
        self._menu.value = instruction
        old_boxes = self._boxes.children
        self._boxes.children = [self._box(var, texts[var.name]) for var in instruction.operands]
        for box in old_boxes:
            box.close()
        self._lane.max = len(flow.result) - 1
        self._lane.value = lane
        self._is_loading = False
        self._show(flow, lane)

    def _box(self, operand: tir.Var, text: str) -> Any:
        def edit(change: Any) -> None:
            self._typed[operand.name] = change.new
            self._edit()

        box = self._widgets.Textarea(
            text, description=f"{operand.name}: {operand.dtype}", style=_LABEL_STYLE,
            rows=min(math.ceil(len(text) / _CHARACTERS_PER_LINE), _MOST_LINES), layout=_WIDE,
        )  # fmt: skip
        box.observe(edit, "value")
        return box

    def _click(self, position: int, button: Any) -> None:
        self._lane.value = self._drawing.result_boxes[position].lane

    def _edit(self, change: Any = None) -> None:
        if self._is_loading:
            return
        instruction = self._flow.instruction
        try:
            boxes = zip(instruction.operands, self._boxes.children, strict=True)
            arrays = [_parse(operand, box.value) for operand, box in boxes]
            self._show(*run_once(instruction, arrays, self._lane.value))
        except il.Error as error:  # half-typed numbers are normal, so keep the last picture
            self._message.value = message(f"Not drawn: {error}", RED).html

    def _show(self, flow: LaneFlow, lane: int) -> None:
        self._flow = flow
        self._drawing = draw_lanes(flow, lane)
        self._message.value = _HINT
        self._picture.value = self._drawing.image("max-width:none;display:block")
        # The drawing leaves out some lanes of a wide result.
        self._result.value = note(f"result: {' '.join(map(svg.format_value, flow.result))}").html
        boxes = self._drawing.result_boxes
        for button, box in zip(self._buttons, boxes, strict=False):
            button.layout.margin = f"{box.y:.0f}px 0 0 {box.x:.0f}px"
            button.layout.width = f"{box.width:.0f}px"
            button.layout.height = f"{box.height:.0f}px"
        for position, button in enumerate(self._buttons):
            button.layout.display = None if position < len(boxes) else "none"

    def _still(self) -> View:
        return self._advice if self._advice.text else View(self._drawing.text, self._drawing.html)

    def __repr__(self) -> str:
        return self._still().text

    def _ipython_display_(self) -> None:
        hint = "Run the cell to edit the lanes, or search for another instruction."
        show_live(self._panel, self._still(), hint)


def _group_of(instruction: isa.Instruction) -> str:
    if not instruction.built_in:
        return "your own"
    bits = max(dtype.total_bits for dtype in instruction.operand_dtypes)
    bits = max(bits, instruction.result_dtype.total_bits)
    return f"{ARCHITECTURE_NAMES.get(instruction.arch, instruction.arch)}, {bits} bits"


def _describe(instruction: isa.Instruction) -> str:
    summary = instruction.doc.replace("`", "").partition("\n\n")[0]
    return f"{instruction.name}: {summary}" if summary else instruction.name


def _texts(flow: LaneFlow) -> dict[str, str]:
    """`str` keeps all of a float's digits, so that an edit to one lane changes no other."""
    values = flow.values | {var: np.array([x]) for var, x in flow.immediates.items()}
    return {
        var.name: " ".join(map(str if var.dtype.is_float else svg.format_value, lanes))
        for var, lanes in values.items()
    }


def _words(text: str) -> list[str]:
    return _PUNCTUATION.sub(" ", re.sub("[−–]", "-", text)).split()


def _parse(operand: tir.Var, text: str) -> Any:
    """The operand's lanes, or one number for a scalar."""
    words = _words(text)
    lanes = operand.dtype.lanes
    if not 0 < len(words) <= lanes:
        wanted = f"1 to {lanes} numbers" if lanes > 1 else "one number"
        raise il.ArgumentValueError(f"{operand.name} takes {wanted}, not {len(words)}")
    numbers = [_number(operand, word) for word in words]
    return (numbers * lanes)[:lanes] if lanes > 1 else numbers[0]


def _number(operand: tir.Var, word: str) -> int | float:
    if word in ("True", "False"):
        return int(word == "True")
    try:
        return float(word) if operand.dtype.is_float else int(word, 0)
    except ValueError:
        kind = "a number" if operand.dtype.is_float else "an integer such as 7, 0x1f or 0b101"
        raise il.ArgumentValueError(f"{operand.name} holds {word!r}, not {kind}") from None
