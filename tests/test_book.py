"""The site builds without a warning, holds what it should, and works in a browser."""

import importlib
import itertools
import re
import subprocess
import sys
from pathlib import Path

import nbformat
from browser import chromium, new_page
from playwright.sync_api import expect
from sphinx.util.inventory import InventoryFile

from intrinlab import isa

ROOT = Path(__file__).parents[1]
LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
FOLDS = {
    "solution": "Show the solution",
    "drawing": "Show the code that draws",
    "plumbing": "Show the helpers",
}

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
        for tag, prompt in FOLDS.items():
            assert page.count(prompt) == lesson.read_text("utf-8").count(f'"{tag}"'), lesson.name
        (download,) = re.findall(r'download="" href="\.\./([^"]*)"', page)
        assert (site / download).read_bytes() == lesson.read_bytes()
    parts = re.findall(r'class="caption-text">([^<]*)', front)
    assert parts[0].startswith("Part I, ") and "Lessons" not in parts, "a lesson names no part"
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
    page = new_page(browser, java_script_enabled=False)
    page.goto((site / "index.html").as_uri())
    page.locator(".sidebar-tree").get_by_role("link", name="Start here").click()

    explorer = page.locator(".intrinlab-still img[alt^=pmaddubsw_128]")
    expect(explorer).to_be_visible()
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


def read_on_a_phone(browser, site):
    page = new_page(browser, viewport={"width": 390, "height": 800}, java_script_enabled=False)
    for name in ["index", "book/api", "docs/installing", f"notebooks/{LESSONS[3].stem}"]:
        page.goto((site / f"{name}.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390, name
    scales = page.locator("article img").evaluate_all(
        "all => all.filter(x => x.width).map(x => x.width / Math.min(x.naturalWidth, 640))"
    )
    assert min(scales) > 0.8, "a picture has shrunk, where it should scroll"


def search_and_copy(browser, site):
    page = new_page(browser, permissions=["clipboard-read", "clipboard-write"])

    def open_the_first_result(word):
        page.goto((site / "index.html").as_uri())
        page.get_by_role("textbox", name="Search").fill(word)
        page.keyboard.press("Enter")
        page.locator("#search-results a").first.click()

    open_the_first_result("vpdpbusd")
    expect(page.get_by_role("heading", name="vpdpbusd")).to_be_in_viewport()

    open_the_first_result("photograph")
    expect(page.locator("dt:target")).to_contain_text("source")
    example = page.locator("dt:target + dd .highlight-pycon").first
    expect(example).to_contain_text(">>> viz.photograph(")
    example.locator(".copybtn").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("viz.photograph(") and ">>>" not in copied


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

    with chromium() as browser:
        read_the_first_lesson_without_javascript(browser, tmp_path)
        read_on_a_phone(browser, tmp_path)
        search_and_copy(browser, tmp_path)
