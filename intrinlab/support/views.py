"""Notes and tables, which print as text and show in a notebook as HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

_TABLE_STYLE = "margin-left:0;color:inherit;white-space:nowrap"


@dataclass(frozen=True, repr=False)
class View:
    """Prints as `text`, and shows in a notebook as `html`."""

    text: str
    html: str

    def __repr__(self) -> str:
        return self.text

    def __contains__(self, text: str) -> bool:
        return text in self.text

    def _repr_html_(self) -> str:
        return self.html


def note(text: str) -> View:
    return View(text, f'<div style="margin:4px 0">{escape(text)}</div>')


def scrolling(html: str) -> str:
    return f'<div style="overflow-x:auto">{html}</div>'


def join(views: Sequence[View], gap: str = "\n\n") -> View:
    return View(gap.join(view.text for view in views), "".join(view.html for view in views))


def table(caption: str, rows: Sequence[Mapping[str, str]], numeric: bool = False) -> View:
    """Lay out rows that share their keys. `numeric` aligns all but the first column right."""
    if not rows:
        return note(caption)
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    sides = ["right" if numeric and column else "left" for column in range(len(widths))]
    lines = [caption]
    markup = []
    for row in grid:
        tag = "th" if row is grid[0] else "td"
        padded, cells = [], []
        for cell, width, side in zip(row, widths, sides, strict=True):
            padded.append(cell.rjust(width) if side == "right" else cell.ljust(width))
            cells.append(f'<{tag} style="text-align:{side};padding:3px 9px">{escape(cell)}</{tag}>')
        lines.append("  ".join(padded).rstrip())
        markup.append(f"<tr>{''.join(cells)}</tr>")
    body = f"<thead>{markup[0]}</thead><tbody>{''.join(markup[1:])}</tbody>"
    # The class stops Jupyter from reading a name with dollar signs as mathematics.
    opening = f'<table class="tex2jax_ignore mathjax_ignore" style="{_TABLE_STYLE}">'
    html = note(caption).html + scrolling(f"{opening}{body}</table>")
    return View("\n".join(lines), html)
