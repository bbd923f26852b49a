"""Loads the packages that only pictures and comparisons need."""

import importlib
from typing import Any

from intrinlab.errors import Error


def require(module: str) -> Any:
    """Import `module`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise Error(
            f'this needs {module.partition(".")[0]}: run `pip install ".[viz]"` in the clone'
        ) from None
