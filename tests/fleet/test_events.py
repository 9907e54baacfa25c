"""A fleet's detectors, its events and its questions."""

import dataclasses
import functools
import itertools
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from helpers import machine, strike_at
from plants import HOP, WINDOW, feed, readings, signal, watched

from online_lvq import Fleet, GLVQClassifier, LVQDetector, SignalClassifier
from online_lvq.fleet._host import Host
from online_lvq.fleet._reports import survey


def anomalies(fleet, key=None):
    return [event for event in fleet.events(key) if event.kind == "anomaly"]


def taught(template=None, **settings):
    """It knows the three states of `machine`."""
    fleet = Fleet(template or signal(), **{"shared": True, "history": True} | settings)
    for turn in range(6):
        fleet.observe_many("teacher", machine(turn % 3, 400, turn))
        fleet.label_between("teacher", 400 * turn, 400 * turn + 399, turn % 3)
    return fleet


def play(fleet, key, states, n=400):
    return [w for i, state in enumerate(states) for w in fleet.observe_many(key, machine(state, n, 10 + i))]


# Detectors


@pytest.mark.parametrize("settings", [{}, {"shared": True}, {"history": True}], ids=str)
def test_each_key_has_its_own_detector_which_is_stored(settings, tmp_path):
    rows = {key: readings(450, seed=key, offset=50.0 * key) + readings(20, "leak") for key in range(3)}
    settings |= {"path": tmp_path / "fleet.db", "detector": LVQDetector(), "max_loaded": 2}
    scores = {key: [] for key in rows}
    for part in (slice(50), slice(50, 300), slice(300, None)):
        fleet = Fleet(GLVQClassifier(), **settings)
        for key, x in itertools.chain(
            *zip(*([(key, x) for x in rows[key][part]] for key in rows), strict=True)
        ):
            scores[key].append(fleet.answer_one(key, x).score)
        fleet.commit()
        fleet.__exit__(InterruptedError if part.start else None)  # so that its journal is replayed
    for key, own in rows.items():
        assert scores[key] == [None] * 100 + [*map(LVQDetector().observe_one, own)][100:]
    with Fleet(GLVQClassifier(), **settings) as fleet:
        assert list(fleet) == [0, 1, 2]
        del fleet[0]
        assert [fleet.answer_one(key, rows[key][0]).score is None for key in (0, 1)] == [True, False]


@pytest.mark.parametrize("settings", [{}, {"shared": True, "history": True}], ids=str)
def test_windows_carry_the_score_and_every_probability(settings):
    fleet, alone = Fleet(signal(), detector=LVQDetector(), **settings), LVQDetector()
    for state in (0, 1):
        for x in machine(state, 64).to_dict("records"):
            fleet.learn_one("other", x, state)
    assert fleet["other"].labels == [0, 1]
    windows = fleet.observe_many("pump", machine(0, 3000)) + fleet.observe_many("pump", machine(2, 100))
    assert [w.score or 0.0 for w in windows] == [alone.observe_one(w.features) for w in windows]
    assert windows[99].score is None and windows[-1].score > 1
    last = fleet.observe_many("other", machine(1, 64))[-1]
    assert list(last.probabilities) == [0, 1] and sum(last.probabilities.values()) == pytest.approx(1)
    assert max(last.probabilities, key=last.probabilities.get) == last.prediction


def test_a_new_sensitivity_reaches_stored_detectors(tmp_path):
    odd, scores = readings(1, "leak")[0] | {"flow": -30.0}, []
    with watched(path=tmp_path / "fleet.db") as fleet:
        feed(fleet, "pump", readings(300))
    for sensitivity in (1.0, 0.5):
        copy = shutil.copy(tmp_path / "fleet.db", tmp_path / "copy.db")
        with watched(path=copy, detector=LVQDetector(sensitivity=sensitivity)) as fleet:
            scores.append(fleet.answer_one("pump", odd).score)
    assert scores[1] == pytest.approx(scores[0] / 2)


def test_a_reading_reaches_its_detector_once():
    fleet, alone = watched(), LVQDetector()
    for i, x in enumerate(readings(300)):
        id = i if i % 2 else None
        assert (fleet.answer_one("pump", x, id=id).score or 0.0) == alone.observe_one(x)
        fleet.learn_one("pump", x, "ok", id=id)
        if id:
            fleet.predict_one("pump", x, id=id)


