import html
import re

import numpy as np
import pytest

import intrinlab as il
from intrinlab import isa, te, tir, viz


def squares(lanes=None, size=None, unroll=False):
    x = te.placeholder((size or te.var("n"),), name="x")
    y = te.compute(x.shape, lambda i: x[i] * x[i], name="y")
    s = te.create_schedule(y.op)
    if lanes:
        outer, inner = s[y].split(y.op.axis[0], lanes)
        s[y].vectorize(inner)
        if unroll:
            s[y].unroll(outer)
    return s, [x, y]


def test_highlighting_keeps_the_text():
    lowered = il.lower(*squares(4))
    assert html.unescape(re.sub("<[^>]*>", "", lowered._repr_html_())) == repr(lowered)
    assert "color: #" in lowered._repr_html_()
    assert "fmul" in viz.source(il.build(*squares(4)))


def test_diffs():
    lowered = il.lower(*squares(4))
    assert "== vectorize ==" in viz.diff(lowered)
    assert re.search("Changed nothing: .*tensorize", repr(viz.diff(lowered)))
    assert re.search(r"^- .*vectorized\(4\)", repr(viz.diff(lowered, "vectorize")), re.M)
    assert re.search(r"^\+ .*ramp", repr(viz.diff(il.lower(*squares()), lowered)), re.M)
    assert re.search(r"^\+ .*ramp", repr(viz.diff(lowered["loops"], lowered["vectorize"])), re.M)
    assert repr(viz.diff(lowered, "unroll")) == "unroll: no change"
    with pytest.raises(il.Error, match="step must be one of"):
        viz.diff(lowered, "vectorise")


@pytest.mark.parametrize(
    ("target", "multiply", "count"),
    [("x86-avx2", "vmulps", 1), ("x86-avx512", "vmulps", 1), ("arm64-neon", "fmul", 2)],
)
def test_the_hot_loop_is_the_main_loop_and_not_the_tail(target, multiply, count):
    kernel = il.build(*squares(8), target)
    loop = viz.assembly(kernel, highlight=multiply)
    assert loop.counts[multiply] == count and loop.counts.total() < 12
    assert f"> {multiply}" in loop.text and ".p2align" not in loop.text
    assert viz.assembly(kernel).counts == loop.counts
    assert "ret" not in loop and "ret" in viz.assembly(kernel, full=True)


def test_long_straight_code_is_cut_but_counted():
    body = viz.assembly(il.build(*squares(8, 320, unroll=True), "x86-avx2", "<b>"))
    assert body.text.startswith("Body") and "more lines" in body.text
    assert body.counts["vmulps"] == 40
    assert "<b>" not in body._repr_html_()


def test_declared_instructions_are_marked():
    x = te.placeholder((te.var("n"),), "int16x16")
    y = te.compute(x.shape, lambda i: isa.lookup("pmaddwd_256")(x[i], x[i]))
    loop = viz.assembly(il.build(te.create_schedule(y.op), [x, y], "x86-avx2"))
    assert "> vpmaddwd" in loop.text


def test_rules_show_who_fired_and_who_lost():
    def shy(call):
        return None

    def bold(call):
        return call.args[0]

    x = te.placeholder((4,), name="x")
    y = te.compute((4,), lambda i: tir.sqrt(x[i]))
    with (
        il.register_intrin_lowering("tir.sqrt", "llvm", f=shy, level=2),
        il.register_intrin_lowering("tir.sqrt", "llvm", f=bold, level=1),
    ):
        table = viz.rules(il.lower(te.create_schedule(y.op), [x, y]))
    assert re.search(r"sqrt\(x\[i\]\).*shy .*bold .*built in.*x\[i\]", repr(table))
    assert "No lowering rule fired" in viz.rules(il.lower(*squares()))


def test_machine_lists_every_target():
    report = viz.machine()
    assert il.Target("native").cpu in report
    assert all(name in report for name in il.Target.NAMES)


def test_machine_keeps_architectures_apart():
    (row,) = [line for line in viz.machine().text.splitlines() if line.startswith("ARMv7")]
    assert "vpadal" in row and "sdot" not in row and "vpdpbusd" not in row


def test_exercises():
    x = np.arange(8, dtype="float32")
    kernel = il.build(*squares(4))
    assert viz.exercise(kernel, x * x, x, uses="mul")
    assert viz.exercise(np.square, x * x, x) and viz.exercise(x, x)
    failures = {
        "Not solved yet": viz.exercise(None, x),
        "index [2] is 4.0, expected 2.0": viz.exercise(kernel, x, x),
        "the shape is (4,), expected (8,)": viz.exercise(x[:4], x),
        "has no vpdpbusd": viz.exercise(kernel, x * x, x, uses="vpdpbusd"),
        "no kernel ran": viz.exercise(np.square, x * x, x, uses="mul"),
        "float32": viz.exercise(kernel, x * x, x.astype("int8")),
    }
    for message, verdict in failures.items():
        assert not verdict and message in verdict


def test_right_values_may_not_be_enough():
    x = np.arange(8, dtype="float32")
    scalar, vector = (il.build(*squares(lanes)) for lanes in (None, 4))
    requires = {"nothing is vectorized": lambda kernel: "ramp" in repr(kernel.lowered)}
    assert viz.exercise(vector, x * x, x, requires=requires, uses=r"^[vf]?mul")
    assert "but nothing is vectorized" in viz.exercise(scalar, x * x, x, requires=requires)
    assert "no kernel ran" in viz.exercise(np.square, x * x, x, requires=requires)
    assert not viz.exercise(x, x, requires={"it is not so": np.False_})
    with pytest.raises(il.Error, match="uses is not a regular expression"):
        viz.exercise(x, x, uses="(")


def test_a_wrong_value_is_written_as_the_lesson_asks():
    got, wanted = np.int16([0, -2]), np.array([0, 258], ">i2")
    assert "is 0xfffe, expected 0x0102" in viz.exercise(got, wanted, show="hex")
    assert "expected 0b00000001_00000010" in viz.exercise(got, wanted, show="bits")
    assert "expected (1, 2)" in viz.exercise(got, wanted, show=lambda x: divmod(int(x), 256))
    assert "\nlane 1" in viz.exercise(got, wanted, explain=lambda index: f"lane {index}")


def test_only_a_refusal_counts_as_one():
    with pytest.raises(AssertionError, match="it was accepted"), viz.refused():
        pass
    with pytest.raises(il.ArgumentValueError), viz.refused(il.RaceError):
        viz.vectors({})
