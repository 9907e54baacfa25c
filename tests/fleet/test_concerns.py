"""What a fleet's detectors say of wear and of silent features, and the time that they are given."""

import numpy as np
import pytest
from plants import feed, readings, watched

from online_lvq import LVQDetector

START, STEP = 1_700_000_000, 1800


def send(fleet, rows, first=0):
    return [fleet.answer_one("pump", x, t=START + STEP * i).score for i, x in enumerate(rows, first)]


def wearing(n_healthy=1500, n_worn=3000):
    drift = np.r_[np.zeros(n_healthy), np.linspace(0, 10, n_worn)]
    return readings(len(drift), offset=np.outer(drift, [0, 0.5, 1]))


def test_its_detectors_keep_the_devices_time(tmp_path):
    rows, detector = readings(400) + readings(200, "leak"), LVQDetector()
    with watched(path=tmp_path / "fleet.db") as fleet:
        scores = send(fleet, rows[:300])
    with watched(path=tmp_path / "fleet.db") as fleet:
        scores += send(fleet, rows[300:], 300)
    assert scores[100:] == [detector.observe_one(x, START + STEP * i) for i, x in enumerate(rows)][100:]


def test_wear_is_one_event_that_outlasts_a_restart_and_a_pause(tmp_path):
    rows, heard = wearing(), []
    with watched(path=tmp_path / "fleet.db", on_event=heard.append) as fleet:
        send(fleet, rows[:3500])
        (early,) = fleet.events("pump", kind="drift")
    with watched(path=tmp_path / "fleet.db", on_event=heard.append) as fleet:
        send(fleet, rows[3500:], 3600)
        (late,) = fleet.events("pump", kind="drift")
        assert (late.id, late.ongoing, late.start) == (early.id, True, early.start)
        assert late.start.timestamp() > START + 1500 * STEP and set(late.features) == {"celsius", "amps"}
        assert (late.features["amps"], late.usual["amps"]) == pytest.approx((9, 0), abs=0.6)
        assert "amps has risen from" in late.sentence and "since 2023-12-" in late.sentence
        send(fleet, readings(2000, seed=1), 4600)
    assert [event.ongoing for event in heard if event.id == late.id] == [True, False]


def test_each_feature_that_stops_coming_is_announced():
    fleet, rows = watched(), readings(900)
    for i, x in enumerate(rows):
        x["amps"], x["flow"] = None if 300 <= i < 800 else x["amps"], None if 600 <= i < 800 else x["flow"]
    send(fleet, rows)
    events = fleet.events("pump")
    assert [(e.kind, set(e.features), e.ongoing) for e in events] == [
        ("silent", {"amps"}, False),
        ("silent", {"amps", "flow"}, False),
    ]
    assert events[0].sentence.startswith("amps has been missing")
    assert events[1].end.timestamp() == START + 799 * STEP and not fleet.conditions()[0].problem


def test_an_anomaly_has_the_sentence_of_its_peak():
    fleet = watched()
    feed(fleet, "pump", [*readings(400), {"flow": 99.0}, *readings(20)])
    (event,) = fleet.events("pump")
    assert event.sentence.startswith("flow is 99, where ")


@pytest.mark.parametrize("key", ["labelled", "other"])
def test_a_named_fault_is_never_expected(key):
    fleet = watched()
    feed(fleet, "labelled", readings(400) + readings(40, "leak") + readings(50))
    (event,) = fleet.events("labelled")
    fleet.label_between("labelled", event.start, event.end, "leak")
    feed(fleet, key, readings(400, seed=1))
    for seed in range(6):
        answers = feed(fleet, key, readings(40, "leak", seed) + readings(100, seed=seed))
        assert all(answer.score > 1 for answer in answers[:40])


def test_a_replay_whose_first_reading_was_slow_is_still_counted(monkeypatch):
    rows, now = readings(3000) + readings(40, "leak") * 40, [1.7e9]
    monkeypatch.setattr("time.time", lambda: now[0])
    fleet, alone = watched(), LVQDetector()
    for i, x in enumerate(rows):
        now[0] += 5.0 if i == 1 else 1e-4
        assert (fleet.answer_one("pump", x).score or 0.0) == alone.observe_one(x)
