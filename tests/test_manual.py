"""The manual's examples run, and its limits, layers and files are the library's."""

import collections
import re
import tomllib
from pathlib import Path

import numpy as np

from intrinlab import tir
from intrinlab.isa import catalogue
from intrinlab.support import limits

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def run_examples(page):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(example, names)
    return names


def test_the_language():
    assert np.array_equal(run_examples("language.md")["out"], np.arange(100) * 2 + 1)


def test_vectors_and_the_builder():
    x = np.random.default_rng(0).integers(-9, 9, 37, np.int32)
    kept, count = np.zeros_like(x), np.zeros(1, np.int64)
    run_examples("vectors.md")["keep_positive"](x, kept, count)
    assert np.array_equal(kept[: count[0]], x[x > 0])


def test_the_page_on_vectors_has_every_builder_method_and_only_real_functions():
    page = (DOCS / "vectors.md").read_text("utf-8")
    methods = {name for name in vars(tir.ir_builder.IRBuilder) if not name.startswith("_")}
    assert set(re.findall(r"\bib\.(\w+)", page)) == methods
    assert set(re.findall(r"\btir\.(\w+)", page)) <= set(tir.__all__)


def test_declaring_an_instruction():
    names = run_examples("instructions.md")
    try:
        assert (names["pavgb_256"].evaluate(*np.uint8([[255] * 32, [2] * 32])) == 129).all()
    finally:
        for name in ("pavgb_256", "wasm_dot", "vwmacc"):
            names[name].remove()


def test_the_catalogue_has_as_many_of_each_kind_as_the_manual_says():
    page = (DOCS / "instructions.md").read_text("utf-8")
    counts = collections.Counter((x.kind, x.arch) for x in catalogue.entries().values())
    for kind, _ in counts:
        row = rf"\| `{kind}` .* {counts[kind, 'x86']:,} \| {counts[kind, 'aarch64']:,} \|"
        assert re.search(row, page), kind


def test_every_limit_is_listed():
    listed = re.findall(r"\| ([\d,]+) \|", (DOCS / "limits.md").read_text("utf-8"))
    values = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    values.remove(2**46)  # written as a power
    assert sorted(listed) == sorted(f"{value:,}" for value in values)


def architecture_section(heading):
    return (DOCS / "architecture.md").read_text("utf-8").split(f"## {heading}\n")[1].split("## ")[0]


def test_the_reading_path_is_short_and_leads_to_real_code():
    rows = r"^\| \d+ \| `(\S+)` \|.*\| `(\w+)` \|$"
    path = re.findall(rows, architecture_section("A reading path"), re.MULTILINE)
    assert 0 < len(path) <= 20
    for file, start in path:
        source = (ROOT / "intrinlab" / file).read_text("utf-8")
        assert re.search(rf"(def|class) {start}\b", source), f"{file} has no {start}"


def test_the_layers_are_those_that_the_linter_holds():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    held = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    rows = re.findall(r"^\| (`.*?) \|", architecture_section("Layers"), re.MULTILINE)
    listed = [" | ".join(re.findall(r"`(\w+)", row)) for row in rows]
    assert ["__main__", *listed] == held
