import sys

import numpy as np
import pytest

import intrinlab as il
from intrinlab import isa, viz


def type_into(explorer, *texts):
    for box, text in zip(explorer._boxes.children, texts, strict=True):
        box.value = box.value if text is None else text


def pick(explorer, name):
    instruction = isa.lookup(name)
    (group,) = [group for group, members in explorer._groups.items() if instruction in members]
    explorer._group.value = group
    explorer._menu.value = instruction


def test_static_readers_get_the_diagram_of_the_current_values(monkeypatch):
    explorer = viz.explorer()
    type_into(explorer, "255, 0xfe", "127")
    explorer._lane.value = 5
    expected = viz.lanes(isa.lookup("pmaddubsw_128"), [255, 254] * 8, [127] * 16, lane=5)
    outputs = []
    monkeypatch.setattr("IPython.get_ipython", object)
    monkeypatch.setattr("IPython.display.display", lambda x, **options: outputs.append(x))
    explorer._ipython_display_()
    widget, still = outputs
    assert widget["application/vnd.jupyter.widget-view+json"]["model_id"]
    assert expected.html in still.html
    assert repr(explorer).endswith("= 32767")


def test_each_kind_of_instruction_is_described_and_reads_its_own_text_back():
    explorer = viz.explorer(isa.lookup("pshufb_512"), lane=63)
    kinds = {
        (
            frozenset(x.scalar for x in each.operand_dtypes),
            bool(each.immediates),
            each.threads,
        ): each
        for each in isa.instructions()
        if each.result_dtype.lanes <= 64 or each.name == "tdpbusd"
    }
    for instruction in kinds.values():
        pick(explorer, instruction.name)
        explorer._lane.value = 0
        assert explorer._flow.instruction is instruction
        assert "Not drawn" not in explorer._message.value
        assert explorer._lane.max == instruction.result_dtype.lanes - 1
        assert explorer._menu.label.startswith(f"{instruction.name}: ") or not instruction.doc
    assert repr(explorer) == repr(viz.lanes(instruction, lane=0))
    assert len(explorer._menu.options) < len(isa.instructions()) / 2


def test_typed_lanes_follow_to_the_next_instruction():
    explorer = viz.explorer()
    type_into(explorer, "200 1", "-3")
    explorer._group.value = "x86, 256 bits"
    assert "result:" + " -603" * 16 in repr(explorer)
    pick(explorer, "pshufb_128")
    assert "table: 200 1 200 1" in repr(explorer)
    assert "index holds -3, which does not fit" in explorer._message.value
    pick(explorer, "vpdpbusd_128")
    assert "a: 200 1 200 1" in repr(explorer) and "b: -3 -3" in repr(explorer)


@pytest.mark.parametrize(
    "text", ["[1, −128]", "array([   1, -128], dtype=int8)", "(np.int8(1), np.int8(-128))"]
)
def test_pasted_lanes_are_read(text):
    explorer = viz.explorer()
    type_into(explorer, None, text)
    assert "b: 1 -128 1 -128" in repr(explorer)


def test_a_click_on_a_lane_works_it_out():
    explorer = viz.explorer(isa.lookup("pmaddubsw_512"), lane=20)
    explorer._buttons[1].click()
    assert "result[17] =" in repr(explorer)


def test_an_edit_keeps_every_digit_of_the_other_floats():
    third = np.full(4, 1 / 3, "float32")
    explorer = viz.explorer(isa.lookup("vfmaddps_128"), -third, third, third)
    type_into(explorer, None, "0.33333334", "1")
    assert "result: 0 0 0 0" in repr(explorer)


@pytest.mark.parametrize(
    ("name", "texts", "message"),
    [
        ("pmaddubsw_128", ("256", None), "a holds 256, which does not fit in uint8"),
        ("pmaddubsw_128", ("9" * 400, None), "Not drawn: a "),
        ("pmaddubsw_128", (None, "1.5"), "b holds &#x27;1.5&#x27;, not an integer"),
        ("pmaddubsw_128", ("", None), "a takes 1 to 16 numbers, not 0"),
        ("pmaddubsw_128", ("1 " * 17, None), "a takes 1 to 16 numbers, not 17"),
        ("vfmaddps_128", ("<b>", None, None), "&lt;b&gt;&#x27;, not a number"),
        ("vpternlogd_128", (None, None, None, "256"), "between 0 and 255"),
        ("vpternlogd_128", (None, None, None, "1 2"), "truth_table takes one number"),
    ],
)
def test_bad_text_is_explained_until_it_is_mended(name, texts, message):
    explorer = viz.explorer(isa.lookup(name))
    before = explorer._picture.value
    type_into(explorer, *texts)
    assert message in explorer._message.value
    assert explorer._picture.value == before
    type_into(explorer, *["1"] * len(texts))
    assert "Not drawn" not in explorer._message.value
    assert explorer._picture.value != before


def test_a_users_instruction_with_a_mask_and_a_scalar_result():
    @isa.instruction(operands=["boolx4", "int32"], result="int32")
    def masked_first(keep, value):
        return keep[0].astype("int32") * value

    masked_first.remove()
    explorer = viz.explorer(masked_first)
    type_into(explorer, "1 0", "-7")
    assert "result: -7" in repr(explorer)


@pytest.mark.parametrize(
    ("text", "name"),
    [("_mm256_madd_epi16", "pmaddwd_256"), ("pshufb_512", "pshufb_512"), ("vcntq_u8", "cnt_128")],
)
def test_it_starts_from_a_search(text, name):
    assert repr(viz.explorer(text)) == repr(viz.lanes(isa.lookup(name)))


def test_a_search_draws_what_is_declared_and_shows_how_to_declare_the_rest():
    explorer = viz.explorer("_mm256_mulhrs_epi16")
    assert '@isa.instruction("_mm256_mulhrs_epi16")' in repr(explorer)
    assert "vpmulhrsw" in explorer._listing.value
    explorer._query.value = "dpbusd"
    assert repr(explorer).startswith("vpdpbusd_128(") and not explorer._listing.value
    explorer._menu.value = isa.lookup("vpdpbusd_512")
    assert explorer._group.value == "found by the search"
    explorer._query.value = "<no such thing>"
    assert "Nothing in the catalogue matches &#x27;&lt;no" in explorer._listing.value
    explorer._query.value = ""
    assert repr(explorer).startswith("vpdpbusd_512(")


def test_bad_arguments_are_named():
    with pytest.raises(il.Error, match="instruction must be"):
        viz.explorer(128)
    with pytest.raises(il.Error, match=r"instruction is None, which isa\.lookup returns"):
        viz.explorer(None)


def test_without_ipywidgets_it_is_the_diagram(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    assert repr(viz.explorer()) == repr(viz.lanes(isa.lookup("pmaddubsw_128")))
