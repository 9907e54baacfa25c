"""The console's server: who may use it, bad requests, downloads and charts. test_browser.py has its pages."""

import base64
import csv
import http.client
import io
import json
import shutil
import socket
import threading
import time
from datetime import datetime
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from helpers import ROOT, machine
from plants import at, play, readings, signal, watched
from rig import ROOMY, free_port

from online_lvq import Fleet, GLVQClassifier
from online_lvq.cli import main

PUMP = '"pump"'


def send(url, path, body=None, **headers):
    """The status, the bytes and the headers. A body makes it a POST."""
    link = http.client.HTTPConnection(urlsplit(url).netloc)
    payload = body if isinstance(body, bytes | None) else json.dumps(body)
    headers = {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
    link.request("GET" if body is None else "POST", path, payload, headers)
    with link.getresponse() as response:
        return response.status, response.read(), response.headers


def view(url, name, **query):
    status, body, _ = send(url, f"/api/{name}?{urlencode(query)}")
    assert status == 200, body
    return json.loads(body, parse_constant=pytest.fail)


def change(url, name, **body):
    status, answer, _ = send(url, f"/api/{name}", body)
    return status, json.loads(answer)["message"]


def stretch(first, last):
    return {"key": PUMP, "start": at(first).timestamp() * 1e6, "end": at(last).timestamp() * 1e6}


def everything(fleet):
    return (
        fleet.labelled_stretches("pump"),
        fleet.conditions(),
        fleet.class_stats(),
        fleet.normal_classes,
        fleet.questions(3),
    )


@pytest.fixture
def fleet(tmp_path):
    with watched(path=tmp_path / "fleet.db") as fleet:
        play(fleet, "pump", (300, None), (30, "leak"), (70, None))
        fleet.label_between("pump", at(0), at(99), "ok")
        fleet.label_between("pump", at(100), at(109), "fine")
        yield fleet


@pytest.mark.parametrize("command", ["serve", "demo"])
def test_any_address_but_loopback_needs_a_token(command, console, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONLINE_LVQ_CONSOLE_TOKEN", " ")
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    assert main([command, "--console-port", "8080", "--console-host", "0.0.0.0"]) == 1
    assert "ONLINE_LVQ_CONSOLE_TOKEN" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_changes_under_load_lose_no_message(console, rig):
    rig.start_broker(ROOMY)
    service = rig.start_service(
        "--shared", "--detect", "--max-loaded", 2, "--console-port", port := free_port()
    )
    url, names = f"http://127.0.0.1:{port}/", ["ok", "fine"]
    rig.send("k0", "reading", {"id": "first", "x": readings(1)[0]})
    rig.send("k0", "label", {"id": "first", "y": "ok"})
    rig.wait_for("k0", "receipt", 1)
    for i, x in enumerate(readings(600)):
        rig.send(f"k{i % 5}", "reading", {"id": i, "x": x})
        rig.send(f"k{i % 5}", "label", {"id": i, "y": "other"})
        if i % 50 == 49:
            assert change(url, "rename", old=json.dumps(names[0]), new=json.dumps(names[1]))[0] == 200
            assert change(url, "move", key='"k0"', group=json.dumps(names[0]))[0] == 200
            names.reverse()
    for i in range(5):
        rig.wait_for(f"k{i}", "receipt", 120 + (i == 0))
    with rig.stop(service) as fleet:
        counts = [(each.label, each.samples) for key in fleet for each in fleet.labelled_stretches(key)]
    assert counts == [("ok", 1)] + [("other", 120)] * 5 and "skipped" not in rig.log.read_text()


def test_a_port_in_use_is_refused(console, fleet, capsys):
    assert main(["demo", "--console-port", str(urlsplit(console(fleet)).port)]) == 1
    assert "cannot serve the console on 127.0.0.1" in capsys.readouterr().err


def test_with_a_token_every_route_needs_it(console, fleet):
    url, before = console(fleet, "sésame 42"), everything(fleet)
    right, wrong = (f"Basic {base64.b64encode(f'me:{p}'.encode()).decode()}" for p in ("sésame 42", "sésame"))
    paths = [
        "/",
        "/bokeh/bokeh.min.js",
        "/api/keys",
        "/api/about",
        "/download/fleet.db",
    ]
    for login in ({}, {"Authorization": wrong}, {"Authorization": "Bearer "}, {"Authorization": "Basic !"}):
        assert {send(url, path, **login)[0] for path in [*paths, "/nothing"]} == {401}
        assert send(url, "/api/normal", {"label": '"ok"', "normal": True}, **login)[0] == 401
    assert send(url, "/")[2]["WWW-Authenticate"].startswith("Bearer") and everything(fleet) == before
    assert {send(url, path, Authorization=right, Host="plant.example")[0] for path in paths} == {200}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:8080"},
        {"Host": "localhost.other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Referer": "http://127.0.0.1:1/"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ],
    ids=str,
)
def test_another_site_can_neither_read_nor_change(console, fleet, headers):
    url = console(fleet)
    assert {send(url, path, **headers)[0] for path in ("/api/keys", "/download/labels.csv")} == {403}
    assert send(url, "/api/normal", {"label": '"ok"', "normal": True}, **headers)[0] == 403
    assert fleet.normal_classes == []


def test_a_form_changes_nothing_and_loopback_has_many_names(console, fleet):
    url = console(fleet)
    assert send(url, "/api/normal", {"label": '"ok"', "normal": True}, Content_Type="text/plain")[0] == 415
    assert {send(url, "/api/keys", Host=name)[0] for name in ("localhost:9", "[::1]:80", "127.0.0.2")} == {
        200
    }


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("label", b"{", "could not understand"),
        ("label", b"[" * 50_000, "nested"),
        ("label", [], "JSON object"),
        ("label", stretch(0, 9), "'label'"),
        ("label", stretch(9, 0) | {"label": '"a"'}, "ends before it starts"),
        ("label", stretch(900, 999) | {"label": '"a"', "normal": True}, "no whole reading"),
        ("label", stretch(200, 209) | {"label": None}, "no label to take back"),
        ("label", stretch(200, 209) | {"label": '" "'}, "from 1 to 200 characters"),
        ("label", stretch(200, 209) | {"label": json.dumps("a" * 201)}, "from 1 to 200 characters"),
        ("label", stretch(200, 209) | {"label": "NaN", "normal": True}, "nan"),
        ("label", stretch(200, 209) | {"label": '{"list": []}'}, "'label'"),
        ("label", stretch(200, 209) | {"label": '"a"', "start": "soon"}, "'start'"),
        ("label", stretch(200, 209) | {"label": '"a"', "end": 9e18}, "out of range"),
        ("label", stretch(200, 209) | {"label": '"a"', "key": '"other"'}, "no machine called other"),
        ("dismiss", {"key": 7}, "'key'"),
        ("rename", {"old": '"nothing"', "new": '"a"'}, "no class"),
        ("rename", {"old": '"ok"', "new": '"ok"'}, "its name already"),
        ("normal", {"label": '"ok"', "normal": "yes"}, "true or false"),
        ("move", {"key": '"other"', "group": '"a"'}, "no machine called other"),
        ("move", {"key": PUMP}, "'group'"),
        ("label", stretch(200, 209) | {"label": '"gone"', "isChosen": True}, "renamed or is gone"),
        ("acknowledge", {"event": 999}, "has left the history"),
        ("acknowledge", {"through": 999, "note": 7}, "note must be text"),
        ("mute", {"key": PUMP, "seconds": -1}, "within the next year"),
        ("mute", {"key": '"other"', "seconds": 60}, "no machine called other"),
        ("remove", {"key": '"other"', "confirmed": True}, "no machine called other"),
        ("delete", {"key": PUMP}, "not found"),
    ],
    ids=lambda value: f"{value!s:.20}",
)
def test_a_bad_request_is_told_why_and_changes_nothing(console, fleet, name, body, cause):
    before = everything(fleet)
    status, answer, _ = send(console(fleet), f"/api/{name}", body)
    assert status in (400, 404) and cause in json.loads(answer)["message"]
    assert everything(fleet) == before


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("label", stretch(50, 150) | {"label": '"worn"'}),
        ("label", stretch(50, 150) | {"label": None}),
        ("label", stretch(300, 329) | {"label": '"boost"', "normal": True}),
        ("rename", {"old": '"fine"', "new": '"ok"'}),
        ("rename", {"old": '"fine"', "new": '"OK"'}),
        ("label", stretch(200, 209) | {"label": '"fine"', "normal": True}),
    ],
)
def test_what_cannot_be_undone_asks_first_and_is_then_committed(console, fleet, tmp_path, name, body):
    url, before = console(fleet), everything(fleet)
    fleet.commit()
    assert change(url, name, **body)[0] == 409 and everything(fleet) == before
    assert change(url, name, **body, confirmed=True)[0] == 200 and everything(fleet) != before
    for ending in ("", "-wal"):  # as a kill would leave them
        shutil.copy(tmp_path / f"fleet.db{ending}", tmp_path / f"killed.db{ending}")
    with watched(path=tmp_path / "killed.db") as killed:
        assert everything(killed) == everything(fleet)


