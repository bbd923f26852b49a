import sys

import numpy as np
import pytest

import intrinlab as il
from intrinlab import isa, viz


def type_into(explorer, *texts):
    for box, text in zip(explorer._boxes.children, texts, strict=True):
        box.value = box.value if text is None else text


def test_static_readers_get_the_diagram_of_the_current_values():
    pmaddubsw = isa.lookup("pmaddubsw_128")
    explorer = viz.explorer()
    type_into(explorer, "255, 0xfe", "127")
    explorer._lane.value = 5
    expected = viz.lanes(pmaddubsw, [255, 254] * 8, [127] * 16, lane=5)
    bundle = explorer._repr_mimebundle_()
    assert bundle.pop("application/vnd.jupyter.widget-view+json")["model_id"]
    assert bundle == expected._repr_mimebundle_()
    assert expected.html in explorer._picture.value
    assert repr(explorer).endswith("= 32767")


def test_every_instruction_can_be_picked_and_reads_its_own_text_back():
    explorer = viz.explorer(isa.lookup("pshufb_512"), lane=63)
    for instruction in isa.instructions():
        explorer._menu.value = instruction
        explorer._lane.value = 0
        assert repr(explorer) == repr(viz.lanes(instruction, lane=0))
        assert explorer._lane.max == instruction.result_dtype.lanes - 1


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


def test_bad_arguments_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(il.Error, match="instruction must be"):
        viz.explorer("pshufb_128")
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with pytest.raises(il.Error, match=r'ipywidgets: run `pip install "\.\[lab\]"`'):
        viz.explorer()
