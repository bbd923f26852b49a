import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

import intrinlab as il
from intrinlab import viz


def test_the_picture_follows_each_knob(capsys):
    @viz.try_it(tile=[4, 8], iou=(0.0, 1.0, 0.1), count=(1, 9), data={"a": np.ones(2), "b": None})
    def show(tile=8, iou=0.5, count=3, data=None):
        return f"<{tile!r} {iou!r} {count!r} {data}>"

    assert capsys.readouterr().out == "<8 0.5 3 None>\n"
    show.controls["tile"].label = "4"
    show.controls["iou"].value = 0.1 + 0.2
    show.controls["count"].value = 9
    show.controls["data"].label = "a"
    assert "&lt;4 0.3 9 [1. 1.]&gt;" in show._screen.value
    assert show(count=1) == "<8 0.5 1 None>"


def test_a_default_outside_the_choices_joins_them():
    show = viz.try_it(tile=[4, 8], n=(1, 9))(lambda tile=5, n=20: (tile, n))
    assert repr(show) == "5\n20"
    assert (show.controls["tile"].label, show.controls["n"].value) == ("5", 20)


def test_prints_figures_and_errors_come_in_order():
    @viz.try_it(n=(0, 2))
    def show(n=0):
        print("before")
        yield plt.subplots(figsize=(1, 1))[0]
        print("after")
        if n == 1:
            raise il.ScheduleError("no such <loop>")
        assert n == 0, "n is too large"

    assert not plt.get_fignums()
    html = show.picture.html
    assert html.index("before") < html.index("data:image/png") < html.index("after")
    show.controls["n"].value = 1
    assert repr(show).endswith("after\nno such <loop>")
    show.controls["n"].value = 2
    assert "AssertionError: n is too large" in show._screen.value
    show.controls["n"].value = 0
    assert show.error is None


def test_a_mistake_at_the_first_values_is_raised():
    with pytest.raises(ZeroDivisionError):
        viz.try_it(n=(0, 2))(lambda n=0: 1 // n)


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"m": [1]}, "an argument m, with a default"),
        ({"n": (4, 8, 16, 32)}, "For a menu, write a list"),
        ({"n": (9, 1)}, "rising"),
        ({"n": ("a", "b")}, "the slider n"),
        ({"n": 3}, "n must be a list"),
        ({}, "above a function"),
    ],
)
def test_bad_knobs_are_named(knobs, message):
    with pytest.raises(il.Error, match=message):
        viz.try_it(**knobs)(lambda n=1: n)


def test_without_ipywidgets_there_is_still_a_picture(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    viz.try_it(n=(0, 2))(lambda n=1: f"n is {n}")
    assert capsys.readouterr().out == "n is 1\n"
