"""Widgets that leave a picture behind, for whoever reads the notebook without its kernel."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import intrinlab as il
from intrinlab.support.extras import require
from intrinlab.support.views import View, note

_WIDGET = "application/vnd.jupyter.widget-view+json"
# JupyterLab shows a widget whose kernel has gone as a line of error, with no element inside.
_HIDE_DEAD_WIDGET = (
    ".jp-OutputArea:has(.intrinlab-still) .jp-OutputArea-output.jupyter-widgets:not(:has(*))"
    "{display:none}"
)


def find_widgets() -> ModuleType | None:
    try:
        return require("ipywidgets", "lab")
    except il.Error:
        return None


def show_live(panel: Any, still: View, hint: str) -> None:
    """Display the widget `panel` if there is one, and `still`, which it hides while it lives.

    They are two outputs, because JupyterLab never falls back from a widget to another form.
    """
    ipython = sys.modules.get("IPython")
    if ipython is None or ipython.get_ipython() is None:
        print(still)
        return
    display = require("IPython.display", "lab").display
    name = "intrinlab-still"
    if panel is None:
        hint = "Install ipywidgets to get controls for this picture."
    else:
        widgets = require("ipywidgets", "lab")
        own_name = f"intrinlab-{panel.model_id}"
        name += f" {own_name}"
        cover = widgets.HTML(f"<style>.{own_name}{{display:none}}</style>")
        view = widgets.VBox([panel, cover])._repr_mimebundle_()[_WIDGET]
        display({_WIDGET: view, "text/plain": "", "text/html": "<span></span>"}, raw=True)
    html = f"<style>{_HIDE_DEAD_WIDGET}</style>{note(hint).html}{still.html}"
    display(View(still.text, f'<div class="{name}">{html}</div>'))
