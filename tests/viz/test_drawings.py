import itertools
import re
import subprocess
import sys
import urllib.request
from xml.etree import ElementTree

import numpy as np
import pytest

import intrinlab as il
from intrinlab import bench, isa, tir, viz
from intrinlab.viz.lane_flow import LaneFlow


def elements(drawing, tag):
    image = ElementTree.fromstring(drawing._repr_mimebundle_()["image/svg+xml"])
    return image.findall(f"{{http://www.w3.org/2000/svg}}{tag}")


def sources(instruction, lane, *arguments):
    found = LaneFlow(instruction, arguments).sources(lane)
    return {(operand.name, index) for operand, index in found}


@pytest.mark.parametrize("instruction", isa.instructions(), ids=lambda each: each.name)
def test_every_instruction_draws(instruction):
    drawing = viz.lanes(instruction)
    assert instruction.name in [text.text for text in elements(drawing, "text")]
    assert len(drawing.svg) < (20_000 if instruction.result_dtype.lanes <= 64 else 70_000)


def cells(drawing):
    """The texts in each matrix: the second operand, the first, and the result."""
    return [[x.text for x in group if x.text] for group in elements(drawing, "g")]


def test_a_small_matrix_instruction_shows_each_element_under_its_lane():
    a, b = np.arange(16, dtype="int8") - 20, np.arange(16, dtype="int8") + 50
    drawing = viz.lanes(isa.lookup("smmla_128"), [100] * 4, a, b, lane=2)
    top, left, result = (list(map(int, texts)) for texts in cells(drawing))
    assert (left[::2], left[1::2]) == (list(range(16)), a.tolist())
    assert top[:8] == [0, 50, 8, 58, 1, 51, 9, 59]
    product = 100 + a.reshape(2, 8).astype(int) @ b.reshape(2, 8).T
    assert result[1::2] == product.ravel().tolist()
    assert repr(drawing).endswith(f"result[1, 0] = {product[1, 0]}")


def test_a_tile_is_drawn_in_groups_of_adjacent_lanes():
    top, left, result = cells(viz.lanes(isa.lookup("tdpbusd")))
    assert top == left == [str(lane) for lane in range(0, 1024, 4)]
    assert result == [str(lane) for lane in range(256)]


def test_the_chosen_lane_is_worked_out():
    text = repr(viz.lanes(isa.lookup("pmaddubsw_512"), [255] * 64, [-128] * 64, lane=30))
    assert "a[60]" in text and "255 * (-128) + 255 * (-128)" in text
    assert text.endswith("= -32768")


@pytest.mark.parametrize("name", ["sqrdmulh_s32_128", "srshl_s32_128", "vtbl_64"])
def test_example_values_give_more_than_zeros(name):
    result = re.search("result: (.*)", repr(viz.lanes(isa.lookup(name))))[1].split()
    assert len(set(result)) > 2


def test_a_negative_argument_has_no_brackets_of_its_own():
    text = repr(viz.lanes(isa.lookup("vfmaddps_128"), [-1] * 4, [-2] * 4, [3] * 4))
    assert "= fma(-2, 3, -1)" in text


def test_sources_follow_run_time_indices():
    pshufb, table = isa.lookup("pshufb_256"), np.arange(32, dtype="uint8")
    index = np.array([5, 200] * 16, "uint8")
    assert sources(pshufb, 16, table, index) == {("index", 16), ("table", 21)}
    assert sources(pshufb, 1, table, index) == {("index", 1)}


def test_whole_vector_and_scalar_meanings():
    @isa.instruction(operands=["float32x4", "boolx4"], result="float32x4")
    def squeeze(v, keep):
        return tir.compress(v, keep)

    @isa.instruction(operands=["uint8x8", "uint32"], result="uint8", name="<b>")
    def pick(v, bits, lane):
        return tir.let(tir.popcount(bits), lambda count: v[count])

    try:
        v, keep = np.arange(4, dtype="float32"), np.array([0, 0, 1, 1], bool)
        assert {i for name, i in sources(squeeze, 0, v, keep) if name == "v"} == {2}
        assert elements(viz.lanes(squeeze), "path")
        assert sources(pick, 0, np.zeros(8, "uint8"), np.uint32(7)) == {("bits", 0), ("v", 3)}
        assert "<b>" in [text.text for text in elements(viz.lanes(pick), "text")]
    finally:
        squeeze.remove()
        pick.remove()


def test_vectors_line_up_by_bytes_and_grey_masked_lanes():
    data = np.arange(8, dtype="uint8")
    drawing = viz.vectors({"<b>": data, "words": data.view("int32")}, mask=data < 7)
    boxes = elements(drawing, "rect")[1:]
    assert boxes[4].get("x") == boxes[9].get("x")
    assert boxes[7].get("fill") != boxes[6].get("fill")
    assert "<b>: uint8x8 = 0 1 2 3 4 5 6 (7)" in repr(drawing)


def comparison(slowest):
    times = {"NumPy": 1.0, "$ours^$": 0.25, "arm": slowest}
    timings = {name: bench.Timing((t, t, 1.1 * t)) for name, t in times.items()}
    return bench.Comparison(timings, "NumPy", 2, 1e9, 8e9, emulated=("arm",))


