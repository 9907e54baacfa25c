"""In Chromium: slips, slow answers, and changes that are made elsewhere."""

import csv
import json
import re

import pytest
from helpers import wait_until
from pages import IN_A_BROWSER, PHONE, column, drag, expect, labels, press, told, type_class, wait_for_lines
from plants import at, play, readings
from pump_hall import LEAK, Hall
from rig import ROOMY, free_port

from online_lvq.fleet._host import Host, Stretch

pytestmark = IN_A_BROWSER


def chips(page):
    return page.locator(".picker .chips button")


def rename(page, old, new):
    page.get_by_role("row", name=re.compile(f"^{old}")).get_by_role("button").click()
    page.get_by_role("combobox", name="New name").fill(new)
    page.keyboard.press("Enter")


def move(page, key, group):
    page.get_by_role("combobox", name="Machine").fill(key)
    page.get_by_label("To the group").fill(group)
    press(page, "Move")


def test_a_search_gives_the_exact_name_first_and_numbers_in_order(console, visit, fleet):
    for i in range(1200, 0, -1):
        fleet.predict_one(f"pump-{i}", {"flow": 1.0})
    play(fleet, "pump-100", (300, None), (20, "leak"))
    page = visit(console(fleet) + "#/fleet")
    page.get_by_label("Search").fill("Pump-1")
    expect(page.locator("main")).to_contain_text("of 312")
    assert column(page, "Machine").all_inner_texts()[:3] == ["pump-1", "pump-10", "pump-11"]
    page.get_by_label("Search").fill("pump-")
    expect(column(page, "Machine").nth(1)).to_have_text("pump-2")


def test_a_search_finds_what_a_row_shows_and_outlasts_a_reload(console, visit, fleet):
    play(fleet, "fan", (300, None), (20, "leak"))
    page = visit(console(fleet) + "#/fleet")
    for words, key in (("unnamed alarm", "fan"), ("to name default group", "pump")):
        page.get_by_label("Search").fill(words)
        expect(column(page, "Machine")).to_have_text([key])
    page.reload()
    expect(column(page, "Machine")).to_have_text(["pump"])
    expect(page.get_by_label("Search")).to_have_value("to name default group")


def test_the_tick_for_normal_does_not_outlast_its_stretch(console, visit, fleet):
    fleet.label_between("pump", at(0), at(9), "ok")
    page = visit(console(fleet), "pump")
    expect(page.locator("aside")).to_contain_text("Unnamed alarm")
    drag(page, 0.1, 0.2)
    page.get_by_role("checkbox", name="is normal").check()
    chips(page).click()
    told(page, "as “ok”")
    drag(page, 0.25, 0.3)
    type_class(page, "rattle")
    told(page, "as “rattle”")
    assert fleet.normal_classes == []


def test_a_second_label_waits_for_a_service_that_hangs(console, visit, fleet):
    page, held = visit(console(fleet), "pump"), []
    expect(page.locator("aside")).to_contain_text("Unnamed alarm")
    page.route("**/api/label", lambda route: route.continue_() if held else held.append(route))
    for first, y in ((0.1, "one"), (0.3, "two")):
        drag(page, first, first + 0.1)
        type_class(page, y)
    told(page, "not saved yet")
    held[0].abort()
    told(page, re.compile("may not have been saved.*as “two”"))
    assert [y for y, _ in labels(fleet)] == ["two"]


def test_the_buttons_follow_a_renaming_and_keep_their_numbers(console, visit, fleet):
    for first, y in ((0, "leak"), (10, "ok")):
        fleet.label_between("pump", at(first), at(first + 9), y)
    page = visit(console(fleet), "pump")
    expect(chips(page)).to_have_text(["1leak", "2ok"])
    page.route("**/api/choices*", lambda route: route.abort())
    fleet.rename_class("leak", "seal")
    drag(page, 0.1, 0.2)
    wait_until(lambda: chips(page).first.click() or "renamed" in page.locator("#notice").inner_text())
    page.unroute("**/api/choices*")
    expect(chips(page)).to_have_text(["1seal", "2ok"])
    type_class(page, "a new one")
    told(page, "Learned")
    page.reload()
    expect(chips(page)).to_have_text(["1seal", "2ok", "3a new one"])
    assert "leak" not in fleet["pump"].labels


def test_another_spelling_of_a_class_gets_a_hint(console, visit, fleet):
    fleet.label_between("pump", at(300), at(329), "leak")
    page = visit(console(fleet), "pump")
    type_class(page, "Leak")
    expect(page.get_by_role("dialog")).to_contain_text("There is “leak” already")
    page.keyboard.press("Enter")  # which cancels
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert fleet["pump"].labels == ["leak"]


def test_the_view_is_in_the_address(console, visit, fleet):
    play(fleet, "pump", (3000, None), first=601)
    page = visit((url := console(fleet)) + "#/questions")
    page.locator(".range a").click()
    span = page.locator(".range b")
    expect(span).to_contain_text(re.compile(r"1 Mar 2026, 21:0\d:\d\d to 21:0"))
    asked = span.inner_text()
    page.get_by_label("Date", exact=True).fill("2026-03-01T21:40")
    with page.expect_request("**/api/timeline*"):
        press(page, "Go to the date")
    expect(span).to_contain_text(re.compile(r"21:3\d:\d\d to 21:4"))
    wait_until(
        lambda: (
            page.wait_for_timeout(50)
            or float(re.search(r"start=([\d.]+)", page.url)[1]) > at(2000).timestamp() * 1e6
        )
    )
    dated = span.inner_text()
    page.goto(f"{url}#/classes")
    page.go_back()
    expect(span).to_have_text(dated)
    page.reload()
    expect(span).to_have_text(dated)
    page.go_back()
    expect(span).to_have_text(asked)