def test_a_detector_takes_the_templates_categories_and_a_refusal_changes_nothing():
    fleet, alone = (
        watched(GLVQClassifier(nominal_attributes=["gear"])),
        LVQDetector(nominal_attributes=["gear"]),
    )
    for i, x in enumerate(x | {"gear": "1"} for x in readings(200)):
        assert (fleet.answer_one("pump", x).score or 0.0) == alone.observe_one(x)
        if i == 150:
            with pytest.raises(TypeError, match="flow"):
                fleet.answer_one("pump", x | {"flow": "32.5"})
    assert fleet.stats("pump").waiting == 0 and not fleet.events()


# Events


def test_events_follow_the_true_stretches_and_are_announced_in_time():
    heard, clock = [], [0]
    fleet = taught(on_event=lambda event: heard.append((clock[0], event)))
    heard.clear()
    for i, state in enumerate([0, 2, 1, 0]):
        for x in machine(state, 400, 10 + i).to_dict("records"):
            fleet.observe_one("pump", x)
            clock[0] += 1
    events = fleet.events("pump")
    assert [(e.kind, e.prediction, e.ongoing) for e in events] == [
        ("class", y, i == 3) for i, y in enumerate([0, 2, 1, 0])
    ]
    assert [e.start for e in events] == pytest.approx([0, 400, 800, 1200], abs=WINDOW / 2)
    assert [e.end + 1 for e in events] == [*(e.start for e in events[1:]), 1600]
    assert all(e.confidence > 0.7 and e.features.keys() == e.usual.keys() for e in events)
    assert all(next(iter(e.features)).startswith("vibration") for e in events)
    assert [(e.id, e.ongoing) for _, e in heard] == [(e.id, each) for e in events for each in (True, False)][
        :-1
    ]
    assert [e for _, e in heard if not e.ongoing] == events[:3]
    assert all(now - e.start <= WINDOW + 7 * HOP for now, e in heard if e.ongoing)


def test_a_later_label_stands_beside_the_prediction():
    fleet = taught()
    play(fleet, "pump", [0, 1])
    before = fleet.events("pump")
    fleet.label_between("pump", before[1].start, before[1].end, "rattle")
    assert fleet.events("pump") == [before[0], dataclasses.replace(before[1], label="rattle")]
    fleet.relabel_between("pump", before[1].start, before[1].end, None)
    assert fleet.events("pump") == before
    fleet.rename_class(1, "one")
    play(fleet, "pump", [1])
    assert [e.prediction for e in fleet.events("pump")] == [0, "one"]


@pytest.mark.parametrize("way", ["restart", "pause", "reboot", "assign"])
def test_no_event_spans_a_break(way):
    fleet, t = taught(signal(max_pause=5)), np.arange(1000, 1400)
    fleet.observe_many("pump", machine(1, 400), t)
    if way == "assign":
        fleet["pump"] = fleet["pump"]
    elif way != "pause":
        fleet.restart("pump")
    assert fleet.events("pump")[0].ongoing == (way == "pause")
    fleet.observe_many("pump", machine(1, 400), later := t + {"pause": 500, "reboot": -1000}.get(way, 400))
    first, second = fleet.events("pump")
    assert (first.start, first.end, first.ongoing, second.end) == (1000, 1399, False, later[-1])
    assert way == "assign" or second.start == later[0]
    fleet.label_between("pump", later[0], later[-1], 1)
    assert [e.label for e in fleet.events("pump")] == [None, 1]


def test_plain_readings_have_events_dated_by_their_arrival(monkeypatch):
    fleet, before = Fleet(GLVQClassifier(), history=True), datetime.now(UTC)
    for fault in (None, "leak") * 2:
        for x in readings(20, fault):
            fleet.learn_one("pump", x, fault or "ok")
    for i, x in enumerate(readings(30, "hot")):
        fleet.predict_one("pump", x, id=i)
    last = fleet.events("pump")[-1]
    assert [e.prediction for e in fleet.events("pump")][:4] == ["ok", "leak", "ok", "leak"]
    assert before <= last.start < last.end < datetime.now(UTC) + timedelta(seconds=1)
    assert fleet.label_between("pump", before, last.end, "hot") == 30
    assert not fleet.label_one("pump", 3, "hot") and fleet.stats("pump").waiting == 0
    assert fleet.relabel_between("pump", last.start, last.end, None) >= 25 and fleet.label_one(
        "pump", 29, "hot"
    )
    monkeypatch.setattr("time.time", lambda: before.timestamp() + 86_400)
    feed(fleet, "pump", readings(10))
    assert all(e.end - e.start < timedelta(hours=1) for e in fleet.events("pump"))


