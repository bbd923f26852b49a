"""Chromium, for the tests of the site and of JupyterLab."""

import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support import TOOLS_ARE_REQUIRED

OFFLINE_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
PATIENCE_MS = 120_000  # the other tests may be using every core


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    if program is None:
        assert not TOOLS_ARE_REQUIRED, "chromium is not on PATH"
        pytest.skip("there is no chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS)


def new_page(browser, **options):
    page = browser.new_page(**options)
    page.set_default_timeout(PATIENCE_MS)
    return page
