"""Chromium, for the tests of /ui and /docs."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.processes.proxy import Proxy


@pytest.fixture(scope="module")
def proxy():
    return Proxy(None)


@pytest.fixture(scope="module")
def browser():
    named = os.environ.get("PLACEMENT_TEST_BROWSER")
    path = shutil.which(named or "chromium")
    if not path and not named:
        pytest.skip("There is no chromium on PATH, and PLACEMENT_TEST_BROWSER names no browser.")
    assert path, f"PLACEMENT_TEST_BROWSER is {named}, which is not installed."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab, proxy):
    """It fails the test on a script error, or on anything that the page's policy had to block."""
    yield tab
    proxy.mend()
    faults = [str(error) for error in tab.page_errors()]
    faults += [each.text for each in tab.console_messages() if "Content Security" in each.text]
    tab.evaluate("sessionStorage.clear()")
    assert faults == []