def test_events_are_read_by_time_and_in_pages():
    fleet, start = taught(), datetime(2026, 1, 1, tzinfo=UTC)
    for key in ("pump", "fan"):
        for i in range(6):
            fleet.observe_many(
                key, machine(i % 3, 200, i), [start + timedelta(seconds=200 * i + s) for s in range(200)]
            )
    for key in ("pump", None):
        pages = [fleet.events(key, limit=4)]
        while pages[-1]:
            pages.append(fleet.events(key, after=pages[-1][-1], limit=4))
        assert [*itertools.chain(*pages)] == fleet.events(key) and len(pages) > 2
    middle = fleet.events("pump", start=start + timedelta(seconds=300), end=start + timedelta(seconds=700))
    assert middle == fleet.events("pump")[1:4]
    assert fleet.events("pump", start=start + timedelta(days=1)) == fleet.events("nobody") == []
    assert fleet.events("pump", start=0) == fleet.events("pump")
    del fleet["pump"]
    assert {e.key for e in fleet.events()} == {"teacher", "fan"}


def test_a_spike_is_an_anomaly_and_no_class_event():
    fleet = taught(detector=LVQDetector())
    loud = machine(0, 2400, 7)
    loud.iloc[2000, 0] = 500.0
    fleet.observe_many("pump", loud)
    (anomaly,) = [e for e in anomalies(fleet, "pump") if e.confidence > 0.5]
    assert 2000 - WINDOW <= anomaly.start <= 2000 <= anomaly.end <= 2000 + 3 * WINDOW and not anomaly.ongoing
    assert [e.prediction for e in fleet.events("pump") if e.kind == "class"] == [0]


