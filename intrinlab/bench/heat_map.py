"""The heat map of a sweep."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from intrinlab.bench.plots import INK, Plot, new_axes
from intrinlab.bench.sweep_result import Sweep, Variant, format_value
from intrinlab.bench.timing import format_seconds
from intrinlab.support.extras import require

_FAILED, _HATCH, _BEST = "#fdeeed", "#f0b5b1", "#e08a3c"
_DARK = 0.6  # from this share of the best speed on, a cell needs white text
_CHARACTER_INCHES = 0.085


def heat_map(result: Sweep, title: str | None = None) -> Plot:
    """A cell for each variant. The first half of the parameters run down, and the rest across."""
    names = list(result.grid)
    down, across = names[: (len(names) + 1) // 2], names[(len(names) + 1) // 2 :]
    rows, columns = _labels(result, down, ", "), _labels(result, across, "\n")
    times = np.array([x.timing.median if x.timing else np.inf for x in result.variants])
    shares = np.divide(times.min(), times, np.full_like(times, np.nan), where=np.isfinite(times))
    caption = result.summary
    if any(variant.emulated for variant in result.variants):
        caption += "; * emulated"

    width, height = _size(rows, columns, caption, str(title or ""))
    with new_axes(width, height, title, result.busy, caption) as axes:
        figure = axes.figure
        cells = shares.reshape(len(rows), len(columns))
        image = axes.imshow(cells, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        for number, variant in enumerate(result.variants):
            _draw_cell(axes, variant, shares[number], *divmod(number, len(columns)))
        _draw_axis(axes.yaxis, result, down, rows, axes.axhline)
        _draw_axis(axes.xaxis, result, across, columns, axes.axvline)
        axes.spines[:].set_visible(False)
        scale = figure.colorbar(image, format=lambda share, _: f"{share:.0%}", aspect=15)
        scale.set_label("share of the best speed")
    return Plot(f"{title}\n\n{result}" if title else repr(result), figure)


def _labels(result: Sweep, names: list[str], separator: str) -> list[str]:
    points = itertools.product(*(result.grid[name] for name in names))
    return [separator.join(map(format_value, point)) for point in points]


def _size(rows: list[str], columns: list[str], caption: str, title: str) -> tuple[float, float]:
    def inches(labels: list[str]) -> float:
        return _CHARACTER_INCHES * max(len(line) for x in labels for line in x.split("\n"))

    width = 1.95 + inches(rows) + len(columns) * max(0.95, inches(columns) + 0.15)
    height = 1.2 + max(1.7, 0.45 * len(rows))
    return max(width, 0.95 * inches([caption]), 1.3 * inches([title])), height


def _draw_cell(axes: Any, variant: Variant, share: float, row: int, column: int) -> None:
    def box(size: float, **style: Any) -> None:
        corner = column - size / 2, row - size / 2
        axes.add_patch(require("matplotlib.patches").Rectangle(corner, size, size, **style))

    text = format_seconds(variant.timing.median) if variant.timing else variant.status
    if variant.reason is not None:
        box(1, facecolor=_FAILED, edgecolor=_HATCH, hatch="///", linewidth=0)
    if share == 1:
        box(1, fill=False, edgecolor=_BEST, linewidth=3, zorder=3, clip_on=False)
    axes.text(
        column, row, f"{text}*" if variant.emulated else text, ha="center", va="center", size=9,
        color="white" if share > _DARK else INK, weight="bold" if share == 1 else "normal",
    )  # fmt: skip


def _draw_axis(axis: Any, result: Sweep, names: list[str], labels: list[str], rule: Any) -> None:
    axis.set_ticks(range(len(labels)), labels)
    axis.set_tick_params(length=0)
    axis.set_label_text(", ".join(names))
    # A wider gap shows where an outer parameter changes.
    group = len(result.grid[names[-1]]) if len(names) > 1 else len(labels)
    for edge in range(1, len(labels)):
        rule(edge - 0.5, color="white", linewidth=1 if edge % group else 5)
