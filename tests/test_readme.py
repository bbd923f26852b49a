"""The README's example runs, and its links lead somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")


def test_the_example_builds_a_kernel_with_the_instruction():
    (example,), names = re.findall(r"```python\n(.*?)```", README, re.DOTALL), {}
    exec(example, names)
    assert "vpdpbusd" in names["matmul"].get_source("asm")


def test_it_links_to_every_page_and_to_nothing_that_is_missing():
    links = {ROOT / link for link in re.findall(r"\]\(([^)#]+)", README)}
    assert not [link for link in links if not link.exists()]
    assert links >= set(ROOT.glob("docs/*.md"))
