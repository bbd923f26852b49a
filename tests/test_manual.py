"""The examples in the pages on the language run, and the limits are those that the manual gives."""

import re
from pathlib import Path

import numpy as np

from intrinlab.support import limits

DOCS = Path(__file__).parents[1] / "docs"


def run_examples(page):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(example, names)
    return names


def test_the_language():
    assert np.array_equal(run_examples("language.md")["out"], np.arange(100) * 2 + 1)


def test_declaring_an_instruction():
    average = run_examples("instructions.md")["pavgb_256"]
    try:
        assert (average.evaluate(*np.uint8([[255] * 32, [2] * 32])) == 129).all()
    finally:
        average.remove()


def test_every_limit_is_listed():
    listed = re.findall(r"\| ([\d,]+) \|", (DOCS / "limits.md").read_text("utf-8"))
    values = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    values.remove(2**46)  # written as a power
    assert sorted(listed) == sorted(f"{value:,}" for value in values)
