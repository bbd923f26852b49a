"""Plots of speedups."""

from __future__ import annotations

import contextlib
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import intrinlab as il
from intrinlab.bench.comparison import Comparison
from intrinlab.bench.load import BUSY_NOTE
from intrinlab.bench.timing import format_number, format_seconds, format_threads
from intrinlab.errors import check_type
from intrinlab.support.extras import require

_BASELINE, _FASTER, _SLOWER, INK = "#9aa3ad", "#3b8bdc", "#e08a3c", "#1f2328"
_LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_WARNING = "#b3261e"
_QUANTITY = re.compile(r"[-+]?\d[\d,.]*(e-?\d+)? ?[A-Za-zµ%]*")  # 64, "1,024", "4 KB" or "10%"
_WIDEST_LINEAR_RANGE = 30
# Up to these ranges, a log scale has room for ticks at 2 and 5 too. Labels are wider than tall.
_WIDEST_FINE_RANGE = {"x": 120, "y": 1500}
# A plot has its own white ground, whatever the theme, and names are never read as mathematics.
_STYLE = {
    "font.size": 10, "text.parse_math": False, "axes.spines.top": False,
    "axes.spines.right": False, "axes.axisbelow": True, "grid.color": "#e6e8eb",
    "axes.titlelocation": "left", "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.07,
}  # fmt: skip


@dataclass(frozen=True, repr=False)
class Plot:
    """Prints as a table. `figure` is unknown to pyplot, which would show it a second time."""

    text: str
    figure: Any

    def __repr__(self) -> str:
        return self.text

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        with _apply_style():
            self.figure.savefig(image, format="png")
        return image.getvalue()


def _apply_style() -> Any:
    return require("matplotlib.style").context(["default", _STYLE])


@contextlib.contextmanager
def new_axes(
    width: float, height: float, title: str | None, busy: bool, caption: str = ""
) -> Iterator[Any]:
    """Axes on a figure of that many inches, in the style of every plot."""
    check_type("title", title, str | None, "a string")
    with _apply_style():
        figure = require("matplotlib.figure").Figure((width, height), 100, layout="constrained")
        if title:
            figure.set_figheight(height + 0.3)
            figure.suptitle(title, x=0.01, ha="left", weight="bold")
        if busy:
            figure.set_size_inches(max(width, 6), figure.get_figheight() + 0.3)
            caption = f"{caption}\n{BUSY_NOTE}".lstrip()
        if caption:
            figure.supxlabel(caption, x=0.01, ha="left", size=10, color=_WARNING if busy else INK)
        yield figure.subplots()


def speedups(
    result: Comparison | Mapping[Any, Comparison],
    title: str | None = None,
    ordered: bool | None = None,
) -> Plot:
    """Plot each entry's speedup over the baseline, under `title`. `.figure` is matplotlib's.

    `result` is what `bench.compare` returns, or a dict of those by case. Cases that are `ordered`
    are joined by lines, and others get bars. By default they are if each is a number, such as 64
    or "4 KB". The whiskers span the middle half of the samples. It prints as a table.

    >>> timings = {"old": bench.Timing((0.004,)), "new": bench.Timing((0.001,))}
    >>> viz.speedups(bench.Comparison(timings, "old"))
    Speedup over old, 1 thread
    entry     time  middle half  speedup
    old    4.00 ms     1 sample    1.00×
    new    1.00 ms     1 sample    4.00×
    """
    check_type("ordered", ordered, bool | None, "True or False")
    check_type("result", result, Comparison | Mapping, "what bench.compare returns, or a dict")
    results = {"": result} if isinstance(result, Comparison) else dict(result)
    for each in results.values():
        check_type("each value of result", each, Comparison, "what bench.compare returns")
    baselines = {each.baseline for each in results.values()}
    if len(baselines) != 1:
        raise il.ArgumentValueError(f"result must have one baseline, not {sorted(baselines)}")
    counts = sorted({each.threads for each in results.values()})
    threads = " or ".join([*map(str, counts[:-1]), format_threads(counts[-1])])
    label = f"speedup over {baselines.pop()}, {threads}"

    if ordered is None:
        ordered = all(_QUANTITY.fullmatch(str(case)) for case in results)
    busy = any(each.busy for each in results.values())
    if ordered and not isinstance(result, Comparison):
        with new_axes(8, 3.6, title, busy) as axes:
            _draw_lines(axes, results, label)
    else:
        rows = sum(len(each.timings) + bool(str(case)) for case, each in results.items())
        with new_axes(8, 1.1 + rows * (0.38 if len(results) == 1 else 0.24), title, busy) as axes:
            _draw_bars(axes, results, label)
    tables = [f"{x}\n{each}".lstrip() for x, each in results.items()]
    return Plot("\n\n".join([title, *tables] if title else tables), axes.figure)


def _spread(result: Comparison, name: str) -> tuple[float, float]:
    """The speedups of an entry's slower and faster quartile."""
    quick, slow = result[name].quartiles
    return result[result.baseline].median / slow, result[result.baseline].median / quick


