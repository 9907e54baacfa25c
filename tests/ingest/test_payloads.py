"""The service's topics, payloads and channels, without a broker."""

import json
import logging
import math
import time

import pytest

from online_lvq import to_json
from online_lvq._ingest import channels, payloads
from online_lvq._ingest.fields import Fields
from online_lvq._ingest.payloads import UNREADABLE
from online_lvq._inputs.roles import Role
from online_lvq._service import logs
from online_lvq._service.topics import Topics
from online_lvq._service.turns import Turns


@pytest.mark.parametrize(
    "pattern",
    [
        "tele/SENSOR",
        "{key}/{key}",
        "a/x{key}",
        "{key}/{nothing}",
        "#/{key}",
        "sensors/{key}/event",
        "sensors/{key}/label",
    ],
)
def test_a_bad_pattern_is_refused_by_name(pattern):
    with pytest.raises(ValueError, match="--readings"):
        Topics([pattern], "me", None)


def test_no_filter_is_subscribed_to_within_another():
    assert Topics(["{group}/{key}/{channel}", "a/{key}/b", "a/{key}"], "me", None).filters == ["+/+/+", "a/+"]
    assert Topics(["{key}/#", "a/{key}"], "me", "ha").filters == ["+/#"]


def test_our_own_topics_keep_their_meaning_under_any_pattern():
    topics = Topics(["sensors/{key}/{channel}"], "me", None)
    assert [topics.route(f"sensors/k/{last}").is_free for last in ("reading", "label", "amps")] == [0, 0, 1]
    assert topics.route("sensors/k/receipt") is None and topics.route("a/b").kind == "other"


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        (
            {"a": {"b": "1.5"}, "c": "Unavailable", "d": "", "e": "ON"},
            {"a.b": 1.5, "c": None, "d": None, "e": "ON"},
        ),
        ([{"n": "a", "v": 1}, {"n": "b", "v": "unknown"}], {"a": 1, "b": None}),
        ({"values": [{"id": "a", "v": 1, "q": True}, {"id": "b", "v": 0, "q": False}]}, {"a": 1, "b": None}),
        ({"a": 1, "week": [{"at": 360}], "grid": [[1]]}, {"a": 1, "week": UNREADABLE, "grid": UNREADABLE}),
        (
            {"a": True, "b": "N/A", "c": "x" * 1001, "d": 10**400},
            {"a": 1, "b": None, "c": UNREADABLE, "d": 1e300},
        ),
        (
            [{"n": "a", "v": 1}, {"n": "b", "v": 1}, {"n": "b", "v": 2}, 7],
            {"a": 1, "b": UNREADABLE, "metric 4": UNREADABLE},
        ),
        ({"a": 1, "a" * 600: {"b" * 600: 1}}, {"a": 1, "a" * 600 + "." + "b" * 399: UNREADABLE}),
        ({"a": 1, "ignored": dict.fromkeys(range(2000), 1)}, {"a": 1, "ignored": None}),
    ],
)
def test_free_payloads(body, fields):
    assert payloads.free_reading(body, lambda name: name == "ignored") == fields


@pytest.mark.parametrize("body", [1, "a", [1], dict.fromkeys(range(1001), 1)])
def test_payloads_that_make_no_reading(body):
    with pytest.raises(ValueError, match=r"JSON object|needs a|the limit"):
        payloads.free_reading(body, lambda _: False)


def test_bare_values_and_strict_output():
    texts = [b"21.5", b"ON", b"None", b"", b'"a"', b"true"]
    assert [payloads.decoded(text, bare=True) for text in texts] == [21.5, "ON", None, "", "a", True]
    assert json.loads(to_json({"y": math.inf, "f": {(1, 2): math.nan}})) == {
        "y": None,
        "f": {"(1, 2)": None},
    }


def test_what_only_a_name_or_a_flag_can_tell_is_left_out_and_reported_once(caplog):
    settled = {"Time": "time", "UptimeSec": "time", "last_seen": "time", "Wifi.Signal": "link quality"}
    settled |= {"DS18B20.Id": "id", "ENERGY.Yesterday": "meter"}
    others = ["ENERGY.Power", "ENERGY.Total", "t", "signal", "vibration_energy", "cycle_time", "acid"]
    x = dict.fromkeys([*settled, *others], 1.0) | {"a": 1741860000123, "b": "2025-03-01 10:00"}
    fields = Fields([], [], [])
    caplog.set_level(logging.INFO)
    for key in "ab":
        found, roles, _ = fields.split(key, x)
        fields.report(key, roles)
        assert (list(found), roles) == (others, settled | {"a": "time", "b": "time"})
    assert len(caplog.records) == len(settled) + 2
    found, roles, t = Fields(["a"], ["ENERGY", "*_*", "[sht]*"], ["Time", "ENERGY"]).split("k", x)
    assert (found, roles["Time"], t) == ({"Time": 1, "acid": 1}, Role.MEASUREMENT, x["a"])


def joined(monkeypatch, arrivals, until):
    """For each reading, the second at which it was complete, its new channels and its held ones."""
    joiner, clock, found = channels.Channels(time), [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    for clock[0] in range(until):
        readings = [*joiner.due()]
        for name in arrivals.get(clock[0], ""):
            readings += joiner.add(channels.Measurements("k", {name: clock[0]}, {}))
        found += [(clock[0], "".join(sorted(r.x.keys() - r.held)), "".join(sorted(r.held))) for r in readings]
    return found


def test_channels_that_come_seconds_apart_make_a_reading_for_each_round(monkeypatch):
    arrivals = {60 * i + lag: name for i in range(5) for lag, name in ((0, "a"), (7, "b"), (29, "c"))}
    del arrivals[187], arrivals[269]
    assert joined(monkeypatch, arrivals, 400) == [
        (1, "a", ""),
        (8, "b", "a"),
        (30, "c", "ab"),
        (89, "abc", ""),
        (149, "abc", ""),
        (240, "ac", "b"),
        (300, "ab", "c"),
    ]


def test_a_rare_channel_is_not_awaited_and_is_held_for_an_hour(monkeypatch):
    found = joined(monkeypatch, {100 * i: "ab" + "r" * (i == 0) for i in range(40)}, 4000)
    assert found[:3] == [(1, "abr", ""), (200, "ab", "r"), (201, "ab", "r")]
    assert found[-5:-3] == [(3501, "ab", "r"), (3601, "ab", "")] and found[-1] == (3900, "ab", "")


@pytest.mark.parametrize(("seconds", "n_taken"), [(0.1, 3), (2.5, 1)])
def test_a_slow_key_makes_way_for_the_others(monkeypatch, seconds, n_taken):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    turns, messages = Turns(), [*(("slow", i) for i in range(50)), ("quick", 0)]
    for message in messages:
        clock[0] += seconds * turns.admits(message, message[0], held_up=False)
    assert turns.taken + turns.deferred + turns.surplus == [
        *messages[:n_taken],
        messages[-1],
        *messages[n_taken:-1],
    ]


def test_no_device_can_flood_the_log():
    throttle = logs.Throttle()
    lines = [throttle.filter(logging.makeLogRecord({"msg": msg})) for msg in ["noisy %s"] * 100 + ["other"]]
    assert (sum(lines), lines[-1]) == (logs.MOST_ALIKE + 1, True)
