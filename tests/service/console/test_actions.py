"""In Chromium: what needs a person, what they can do about it, and logging in."""

import contextlib
import http.client
import http.server
import json
import re
import ssl
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import numpy as np
import pytest
from helpers import machine, wait_until
from pages import IN_A_BROWSER, NASTY, PHONE, column, expect, press, told, type_class, wait_for_lines
from plants import at, play, readings, signal, watched
from rig import free_port

from online_lvq.fleet._host import Host

pytestmark = IN_A_BROWSER
COLOURS = {
    "green": "g > r + 10 && g > b + 3",
    "amber": "r > g + 40 && g > b + 40",
}


def has_colour(page, place, colour):
    """Whether that plot has some of it."""
    test = f"""(canvas) => canvas.getContext("2d").getImageData(0, 0, 2000, 200).data.some((r, i, all) => {{
        const [g, b] = [all[i + 1], all[i + 2]];
        return i % 4 === 0 && {COLOURS[colour]};
    }})"""
    return page.locator(".plot").nth(place).locator("canvas").first.evaluate(test)


def confirm(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def entry(page, key):
    return page.locator(".troubles li").filter(has=page.get_by_role("link", name=key, exact=True))


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desk", "phone"])
def test_the_first_page_is_worked_down_to_nothing(console, visit, fleet, screen):
    for key in ("fan", "mill", "press", "saw"):
        play(fleet, key, (300, None), (30, "hot"), *[(30, None)] * (key != "fan"))
    page = visit(console(fleet), **screen)
    expect(page.locator(".troubles a")).to_have_text(["fan", "saw", "press", "mill", "pump"])
    expect(entry(page, "fan")).to_contain_text(re.compile("celsius .* was usual.Going on since"))
    expect(entry(page, "pump")).to_contain_text("It has come 2 times")
    entry(page, "pump").get_by_role("button", name="Acknowledge").click()
    page.keyboard.type(NASTY)
    page.keyboard.press("Enter")
    told(page, "Acknowledged 2 events.")
    assert [event.note for event in fleet.events("pump")] == [NASTY] * 2
    entry(page, "fan").get_by_role("button", name="Mute").click()
    confirm(page, "Mute")
    expect(page.locator(".troubles a")).to_have_text(["saw", "press", "mill"])
    press(page, "Acknowledge all")
    play(fleet, "late", (300, None), (30, "hot"), (30, None))  # which nobody has seen yet
    confirm(page, "Acknowledge")
    expect(page.locator(".troubles a")).to_have_text(["late"])
    page.get_by_role("link", name="late").click()
    type_class(page, "overheating")
    told(page, "Learned")
    page.go_back()
    expect(page.get_by_role("heading", name="Nothing needs you now")).to_be_visible()


def test_a_notifications_link_shows_the_alarm_with_its_usual_range_and_acknowledges_it(console, visit, fleet):
    leak = fleet.events("pump")[0]
    page = visit(f"{(url := console(fleet))}#/machine?event={leak.id}")
    expect(page.locator("aside")).to_contain_text(leak.sentence)
    low, high = (f"{each:.3g}" for each in leak.ranges["flow"])
    expect(page.locator(".title").nth(1)).to_have_text(f"flowshaded: the usual {low} to {high}")
    wait_until(lambda: has_colour(page, 1, "green"))
    assert not has_colour(page, 3, "green")
    press(page, "Acknowledge")
    page.get_by_role("textbox", name="A note").fill(NASTY)
    confirm(page, "Acknowledge")
    expect(page.locator(".note")).to_have_text(
        re.compile(rf"Acknowledged \d+ \w+ 20\d\d, \d\d:\d\d: {re.escape(NASTY)}")
    )
    page.keyboard.press("Escape")
    wait_until(lambda: not has_colour(page, 1, "green"))
    page.goto(f"{url}#/machine?event=999")
    expect(page.locator("main")).to_contain_text("has left the history")


def test_wear_is_a_trend_against_its_usual_level(console, visit):
    fleet, rise = watched(), np.r_[np.zeros(1500), np.linspace(0, 6, 1800)]
    for i, x in enumerate(readings(len(rise), offset=np.outer(rise, [0, 0, 1]) + 20)):
        fleet.predict_one("fan", x, t=at(600 * i))
    page = visit(console(fleet))
    page.locator(".troubles li").filter(has_text="Slow wear").get_by_role("link").click()
    expect(page.locator("aside")).to_contain_text("amps has risen from")
    expect(page.locator(".title").nth(1)).to_have_text(
        re.compile("ampsits trend; dashed: the usual (20|19.9)")
    )
    wait_until(lambda: has_colour(page, 1, "amber") and has_colour(page, 1, "green"))


def test_a_machine_that_stops_during_an_alarm_is_silent(console, visit, fleet):
    play(fleet, "pump", (20, "leak"), first=601)
    page = visit(console(fleet) + "#/fleet")
    expect(column(page, "Alarms")).to_contain_text("going on")
    Host(fleet).sweep(time.time() + 3601)
    expect(page.get_by_role("button", name="1 Silent")).to_be_visible()
    expect(column(page, "Alarms")).not_to_contain_text("going on")
    page.get_by_role("link", name="pump").click()
    expect(page.locator("aside")).to_contain_text(
        re.compile("No readings.*Since .*Its readings have stopped")
    )
    expect(page.get_by_role("group", name="Silent").get_by_role("button")).to_be_in_viewport()


def test_a_mute_shows_is_ended_and_ends_by_itself(console, visit, fleet):
    page = visit(console(fleet), "pump")
    press(page, "Mute")
    press(page, "8 hours")
    confirm(page, "Mute")
    expect(page.locator(".facts")).to_contain_text("Muted until")
    assert fleet.conditions()[0].muted_until.timestamp() == pytest.approx(time.time() + 8 * 3600, abs=120)
    press(page, "End the mute")
    expect(page.locator(".facts")).not_to_contain_text("Muted")
    press(page, "Mute")
    until = (datetime.now(UTC) + timedelta(days=3)).replace(hour=3, minute=0, second=0, microsecond=0)
    page.get_by_role("textbox", name="Until").fill(f"{until:%Y-%m-%d}T12:00")  # in Tokyo
    confirm(page, "Mute")
    page.get_by_role("link", name="Fleet").click()
    expect(column(page, "Status")).to_contain_text(re.compile("Muted.*12:00"))
    Host(fleet).sweep(until.timestamp() + 60)
    expect(column(page, "Status")).not_to_contain_text("Muted")


def test_an_overhaul_asks_first(console, visit, fleet):
    page = visit(console(fleet), "pump")
    press(page, "Overhauled")
    confirm(page, "Cancel")
    assert fleet.answer_one("pump", readings(1)[0], t=at(601)).score is not None
    press(page, "Overhauled")
    confirm(page, "Yes")
    told(page, "learns its normal afresh")
    assert fleet.answer_one("pump", readings(1)[0], t=at(602)).score is None and Host(fleet).troubles() == []


def test_removing_a_machine_asks_first_and_clears_its_topics_and_its_place(console, rig, visit):
    rig.start_broker("")
    flags = "--home-assistant", "--max-keys", 1, "--readings", "plugs/{key}/{channel}"
    service = rig.start_service(*flags, "--console-port", port := free_port())
    rig.publish("plugs/old/watts", b"80")
    wait_until(lambda: "sensors/old/condition" in rig.retained())
    page = visit(f"http://127.0.0.1:{port}/#/machine?key=%22old%22")
    press(page, "Remove")
    confirm(page, "Cancel")
    assert len(rig.retained()) == 6
    press(page, "Remove")
    confirm(page, "Yes")
    expect(page.locator("main")).to_contain_text("No machine has sent a reading yet")
    wait_until(lambda: list(rig.retained()) == ["online-lvq/online-lvq/availability"])
    rig.publish("plugs/new/watts", b"80")
    rig.wait_for("new", "prediction", 1)
    with rig.stop(service) as fleet:
        assert list(fleet) == ["new"] and list(Host(fleet).notes("origin")) == ["new"]


def test_a_signals_page_has_its_actions_and_its_usual_range(console, visit):
    fleet = watched(signal())
    for state, n in ((0, 3000), (1, 600)):
        fleet.observe_many("fan", machine(state, n))
    page = visit(console(fleet), "fan")
    expect(page.locator(".title").nth(1)).to_contain_text("shaded: the usual")
    expect(page.get_by_label("Date", exact=True)).to_be_hidden()
    press(page, "Acknowledge")
    confirm(page, "Acknowledge")
    told(page, "Acknowledged")
    press(page, "Mute")
    confirm(page, "Mute")
    expect(page.locator(".facts")).to_contain_text("Muted until")
    assert not any(event.ongoing for event in fleet.events())


def test_a_change_of_summer_time(console, visit):
    fleet, first = watched(detector=None), datetime(2025, 10, 25, 22, tzinfo=UTC)
    for i, x in enumerate(readings(361)):
        fleet.predict_one("pump", x, t=first + timedelta(minutes=i))
    page = visit(console(fleet), "pump", timezone_id="Europe/Berlin")
    expect(page.locator(".range b")).to_have_text("26 Oct 2025, 00:00:00 CEST to 05:00:00 CET (6 h)")
    expect(page.locator(".ruler span")).to_have_text(["26 Oct", "01:00", "02:00", "02:00", "03:00", "04:00"])
    for _ in range(2):
        page.keyboard.press("+")
    page.get_by_label("Date", exact=True).fill("2025-10-26T03:00")
    press(page, "Go to the date")
    expect(page.locator(".range b")).to_have_text("26 Oct 2025, 02:15:00 to 03:45:00 (90 min)")
    page.keyboard.press("Shift+ArrowRight")
    type_class(page, "ok")
    told(page, "Learned 31 readings")
    assert fleet.labelled_stretches("pump")[0].start == datetime(2025, 10, 26, 1, 45, tzinfo=UTC)


@contextlib.contextmanager
def tls_proxy(folder, target):
    """It shows the console at `target["url"]` under /plant/, and gives it its own host, as nginx does."""
    files = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -out {} -keyout {}".format(
        *files
    )
    subprocess.run(command.split(), check=True, capture_output=True)

    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self):
            with contextlib.closing(http.client.HTTPConnection(urlsplit(target["url"]).netloc)) as link:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name: value for name, value in self.headers.items() if name != "Host"}
                link.request(self.command, self.path.removeprefix("/plant"), body, headers)
                answer = link.getresponse()
                self.send_response_only(answer.status if self.path.startswith("/plant/") else 404)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_POST = forward

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{proxy.server_port}/plant/"
        proxy.shutdown()