def _ceiling(result: Comparison) -> float | None:
    rate = result.rate(result.baseline)
    return result.ceiling / rate if result.ceiling and rate else None


def _scale(axes: Any, name: str, speedups: list[float], label: str) -> float:
    """Fit the axis "x" or "y" to the speedups, and return where it starts."""
    axis = getattr(axes, f"{name}axis")
    start, end = 0.0, max(speedups) * 1.05
    if max(speedups) / min(speedups) > _WIDEST_LINEAR_RANGE:
        start, end = min(speedups) / 2, max(speedups) * 1.4
        label += " (log scale)"
        axes.set(**{f"{name}scale": "log"})
        if end / start < _WIDEST_FINE_RANGE[name]:
            axis.set_major_locator(require("matplotlib.ticker").LogLocator(subs=(1, 2, 5)))
        axis.set_minor_formatter("")
    axes.set(**{f"{name}lim": (start, end), f"{name}label": label})
    axis.set_major_formatter(lambda value, _: f"{value:,g}×")
    axis.grid(True)
    return start


def _draw_bars(axes: Any, results: dict[Any, Comparison], label: str) -> None:
    """A row for each entry, and above those of each case a row with its name."""
    ends = [_ceiling(result) or 1 for result in results.values()]
    ends += [end for each in results.values() for x in each.timings for end in _spread(each, x)]
    origin = _scale(axes, "x", ends, label)
    names: list[str] = []
    details: list[str] = []
    headings = []
    for case, result in results.items():
        if str(case):
            headings.append(len(names))
            names.append(str(case))
            details.append("")
        _draw_ceiling(axes, result, len(names))
        for name in result.timings:
            details.append(_draw_bar(axes, result, name, len(names), origin))
            names.append(result.label(name))

    axes.axvline(1, color=_BASELINE, linewidth=1)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_yticks(range(len(names)), names)
    for row in headings:
        axes.get_yticklabels()[row].set_weight("bold")
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(len(names)), details, family="monospace", size=9)
    beside.spines["right"].set_visible(False)
    for each in (axes, beside):
        each.tick_params(axis="y", length=0)


def _draw_bar(axes: Any, result: Comparison, name: str, row: int, origin: float) -> str:
    """Return the figures that go beside it."""
    speedup = result.speedup(name)
    colour = _BASELINE if name == result.baseline else _FASTER if speedup >= 1 else _SLOWER
    hatch = "///" if name in result.emulated else None
    axes.barh(row, speedup - origin, 0.62, origin, color=colour, hatch=hatch, edgecolor="white")
    axes.plot(_spread(result, name), [row, row], "|-", color=INK, linewidth=1, markersize=5)
    detail = f"{format_number(speedup):>6}× {format_seconds(result[name].median):>8}"
    rate = result.rate(name)
    return f"{detail} {format_number(rate / 1e9):>6} GOP/s" if rate else detail


def _draw_ceiling(axes: Any, result: Comparison, first_row: int) -> None:
    if result.ceiling and (x := _ceiling(result)):
        top = first_row - 0.5
        axes.vlines(x, top, top + len(result.timings), INK, "--", linewidth=1)
        caption = f"{result.ceiling_name}: {format_number(result.ceiling / 1e9)} GOP/s"
        axes.annotate(
            caption, (x, top), (0, 3), textcoords="offset points", ha="center", size=9,
            annotation_clip=False,
        )  # fmt: skip


def _draw_lines(axes: Any, results: dict[Any, Comparison], label: str) -> None:
    ordered = list(results.values())
    names = list(dict.fromkeys(name for result in ordered for name in result.timings))
    colours = itertools.cycle(_LINE_COLOURS)
    for name in names:
        having = {x: result for x, result in enumerate(ordered) if name in result.timings}
        colour = _BASELINE if name == ordered[0].baseline else next(colours)
        style = "o:" if any(name in result.emulated for result in ordered) else "o-"
        legend = max((result.label(name) for result in having.values()), key=len)
        heights = [result.speedup(name) for result in having.values()]
        axes.plot(list(having), heights, style, color=colour, markersize=4, label=legend)
        lows, highs = zip(*(_spread(result, name) for result in having.values()), strict=True)
        axes.vlines(list(having), lows, highs, color=colour)
    if ceilings := {x: top for x, result in enumerate(ordered) if (top := _ceiling(result))}:
        legend = ordered[min(ceilings)].ceiling_name
        axes.plot(list(ceilings), list(ceilings.values()), "_--", color=INK, lw=1, label=legend)

    _scale(axes, "y", axes.dataLim.intervaly, ",\n".join(label.rsplit(", ", 1)))
    ticks = [str(x) for x in results]
    slant = {"rotation": 25, "ha": "right"} if sum(map(len, ticks)) > 50 else {}
    axes.set_xticks(range(len(ticks)), ticks, **slant)
    axes.legend(handles=list(axes.lines), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
