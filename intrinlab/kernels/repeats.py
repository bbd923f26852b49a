"""A layer is called again and again in the same way, and then needs no new checks or plan."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy import ndarray  # by name, since looking into these modules takes as long as a check

from intrinlab import Target, cached, get_num_threads
from intrinlab.kernels.quantization import Requantize

Run = Callable[[Any, Any, Any], ndarray]  # of the data, the bias or None, and `out` or None

_MOST_CALLS = 16
_IMMUTABLE = int, bool, str, type(None), Target, Requantize
_rules_in_force = cached(object)  # a new object whenever kernels must be compiled again


class Repeats:
    """Earlier calls on some weights, by all that their checks depended on.

    What else can be wrong with an array, such as a read-only `out`, a kernel checks by itself.
    """

    def __init__(self) -> None:
        self._calls: dict[tuple[Any, ...], tuple[Run, bytes | None]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Repeats, ()  # weights can be pickled, and kernels cannot

    def find(self, data: Any, bias: Any, out: Any, options: tuple[Any, ...]) -> Run | None:
        try:
            run, checked_bias = self._calls[_describe(data, bias, out, options)]
        except (KeyError, TypeError):  # an option such as a list has no hash
            return None
        return run if bias is None or bias.tobytes() == checked_bias else None

    def add(self, data: Any, bias: Any, out: Any, options: tuple[Any, ...], run: Run) -> None:
        if (call := _describe(data, bias, out, options)) and _is_immutable(options):
            if len(self._calls) >= _MOST_CALLS:
                self._calls.clear()
            self._calls[call] = run, None if bias is None else bias.tobytes()


def _describe(data: Any, bias: Any, out: Any, options: tuple[Any, ...]) -> tuple[Any, ...]:
    """Empty unless the arrays are NumPy's own, and can be reshaped without a copy."""
    if not (
        type(data) is ndarray and data.flags.c_contiguous
        and (bias is None or type(bias) is ndarray)
        and (out is None or (type(out) is ndarray and out.flags.c_contiguous))
    ):  # fmt: skip
        return ()
    return (
        data.shape, data.dtype, bias is None, out is None or out.shape,
        options, get_num_threads(), _rules_in_force(),
    )  # fmt: skip


def _is_immutable(value: Any) -> bool:
    return all(map(_is_immutable, value)) if type(value) is tuple else type(value) in _IMMUTABLE
