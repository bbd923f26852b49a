"""A sheet to draw lanes on."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple

import numpy as np

from intrinlab.support.floats import kind_of

LANES_WIDTH, BOX_HEIGHT, CHARACTER_WIDTH = 672, 26, 7.3
INK, FAINT, BLANK = "#1f2328", "#6e7781", "#f1f2f4"
TINTS = ("#cfe5ff", "#d3f0d8", "#eadcfb", "#cdeff0")
CHOSEN = "#ffd9a8"


class Box(NamedTuple):
    """Where a lane of the result is drawn."""

    lane: int
    x: float
    y: float
    width: float
    height: float = BOX_HEIGHT


def format_value(value: Any) -> str:
    is_float = isinstance(value, np.generic) and kind_of(value.dtype) == "f"
    return f"{float(value):.4g}" if is_float else str(int(value))


def box_width(values: np.ndarray) -> float:
    """The narrowest box that holds any of these values."""
    return max(2, *(len(format_value(value)) for value in values)) * CHARACTER_WIDTH + 6


class Sheet:
    """It has its own white ground, because an image cannot learn the notebook's theme."""

    def __init__(self) -> None:
        self._parts: list[str] = []

    def text(self, x: float, y: float, text: str, style: str = "") -> None:
        """`style` holds SVG attributes. Text is centred unless they say otherwise."""
        opening = f'<text x="{x:.0f}" y="{y:.0f}" {style}'.rstrip()
        self._parts.append(f"{opening}>{escape(text)}</text>")

    def label(self, x: float, y: float, text: str, style: str = "") -> None:
        self.text(x, y, text, f'text-anchor="start" {style}')

    def heading(self, title: str, about: list[str]) -> int:
        """Return the height at which it ends."""
        self.label(12, 22, title, 'font-weight="bold" font-size="14"')
        for number, line in enumerate(about):
            self.label(12, 40 + 16 * number, line, f'fill="{FAINT}"')
        return 34 + 16 * len(about)

    def lines(self, y: float, lines: list[str]) -> float:
        """Write them from `y` down, keeping their indents, and return the height below them."""
        for number, line in enumerate(lines):
            indent = len(line) - len(line.lstrip())
            self.label(12 + indent * CHARACTER_WIDTH, y + 17 * number, line.lstrip())
        return y + 17 * len(lines)

    @contextlib.contextmanager
    def group(self, style: str) -> Iterator[None]:
        self._parts.append(f"<g {style}>")
        yield
        self._parts.append("</g>")

    def row_label(self, y: float, name: str, *details: object) -> None:
        """A row's name in the left margin, above small print."""
        self.label(12, y + 10, name, 'font-weight="bold"')
        for number, detail in enumerate(details):
            self.label(12, y + 22 + 11 * number, str(detail), f'font-size="10" fill="{FAINT}"')

    def box(self, x: float, y: float, width: float, fill: str, style: str = "") -> None:
        self._parts.append(
            f'<rect x="{x + 1:.0f}" y="{y:.0f}" width="{width - 2:.0f}" height="{BOX_HEIGHT}" '
            f'rx="3" fill="{fill}" {style}/>'
        )

    def lane(
        self, x: float, y: float, width: float, index: int, value: Any, fill: str,
        style: str = "", index_below: bool = False,
    ) -> None:  # fmt: skip
        """A box that holds a value, with the lane's number beside it."""
        self.box(x, y, width, fill, style)
        ink = f'fill="{FAINT}"' if fill == BLANK else ""
        self.text(x + width / 2, y + 17, format_value(value), ink)
        height = y + BOX_HEIGHT + 11 if index_below else y - 4
        self.text(x + width / 2, height, str(index), f'font-size="9" fill="{FAINT}"')

    def path(self, steps: str, style: str) -> None:
        self._parts.append(f'<path d="{steps}" {style}/>')

    def finish(self, width: float, height: float) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
            f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="Menlo,Consolas,monospace" '
            f'font-size="12" text-anchor="middle" fill="{INK}">'
            f'<rect width="100%" height="100%" rx="6" fill="#fff"/>{"".join(self._parts)}</svg>'
        )
