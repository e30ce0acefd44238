import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=120_000)
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Yield a page that records its responses in `page.responses`."""
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.responses = []
        page.on("response", lambda response: page.responses.append(response))
        yield page
