"""Sliders and menus on the arguments of a function, and a picture that follows them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import intrinlab as il
from intrinlab.support.views import View, join
from intrinlab.viz.display import RED, as_view, message
from intrinlab.viz.live import find_widgets, show_live

_LABEL_STYLE = {"description_width": "initial"}


def try_it(**knobs: list[Any] | dict[str, Any] | tuple[float, ...]) -> Callable[..., TryIt]:
    """Decorate a function that returns a picture, and show it under knobs for its arguments.

    Each of `knobs` is named after an argument, whose default is its first value. A list makes a
    menu, a dict a menu of labels, and `(low, high)` or `(low, high, step)` a slider.

    The function returns or yields views, plots, matplotlib figures or text, and may print. An
    `il.Error` is shown as its message. The result can still be called like the function.

    >>> @viz.try_it(lanes=[4, 8, 16], length=(1, 100))
    ... def split(lanes=8, length=21):
    ...     return f"{length // lanes} vectors, and {length % lanes} left over"
    2 vectors, and 5 left over
    """

    def decorate(function: Callable[..., Any]) -> TryIt:
        result = TryIt(function, knobs)
        result._ipython_display_()
        if result.error is not None and not isinstance(result.error, il.Error):
            raise result.error
        return result

    return decorate


@dataclass
class Menu:
    labels: list[str]
    values: list[Any]
    first: int

    def control(self, widgets: ModuleType, name: str) -> Any:
        # The widget holds positions, since it compares its values with `==`, which arrays defeat.
        options = [(label, index) for index, label in enumerate(self.labels)]
        return widgets.Dropdown(
            options=options, value=self.first, description=name, style=_LABEL_STYLE
        )

    def argument(self, position: int) -> Any:
        return self.values[position]

    def label(self, position: int) -> str:
        return self.labels[position]


@dataclass
class Slider:
    low: float
    high: float
    step: float
    first: float

    def control(self, widgets: ModuleType, name: str) -> Any:
        is_whole = all(isinstance(number, Integral) for number in vars(self).values())
        kind = widgets.IntSlider if is_whole else widgets.FloatSlider
        return kind(
            self.first, min=self.low, max=self.high, step=self.step, description=name,
            style=_LABEL_STYLE, continuous_update=False, readout_format="d" if is_whole else ".3g",
        )  # fmt: skip

    def argument(self, position: float) -> float:
        return round(position, 12)  # three steps of 0.1 arrive as 0.30000000000000004

    def label(self, position: float) -> str:
        return str(self.argument(position))


class TryIt:
    """What `try_it` makes of a function.

    `controls` holds a widget for each knob, `picture` what is shown, and `error` what was raised.
    """

    def __init__(self, function: Callable[..., Any], choices: dict[str, Any]) -> None:
        if not callable(function) or not choices:
            raise il.ArgumentValueError("write @viz.try_it(name=[...]) above a function of name")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._knobs = {name: _knob(function, name, each) for name, each in choices.items()}
        self._positions: dict[str, Any] = {name: knob.first for name, knob in self._knobs.items()}
        self._draw()
        self.controls: dict[str, Any] = {}
        self._panel = None
        if widgets := find_widgets():
            for name, knob in self._knobs.items():
                self.controls[name] = knob.control(widgets, name)
                self.controls[name].observe(functools.partial(self._turn, name), "value")
            row = widgets.HBox(list(self.controls.values()), layout={"flex_flow": "row wrap"})
            self._screen = widgets.HTML(self.picture.html)
            self._panel = widgets.VBox([row, self._screen])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def _turn(self, name: str, change: Any) -> None:
        self._positions[name] = change.new
        self._draw()
        self._screen.value = self.picture.html

    def _draw(self) -> None:
        arguments = {name: self._knobs[name].argument(at) for name, at in self._positions.items()}
        views: list[View] = []
        printed = io.StringIO()

        def keep_what_was_printed() -> None:
            if text := printed.getvalue().rstrip("\n"):
                views.append(as_view(text))
            printed.seek(0)
            printed.truncate()

        self.error: Exception | None = None
        try:
            with contextlib.redirect_stdout(printed):
                result = self._function(**arguments)
                for part in result if isinstance(result, list | tuple | Iterator) else [result]:
                    keep_what_was_printed()
                    if part is not None:
                        views.append(as_view(part))
        except Exception as error:  # raised in a widget's callback, it would reach only a log
            self.error = error
        keep_what_was_printed()
        if isinstance(self.error, il.Error):
            views.append(message(str(self.error), RED))
        elif self.error is not None:
            views.append(message(f"{type(self.error).__name__}: {self.error}", RED))
        self.picture = join(views, "\n")

    def __repr__(self) -> str:
        return self.picture.text

    def _ipython_display_(self) -> None:
        settings = [f"{x} = {self._knobs[x].label(at)}" for x, at in self._positions.items()]
        show_live(self._panel, self.picture, f"{', '.join(settings)}. Run the cell to try others.")


def _knob(function: Callable[..., Any], name: str, choices: Any) -> Menu | Slider:
    """A default outside the choices joins them, since editing it is the first thing one tries."""
    parameter = inspect.signature(function).parameters.get(name)
    if parameter is None or parameter.default is parameter.empty:
        raise il.ArgumentValueError(f"the function needs an argument {name}, with a default")
    if isinstance(choices, tuple):
        return _slider(name, choices, parameter.default)
    if isinstance(choices, list | range | dict):
        return _menu(choices, parameter.default)
    raise il.ArgumentValueError(
        f"{name} must be a list for a menu, or (low, high, step) for a slider, not {choices!r}"
    )


def _menu(choices: list[Any] | range | dict[str, Any], default: Any) -> Menu:
    labels = [str(getattr(choice, "__name__", choice)) for choice in choices]
    values = list(choices.values() if isinstance(choices, dict) else choices)
    for index, value in enumerate(values):
        if value is default or (value == default) is True:
            return Menu(labels, values, index)
    return Menu([*labels, str(default)], [*values, default], len(values))


def _slider(name: str, bounds: tuple[Any, ...], default: Any) -> Slider:
    are_numbers = all(isinstance(x, Real) and math.isfinite(x) for x in (*bounds, default))
    if are_numbers and len(bounds) in (2, 3):
        low, high = bounds[:2]
        is_whole = all(isinstance(x, Integral) for x in (low, high, default))
        usual_step = 1 if is_whole else (high - low) / 100
        step = bounds[2] if len(bounds) == 3 else usual_step
        if low < high and step > 0:
            return Slider(min(low, default), max(high, default), step, default)
    raise il.ArgumentValueError(
        f"the slider {name} needs (low, high) or (low, high, step), rising, and a number to start "
        f"at, not {bounds!r} and {default!r}. For a menu, write a list"
    )