def test_a_wrong_or_changed_token_brings_the_login_behind_a_tls_proxy(console, visit, fleet, tmp_path):
    def log_in(token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    target = {"url": console(fleet, "sésame 42")}
    with tls_proxy(tmp_path, target) as url:
        page = visit(f"{url}#/machine?event={fleet.events()[1].id}", ignore_https_errors=True)
        log_in("sésame")
        expect(page.get_by_role("alert")).to_have_text("That is not the token.")
        log_in("sésame 42")
        wait_for_lines(page)
        type_class(page, "hot")
        told(page, "as “hot”")
        (cookie,) = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/plant")
        assert "sésame" not in json.dumps(cookie, ensure_ascii=False)
        target["url"] = console(fleet, "another")
        log_in("another")
        expect(page.get_by_role("heading", level=1)).to_have_text("pump")
        page.close()


def test_the_login_asks_for_no_token_before_it_can_take_one(console, visit, fleet):
    page = visit(console(fleet, "sésame 42"))
    page.route("**/login.js", lambda route: None)  # it waits until the route is taken away
    with page.expect_request("**/login.js"):
        page.reload(wait_until="commit")
    expect(page.get_by_label("Token")).to_be_attached()
    expect(page.get_by_label("Token")).to_be_hidden()
    page.unroute("**/login.js")
    expect(page.get_by_label("Token")).to_be_focused()
