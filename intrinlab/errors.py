"""The errors that intrinlab raises on purpose."""

import functools
import inspect
import itertools
import math
import numbers
import operator
import traceback
import warnings
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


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


def with_short_traceback(function: F) -> F:
    """Our errors say what is wrong, so a page of our own frames would only hide the message."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except Error as error:
            if all(_is_ours(frame) for frame, _ in traceback.walk_tb(error.__traceback__)):
                error.__traceback__ = None
            raise error from None

    return cast(F, call)


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").startswith(("intrinlab.", "contextlib"))


def warn(message: str) -> None:
    """Warn at the user's own line, however many of our functions lie between."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    warnings.warn(message, stacklevel=1 + len(list(itertools.takewhile(_is_ours, frames))))


def check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    """Refuse `value` unless it is an instance of `kind`, which `wanted` puts into words."""
    if not isinstance(value, kind):
        raise ArgumentTypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse `value` unless it is one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ArgumentValueError(f"{name} must be one of {listed}, not {value!r}")


def _unwrapped(value: Any) -> Any:
    """An array or a tensor of one element stands for that number, as exporters store one."""
    return value.item() if hasattr(value, "item") and math.prod(value.shape) == 1 else value


def check_number(name: str, value: Any) -> Any:
    """Return `value`, which must be one real number, as a number of Python's."""
    number = _unwrapped(value)
    if type(number) is not float:  # which is far quicker to test
        check_type(name, number, numbers.Real, "a number")
    return number


def check_integer(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` as a Python int, which must lie between `low` and `high` inclusive."""
    if hasattr(value, "__len__"):
        value = _unwrapped(value)
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not low <= number <= high:
        raise ArgumentValueError(f"{name} must be between {low} and {high}, not {number}")
    return number
