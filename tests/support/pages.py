"""Using the console's pages in Chromium."""

import re
import shlex
import shutil

import pytest
from helpers import ROOT, wait_until

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect
expect.set_options(timeout=60_000)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
IN_A_BROWSER = [
    pytest.mark.browser,
    pytest.mark.skipif(not CHROMIUM, reason="no browser: the console's tests need Chromium on the PATH"),
]
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}
NASTY = "<img src=x onerror=alert(1)><b>&amp;\"'$$x$$"


def wait_for_lines(page):
    """Until the last chart has some of the blue of its line."""
    has_blue = """(canvas) => canvas.getContext("2d").getImageData(0, 0, 2000, 200).data
        .some((value, i, all) => i % 4 === 0 && value < 100 && all[i + 2] > 200)"""
    canvas = page.locator(".plot").last.locator("canvas").first
    wait_until(lambda: canvas.evaluate(has_blue))


def point(page, share):
    box = page.locator(".surface").bounding_box()
    return {"x": box["x"] + share * box["width"], "y": box["y"] + 170}


def drag(page, first, last):
    page.mouse.move(**point(page, first))
    page.mouse.down()
    page.mouse.move(**point(page, last), steps=4)
    page.mouse.up()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def type_class(page, name):
    page.get_by_label("Class", exact=True).fill(name)
    page.keyboard.press("Enter")


def told(page, text):
    expect(page.locator("#notice")).to_contain_text(text)


def column(page, heading):
    return page.locator(f'td[data-heading="{heading}"]')


def labels(fleet):
    return [(each.label, each.samples) for each in fleet.labelled_stretches("pump")]


def documented(page, command):
    """The flags of its example there, but for the port."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return shlex.split(re.search(rf"online-lvq {command} (.*)--console-port 8080", text)[1])
