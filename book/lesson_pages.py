"""Adapts the saved lessons to pages that need no kernel and no JavaScript."""

import nbformat
from sphinx.application import Sphinx

_WIDGET = "application/vnd.jupyter.widget-view+json"
_DRAWING_PROMPTS = {
    "code_prompt_show": "Show the code that draws this",
    "code_prompt_hide": "Hide the code that draws this",
}


def _make_static(app: Sphinx, docname: str, source: list[str]) -> None:
    if not docname.startswith("notebooks/"):
        return
    notebook = nbformat.reads(source[0], as_version=4)
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if "solution" in cell.metadata.get("tags", []):
            cell.metadata.tags.append("hide-cell")
        if "drawing" in cell.metadata.get("tags", []):
            cell.metadata.tags.append("hide-input")
            cell.metadata["mystnb"] = dict(_DRAWING_PROMPTS)
        bundles = [output.data for output in cell.get("outputs", []) if "data" in output]
        for bundle in bundles:
            bundle.pop(_WIDGET, None)  # which leaves the explorer's picture
        # A plot's plain form is its table, which serves whoever cannot see the image.
        if tables := [bundle["text/plain"] for bundle in bundles if "image/png" in bundle]:
            cell.metadata.setdefault("mystnb", {})["image"] = {"alt": "\n".join(tables)}
    source[0] = nbformat.writes(notebook)


def _keep_scratch_files_in_the_site(app: Sphinx) -> None:
    """myst-nb would put them beside the site, which is in the repository's root."""
    folder = str(app.doctreedir / "outputs")
    app.env.mystnb_config = app.env.mystnb_config.copy(output_folder=folder)


def setup(app: Sphinx) -> None:
    app.connect("source-read", _make_static)
    app.connect("builder-inited", _keep_scratch_files_in_the_site)
