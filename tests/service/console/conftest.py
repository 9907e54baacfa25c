import json
from urllib.parse import urlencode, urlsplit

import pytest
from plants import play, watched


@pytest.fixture(scope="module")
def browser():
    from pages import CHROMIUM, playwright  # which skips the test, without Playwright

    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a page. No page may raise an error, or ask any other host for anything."""
    from pages import wait_for_lines

    faults, contexts = [], []

    def visit(url, key=None, **options):
        options = {"viewport": {"width": 1300, "height": 900}, "timezone_id": "Asia/Tokyo"} | options
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: urlsplit(sent.url).hostname == "127.0.0.1" or faults.append(sent.url))
        page.goto(url if key is None else f"{url}#/machine?{urlencode({'key': json.dumps(key)})}")
        if key is not None:
            wait_for_lines(page)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def fleet():
    """The pump had a leak from 300 to 329 s, and ran hot from 450 to 479 s. Its last reading is at 600 s."""
    fleet = watched()
    play(fleet, "pump", (300, None), (30, "leak"), (120, None), (30, "hot"), (121, None))
    return fleet
