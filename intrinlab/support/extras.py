"""Loads the packages that only some parts need."""

import importlib
from typing import Any

from intrinlab.errors import Error


def require(module: str, extra: str = "viz") -> Any:
    """Import `module`, or say how to install the extra that brings what it lacks."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        missing = (error.name or module).partition(".")[0]
        raise Error(
            f'this needs {missing}: run `pip install ".[{extra}]"` in the clone, or install the '
            f"wheel or the git URL again with [{extra}]"
        ) from None
