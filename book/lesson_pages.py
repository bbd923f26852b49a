"""Adapts the saved lessons to pages that need no kernel and no JavaScript."""

import re
from pathlib import Path
from typing import Any

import nbformat
from course import read_lesson
from sphinx.application import Sphinx

_WIDGET = "application/vnd.jupyter.widget-view+json"
# For each tag that folds a cell: how much of it is folded, and what the reader is offered.
_FOLDS = {
    "solution": ("hide-cell", "the solution"),
    "drawing": ("hide-input", "the code that draws this"),
    "plumbing": ("hide-input", "the helpers"),
}
_LONGEST_LISTING_LINE = 120
# JupyterLab keeps the capitals of a heading in its anchor, and MyST does not.
_ANCHOR = re.compile(r"(\]\([\w./-]*)(#[^)\s]+\))")


def _adapt_code(cell: nbformat.NotebookNode) -> None:
    tags, options = cell.metadata.setdefault("tags", []), cell.metadata.setdefault("mystnb", {})
    for tag, (fold, what) in _FOLDS.items():
        if tag in tags:
            tags.append(fold)
            options.update(code_prompt_show=f"Show {what}", code_prompt_hide=f"Hide {what}")
    printed = "".join(output.get("text", "") for output in cell.outputs)
    if any(len(line) > _LONGEST_LISTING_LINE for line in printed.splitlines()):
        tags.append("prose")  # such as an error's message, which should wrap
    bundles = [output.data for output in cell.outputs if "data" in output]
    for bundle in bundles:
        bundle.pop(_WIDGET, None)  # which leaves the widget's picture
    # A plot's plain form is its table, which serves whoever cannot see the image.
    if tables := [bundle["text/plain"] for bundle in bundles if "image/png" in bundle]:
        options["image"] = {"alt": "\n".join(tables)}


def _make_static(app: Sphinx, docname: str, source: list[str]) -> None:
    if not docname.startswith("notebooks/"):
        return
    path = Path(app.env.doc2path(docname))
    notebook = nbformat.reads(source[0], as_version=4)
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            _adapt_code(cell)
        else:
            cell.source = _ANCHOR.sub(lambda link: link[1] + link[2].lower(), cell.source)
    opening = notebook.cells[0].source.partition("\n")[2]
    download = f"{{download}}`Download this notebook <{path.name}>`"
    notebook.cells[0].source = f"# {read_lesson(path).heading}\n\n{download}\n{opening}"
    source[0] = nbformat.writes(notebook)


def _drop_the_themes_next_link(app: Sphinx, page: str, _: str, context: Any, tree: Any) -> None:
    """It would follow the parts. A lesson ends with a link of its own, to the next number."""
    if page.startswith("notebooks/"):
        context["next"] = context["prev"] = None


def _keep_scratch_files_in_the_site(app: Sphinx) -> None:
    """myst-nb would put them beside the site, which is in the repository's root."""
    folder = str(app.doctreedir / "outputs")
    app.env.mystnb_config = app.env.mystnb_config.copy(output_folder=folder)


def setup(app: Sphinx) -> None:
    app.connect("source-read", _make_static)
    app.connect("html-page-context", _drop_the_themes_next_link)
    app.connect("builder-inited", _keep_scratch_files_in_the_site)
