import itertools
import sys
import types

import numpy as np
import pytest

import intrinlab as il
from intrinlab import bench, isa, te

A = np.arange(8, dtype="int32")


def doubling(factor=2, engine="auto"):
    x = te.placeholder((8,), "int32")
    y = te.compute((8,), lambda i: x[i] * 2)
    s = te.create_schedule(y.op)
    s[y].split(y.op.axis[0], factor)
    return il.build(s, [x, y], engine=engine)


def adding(offset):
    return lambda: A + offset


def sweep(make_kernel, grid, *args, **options):
    return bench.sweep(make_kernel, grid, *args, **{"seconds": 0.002, **options})


def statuses(result):
    return [variant.status for variant in result.variants]


def made_up(grid, times):
    """A result whose times are given. A string is a status."""
    points = [dict(zip(grid, point, strict=True)) for point in itertools.product(*grid.values())]
    variants = [
        bench.Variant(point, time, None if time == "not run" else "because")
        if isinstance(time, str)
        else bench.Variant(point, "timed", timing=bench.Timing((time,)))
        for point, time in zip(points, times, strict=True)
    ]
    return bench.Sweep(grid, tuple(variants))


def test_every_combination_is_built_once_and_emulation_is_labelled():
    built = []

    def make(**parameters):
        built.append(tuple(parameters.values()))
        return doubling(**parameters)

    grid = {"factor": np.array([2, 0]), "engine": ("native", "interpreter")}
    result = sweep(make, grid, A, np.empty_like(A), expected=2 * A, operations=8)
    assert built == [(2, "native"), (2, "interpreter"), (0, "native"), (0, "interpreter")]
    assert statuses(result) == ["timed", "timed", "not built", "not built"]
    assert [variant.emulated for variant in result.variants] == [False, True, False, False]
    assert "factor=2, engine=interpreter (emulated)" in repr(result) and "GOP/s" in repr(result)
    assert "* emulated" in result.heat_map().figure.get_supxlabel()
    assert isinstance(result.fastest.kernel, il.Kernel) and not result.partial


def test_each_kind_of_failure_is_survived_with_its_reason():
    calls = itertools.count()

    def tiring(a, c):
        if next(calls) > 2:
            raise OSError("<worn out>")
        return a + a

    kernels = {
        "good": doubling(),
        "idle": lambda a, c: None,  # the right answer is still in c
        "off": lambda a, c: a + a + (a == 5),
        "raising": lambda a, c: 1 // 0,
        "tiring": tiring,
        "nothing": None,
    }
    grid = {"kind": [*kernels, "missing"]}
    result = sweep(lambda kind: kernels[kind], grid, A, A.copy(), expected=2 * A, seconds=0.05)
    assert statuses(result) == ["timed", *["wrong"] * 2, *["raised"] * 2, *["not built"] * 2]
    reasons = ["check=False", "[5] is 11, expected 10", "ZeroDiv", "worn out", "NoneType", "KeyE"]
    for variant, reason in zip(result.failures, reasons, strict=True):
        assert reason in variant.reason and reason in repr(result) and variant.timing is None
    assert result.best == {"kind": "good"}
    assert "&lt;worn out&gt;" in result._repr_html_()


def test_without_expected_the_commonest_result_is_right_even_if_it_is_not_the_first():
    result = sweep(adding, {"offset": [1, 0, 0, 2]})
    assert statuses(result) == ["wrong", "timed", "timed", "wrong"]
    assert "not that of offset=0: index [0] is 1, expected 0" in result.failures[0].reason
    result = sweep(adding, {"offset": [1, 0, 0]}, expected=A + 1)
    assert statuses(result) == ["timed", "wrong", "wrong"]


def test_a_tie_has_no_winner():
    result = sweep(adding, {"offset": [0, 1]})
    assert statuses(result) == ["wrong", "wrong"]
    with pytest.raises(il.Error, match=r"no variant was timed: 2 failed.*pass expected="):
        _ = result.best
    assert result.heat_map()._repr_png_().startswith(b"\x89PNG")


def test_tolerance_and_no_checking():
    grid = {"offset": [0.0, 0.0, 1e-12]}
    assert not sweep(adding, grid).failures
    assert len(sweep(adding, grid, tolerance=0).failures) == 1
    result = sweep(adding, {"offset": [0, 1]}, check=False)
    assert not result.failures and "unchecked" in repr(result)


def test_an_interrupt_while_building_returns_what_was_measured():
    def make(offset):
        assert il.get_num_threads() == 1
        if offset == 9:
            raise KeyboardInterrupt
        return adding(offset)

    before = il.get_num_threads()
    result = sweep(make, {"offset": [1, 0, 0, 9, 0]})
    assert statuses(result) == ["wrong", "timed", "timed", "not run", "not run"]
    assert result.partial and result.best == {"offset": 0}
    assert "partial" in repr(result) and "partial" in result.heat_map().figure.get_supxlabel()
    assert il.get_num_threads() == before
    with pytest.raises(il.Error, match="interrupted"):
        _ = sweep(make, {"offset": [9]}).best


