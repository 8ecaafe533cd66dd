"""The report in a real browser: Chromium or Chrome from the PATH, or else Playwright's own."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from problems import HOSTILE_NAMES

import hardplus


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        installed = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
        path = os.environ.get("HARDPLUS_BROWSER") or next(installed, driver.chromium.executable_path)
        if "HARDPLUS_BROWSER" not in os.environ and not Path(path).exists():
            pytest.skip("no browser: install Chromium, or run 'playwright install chromium'")
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def report():
    model = replace(hardplus.compile("parity:8", method="construct").model, names=HOSTILE_NAMES)
    return hardplus.report(model, "parity:8")


@pytest.mark.parametrize("width", [1200, 375])
def test_the_page_shows_whole_and_fetches_and_runs_nothing(browser, report, write, width):
    page, address = browser.new_page(viewport={"width": width, "height": 800}), write(report.html, "r.html").as_uri()
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda message: complaints.append(message))
    page.goto(address)

    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert complaints == []
    assert page.locator("#verdict h2").inner_text() == "Proved"
    assert page.locator("#verdict h2").bounding_box()["y"] < 400
    assert page.locator("#verdict").evaluate("box => getComputedStyle(box).borderLeftWidth") == "6px"
    assert "<script>alert(1)</script>" in page.locator("#verdict").inner_text()
    pictures = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.width, image.alt])")
    assert len(pictures) == 5
    assert all(decoded > 0 and shown > width / 2 and description for decoded, shown, description in pictures)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_notebook_shows_the_page_in_a_frame_and_keeps_its_own_style(browser, report):
    page = browser.new_page()
    page.set_content(report._repr_html_())
    assert page.frame_locator("iframe").locator("#verdict h2").inner_text() == "Proved"
    assert page.evaluate("getComputedStyle(document.body).margin") == "8px"