@pytest.mark.parametrize(
    ("t", "per_second"),
    [
        (None, None),
        (np.arange(640) / 100, None),
        (1.77e9 + np.arange(640) / 100, 1),
        (1_770_000_000_000 + 10 * np.arange(640), 10**3),
        (1_770_000_000_000_000_001 + 10_000_003 * np.arange(640), 10**9),
        (np.datetime64("2026-03-01", "ms") + 10 * np.arange(640), 10**6),
    ],
)
@pytest.mark.parametrize("key", ["a/b?c", 7, ("line", 2), b"\xff"])
def test_any_key_with_any_clock_can_be_labelled_as_it_is_shown(console, key, t, per_second):
    fleet = Fleet(signal(), history=True)
    fleet.observe_many(key, machine(0), t)
    (row,) = view(url := console(fleet), "keys")["rows"]
    page = view(url, "timeline", key=row["key"])
    first, last = (float(page["axis"][name]) for name in ("first", "last"))  # as a browser reads them
    assert page["axis"]["perSecond"] == per_second and [len(line["extremes"]) for line in page["lines"]] == [
        2,
        2,
    ]
    assert change(url, "label", key=row["key"], start=first, end=last, label="1") == (
        200,
        "Learned 77 windows as “1”.",
    )
    assert [(each.label, each.samples) for each in fleet.labelled_stretches(key)] == [(1, 77)]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/formats").glob("fleet-*.db")), ids=lambda path: path.name
)
def test_a_fleet_of_any_release_can_be_shown(console, path, tmp_path):
    with Fleet(GLVQClassifier(), path=shutil.copy(path, tmp_path), history=True) as fleet:
        rows = view(url := console(fleet), "keys")["rows"]
        assert [view(url, "timeline", key=row["key"])["condition"] for row in rows] == rows != []
        assert any(group["classes"] for group in view(url, "classes")["groups"])
        assert "question" in view(url, "question")