def test_variants_take_turns_and_an_interrupt_there_keeps_them_all():
    built = []

    def make(n):
        def kernel():
            if n < built[-1]:
                raise KeyboardInterrupt
            return A.copy()

        built.append(n)
        return kernel

    result = sweep(make, {"n": range(2)}, seconds=2)
    assert result.partial and statuses(result) == ["timed", "timed"]


def test_the_bar_shows_unless_hidden(capsys):
    sweep(adding, {"offset": [0, 0, 0]})
    assert "3/3" in capsys.readouterr().err
    sweep(adding, {"offset": [0]}, progress=False)
    assert capsys.readouterr() == ("", "")


def test_in_a_notebook_the_bar_is_one_output_and_no_stream(capsys, monkeypatch):
    lines = []
    output = types.SimpleNamespace(update=lambda data, raw: lines.append(data["text/plain"]))
    monkeypatch.setattr("IPython.get_ipython", lambda: types.SimpleNamespace(kernel=None))
    monkeypatch.setattr("IPython.display.display", lambda data, raw, display_id: output)
    sweep(adding, {"offset": [0, 0]})
    assert "0/2" in lines[0] and "2/2" in lines[-1]
    assert capsys.readouterr() == ("", "")


def test_without_tqdm_the_error_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    with pytest.raises(il.Error, match=r"needs tqdm.*\[viz\]"):
        sweep(adding, {"offset": [0]})


def test_the_table_is_ranked_and_names_values():
    result = made_up({"with": [isa.lookup("sdot_128"), adding, [1, 2]]}, [4e-3, 1e-3, 2e-3])
    assert result.best == {"with": adding}
    rows = [line.split("  ") for line in repr(result).splitlines()[2:]]
    assert [(row[0], row[-1].strip()) for row in rows] == [
        ("with=adding", "100%"), ("with=[1, 2]", "50%"), ("with=sdot_128", "25%"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("grid", "rows", "columns"),
    [
        ({"a": [1, 2, 3, 4]}, ["1", "2", "3", "4"], [""]),
        ({"a": [1, 2], "b": ["$x^$", "y"]}, ["1", "2"], ["$x^$", "y"]),
        ({"a": [1, 2], "b": [3], "c": [4, 5]}, ["1, 3", "2, 3"], ["4", "5"]),
        (
            {"a": [1], "b": [2], "c": [3, 4], "d": [5, 6]},
            ["1, 2"],
            ["3\n5", "3\n6", "4\n5", "4\n6"],
        ),
    ],
)
def test_the_heat_map_puts_each_variant_in_its_cell(grid, rows, columns):
    plot = made_up(grid, [2e-3, "wrong", 1e-3, "not run"]).heat_map("Tiles")
    assert plot._repr_png_().startswith(b"\x89PNG") and repr(plot).startswith("Tiles")
    assert plot.figure.get_facecolor() == (1, 1, 1, 1)
    axes = plot.figure.axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == rows
    assert [label.get_text() for label in axes.get_xticklabels()] == columns
    assert axes.images[0].get_array().ravel().tolist() == [0.5, None, 1, None]
    texts = sorted(axes.texts, key=lambda text: text.get_position()[::-1])
    assert [text.get_text() for text in texts] == ["2.00 ms", "wrong", "1.00 ms", "not run"]
    assert [bool(patch.get_hatch()) for patch in axes.patches] == [True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"make_kernel": 3}, "make_kernel must be"),
        ({"grid": [1, 2]}, "grid must be a dict"),
        ({"grid": {}}, "grid is empty"),
        ({"grid": {1: [1]}}, "each key of grid"),
        ({"grid": {"offset": 4}}, r"grid\['offset'\] must be a list"),
        ({"grid": {"offset": "abc"}}, r"grid\['offset'\] must be a list"),
        ({"grid": {"offset": []}}, r"grid\['offset'\] is empty"),
        ({"grid": {"offset": range(10**30)}}, "grid has more than"),
        ({"grid": {"ofset": [1]}}, r"make_kernel must take the keys of grid \(ofset\)"),
        ({"threads": 0}, "threads"),
        ({"seconds": 0}, "seconds"),
        ({"tolerance": -1}, "tolerance"),
        ({"operations": "many"}, "operations"),
        ({"expected": object()}, "expected"),
        ({"expected": A, "check": False}, "expected has no use"),
        ({"check": "no"}, "check must be"),
        ({"progress": None}, "progress must be"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(il.Error, match=message):
        sweep(**{"make_kernel": adding, "grid": {"offset": [0]}, **options})


def test_a_kernel_is_not_taken_for_its_maker():
    with pytest.raises(il.ArgumentTypeError, match="returns a kernel"):
        sweep(doubling(), {"factor": [2]})
