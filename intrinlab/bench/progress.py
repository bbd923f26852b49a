"""A progress bar that suits a terminal and a notebook."""

from __future__ import annotations

import sys
from typing import Any

from intrinlab.support.extras import require

_FORMAT = "{desc}: {percentage:3.0f}%|{bar:24}| {n}/{total} [{elapsed}<{remaining}]"


class _NotebookLine:
    """A file that rewrites one output in place.

    tqdm's own notebook bar needs widgets, and on a stream every redraw is saved with the notebook.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        display = require("IPython.display").display
        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        if line := text.strip():
            self._output.update({"text/plain": line}, raw=True)


def progress_bar(total: int, is_shown: bool) -> Any:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    file = _NotebookLine() if is_shown and hasattr(shell, "kernel") else None
    return require("tqdm").tqdm(
        desc="building", total=total, file=file, disable=not is_shown, bar_format=_FORMAT
    )