@pytest.mark.parametrize("max_loaded", [1, 10])
def test_after_a_kill_no_event_is_lost_or_stored_twice(max_loaded, tmp_path):
    blocks = [(key, machine(i // 5 % 3, 72, i)) for i in range(40) for key in ("pump", "fan")]
    unbroken = taught(detector=LVQDetector())
    for block in blocks:
        unbroken.observe_many(*block)
    settings = {"path": tmp_path / "fleet.db", "detector": LVQDetector(), "max_loaded": max_loaded}
    taught(**settings).close()
    for done in range(0, len(blocks), 7):
        fleet = Fleet(signal(), **settings)
        for i, block in enumerate(blocks[done : done + 12]):
            fleet.observe_many(*block)
            if i == min(6, len(blocks) - done - 1):
                fleet.commit()
        fleet.__exit__(InterruptedError)
    with Fleet(signal(), **settings) as fleet:
        assert fleet.events() == unbroken.events() and len(fleet.events("pump")) >= 8
        assert survey(settings["path"]).events == sorted(fleet.events(), key=lambda e: e.id)[-20:]


def test_ctrl_c_never_parts_an_event_from_its_reading():
    def prepared():
        fleet = watched(shared=False)
        feed(fleet, "pump", readings(110))
        return fleet

    def interrupt():
        raise KeyboardInterrupt

    odd, outcomes = readings(1, "leak")[0] | {"flow": -99.0}, set()
    for place in itertools.count(0, 3):
        if not strike_at(place, interrupt, (fleet := prepared()).predict_one, "pump", odd):
            break
        recorded = len(fleet.history("pump"))
        outcomes.add((recorded, len(fleet.events())))
        feed(fleet, "pump", [odd, *readings(20)])
        assert [e.ongoing for e in fleet.events()] == [False]
    assert outcomes == {(110, 0), (111, 1)}


def test_a_listener_may_use_the_fleet_and_its_error_loses_nothing(caplog):
    heard = []

    def listen(event):
        heard.append((event.ongoing, len(fleet.events())))
        if len(heard) == 1:
            raise RuntimeError("the pager is down")

    fleet = watched(signal(), on_event=listen)
    assert fleet.observe_many("pump", readings(1500) + readings(100, "leak") + readings(300, seed=1))
    assert len(fleet.events()) == 1 and heard == [(True, 1), (False, 1)] and "pager" in caplog.text


def test_a_listener_hears_only_what_is_committed_and_a_kill_loses_no_event(path):
    heard, story = [], readings(300) + readings(30, "leak") + readings(30, seed=1)
    with pytest.raises(InterruptedError), watched(path=path, on_event=heard.append) as fleet:
        feed(fleet, "pump", story)
        assert len(fleet.events()) == 1
        raise InterruptedError
    assert not heard

    def die(_):
        raise SystemExit

    with pytest.raises(SystemExit), watched(path=path, on_event=die) as fleet:
        feed(fleet, "pump", story)
        fleet.commit()
    for _ in range(2):
        watched(path=path, on_event=heard.append).close()
        assert [event.ongoing for event in heard] == [True, False]


def test_an_async_listener_is_refused():
    async def listen(event, extra=None):
        pass

    class Listener:
        async def __call__(self, event):
            pass

    for listener in (listen, Listener(), functools.partial(listen, extra=1)):
        with pytest.raises(TypeError, match="async"):
            watched(on_event=listener)


def test_old_events_leave_a_small_history():
    fleet = Fleet(SignalClassifier(GLVQClassifier(), window=1), history=True, history_mb=1)
    for fault in (None, "leak") * 3:
        for x in readings(10, fault):
            fleet.learn_one("pump", x, fault or "ok")
    fleet.observe_many("pump", (readings(6) + readings(6, "leak")) * 700)
    assert 133 <= len(fleet.events()) <= 153 and fleet.events()[-1].end == 8459


def test_events_and_questions_need_history():
    fleet = Fleet(GLVQClassifier())
    for call in (fleet.events, lambda: fleet.questions(1), lambda: Fleet(GLVQClassifier(), on_event=print)):
        with pytest.raises(ValueError, match="history=True"):
            call()


# The loop


def suffer(fleet, key, fault, seed, offset=0.0):
    """The key's latest clear anomaly, once it has had the fault."""
    rows = (
        readings(1600, None, seed, offset)
        + readings(240, fault, seed + 1, offset)
        + readings(240, None, seed + 2, offset)
    )
    is_signal = Host(fleet).traits(key).window is not None
    fleet.observe_many(key, rows) if is_signal else feed(fleet, key, rows)
    return [event for event in anomalies(fleet, key) if event.confidence > 0.4][-1]


@pytest.mark.parametrize("template", [GLVQClassifier, signal])
@pytest.mark.parametrize("shared", [True, False])
def test_one_label_names_the_next_such_anomaly_and_no_other(template, shared):
    fleet = watched(template(), shared=shared)
    first = suffer(fleet, "pump-1", "leak", 0)
    assert first.prediction is None and next(iter(first.features)).startswith("flow")
    assert fleet.label_between("pump-1", first.start, first.end, "leak") > 20
    key, offset = ("pump-2", 30.0) if shared else ("pump-1", 0.0)
    assert suffer(fleet, key, "leak", 10, offset).prediction == "leak"
    new = suffer(fleet, key, "hot", 20, offset)
    assert new.prediction is None
    classes = [e for e in fleet.events(key) if e.kind == "class"]
    assert [e.prediction for e in classes] == ["leak"] and classes[0].end < new.start
    fleet.label_between(key, new.start, new.end, "hot")
    assert [suffer(fleet, "pump-1", fault, 30).prediction for fault in ("hot", "leak")] == ["hot", "leak"]


@pytest.mark.parametrize("template", [GLVQClassifier, signal])
def test_a_normal_label_stops_that_keys_alarm(template, tmp_path):
    with watched(template(), path=tmp_path / "fleet.db") as fleet:
        fleet.normal_classes = ["boots"]
        event, _ = (suffer(fleet, key, "boost", 0) for key in ("pump-1", "pump-2"))
        fleet.label_between("pump-1", event.start, event.end, "boots")
        fleet.rename_class("boots", "boost")
    with watched(template(), path=tmp_path / "fleet.db") as fleet:
        assert fleet.normal_classes == ["boost"]
        again = suffer(fleet, "pump-1", "boost", 10)
        # Windows that hold the change itself may still alarm, but not the 240 readings of the state.
        assert again.id == event.id or (template is signal and again.end - again.start < 2 * WINDOW)
        assert (other := suffer(fleet, "pump-2", "boost", 10)).id > event.id + 1
        assert template is not signal or other.end - other.start > 240
        assert suffer(fleet, "pump-1", "leak", 20).id > other.id


def test_a_normal_label_by_id_stops_the_alarm_too():
    fleet = watched()
    fleet.normal_classes = ["ok"]
    feed(fleet, "pump", readings(300))
    assert all(fleet.answer_one("pump", x, id=i).score > 1 for i, x in enumerate(readings(40, "boost")))
    assert all(fleet.label_one("pump", i, "ok") for i in range(40))
    assert all(answer.score < 1 for answer in feed(fleet, "pump", readings(100, "boost", 1)))


# Questions


def overlap(a, b):
    return a.key == b.key and a.start <= b.end and b.start <= a.end


def test_the_first_questions_cover_every_state():
    fleet = Fleet(signal(), shared=True, history=True)
    assert fleet.questions(3) == []
    states = [0, 0, 0, 1, 0, 0, 2, 0]
    for key in range(4):
        play(fleet, key, states)
    questions = fleet.questions(3)
    assert {states[(q.start + q.end) // 800] for q in questions} == {0, 1, 2}
    assert {q.reason for q in questions} == {"Nothing of this kind has a label yet."}
    assert questions == fleet.questions(3)


@pytest.mark.parametrize("shared", [True, False])
def test_questions_differ_and_never_come_back(shared, tmp_path):
    taught(path=tmp_path / "fleet.db", shared=shared).close()
    asked = []
    for turn in range(40):
        with Fleet(signal(), path=tmp_path / "fleet.db") as fleet:
            if not turn:
                play(fleet, "pump", [0, 1, 2])
            if not (questions := fleet.questions(4)):
                break
            for i, q in enumerate(questions):
                assert not any(overlap(q, other) for other in asked) and q.reason.endswith(".")
                asked.append(q)
                state = (q.start + q.end) // 800 % 3
                fleet.dismiss(q) if i % 2 else fleet.label_between(q.key, q.start, q.end, state)
    assert 3 <= len(asked) < 100 and not questions


def test_one_anomaly_is_asked_for_all_that_are_like_it():
    fleet = watched()
    for seed, fault in enumerate(["leak", "leak", "hot", "leak"]):
        suffer(fleet, seed, fault, 10 * seed)
    first, second = sorted((q for q in fleet.questions(6) if "anomaly" in q.reason), key=lambda q: q.reason)
    assert (first.reason, second.reason) == tuple(
        f"This anomaly in {name!r} has no name." for name in ("celsius", "flow")
    )
    fleet.label_between(second.key, second.start, second.end, "leak")
    fleet.dismiss(first)
    assert not [q for q in fleet.questions(6) if "anomaly" in q.reason]


def test_a_label_that_the_rest_contradict_is_doubted_once():
    fleet = Fleet(signal(), shared=True, history=True)
    for turn in range(24):
        fleet.observe_many("pump", machine(turn % 2, 200, turn))
        fleet.label_between("pump", 200 * turn, 200 * turn + 199, "ab"[turn % 2] if turn != 10 else "b")
    (doubted,) = [q for q in fleet.questions(5) if "labelled" in q.reason]
    assert (doubted.start, doubted.end) == (2000, 2199)
    assert doubted.reason == "It is labelled 'b', but the stretches most like it are 'a'."
    assert fleet.label_between("pump", 2000, 2199, "b") == 0
    assert not [q for q in fleet.questions(5) if "labelled" in q.reason]


def test_the_other_reasons():
    fleet = Fleet(GLVQClassifier(), shared=True, history=True)
    for fault in (None, "leak") * 5:
        for x in readings(10, fault):
            fleet.learn_one("old", x | {"mode": "on"}, fault or "ok")
    feed(fleet, "old", [x | {"flow": -6.0, "mode": "off"} for x in readings(30)])
    feed(fleet, "new", [x | {"amps": None} for x in readings(30, "hot")])
    reasons = {q.key: q.reason for q in fleet.questions(2)}
    assert reasons["old"].startswith("It could be") and "unfamiliar" in reasons["new"]
    with pytest.raises(ValueError, match="from 1 to 100"):
        fleet.questions(1000)