def test_on_a_phone_the_buttons_are_in_view_among_many_classes(console, visit, fleet):
    for i in range(30):
        fleet.label_between("pump", at(5 * i), at(5 * i + 4), f"a fault of the kind {i}")
    page = visit(url := console(fleet), "pump", **PHONE)
    for path, last in ((None, "Acknowledge"), ("#/questions", "Skip")):
        if path:
            page.goto(url + path)
            expect(page.get_by_role("heading", level=1)).to_have_text("Questions")
        expect(chips(page)).to_have_count(30)
        for name in ("Label", last):
            expect(page.get_by_role("button", name=name, exact=True)).to_be_in_viewport(ratio=1)
        expect(chips(page).first).to_be_in_viewport(ratio=0.9)


def test_a_label_that_is_taken_back_stops_waiting_for_later_readings(console, visit, fleet):
    Host(fleet).label("pump", Stretch(at(550), at(900)), "idle", may_wait=True)
    page = visit(console(fleet), "pump")
    expect(page.locator("aside")).to_contain_text("Unnamed alarm")
    page.keyboard.press("End")
    page.get_by_role("group", name="Labels").get_by_role("button").click()
    press(page, "Take back the label")
    press(page, "Yes")
    told(page, "Took back")
    play(fleet, "pump", (10, None), first=601)
    assert labels(fleet) == []


def test_the_default_group_holds_under_a_pattern_and_can_be_typed(console, rig, visit):
    rig.start_broker("")
    service = rig.start_service(
        "--shared", "--readings", "hall/{group}/{key}", "--console-port", port := free_port()
    )
    rig.publish("hall/pumps/p1", {"flow": 1.0})
    rig.wait_for("p1", "prediction", 1)
    page = visit(f"http://127.0.0.1:{port}/#/classes")
    move(page, "p1", "Default group")
    told(page, "Moved p1 to the default group")
    rig.publish("hall/pumps/p1", {"flow": 2.0})
    rig.wait_for("p1", "prediction", 2)
    with rig.stop(service) as fleet:
        assert fleet.stats("p1").group is None


@pytest.mark.parametrize(
    ("old", "new", "warning", "normal"),
    [("idle", "leak", "be a fault", []), ("leak", "idle", "be normal", ["idle"])],
)
def test_merging_a_normal_class_and_a_fault_says_what_becomes_of_it(
    console, visit, fleet, old, new, warning, normal
):
    for first, y in ((0, "idle"), (300, "leak")):
        fleet.label_between("pump", at(first), at(first + 29), y)
    fleet.normal_classes = ["idle"]
    page = visit(console(fleet) + "#/classes")
    rename(page, old, new)
    expect(page.get_by_role("dialog")).to_contain_text(f"will then {warning}")
    press(page, "Yes")
    told(page, "Merged")
    assert fleet.normal_classes == normal


def test_a_class_that_only_a_flag_named_is_renamed_for_good(console, rig, visit):
    rig.start_broker("")
    service = rig.start_service(*(flags := ("--normal", "idel", "--console-port", port := free_port())))
    rig.settle()
    page = visit(f"http://127.0.0.1:{port}/#/classes")
    rename(page, "idel", "idle")
    told(page, "Renamed")
    rig.stop(service).close()
    with rig.stop(rig.start_service(*flags, "--normal", "washing")) as fleet:
        assert fleet.normal_classes == ["idle", "washing"] and "'idel' is left out" in rig.log.read_text()


def test_the_retained_condition_follows_an_unticked_class_and_a_mute_at_once(console, rig, visit):
    hall = Hall("a", path=rig.folder / "fleet.db")
    hall.label(hall.run("a", 40, LEAK), "ok")
    hall.fleet.close()
    rig.start_broker(ROOMY)
    rig.start_service("--detect", "--home-assistant", "--console-port", port := free_port())
    assert rig.wait_for("a", "condition", 1)[0]["problem"] is False
    page = visit(f"http://127.0.0.1:{port}/#/classes")
    page.get_by_label("ok is normal").click()
    wait_until(lambda: json.loads(rig.retained()["sensors/a/condition"])["problem"])
    page.goto(f"http://127.0.0.1:{port}/#/")
    press(page, "Mute")
    page.get_by_role("dialog").get_by_role("button", name="Mute").click()
    wait_until(
        lambda: [each["ongoing"] for each in rig.bodies("a", "event") if each["kind"] == "anomaly"] == [False]
    )
    wait_until(lambda: rig.bodies("a", "condition")[-1]["muted_until"])
    assert not rig.bodies("a", "condition")[-1]["problem"] and not rig.heard["sensors/a/prediction"]


def test_the_counts_and_the_file_of_labels_agree_after_a_removal(console, visit, fleet):
    for i, x in enumerate(readings(20)):
        fleet.predict_one("fan", x, t=at(i))
    for key in fleet:
        fleet.label_between(key, at(0), at(9), "ok")
    page = visit(console(fleet), "fan")
    wait_for_lines(page)
    press(page, "Remove")
    press(page, "Yes")
    expect(column(page, "Machine")).to_have_text(["pump"])
    page.get_by_role("link", name="Classes").click()
    expect(column(page, "Labels")).to_have_text(["1 on 10 samples"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Labels").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["key"], row["samples"]) for row in rows] == [("pump", "10")]