def test_speedup_bars():
    plot = viz.speedups(comparison(2.0), "title")
    axes = plot.figure.axes[0]
    assert [bar.get_width() for bar in axes.patches] == [1, 4, 0.5]
    assert axes.get_yticklabels()[2].get_text() == "arm (emulated)"
    assert "2 threads" in axes.get_xlabel()
    assert plot._repr_png_().startswith(b"\x89PNG")
    assert viz.speedups(comparison(300.0)).figure.axes[0].get_xscale() == "log"


@pytest.mark.parametrize("slowest", [8.0, 9.5, 30.0, 3000.0])
def test_a_log_scale_of_bars_has_several_labels_that_do_not_touch(slowest):
    figure = viz.speedups(comparison(slowest)).figure
    figure.draw_without_rendering()
    low, high = figure.axes[0].get_xlim()
    shown = [x for x in figure.axes[0].get_xticklabels() if low <= x.get_position()[0] <= high]
    boxes = [label.get_window_extent() for label in shown]
    assert len(boxes) >= 3 and all(a.x1 < b.x0 for a, b in itertools.pairwise(boxes))


def test_speedup_lines():
    axes = viz.speedups({64: comparison(2.0), 128: comparison(4.0)}).figure.axes[0]
    heights = {line.get_label(): list(line.get_ydata()) for line in axes.lines}
    assert heights["arm (emulated)"] == [0.5, 0.25] and heights["ceiling"] == [8, 8]


def test_cases_in_no_order_get_bars():
    def bars(*cases, **options):
        axes = viz.speedups(dict.fromkeys(cases, comparison(2.0)), **options).figure.axes[0]
        return [bar.get_width() for bar in axes.patches]

    assert bars("int8", "4 × 4") == bars(1, 2, ordered=False) == [1, 4, 0.5] * 2
    assert not bars("1,024", "4 KB", "10%", 0.5) and not bars("few", "many", ordered=True)


def test_lines_keep_their_colours_apart_and_a_short_log_scale_has_ticks():
    names = ["a", "b", "NumPy, in place", "c", "d", "e", "f"]
    timings = {name: bench.Timing((2.0**number,)) for number, name in enumerate(names)}
    axes = viz.speedups({1: bench.Comparison(timings, names[2])}).figure.axes[0]
    assert len({line.get_color() for line in axes.lines}) == len(names)
    assert "NumPy, in place" in axes.get_ylabel()
    assert {"0.2×", "0.5×", "2×"} <= {label.get_text() for label in axes.get_yticklabels()}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: viz.lanes("pshufb_128"), "instruction must be"),
        (lambda: viz.lanes(isa.lookup("pshufb_128"), lane=16), "lane must be between"),
        (lambda: viz.lanes(isa.lookup("pshufb_128"), [1], [1]), "table must be one uint8x16"),
        (lambda: viz.vectors({"a": np.ones((2, 2))}), "the row 'a' must have one axis"),
        (lambda: viz.vectors({"a": [1, 2]}, mask=[True]), "mask has shape"),
        (lambda: viz.speedups({"a": 1.0}), "each value of result"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(il.Error, match=message):
        call()


def test_the_core_alone_still_shows_things():
    script = """
import sys
sys.modules.update(matplotlib=None, pygments=None, threadpoolctl=None)
import intrinlab as il
from intrinlab import bench, isa, te, viz
assert "n + 1" in viz.source(te.var("n") + 1)._repr_html_()
assert "text/plain" in isa.lookup("pmaddwd_128")._repr_mimebundle_()
try:
    viz.speedups(bench.Comparison({"a": bench.Timing((1.0,))}, "a"))
except il.Error as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'matplotlib: run `pip install ".[viz]"`' in done.stdout, done.stderr


def test_a_drawing_is_also_an_img_for_untrusted_notebooks():
    drawing = viz.vectors({"'a' \"#50%\" <b>": np.arange(4, dtype="uint8")})
    image = ElementTree.fromstring(drawing._repr_mimebundle_()["text/html"])[0]
    assert (image.tag, image.get("alt")) == ("img", drawing.text)
    with urllib.request.urlopen(image.get("src")) as data:
        assert ElementTree.canonicalize(data.read()) == ElementTree.canonicalize(drawing.svg)


def test_a_warp_instruction_names_the_thread_and_value_that_hold_each_element():
    drawing = viz.lanes(isa.lookup("mma_m16n8k32_s8_s8"), lane=4 * 5 + 3)
    top, left, result = (np.reshape(texts, (-1, 8)) for texts in cells(drawing))
    # As in the PTX manual: four threads share a row, and their registers go down and then along.
    assert left[[0, 1, 8, 0], [1, 0, 0, 4]].tolist() == [
        "T1 v0",
        "T4 v0",
        "T0 v4",
        "T0 v8",
    ]
    assert top[[1, 4, 0], [0, 0, 1]].tolist() == ["T1 v0", "T0 v4", "T4 v0"]
    assert result[9, 3] == "T5 v3" and "i = 9 and j = 3, which is value 3 of thread 5" in repr(
        drawing
    )
