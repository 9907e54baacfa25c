"""The service's topics, payloads and channels, without a broker."""

import json
import logging
import math
import time

import pytest

from online_lvq import to_json
from online_lvq._ingest import channels, payloads
from online_lvq._ingest.fields import Fields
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
    ],
)
def test_free_payloads(body, fields):
    assert payloads.free_reading(body) == fields


@pytest.mark.parametrize(
    "body", [1, "a", [1], {"m": [{"value": 1}]}, [{"n": "a"}] * 2, {"a" * 600: {"b" * 600: 1}}]
)
def test_payloads_that_make_no_reading(body):
    with pytest.raises(ValueError, match=r"JSON object|needs a|characters"):
        payloads.free_reading(body)


def test_bare_values_and_strict_output():
    texts = [b"21.5", b"ON", b"None", b"", b'"a"', b"true"]
    assert [payloads.decoded(text, bare=True) for text in texts] == [21.5, "ON", None, "", "a", True]
    assert json.loads(to_json({"y": math.inf, "f": {(1, 2): math.nan}})) == {
        "y": None,
        "f": {"(1, 2)": None},
    }


def test_times_counters_and_link_quality_are_left_out_and_reported_once(caplog):
    others = [
        "Time",
        "ENERGY.Total",
        "UptimeSec",
        "Wifi.Signal",
        "COUNTER.C1",
        "DS18B20.Id",
        "last_seen",
        "fCnt",
    ]
    measured = [
        "ENERGY.Power",
        "t",
        "signal",
        "humidity",
        "total_power",
        "cycle_time",
        "particle_count",
        "acid",
    ]
    x, fields = (
        dict.fromkeys(others + measured, 1.0) | {"a": 1741860000123, "b": "2025-03-01 10:00"},
        Fields([], [], []),
    )
    assert [list(fields.split(key, x)[0]) for key in "ab"] == [measured] * 2
    assert len([r for r in caplog.records if r.levelno == logging.WARNING]) == len(others) + 2
    assert Fields(["a"], ["ENERGY", "*_*", "[sht]*"], ["Time"]).split("k", x) == (
        {"Time": 1, "acid": 1},
        x["a"],
    )


def test_a_field_that_only_rises_is_reported(caplog):
    fields = Fields([], [], ["known"])
    for i in range(200):
        fields.watch("k", {"strokes": i // 2, "known": i, "steady": 1, "celsius": i % 7})
    assert ["'strokes'" in record.message for record in caplog.records] == [True]


def test_channels_are_joined_by_the_stated_rule(monkeypatch):
    joiner, clock = channels.Channels(), [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def add(**x):
        return [(reading.x, set(reading.held)) for reading in joiner.add("k", x, None)]

    assert add(a=1) == add(b=2) == [*joiner.due()] == []
    assert (add(a=3), add(b=4)) == ([({"a": 1, "b": 2}, set())], [({"a": 3, "b": 4}, set())])
    assert (add(a=5), add(a=6)) == ([], [({"a": 5, "b": 4}, {"b"})])
    clock[0] = 1.1
    assert [reading.x for reading in joiner.due()] == [{"a": 6, "b": 4}]
    clock[0] = 3700.0
    assert (add(a=7), add(a=8)) == ([], [({"a": 7}, set()), ({"a": 8}, set())])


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
