"""How soon the console draws a large fleet, and what an open one costs. Needs Mosquitto and Chromium."""

import contextlib
import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pandas as pd
from common import begin, print_table
from kills import DEVICES, Devices, free_port, sample, start, start_broker
from playwright.sync_api import sync_playwright

from online_lvq import Fleet, GLVQClassifier, LVQDetector, SignalClassifier

N_KEYS, N_WINDOWS, WINDOW, BLOCK = 10_000, 1_000_000, 32, 500  # the last in windows
ROWS, LINES = "td a", ".chart > :last-child canvas"


def many_keys(path):
    with Fleet(GLVQClassifier(), path=path, shared=True, history=True) as fleet:
        for i in range(20 * N_KEYS):
            fleet.learn_one(str(i % N_KEYS), *sample(i // 10))


def long_history(path):
    """A window every 2 s for 23 days. One block in ten has a fault, and one in four has a label."""
    template, rng = SignalClassifier(GLVQClassifier(), window=WINDOW, hop=WINDOW), np.random.default_rng(0)
    with Fleet(template, path=path, shared=True, history=True, detector=LVQDetector()) as fleet:
        for block in range(N_WINDOWS // BLOCK):
            t = 1.77e9 + (block * BLOCK * WINDOW + np.arange(BLOCK * WINDOW)) / 16
            is_faulty = block % 10 == 9
            values = rng.normal([8 * is_faulty, 0, 0], size=(len(t), 3))
            fleet.observe_many("fan", pd.DataFrame(values, columns=["shake", "amps", "flow"]), t)
            if block % 4 == 1:
                fleet.label_between("fan", t[0], t[-1], "rub" if is_faulty else "ok")


def serve(stack, database, broker):
    port = free_port()
    flags = ["--port", broker, "--database", database, "--client-id", database.stem, "--console-port", port]
    service = start(stack, [sys.executable, "-m", "online_lvq", "serve", *map(str, flags)], "listening")
    return service, f"http://127.0.0.1:{port}/#/"


def machine(key):
    return f"machine?{urlencode({'key': json.dumps(key)})}"


def wait_for(locator):
    """Playwright's own waiting looks only twice a second."""
    while not locator.count():
        time.sleep(0.05)


def seconds_to_draw(browser, url, selector, then=None):
    """The median and the worst of five visits with an empty cache. `then` is timed instead, if given."""
    spent = []
    for _ in range(5):
        time.sleep(15)  # so that the service has to look at the fleet again
        with browser.new_context() as context:
            page, began = context.new_page(), time.perf_counter()
            page.goto(url)
            wait_for(page.locator(selector))
            if then:
                time.sleep(3)
                began = time.perf_counter()
                then(page)
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            spent.append(time.perf_counter() - began)
    return f"{statistics.median(spent):.2f}", f"{max(spent):.2f}"


def show_all(page):
    page.keyboard.press("Home")
    wait_for(page.get_by_text("thinned"))


def search(page):
    page.get_by_label("Search").fill("9876")
    wait_for(page.get_by_role("link", name="9876"))


def rates(browser, url, broker):
    """Each page is open for three turns, and the turns alternate with those of a closed console."""
    devices, found = Devices(broker), {}
    pages = {"To do": "", "Fleet": "fleet", "One machine": machine("0"), "Classes": "classes"}
    devices.run(5 * DEVICES)

    def rate():
        first, began = len(devices.latencies), time.perf_counter()
        while time.perf_counter() < began + 20:
            devices.run(DEVICES)
        return (len(devices.latencies) - first) / (time.perf_counter() - began)

    for _ in range(3):
        for name, path in pages.items():
            closed = rate()
            with browser.new_context() as context:
                context.new_page().goto(url + path)
                devices.run(5 * DEVICES)
                found.setdefault(name, []).append(rate() / closed)
    return [[name, f"{statistics.mean(own):.2f}", f"{min(own):.2f}"] for name, own in found.items()]


def main(stack, folder):
    many_keys(folder / "keys.db")
    long_history(folder / "windows.db")
    browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
    broker = start_broker(stack, folder)
    service, url = serve(stack, folder / "windows.db", broker)
    rows = [
        ["A million windows: the machine's page", *seconds_to_draw(browser, url + machine("fan"), LINES)],
        ["Then all of its history", *seconds_to_draw(browser, url + machine("fan"), LINES, show_all)],
        ["Its classes", *seconds_to_draw(browser, url + "classes", "td b")],
    ]
    service.terminate()
    _, url = serve(stack, folder / "keys.db", broker)
    rows.append(["10,000 keys: the fleet's page", *seconds_to_draw(browser, url + "fleet", ROWS)])
    rows.append(["Then a search", *seconds_to_draw(browser, url + "fleet", ROWS, search)])
    print_table(["Seconds until it is drawn", "Median", "Worst"], rows)
    print_table(["Rate with this page open ÷ without", "Mean", "Worst"], rates(browser, url, broker))


if __name__ == "__main__":
    begin()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        main(stack, Path(folder))
