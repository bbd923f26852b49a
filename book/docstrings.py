"""Docstrings are plain text with `code` and indented examples. Sphinx wants reStructuredText."""

import re
from typing import Any

from sphinx.application import Sphinx

_CODE_OR_MARKUP = re.compile(r"`([^`]+)`|[*|\\]|_\b")


def _inline(match: re.Match[str]) -> str:
    # An escaped space is invisible, and lets code touch a word, as in "`Immediate`s".
    return rf"\ ``{match[1]}``\ " if match[1] else f"\\{match[0]}"


def _convert(app: Sphinx, kind: str, name: str, thing: Any, _: Any, lines: list[str]) -> None:
    paragraphs, in_example = [], False
    for text in "\n".join(lines).split("\n\n"):
        if text.startswith(" "):
            paragraphs.append(text if in_example else f"::\n\n{text}")
        else:
            paragraphs.append(_CODE_OR_MARKUP.sub(_inline, text))
        in_example = text.startswith(" ")
    lines[:] = "\n\n".join(paragraphs).split("\n")


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", _convert)
