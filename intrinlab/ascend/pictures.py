"""Pictures of records, of the unified buffer and of merges. Each also prints as text."""

from __future__ import annotations

from collections import Counter

import numpy as np

import intrinlab as il
from intrinlab.ascend.core import Core
from intrinlab.ascend.memory import Allocation, Tensor
from intrinlab.ascend.merge_tree import Run, find_runs
from intrinlab.ascend.records import LAYOUTS, PROPOSAL_FIELDS, RecordLayout
from intrinlab.ascend.trace import Trace
from intrinlab.ascend.unit import Call
from intrinlab.errors import check_integer, check_type
from intrinlab.support.views import table
from intrinlab.viz import svg
from intrinlab.viz.display import Drawing

_LEFT, _MARGIN, _LEVEL_HEIGHT = 140, 12, 62
_WIDTH = _LEFT + svg.LANES_WIDTH + 2 * _MARGIN
_BOLD, _SMALL = 'font-weight="bold"', f'font-size="10" fill="{svg.FAINT}"'
_SCORE, _INDEX, _OTHER, _SUSPENDED = *svg.TINTS[:3], "#ffe2b8"
_MOST_RECORDS, _MOST_TENSORS, _MOST_BOXES = 64, 64, 128


def draw_layouts() -> Drawing:
    """Draw the four kinds of record, to the scale of their bytes.

    >>> print(ascend.draw_layouts())
    packed float16, 8 bytes: score 0-1, reserved 2-3, index 4-7...
    """
    sheet = svg.Sheet()
    lines = []
    scale = svg.LANES_WIDTH / 32
    for row, layout in enumerate(LAYOUTS.values()):
        y = 24 + 52 * row
        fields = _fields(layout)
        _heading(sheet, y, layout.family, f"{layout.dtype}, {layout.nbytes} bytes")
        for name, span in fields:
            x, width = _LEFT + span.start * scale, len(span) * scale
            sheet.box(x, y, width, _tint(name))
            sheet.text(x + width / 2, y + 17, name.replace("reserved", "—"), 'font-size="11"')
            sheet.text(x, y - 4, str(span.start), _SMALL)
        sheet.text(_LEFT + layout.nbytes * scale, y - 4, str(layout.nbytes), _SMALL)
        listed = ", ".join(f"{name} {span[0]}-{span[-1]}" for name, span in fields)
        lines.append(f"{layout.family} {layout.dtype}, {layout.nbytes} bytes: {listed}")
    note = "— is reserved. Sort keeps a proposal's index in label, and for float16 its low half"
    sheet.label(_MARGIN, 230, f"{note} in y1.", _SMALL)
    return Drawing("\n".join(lines), sheet.finish(_WIDTH, 242))


