"""Drawings, listings and messages, in colours that suit any theme."""

from __future__ import annotations

import base64
import io
import sys
from dataclasses import dataclass
from html import escape
from typing import Any
from urllib.parse import quote

from intrinlab.support.views import View, scrolling

# Text keeps the page's own colour, and tints are translucent, so both follow the theme.
GREEN, RED, AMBER, GREY = "#2ea04338", "#f8514938", "#e3a00848", "#8888881c"
# A picture shrinks a little to fit a column. On a phone it scrolls, or its text would be tiny.
_FIT = "max-width:max(100%,700px)"


@dataclass(frozen=True, repr=False)
class Drawing:
    """Prints as `text`, and shows in a notebook as the image `svg`."""

    text: str
    svg: str

    def __repr__(self) -> str:
        return self.text

    def image(self, style: str) -> str:
        source = "data:image/svg+xml," + quote(self.svg.replace('"', "'"), safe=" '=/:,")
        return f'<img src="{source}" alt="{escape(self.text)}" style="{style}"/>'

    @property
    def html(self) -> str:
        return scrolling(self.image(_FIT))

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
    return scrolling(f'<img src="{source}" alt="{escape(description)}" style="{_FIT}"/>')


def message(text: str, colour: str) -> View:
    style = f"background:{colour};color:inherit;padding:8px;white-space:pre-wrap"
    return View(text, f'<pre style="{style}">{escape(text)}</pre>')


def code_block(markup: str) -> str:
    style = "margin:4px 0;padding:8px;line-height:1.35;white-space:pre;overflow-x:auto"
    return f'<pre style="{style};background:{GREY};color:inherit">{markup}</pre>'


def tinted(markup: str, colour: str) -> str:
    return f'<span style="background:{colour}">{markup}</span>'


def marked(markup: str) -> str:
    """Bold as well as tinted, so that it stands out where styles are dropped."""
    return tinted(f"<b>{markup}</b>", AMBER)
