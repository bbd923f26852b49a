"""Makes README.md the front page, and hangs the navigation from it."""

import re
import shutil

from course import parts
from sphinx.application import Sphinx


def _toctree(caption: str, entries: list[str]) -> str:
    lines = "\n".join(entries)
    return f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n:glob:\n\n{lines}\n```\n"


def _add_navigation(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname == app.config.root_doc:
        # The manual has the order of the README's table, and any other pages follow.
        listed = re.findall(r"^\| \[.*?\]\((docs/[\w-]+)\.md\)", source[0], re.MULTILINE)
        found = sorted(name for name in app.env.found_docs if name.startswith("docs/"))
        manual = list(dict.fromkeys([*listed, *found]))
        for part, lessons in parts(app.srcdir).items():
            source[0] += _toctree(part, lessons)
        source[0] += _toctree("Manual", manual)
        source[0] += _toctree("Reference", ["book/*"])


def _copy_to_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copyfile(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_navigation)
    app.connect("build-finished", _copy_to_index)
