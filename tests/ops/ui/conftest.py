import shutil

import pytest
from playwright.async_api import async_playwright, expect

pytest.register_assert_rewrite("tests.ops.ui.dashboard")

from tests.ops.ui.dashboard import Dashboard  # noqa: E402

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=30_000)


@pytest.fixture
async def dashboard():
    """A page in Chromium. The test fails if it logs an error, breaks its policy or calls another origin."""
    # The shell has no windows of its own to draw, which cost the full browser over a second for each page.
    chromium = next(filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None)
    assert chromium, "These tests need chromium on PATH."
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        # The certificate of the tests' proxy is from an authority of its own.
        page = await browser.new_page(viewport={"width": 1400, "height": 900}, ignore_https_errors=True)
        dashboard = Dashboard(page)
        await dashboard.note_toasts()
        yield dashboard
        await browser.close()
    dashboard.assert_it_behaved()
