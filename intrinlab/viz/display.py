"""Drawings, listings and messages, in colours that suit any theme."""

from __future__ import annotations

import base64
import io
import re
import sys
from dataclasses import dataclass
from html import escape
from typing import Any
from urllib.parse import quote

from intrinlab.support.views import View

# Text keeps the page's own colour, and tints are translucent, so both follow the theme.
GREEN, RED, AMBER, GREY = "#2ea04338", "#f8514938", "#e3a00848", "#8888881c"
_SHORT_LINE, _CHARACTER_EMS = 80, 0.6


@dataclass(frozen=True, repr=False)
class Drawing:
    """Prints as `text`, and shows in a notebook as the image `svg`."""

    text: str
    svg: str

    def __repr__(self) -> str:
        return self.text

    @property
    def html(self) -> str:
        source = "data:image/svg+xml," + quote(self.svg.replace('"', "'"), safe=" '=/:,")
        return f'<img src="{source}" alt="{escape(self.text)}" style="max-width:100%"/>'

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        # In a notebook that was saved elsewhere, JupyterLab refuses SVG but shows an <img> of it.
        return {"text/plain": self.text, "image/svg+xml": self.svg, "text/html": self.html}


def as_view(thing: Any) -> View:
    """Whatever a notebook would show, as text and HTML."""
    if isinstance(thing, View | Drawing):
        return View(thing.text, thing.html)
    if hasattr(thing, "savefig"):
        image = io.BytesIO()
        thing.savefig(image, format="png", bbox_inches="tight")
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(thing)  # or the notebook would show it again when the cell ends
        return View(repr(thing), _image(image.getvalue(), "A figure"))
    text = thing if isinstance(thing, str) else repr(thing)
    if hasattr(thing, "_repr_html_") and (html := thing._repr_html_()):
        return View(text, html)
    if hasattr(thing, "_repr_png_") and (png := thing._repr_png_()):
        return View(text, _image(png, text))
    return View(text, code_block(escape(text)))


def _image(png: bytes, description: str) -> str:
    source = "data:image/png;base64," + base64.b64encode(png).decode()
    return f'<div><img src="{source}" alt="{escape(description)}" style="max-width:100%"/></div>'


def message(text: str, colour: str) -> View:
    style = f"background:{colour};color:inherit;padding:8px;white-space:pre-wrap"
    return View(text, f'<pre style="{style}">{escape(text)}</pre>')


def code_block(markup: str) -> str:
    """Long lines wrap, since the call that matters is often last. No tag may span two lines."""
    style = "margin:4px 0;padding:8px;line-height:1.35;white-space:pre-wrap;overflow-x:auto"
    lines = "\n".join(map(_hanging, markup.split("\n")))
    return f'<pre style="{style};background:{GREY};color:inherit">{lines}</pre>'


def _hanging(line: str) -> str:
    """Indent what wraps further than the line's start, so that the nesting still shows."""
    text = re.sub("<[^>]*>", "", line)
    if len(text) <= _SHORT_LINE:
        return line
    indent = f"{(len(text) - len(text.lstrip('+- ')) + 4) * _CHARACTER_EMS:.1f}em"
    style = f"display:inline-block;padding-left:{indent};text-indent:-{indent};word-break:normal"
    return f'<span style="{style}">{line}</span>'


def tinted(markup: str, colour: str) -> str:
    return f'<span style="background:{colour}">{markup}</span>'


def marked(markup: str) -> str:
    """Bold as well as tinted, so that it stands out where styles are dropped."""
    return tinted(f"<b>{markup}</b>", AMBER)