def test_a_normal_class_with_no_label_is_listed(console, fleet):
    fleet.normal_classes = ["ok", "idel"]
    (group,) = view(console(fleet), "classes")["groups"]
    assert [(each["label"], each["normal"]) for each in group["classes"]] == [
        ('"fine"', False),
        ('"idel"', True),
        ('"ok"', True),
    ]


def test_a_line_keeps_its_spikes_and_breaks_at_gaps(console):
    fleet, rows = Fleet(GLVQClassifier(), history=True), readings(3000)
    rows[777]["flow"], rows[778]["flow"], rows[5]["flow"] = 50.0, -60.0, float("inf")
    for i, x in enumerate(rows):
        fleet.predict_one("pump", x | {"mode": "on" if i % 100 else "off"}, t=at(i + 900 * (i >= 2000)))
    page = view(console(fleet), "timeline", **stretch(0, 3900))
    flow, *_, mode = page["lines"]
    assert {50.0, -60.0} < set(flow["y"]) and flow["y"].count(None) == 1 and len(flow["y"]) < 1100
    assert (mode["categories"], mode["y"].count(0), page["score"], page["thinned"]) == (
        ["off", "on"],
        30,
        None,
        False,
    )


def test_downloads_hold_everything_and_no_formula(console, fleet, tmp_path):
    play(fleet, "=泵,\n1", (20, None))
    fleet.label_between("=泵,\n1", at(0), at(4), '@SUM("a")')
    fleet.set_group("=泵,\n1", "-x")
    url = console(fleet)
    play(fleet, "pump", (40, "hot"), (40, None), first=400)
    for i in range(250):  # each long silence ends an event, so these fill more than a page
        for second in range(5):
            fleet.predict_one("fan", readings(1)[0], t=at(90_000 * i + second))
    labels, events = (
        list(csv.DictReader(io.StringIO(send(url, f"/download/{name}.csv")[1].decode("utf-8-sig"))))
        for name in ("labels", "events")
    )
    assert [(row["key"], row["group"], row["label"], row["samples"]) for row in labels] == [
        ("'=泵,\n1", "'-x", '\'@SUM("a")', "5"),
        ("pump", "", "ok", "100"),
        ("pump", "", "fine", "10"),
    ]
    assert len(events) > 200 and [(datetime.fromisoformat(row["start"]), row["kind"]) for row in events] == [
        (event.start, event.kind) for key in ("=泵,\n1", "fan", "pump") for event in fleet.events(key)
    ]
    (tmp_path / "copy.db").write_bytes(send(url, "/download/fleet.db")[1])
    with watched(path=tmp_path / "copy.db") as copy:
        assert everything(copy) == everything(fleet)


def test_it_stops_cleanly_even_if_an_answer_has_just_woken_its_loop(fleet, monkeypatch):
    trigger = pytest.importorskip("waitress.trigger").trigger
    from online_lvq._service.console.server import Console

    wake = trigger._physical_pull

    def wake_late(self):
        wake(self)
        time.sleep(0.2)
        wake(self)

    server, threads = Console("127.0.0.1", 0), set(threading.enumerate())
    with server.serving(fleet, threading.Lock(), dict):
        threads = set(threading.enumerate()) - threads
        monkeypatch.setattr(trigger, "_physical_pull", wake_late)
    for thread in threads:
        thread.join(30)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(server.url).port))


def test_acknowledging_an_alarm_leaves_a_later_one_that_was_not_seen(console):
    play(fleet := watched(), "pump", (400, None), *[(20, "leak"), (100, None)] * 2)
    seen = fleet.events(kind="anomaly")[0]
    assert change(console(fleet), "acknowledge", event=seen.id) == (200, "Acknowledged 1 event.")
    assert [bool(event.acknowledged) for event in fleet.events(kind="anomaly")] == [True, False]
