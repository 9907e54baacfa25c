"""The console's pages, in Chromium."""

import functools
import http.server
import os
import re
import shlex
import subprocess
import sys
import threading

import pytest
from exports import READINGS
from helpers import machine
from pages import (
    IN_A_BROWSER,
    NASTY,
    PHONE,
    column,
    documented,
    drag,
    expect,
    labels,
    point,
    press,
    told,
    type_class,
    wait_for_lines,
)
from plants import at, play, readings, signal, watched
from pump_hall import LEAK, Hall
from rig import free_port

from online_lvq import Fleet, GLVQClassifier
from online_lvq.fleet._host import Host, Reading

pytestmark = IN_A_BROWSER


def test_a_replayed_past_can_be_browsed_and_is_kept(visit, tmp_path):
    READINGS.to_csv(tmp_path / "readings.csv", index=False)
    flags = "readings.csv", "--database", "fleet.db", "--console-port", str(port := free_port())
    command = [sys.executable, "-m", "online_lvq", "replay", *flags]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert any("the console is at" in line for line in child.stderr)
            page = visit(f"http://127.0.0.1:{port}/", "pump-2")
            expect(page.locator("#link")).to_have_text("◼ Replay")
        finally:
            child.terminate()
    assert child.returncode == 0
    with Fleet(GLVQClassifier(), path=tmp_path / "fleet.db") as kept:
        assert len(kept.events("pump-2", kind="anomaly")) == 2


def test_the_fleet_is_ranked_searched_paged_and_kept_up_to_date(console, visit, fleet):
    for i in range(60):
        fleet.predict_one(f"fan {i:02}", readings(1)[0])
    fleet.set_group("fan 07", "Dach")
    play(fleet, "zeta", (300, None))
    page = visit(console(fleet) + "#/fleet")
    expect(column(page, "Machine")).to_have_text(["pump", *(f"fan {i:02}" for i in range(49))])
    expect(page.get_by_role("row").nth(1)).to_contain_text("2 to name")
    play(fleet, "zeta", (20, "leak"), first=300)
    expect(page.get_by_role("row").nth(1)).to_contain_text(re.compile("zeta.*Alarm.*unnamed alarm"))
    press(page, "Next")
    expect(column(page, "Machine")).to_have_count(12)
    page.get_by_role("button", name="1 To name").click()
    expect(column(page, "Machine")).to_have_text(["pump"])
    page.keyboard.press("Enter")  # the tile has kept the focus
    page.keyboard.press("/")
    page.keyboard.type("dach")
    expect(column(page, "Machine")).to_have_text(["fan 07"])
    page.keyboard.type(" 08")
    expect(page.get_by_role("heading", name="No machine matches")).to_be_visible()


def test_a_stretch_is_labelled_by_dragging_changed_and_taken_back(console, visit, fleet):
    page = visit(console(fleet), "pump")
    expect(page.locator("aside")).to_contain_text("Unnamed alarm")
    drag(page, 100.5 / 600, 200.5 / 600)
    type_class(page, " runing ")
    told(page, "Learned 100 readings as “runing”.")
    assert [(each.start, each.end) for each in fleet.labelled_stretches("pump")] == [(at(101), at(200))]
    page.get_by_role("group", name="Labels").get_by_role("button").click()
    type_class(page, "running")
    press(page, "Cancel")
    expect(page.locator("dialog")).to_have_count(0)
    assert labels(fleet) == [("runing", 100)]
    type_class(page, "running")
    press(page, "Yes")
    expect(page.get_by_role("group", name="Labels")).to_have_text("running")
    drag(page, 250.5 / 600, 150.5 / 600)
    press(page, "Take back the label")
    press(page, "Yes")
    told(page, "Took back the label of 50 readings.")
    assert labels(fleet) == [("running", 50)]


def test_the_view_moves_and_events_say_why(console, visit, fleet):
    fleet.predict_one("pump", readings(1)[0], t=at(21 * 86_400))
    page = visit(console(fleet), "pump")
    span, panel = page.locator(".range b"), page.locator("aside")
    expect(panel).to_contain_text("1 Mar 2026, 21:07:30 to")  # in Tokyo
    expect(page.locator(".range")).to_contain_text("Asia/Tokyo")
    name, value, usual = panel.get_by_role("row").nth(1).get_by_role("cell").all_inner_texts()
    assert (name, value[0]) == ("celsius", "↑") and float(value[1:]) > 9 and abs(float(usual)) < 3
    page.keyboard.press("p")
    expect(panel).to_contain_text(re.compile("21:05:00 to.*flow↓"))
    page.keyboard.press("p")
    told(page, "no earlier event")
    press(page, "Next event")
    expect(panel).to_contain_text("21:07:30 to")
    page.keyboard.press("Home")
    expect(span).to_have_text("1 Mar 2026, 21:00:00 to 22 Mar 2026, 21:00:00 (21 d)")
    page.keyboard.press("Escape")
    page.keyboard.press("+")
    page.keyboard.press("ArrowLeft")
    expect(span).to_contain_text("9 Mar 2026, 18:00:00 to 20 Mar 2026, 06:00:00")
    page.mouse.move(**point(page, 0.5))
    page.mouse.wheel(0, -9000)
    expect(span).to_contain_text("(4 s)")
    page.keyboard.press("End")
    fleet.predict_one("pump", readings(1)[0], t=at(21 * 86_400 + 2))
    expect(span).to_contain_text("20:59:58 to 21:00:02")
    page.get_by_text("Channels").click()
    page.get_by_role("checkbox", name="flow").uncheck()
    expect(page.locator(".title bdi")).to_have_text([re.compile("Anomaly score"), "celsius", "amps"])


