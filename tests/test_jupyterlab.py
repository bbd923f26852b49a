"""A reader's first minutes, in a real JupyterLab that `intrinlab lab` starts on loopback."""

import contextlib
import os
import re
import socket
import subprocess
import sys

import nbformat
from browser import chromium, new_page
from playwright.sync_api import expect

from intrinlab.cli import main

FLAGS = [
    "--no-browser", "--ip", "127.0.0.1", "--allow-root", "--expose-app-in-browser",
    # These two would ask the internet.
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]  # fmt: skip
FIRST = "01-start-here.ipynb"


@contextlib.contextmanager
def lab(folder):
    """Start it with none of the user's own settings, and give the address that it prints."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    homes = {f"JUPYTER_{kind}_DIR": str(folder / f".{kind}") for kind in ("CONFIG", "DATA")}
    command = [sys.executable, "-m", "intrinlab", "lab", "--port", str(port), *FLAGS, folder]
    options = {"env": os.environ | homes, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as server:
        try:
            addresses = (re.search(rf"http://127.0.0.1:{port}\S+", line) for line in server.stderr)
            yield next(filter(None, addresses))[0]
        finally:
            server.terminate()
            server.communicate()


def shorten(lesson):
    """Keep it quick, and stop after the first knobs."""
    notebook = nbformat.read(lesson, as_version=4)
    last = next(n for n, cell in enumerate(notebook.cells) if "@viz.try_it" in cell.source)
    del notebook.cells[last + 1 :]
    for cell in notebook.cells:
        cell.source = cell.source.replace("quick = False", "quick = True")
    nbformat.write(notebook, lesson)


def do(page, command):
    page.evaluate("async command => { await window.jupyterapp.commands.execute(command) }", command)


def expect_pictures_and_no_error(page):
    picture = page.locator(".intrinlab-still img").first
    expect(picture).to_be_visible()
    assert picture.evaluate("image => image.naturalWidth") > 100
    expect(page.locator(".jp-OutputArea").get_by_text("widget").filter(visible=True)).to_have_count(
        0
    )


def turn_a_knob(page):
    live = page.locator(".jp-OutputArea .widget-html img").first
    before = live.get_attribute("src")
    expect(page.locator(".intrinlab-still")).to_be_hidden()
    menu = page.locator(".widget-dropdown select").first
    menu.select_option(index=0 if menu.evaluate("menu => menu.selectedIndex") else 1)
    expect(live).not_to_have_attribute("src", before)


def read_the_manual(page):
    shown = page.locator(".jp-MarkdownViewer h1").filter(visible=True)
    page.locator(".jp-Notebook a[href*='manual/']").first.click()
    expect(shown).to_have_count(1)
    files = page.locator(".jp-DirListing-itemText")
    files.get_by_text("manual", exact=True).dblclick()
    files.get_by_text("limits.md").dblclick()
    expect(shown).to_contain_text("Limits")


def test_lesson_1_keeps_its_pictures_after_a_restart_and_leads_to_the_manual(tmp_path):
    main(["lab", "--copy-only", str(tmp_path)])
    shorten(tmp_path / FIRST)
    with chromium() as browser, lab(tmp_path) as address:
        page = new_page(browser, viewport={"width": 1200, "height": 6000})
        page.goto(address)
        expect_pictures_and_no_error(page)

        page.wait_for_function("jupyterapp.shell.currentWidget.sessionContext.session?.kernel")
        do(page, "notebook:run-all-cells")
        turn_a_knob(page)

        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        do(page, "docmanager:save")
        assert "widget-view" in (tmp_path / FIRST).read_text("utf-8")
        page.reload()
        expect(page.locator(".jp-OutputArea")).to_contain_text(["Error displaying widget"])
        expect_pictures_and_no_error(page)
        read_the_manual(page)