def draw_records(core: Core, tensor: Tensor, count: int = 8) -> Drawing:
    """Draw the first `count` records of `tensor` on `core`. An unwritten field shows as ?.

    >>> core = ascend.Core()
    >>> print(ascend.draw_records(core, core.copy_in([0.5, 0], "float32", name="x")))
    x: packed float32 records
    record  score  index
    0         0.5      0
    """
    check_type("core", core, Core, "an ascend.Core")
    call = Call(core, "draw_records")
    layout = call.layout("tensor", tensor)
    call.tensor("tensor", tensor, layout.width, alignment=layout.nbytes)  # starts on a whole record
    count = min(check_integer("count", count, 1, _MOST_RECORDS), len(tensor) // layout.width)
    columns = {name: list(span) for name, span in _fields(layout) if name != "reserved"}
    if layout.family == "proposal":  # what Extract would make of the fields that Sort uses
        used = [PROPOSAL_FIELDS[field] for field in layout.index_fields]
        columns["as an index"] = [byte for name in used for byte in columns[name]]
    sheet = svg.Sheet()
    rows = []
    width = 100
    caption = f"{_short(tensor.name)}: {layout.family} {layout.dtype} records"
    sheet.label(_MARGIN, 20, caption, _BOLD)
    for column, name in enumerate(columns):
        sheet.text(44 + (column + 0.5) * width, 40, name, _SMALL)
    for number in range(count):
        data, written = tensor.view("uint8")[number * layout.nbytes :]._planes()
        y = 46 + 28 * number
        row = {"record": str(number)}
        sheet.text(26, y + 17, str(number), _SMALL)
        for column, (name, places) in enumerate(columns.items()):
            (value,) = data[places].view("uint32" if _tint(name) == _INDEX else layout.dtype)
            row[name] = svg.format_value(value) if written[places].all() else "?"
            sheet.box(44 + column * width, y, width, svg.BLANK if row[name] == "?" else _tint(name))
            sheet.text(44 + (column + 0.5) * width, y + 17, row[name])
        rows.append(row)
    needed = max(44 + len(columns) * width, len(caption) * svg.CHARACTER_WIDTH + _MARGIN)
    image = sheet.finish(needed + _MARGIN, 56 + 28 * count)
    return Drawing(table(caption, rows, numeric=True).text, image)


def draw_buffer(core: Core) -> Drawing:
    """Draw where each tensor lies in the buffer of `core`, and which of its bytes are written.

    >>> print(ascend.draw_buffer(ascend.Core()))
    arch 2201 (Ascend 910B): 0 of 196,608 bytes in use
    """
    check_type("core", core, Core, "an ascend.Core")
    buffer = core._buffer
    sheet = svg.Sheet()
    rows = []
    caption = f"{core.chip}: {buffer.usage} in use"
    if len(buffer.allocations) > _MOST_TENSORS:
        caption += f", with the first {_MOST_TENSORS} of {len(buffer.allocations)} tensors listed"
    sheet.label(_MARGIN, 20, caption, _BOLD)
    _heading(sheet, 32, "unified buffer", f"{core.chip.buffer_kib} KiB")
    _bar(sheet, _LEFT, 32, svg.LANES_WIDTH, svg.BLANK)
    scale = svg.LANES_WIDTH / buffer.nbytes
    for number, allocation in enumerate(buffer.allocations):
        tint = svg.TINTS[number % len(svg.TINTS)]
        x, width = _LEFT + allocation.address * scale, allocation.nbytes * scale
        _bar(sheet, x, 32, width, tint, outline=True)
        if number < _MOST_TENSORS:
            rows.append(_draw_allocation(sheet, 76 + 34 * number, allocation, tint))
    height = 80 + 34 * len(rows)
    if rows:
        note = "Each tensor at its own scale. White was never written."
        sheet.label(_LEFT, height + 4, note, _SMALL)
        height += 16
    return Drawing(table(caption, rows).text, sheet.finish(_WIDTH, height))


def draw_merges(trace: Trace) -> Drawing:
    """Draw the sorted runs in `trace`, each below those that were merged to make it.

    >>> core = ascend.Core()
    >>> values, indices = ascend.sort(np.zeros(64, "float32"), core)
    >>> print(ascend.draw_merges(core.trace))
    level 0, sort32: 2 × 32 records
    level 1, mrg_sort: 1 × 64 records
    """
    check_type("trace", trace, Trace, "a core's trace")
    runs = find_runs(trace)
    if not runs:
        raise il.ArgumentValueError("trace holds no sort or merge to draw")
    levels: list[list[int]] = [[] for _ in range(1 + max(run.level for run in runs))]
    starts: list[int] = []  # of each run, in records from the left
    ends = [0] * len(levels)
    for number, run in enumerate(runs):
        levels[run.level].append(number)
        starts.append(max(ends[run.level], min((starts[p] for p in run.parents), default=0)))
        ends[run.level] = starts[-1] + run.records
    scale = svg.LANES_WIDTH / max(ends)
    middles = [_LEFT + (x + run.records / 2) * scale for x, run in zip(starts, runs, strict=True)]
    tops = [_MARGIN + _LEVEL_HEIGHT * run.level for run in runs]

    sheet = svg.Sheet()
    lines = []
    for number, run in enumerate(runs):  # the lines first, so that boxes hide those that cross them
        for parent in run.parents:
            if len(levels[runs[parent].level]) <= _MOST_BOXES:
                start = f"M{middles[parent]:.1f} {tops[parent] + svg.BOX_HEIGHT}"
                # A run that sat out some rounds drops past them, so as not to seem to join one.
                start += f"V{tops[number] - _LEVEL_HEIGHT + svg.BOX_HEIGHT}"
                style = f'fill="none" stroke="{svg.FAINT}" stroke-width="0.7"'
                sheet.path(f"{start}L{middles[number]:.1f} {tops[number]}", style)
    for level, numbers in enumerate(levels):
        row = [runs[number] for number in numbers]
        y = tops[numbers[0]]
        made_by = Counter(run.made_by for run in row).most_common(1)[0][0]
        _heading(sheet, y, made_by, f"{len(row):,} runs" if len(row) > 1 else "1 run")
        lines.append(f"level {level}, {made_by}: {_lengths(row)}")
        if len(row) > _MOST_BOXES:
            width = ends[level] * scale
            _bar(sheet, _LEFT, y, width, _run_tint(row[0]), outline=True)
            _label_if_it_fits(sheet, _LEFT + width / 2, y, width, _lengths(row))
            continue
        for number, run in zip(numbers, row, strict=True):
            width = run.records * scale
            _bar(sheet, middles[number] - width / 2, y, width, _run_tint(run), outline=True)
            _label_if_it_fits(sheet, middles[number], y, width, str(run.records))
    note = "Each box is a sorted run, as wide as its records."
    if any(run.is_suspended for run in runs):
        note += " Amber merges were suspended."
    sheet.label(_LEFT, _LEVEL_HEIGHT * len(levels) - 4, note, _SMALL)
    return Drawing("\n".join(lines), sheet.finish(_WIDTH, _LEVEL_HEIGHT * len(levels) + 8))


def _fields(layout: RecordLayout) -> list[tuple[str, range]]:
    """Each field's name and bytes."""
    size = np.dtype(layout.dtype).itemsize
    if layout.family == "packed":
        spans = [("score", range(size)), ("reserved", range(size, 4)), ("index", range(4, 8))]
        return [(name, span) for name, span in spans if span]
    spans = [(name, range(i * size, (i + 1) * size)) for i, name in enumerate(PROPOSAL_FIELDS)]
    return [*spans, ("reserved", range(len(spans) * size, layout.nbytes))]


def _tint(field: str) -> str:
    tints = {"score": _SCORE, "index": _INDEX, "as an index": _INDEX, "reserved": svg.BLANK}
    return tints.get(field, _OTHER)


def _run_tint(run: Run) -> str:
    return _SUSPENDED if run.is_suspended else _INDEX if run.level else _SCORE


def _short(name: str) -> str:
    return name if len(name) <= 16 else name[:15] + "…"


def _heading(sheet: svg.Sheet, y: float, title: str, detail: str) -> None:
    sheet.label(_MARGIN, y + 11, title, _BOLD)
    sheet.label(_MARGIN, y + 24, detail, _SMALL)


def _bar(
    sheet: svg.Sheet, x: float, y: float, width: float, fill: str, outline: bool = False
) -> None:
    """Unlike a lane's box, it is exactly to scale, however thin."""
    style = (
        f'fill="{fill}" stroke="{svg.FAINT}" stroke-width="0.5"' if outline else f'fill="{fill}"'
    )
    sheet.path(f"M{x:.2f} {y}h{width:.2f}v{svg.BOX_HEIGHT}h{-width:.2f}z", style)


def _label_if_it_fits(sheet: svg.Sheet, x: float, y: float, width: float, text: str) -> None:
    if len(text) * 6.1 + 2 < width:
        sheet.text(x, y + 17, text, 'font-size="10"')


def _draw_allocation(
    sheet: svg.Sheet, y: float, allocation: Allocation, tint: str
) -> dict[str, str]:
    """Draw one tensor's row, and return the same facts for the text."""
    tensor = allocation.whole()
    width = svg.LANES_WIDTH - 190
    written = tensor.view("uint8")._written()
    row = {
        "tensor": tensor.name,
        "type": f"{tensor.dtype}[{len(tensor)}]",
        "bytes": f"{tensor.address} to {tensor.address + tensor.nbytes}",
        "written": f"{written.sum()} of {tensor.nbytes}",
    }
    _heading(sheet, y, _short(tensor.name), row["type"])
    stretches = np.flatnonzero(np.diff(written, prepend=False, append=False)).reshape(-1, 2)
    if len(stretches) > _MOST_BOXES:  # too fine to draw one by one, so shade by the share
        edges = np.linspace(0, tensor.nbytes, _MOST_BOXES + 1).astype(int)
        stretches = edges[:-1, None] + np.outer(np.add.reduceat(written, edges[:-1]), (0, 1))
    for start, stop in stretches / max(tensor.nbytes, 1) * width:
        _bar(sheet, _LEFT + start, y, stop - start, tint)
    _bar(sheet, _LEFT, y, width, "none", outline=True)
    sheet.label(_LEFT + width + 10, y + 11, f"bytes {row['bytes']}", _SMALL)
    sheet.label(_LEFT + width + 10, y + 24, f"{row['written']} written", _SMALL)
    return row


def _lengths(runs: list[Run]) -> str:
    """Such as `9 × 128 + 1 × 32 records`."""
    tally = Counter(run.records for run in runs)
    text = " + ".join(f"{times:,} × {length:,}" for length, times in tally.items())
    if len(tally) > 4:
        text = f"{len(runs):,} runs of {min(tally):,} to {max(tally):,}"
    suspended = sum(run.is_suspended for run in runs)
    return f"{text} records ({suspended:,} suspended)" if suspended else f"{text} records"
