"""The errors that intrinlab raises on purpose."""

import inspect
import itertools
import operator
import traceback
import warnings
from collections.abc import Collection
from typing import Any


class Error(Exception):
    """The base of every error that intrinlab raises on purpose."""


class ArgumentTypeError(Error, TypeError):
    """An argument has the wrong Python type or dtype."""


class ArgumentValueError(Error, ValueError):
    """An argument has the right type and a value that cannot be used."""


class ScheduleError(Error, ValueError):
    """A schedule asks for loops that would not compute the same result."""


class CompileError(Error, ValueError):
    """A program cannot be compiled for its target."""


class KernelError(Error, RuntimeError):
    """A running kernel failed a check, such as an index that was out of bounds."""


class RaceError(KernelError):
    """The interpreter saw two threads touch one element, one of them writing, in no fixed order."""

    buffer: str
    index: tuple[int, ...]
    threads: tuple[str, ...]
    statements: tuple[str, ...]


def warn(message: str) -> None:
    """Warn at the user's own line, however many of our functions lie between."""
    here = inspect.currentframe()
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(here))
    ours = itertools.takewhile(lambda name: name.startswith(("intrinlab.", "contextlib")), modules)
    warnings.warn(message, stacklevel=1 + len(list(ours)))


def check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    """Refuse `value` unless it is an instance of `kind`, which `wanted` puts into words."""
    if not isinstance(value, kind):
        raise ArgumentTypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse `value` unless it is one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ArgumentValueError(f"{name} must be one of {listed}, not {value!r}")


def check_integer(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` as a Python int, which must lie between `low` and `high` inclusive."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not low <= number <= high:
        raise ArgumentValueError(f"{name} must be between {low} and {high}, not {number}")
    return number
