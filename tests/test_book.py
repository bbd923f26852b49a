"""The site builds without a warning, holds what it should, and works in a browser."""

import importlib
import itertools
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright
from sphinx.util.inventory import InventoryFile
from support import TOOLS_ARE_REQUIRED

from intrinlab import isa

ROOT = Path(__file__).parents[1]
LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
CHROMIUM = shutil.which("chromium")
OFFLINE_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip

# For each output: whether its text is brighter than the page.
TEXT_IS_BRIGHTER = """outputs => outputs.map(output => {
    const brightness = colour => colour.match(/[\\d.]+/g).slice(0, 3).reduce((a, b) => +a + +b);
    return brightness(getComputedStyle(output).color)
        > brightness(getComputedStyle(document.body).backgroundColor);
})"""


def public_names(module):
    """Those in `__all__`, and in that of every module that it lists."""
    for name in module.__all__:
        yield f"{module.__name__}.{name}"
        if hasattr(member := getattr(module, name), "__all__"):
            yield from public_names(member)


def check_the_pages(site):
    front = (site / "index.html").read_text("utf-8")
    for source in [*LESSONS, *ROOT.glob("docs/*.md")]:
        assert f'href="{source.parent.name}/{source.stem}.html"' in front

    for lesson in LESSONS:
        page = (site / "notebooks" / f"{lesson.stem}.html").read_text("utf-8")
        assert page.count("Show the solution") == lesson.read_text("utf-8").count('"solution"')
        assert page.count("Show the code that draws") == lesson.read_text("utf-8").count(
            '"drawing"'
        )
    for path in site.rglob("*.html"):
        fetched = re.findall(r'<(?:script|img) [^>]*src="(http[^"]*)', path.read_text("utf-8"))
        assert not fetched, path

    inventory = InventoryFile.loads((site / "objects.inv").read_bytes(), uri="")
    documented = {name for names in inventory.data.values() for name in names}
    for part in ["", ".kernels", ".ascend", ".viz", ".bench"]:
        assert set(public_names(importlib.import_module(f"intrinlab{part}"))) <= documented

    reference = (site / "book" / "instructions.html").read_text("utf-8")
    assert not [x.name for x in isa.instructions() if x.built_in and x.name not in reference]


def read_the_first_lesson_without_javascript(browser, site):
    page = browser.new_page(java_script_enabled=False)
    page.goto((site / "index.html").as_uri())
    page.locator(".sidebar-tree").get_by_role("link", name="Start here").click()

    explorer = page.locator("#try-an-instruction-yourself img")
    expect(explorer).to_have_attribute("alt", re.compile("^pmaddubsw_128"))
    widths = page.locator("article img").evaluate_all("all => all.map(x => x.naturalWidth)")
    assert min(widths) > 100

    solution = page.locator("details", has_text="Show the solution").first
    expect(solution.locator("pre")).to_be_hidden()
    solution.locator("summary").click()
    expect(solution.locator("pre")).to_be_visible()

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        outputs = page.locator(".cell_output :is(pre, td, b)")
        assert set(outputs.evaluate_all(TEXT_IS_BRIGHTER)) == {scheme == "dark"}


def search(browser, site):
    page = browser.new_page()
    page.goto((site / "index.html").as_uri())
    page.get_by_role("textbox", name="Search").fill("matmul_int8")
    page.keyboard.press("Enter")
    page.locator("#search-results").get_by_role("link", name="kernels.matmul_int8").click()
    expect(page.locator("dt:target")).to_contain_text("input_zero_point")


def test_each_lesson_ends_with_a_link_to_the_next():
    for lesson, following in itertools.pairwise(LESSONS):
        assert f"]({following.name})" in nbformat.read(lesson, as_version=4).cells[-1].source


def test_a_folded_solution_gives_nothing_away():
    """JupyterLab shows a folded cell's first line."""
    for lesson in LESSONS:
        cells = nbformat.read(lesson, as_version=4).cells
        solutions = [cell for cell in cells if "solution" in cell.metadata.get("tags", [])]
        for number, cell in enumerate(solutions, 1):
            assert cell.source.startswith(f"# Solution {number}\n"), lesson.name


def test_the_site(tmp_path):
    """One test, because parallel workers would each build the site for a shared fixture."""
    command = [sys.executable, "-m", "sphinx", "-q", "-W", "-b", "html", "-c", "book", "."]
    build = subprocess.run([*command, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    check_the_pages(tmp_path)

    if CHROMIUM is None:
        assert not TOOLS_ARE_REQUIRED, "chromium is not on PATH"
        pytest.skip("the pages are right, but there is no chromium to open them")
    expect.set_options(timeout=60_000)  # the other tests may be using every core
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)
        read_the_first_lesson_without_javascript(browser, tmp_path)
        search(browser, tmp_path)
