"""Docstrings are plain text with `code`, lists and examples. Sphinx wants reStructuredText."""

import re
import textwrap
from typing import Any

from sphinx.application import Sphinx

_CODE_OR_MARKUP = re.compile(r"`([^`]+)`|[*|\\]|_\b")
# A list or an example may follow a line of prose with no blank line between.
_START_OF_BLOCK = re.compile(r"^(- | *>>> )", re.MULTILINE)


def _inline(match: re.Match[str]) -> str:
    # An escaped space is invisible, and lets code touch a word, as in "`Immediate`s".
    return rf"\ ``{match[1]}``\ " if match[1] else f"\\{match[0]}"


def _paragraphs(docstring: str) -> list[str]:
    paragraphs = []
    for text in docstring.split("\n\n"):
        block = _START_OF_BLOCK.search(text)
        start = block.start() if block else 0
        paragraphs += [text[:start], text[start:]]
    return [text.strip("\n") for text in paragraphs if text.strip()]


def to_rst(docstring: str) -> str:
    converted, is_after_code = [], False
    for text in _paragraphs(docstring):
        is_session = text.lstrip().startswith(">>> ")
        is_code = text.startswith(" ") and not is_session
        if is_session:
            session = textwrap.dedent(text).replace("<BLANKLINE>", "")
            converted.append(f".. code-block:: pycon\n\n{textwrap.indent(session, '    ')}")
        elif is_code:
            converted.append(text if is_after_code else f"::\n\n{text}")
        else:
            converted.append(_CODE_OR_MARKUP.sub(_inline, text))
        is_after_code = is_code
    return "\n\n".join(converted) + "\n"


def _convert(app: Sphinx, kind: str, name: str, thing: Any, _: Any, lines: list[str]) -> None:
    if lines:
        lines[:] = to_rst("\n".join(lines)).split("\n")


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", _convert)
