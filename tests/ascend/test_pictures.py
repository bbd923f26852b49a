import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import run_in_child

import intrinlab as il
from intrinlab import ascend

NAME = "<b>&amp;</b>"


def texts(drawing):
    """The words in the image, which must be well-formed."""
    root = ElementTree.fromstring(drawing._repr_mimebundle_()["image/svg+xml"])
    return [node.text for node in root.iter("{http://www.w3.org/2000/svg}text")]


def test_layouts_give_the_bytes_of_each_field():
    drawing = ascend.draw_layouts()
    assert "packed float16, 8 bytes: score 0-1, reserved 2-3, index 4-7" in repr(drawing)
    assert "score 16-19, label 20-23, reserved 24-31" in repr(drawing)
    assert texts(drawing).count("score") == 4


@pytest.mark.parametrize("arch", [2002, 2201])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_records_show_live_values(arch, dtype):
    core = ascend.Core(arch)
    dst, tmp = core.alloc(dtype, 256, name=NAME), core.alloc(dtype, 256)
    records = core.concat(core.copy_in(-np.arange(1.5, 33, dtype=dtype)), tmp, 2)
    core.sort(dst, records, core.copy_in(range(70000, 70032), "uint32"), tmp, 1)
    drawing = ascend.draw_records(core, dst, 2)
    assert {"-1.5", "-2.5", "70000", "70001"} <= set(texts(drawing))
    assert ("?" in texts(drawing)) == (arch == 2002)
    assert texts(drawing)[0].startswith(NAME)
    assert "70001" in repr(drawing) and "70002" not in repr(drawing)


def test_the_buffer_shows_names_places_and_written_bytes():
    core = ascend.Core(2002)
    assert "0 of 262,144 bytes" in texts(ascend.draw_buffer(core))[0]
    scores, proposals = core.alloc("float16", 4000, name=NAME), core.alloc("float16", 32000)
    core.alloc("uint8", 0)
    core.duplicate(scores, 1, 3000)
    core.proposal_concat(proposals, scores, 250, 4)
    shown = texts(ascend.draw_buffer(core))
    assert {NAME, "6000 of 8000 written", "bytes 8000 to 72000", "6000 of 64000 written"} <= {
        *shown
    }
    assert NAME in repr(core.trace) and NAME not in core.trace._repr_html_()


def test_the_merge_tree_of_a_full_sort():
    core = ascend.Core()
    ascend.sort(np.zeros(37 * 32, "float32"), core)
    drawing = ascend.draw_merges(core.trace)
    assert repr(drawing).splitlines() == [
        "level 0, sort32: 37 × 32 records",
        "level 1, mrg_sort: 9 × 128 records",
        "level 2, mrg_sort: 2 × 512 + 1 × 160 records",
        "level 3, mrg_sort: 1 × 1,184 records",
    ]
    assert "1184" in texts(drawing)
    assert (
        len(re.findall(r'd="M[\d. ]+V[\d.]+L[^>]*fill="none"', drawing.svg)) == 37 + 9 + 3
    )  # each run feeds one merge
    last = ascend.draw_merges(core.trace.only("mrg_sort")[-1:])
    assert repr(last).startswith("level 0, given: 2 × 512 + 1 × 160 records")


def test_the_merge_tree_follows_runs_through_global_memory(rng):
    core = ascend.Core(2002)
    ascend.sort(rng.normal(size=9000).astype("float32"), core)
    drawing = ascend.draw_merges(core.trace)
    assert "given" not in repr(drawing)
    assert "suspended" in repr(drawing).splitlines()[-1]
    assert "563 × 16 records" in texts(drawing)
    assert len(repr(core.trace).splitlines()) == 52 < len(core.trace)
    core.trace.clear()
    assert repr(core.trace) == "0 instructions"
    with pytest.raises(il.Error, match="no sort or merge"):
        ascend.draw_merges(core.trace)


def test_drawing_loads_no_plotting():
    code = """
        import sys
        from intrinlab import ascend
        ascend.draw_layouts()
        print({"matplotlib", "pygments", "IPython"} & set(sys.modules))
    """
    assert run_in_child(code).strip() == "set()"


def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[2] / "docs" / "ascend.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


def test_records_are_not_drawn_from_the_middle_of_one():
    core = ascend.Core()
    records = core.copy_in(np.zeros(8, np.float32))
    assert "index" in str(ascend.draw_records(core, records[2:]))
    for part, words in [(records[1:], "aligned to 8"), (records[:1], "at least 2")]:
        with pytest.raises(il.Error, match=words):
            ascend.draw_records(core, part)