def test_a_keyboard_alone_can_label(console, visit, fleet):
    page = visit(console(fleet) + "#/fleet")
    expect(column(page, "Machine")).to_have_count(1)
    while page.evaluate("document.activeElement.textContent") != "pump":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("aside")).to_contain_text("Unnamed alarm")
    for key in ("Escape", "Shift+ArrowRight", "Shift+ArrowLeft", "[", "[", "l", *"nap", "Enter"):
        page.keyboard.press(key)
    told(page, "Learned 213 readings as “nap”.")
    page.keyboard.press("n")
    expect(page.get_by_role("button", name="nap", exact=True)).to_have_count(2)  # the label, and a choice
    expect(page.locator("aside")).to_contain_text("21:05:00 to")
    page.keyboard.press("1")
    told(page, "was “nap” already")


def test_fingers_can_label_and_zoom_on_a_phone(console, visit, fleet):
    page = visit(console(fleet), "pump", **PHONE)
    page.get_by_role("button", name="Clear the selection").tap()
    page.locator(".ruler").scroll_into_view_if_needed()
    screen = page.context.new_cdp_session(page)

    def touch(*moments):
        for i, shares in enumerate([*moments, ()]):
            kind = "touchEnd" if not shares else "touchMove" if i else "touchStart"
            points = [point(page, share) | {"id": finger} for finger, share in enumerate(shares)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            page.wait_for_timeout(200)  # after a flick, the next tap would only stop it

    touch([0.1], [0.2], [0.3])
    page.get_by_label("Class", exact=True).fill("ok")
    page.get_by_role("button", name="Label", exact=True).tap()
    told(page, "Learned")
    assert labels(fleet) == [("ok", pytest.approx(120, abs=4))]
    touch([0.4, 0.6], [0.3, 0.7], [0.1, 0.9])
    expect(page.locator(".range b")).to_contain_text(re.compile(r"21:03:4\d to 21:06:1\d"))


def test_a_slow_click_outlasts_an_update(console, visit, fleet):
    page = visit(console(fleet) + "#/fleet")
    with page.expect_response("**/api/keys*"):
        column(page, "Machine").get_by_role("link").hover()
        page.mouse.down()
        fleet.set_group("pump", "pumps")
    page.wait_for_timeout(5000)
    page.mouse.up()
    expect(page.get_by_role("heading", level=1)).to_have_text("pump")


def test_the_features_behind_an_alarm_join_a_signals_picture(console, visit):
    fleet = watched(signal())
    for state, n in ((0, 3000), (1, 600)):
        fleet.observe_many("fan", machine(state, n))
    page = visit(url := console(fleet), "fan")
    expect(page.locator(".range")).to_contain_text("own count")
    for _ in ("machine", "questions"):
        expect(page.locator(".chart")).to_contain_text(re.compile("cycles a window.*vibration, level"))
        page.goto(f"{url}#/questions")
        expect(page.get_by_role("button", name="Skip")).to_be_visible()
    type_class(page, "rub")
    told(page, re.compile(r"Learned \d+ windows"))


def test_questions_come_one_at_a_time(console, visit, fleet):
    page = visit(console(fleet) + "#/questions")
    reason, first = page.locator("aside h2"), fleet.questions(1)[0]
    expect(reason).to_have_text(first.reason)
    expect(page.locator(".plot")).to_have_count(4)
    type_class(page, "fault")
    expect(reason).not_to_have_text(first.reason)
    assert [(each.start, each.end) for each in fleet.labelled_stretches("pump")] == [(first.start, first.end)]
    second = fleet.questions(1)[0]
    page.keyboard.press("s")
    expect(reason).not_to_have_text(second.reason)
    assert second not in fleet.questions(10) and len(fleet.labelled_stretches("pump")) == 1
    page.keyboard.press("1")
    told(page, "as “fault”")
    assert sum(each.labels for each in fleet.class_stats()) == 2


def test_classes_are_judged_renamed_merged_marked_moved_and_downloaded(console, visit, fleet):
    fleet.label_between("pump", at(0), at(99), "ok")
    play(fleet, "fan", (30, None), (10, "leak"))
    for first, last, y in ((0, 29, "ok"), (30, 34, "leek"), (35, 39, "leak")):
        fleet.label_between("fan", at(first), at(last), y)
    page = visit(console(fleet) + "#/classes")
    expect(column(page, "Labels")).to_have_text(["1 on 5 samples", "1 on 5 samples", "2 on 130 samples"])
    expect(column(page, "Recognised")).to_have_text(["0%", "0%", "23%"])
    expect(column(page, "Confused with")).to_have_text(["ok 100%", "ok 100%", "no answer 77%"])
    for old, new, names in (("ok", "fine", ["fine", "leak", "leek"]), ("leek", "leak", ["fine", "leak"])):
        page.get_by_role("row", name=re.compile(f"^{old}")).get_by_role("button").click()
        page.get_by_role("combobox", name="New name").fill(new)
        page.keyboard.press("Enter")
        if new == "leak":
            expect(page.get_by_role("dialog")).to_contain_text("cannot be undone")
            press(page, "Yes")
        expect(column(page, "Class")).to_have_text(names)
    page.get_by_label("fine is normal").click()
    told(page, "is now a normal class")
    expect(page.get_by_label("fine is normal")).to_be_checked()
    page.get_by_role("combobox", name="Machine").fill("fan")
    page.get_by_label("To the group").fill("fans")
    press(page, "Move")
    told(page, "Moved fan to “fans”, with 40 labelled samples.")
    expect(column(page, "Class")).to_have_text(["fine", "fine", "leak"])
    assert (fleet.normal_classes, fleet.stats("fan").group) == (["fine"], "fans")
    for name, start in (("Labels", '\ufeff"key",'), ("Events", '\ufeff"key",'), ("Backup", "SQLite")):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        assert download.value.path().read_bytes().startswith(start.encode())


@pytest.mark.parametrize("name", [NASTY, "泵站مضخة🙂" * 20], ids=["markup", "long"])
def test_names_stay_text_and_fit_a_phone(console, visit, name):
    fleet = watched()
    fleet.set_group(name, name)
    for i, x in enumerate(readings(300) + readings(30, "leak")):
        fleet.predict_one(name, {name: x["flow"], "mode": name}, t=at(i))
        if i == 100:
            fleet.label_between(name, at(0), at(100), name)
    page = visit(url := console(fleet), name, **PHONE)
    expect(page.get_by_role("group", name="Labels").get_by_role("button")).to_have_attribute(
        "title", re.compile(re.escape(name))
    )
    for path, shown in (
        (None, ".reasons td"),
        ("", ".troubles a"),
        ("fleet", "td a"),
        ("questions", ".chips bdi"),
        ("classes", "td b"),
    ):
        if path is not None:
            page.goto(f"{url}#/{path}")
        expect(page.locator(shown).first).to_have_text(name)
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_a_page_of_another_site_gets_nothing(console, visit, fleet, tmp_path):
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = visit(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    outcomes = page.evaluate(
        """(url) => {
            const post = { method: "POST", body: JSON.stringify({ label: '"ok"', normal: true }) };
            return Promise.allSettled([
                fetch(url + "api/keys"),
                fetch(url + "api/normal", { ...post, mode: "no-cors" }),
                fetch(url + "api/normal", { ...post, headers: { "Content-Type": "application/json" } }),
            ]).then((all) => all.map((each) => each.status));
        }""",
        console(fleet),
    )
    assert outcomes == ["rejected"] * 3 and fleet.normal_classes == []


def test_the_service_from_its_first_reading_through_a_kill(console, rig, visit):
    rig.start_broker("")
    flags = [
        *documented("docs/console.md", "serve"),
        "--normal",
        "idle",
        "--console-port",
        port := free_port(),
    ]
    service = rig.start_service(*flags)
    page = visit(f"http://127.0.0.1:{port}/")
    expect(page.locator("main")).to_contain_text(re.compile(f"127.0.0.1:{rig.port}.*sensors/./reading"))
    _, *example = shlex.split(page.locator("pre").inner_text())
    rig.publish(example[example.index("-t") + 1], example[example.index("-m") + 1].encode())
    page.get_by_role("link", name="1 machine").click()
    page.get_by_role("link", name="pump-1").click()
    wait_for_lines(page)
    drag(page, 0.5, 1.01)
    page.get_by_role("checkbox", name="is normal").check()
    type_class(page, "ok")
    told(page, "Learned 1 reading as “ok”.")
    service.kill()
    service.wait()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    drag(page, 0.5, 1.01)
    type_class(page, "lost")
    told(page, "may not have been saved")
    service = rig.start_service(*flags)
    expect(page.get_by_role("alert")).to_be_hidden()
    rig.send("pump-1", "reading", {"x": {"flow": 31.0, "amps": 2.0}})
    assert rig.wait_for("pump-1", "prediction", 2)[1]["y"] == "ok"
    expect(page.locator(".chart")).to_contain_text("amps")
    rig.broker.kill()
    expect(page.get_by_role("alert")).to_contain_text("not connected to the broker")
    with rig.stop(service) as stored:
        assert ([each.label for each in stored.labelled_stretches("pump-1")], stored.normal_classes) == (
            ["ok"],
            ["idle", "ok"],
        )


def test_the_demo_names_another_pumps_fault(console, visit, tmp_path):
    flags = [*documented("README.md", "demo"), "--console-port", str(free_port())]
    installed = os.environ.get("ONLINE_LVQ_COMMAND")  # CI also tries a wheel
    command = [*([installed] if installed else [sys.executable, "-m", "online_lvq"]), "demo", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as demo:
        try:
            page = visit(re.search(r"http://\S+", demo.stdout.readline())[0])
            expect(page.locator("#made-up")).to_contain_text("This plant is made up.")
            firsts = ["Alarmpump-3Unnamed alarm", "Silentpump-2No readings", "Wearfan-4Slow wear"]
            expect(page.locator(".troubles h2")).to_contain_text(firsts)
            page.locator(".troubles a").first.click()
            type_class(page, "gravel")
            expect(page.locator("#made-up")).to_contain_text("pump-5, but the fleet calls it gravel")
            page.get_by_role("link", name="Fleet").click()
            expect(page.get_by_role("row", name="pump-5")).to_contain_text(re.compile("Alarm.*gravel"))
        finally:
            demo.terminate()
    assert not list(tmp_path.iterdir())


def test_an_alarm_has_its_sentence_and_a_silent_feature_its_lane(console, visit, fleet):
    for second, x in enumerate(readings(60), 601):
        fleet.predict_one("pump", x | {"amps": None}, t=at(second))
    page = visit(console(fleet), "pump")
    expect(page.get_by_role("group", name="Wear")).to_have_count(0)
    page.get_by_role("group", name="Silent").get_by_role("button").click()
    expect(page.locator("aside")).to_contain_text("amps has been missing from the last")
    page.get_by_role("group", name="Alarms").get_by_role("button").first.click()
    expect(page.locator("aside")).to_contain_text(re.compile(r"flow is -1\d.*, where .* was usual"))


def test_a_kind_of_alarm_is_one_question_and_a_corrected_name_shows_what_was_said_first(console, visit):
    hall = Hall("abc")
    for key in "aab":
        hall.visit(key, LEAK)
    page = visit((address := console(hall.fleet)) + "#/questions")
    expect(page.locator("aside")).to_contain_text("It has come 3 times, on 2 machines: ")
    type_class(page, "leek")
    told(page, "as “leek”")
    assert [each.unnamed_alarms for each in hall.fleet.conditions()] == [0, 0, 0]
    hall.run("c", 30, LEAK)
    (stretch,) = hall.fleet.labelled_stretches("a") + hall.fleet.labelled_stretches("b")
    hall.label(stretch, "leak")
    hall.run("c", 1, LEAK)
    page = visit(address + "#/machine?key=%22c%22")
    expect(page.locator("aside h2").last).to_have_text("leak")
    expect(page.locator("aside")).to_contain_text("At first it was taken for leek.")


def test_a_doubted_label_gets_its_turn(console, visit):
    fleet = watched(signal(), detector=None)
    for turn in range(24):
        fleet.observe_many("pump", machine(turn % 2, 200, turn))
        fleet.label_between("pump", 200 * turn, 200 * turn + 199, "leak" if turn % 2 or turn == 10 else "ok")
    fleet.observe_many("pump", machine(2, 1000))
    page = visit(console(fleet) + "#/questions")
    expect(page.locator("aside h2")).to_contain_text("It is labelled 'leak', but")
    type_class(page, "ok")
    press(page, "Yes")
    told(page, "windows as “ok”")
    expect(page.locator("aside h2")).not_to_contain_text("It is labelled")


def test_a_machines_page_says_what_became_of_each_field(visit, console, fleet):
    for i, x in enumerate(readings(40)):
        Host(fleet).observe(Reading("plug", x | {"energy": float(i), NASTY: "on"}, 1.8e9, t=at(i), roles={}))
    page = visit(url := console(fleet), "plug")
    page.get_by_text("Fields: 3 learned, 2 left out").click()
    expect(page.get_by_role("row").filter(has_text="energy")).to_contain_text("meter, left out")
    expect(page.get_by_role("row").filter(has_text=NASTY)).to_contain_text("setting, left out")
    expect(visit(url, "pump").locator("details.fields")).to_be_hidden()
