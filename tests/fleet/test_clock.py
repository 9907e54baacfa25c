"""A key's clock: every reading keeps its device's time wherever that can be right."""

import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from helpers import machine, windowed
from plants import feed, readings, watched

from online_lvq import Fleet, GLVQClassifier
from online_lvq.fleet._host import Host, Reading

T0 = 1741860000
FORMS = {
    "seconds": float,
    "milliseconds": lambda t: round(1000 * t),
    "nanoseconds": lambda t: round(1000 * t) * 10**6,
    "datetimes": lambda t: datetime.fromtimestamp(t, UTC),
    "local datetimes": datetime.fromtimestamp,
    "text": lambda t: datetime.fromtimestamp(t, UTC).isoformat(),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def dated(stamps):
    """The fleet, and the readings' times in seconds, in the order in which they were sent."""
    fleet = Fleet(GLVQClassifier(), history=True)
    for i, t in enumerate(stamps):
        fleet.predict_one("k", {"i": float(i)}, t=t)
    return fleet, [record.start.timestamp() for record in sorted(fleet.history("k"), key=lambda r: r.x["i"])]


@each_form
@pytest.mark.parametrize("wild", [4102444800, 946684800, 12])
def test_a_wild_stamp_costs_only_its_own_reading(form, wild):
    fleet, dates = dated(map(form, [T0, T0 + 600, wild, T0 + 1200]))
    assert dates[:2] + dates[3:] == [T0, T0 + 600, T0 + 1200] and dates[1] <= dates[2] < dates[3]
    assert fleet.label_between("k", form(T0 + 1), form(T0 + 1200), "ok") == 3


@each_form
def test_last_march_can_be_added_after_today_and_labelled(form):
    now = round(time.time())
    stamps = [now - 2, now - 1, T0, T0 + 60, T0 + 60, now]
    fleet, dates = dated(map(form, stamps))
    assert dates == stamps and fleet.label_between("k", form(T0), form(T0 + 60), "ok") == 3


def test_an_older_reading_is_scored_but_moves_no_detector_and_no_event():
    late, never, now = watched(), watched(), time.time()
    for fleet in (late, never):
        feed(fleet, "pump", readings(300))
    assert min(late.answer_one("pump", x, t=T0 + i).score for i, x in enumerate(readings(50, "leak"))) > 1
    assert feed(late, "pump", readings(20, seed=1)) == feed(never, "pump", readings(20, seed=1))
    assert not late.events() and len(late.history("pump", end=now - 1)) == 50


def test_a_clock_that_was_an_hour_ahead_is_put_right():
    now = datetime.now(UTC)
    fleet, dates = dated([now - timedelta(seconds=9), now + timedelta(hours=1), now])
    assert dates[-1] == now.timestamp() and fleet.label_between("k", 0, time.time() + 9999, "ok") == 3


def test_a_clock_that_is_set_back_is_believed_after_a_minute(clock):
    fleet = watched()
    for i, x in enumerate(readings(400) + readings(30, "leak")):
        clock.now += 1
        fleet.predict_one("pump", x, t=clock.now - 3600 * (i >= 300))
    (event,) = fleet.events()
    assert event.start.timestamp() == clock.now - 3600 - 29 and len(fleet.history("pump")) == 430


def test_counts_are_as_good_as_dates_and_may_start_again():
    fleet = Fleet(GLVQClassifier(), history=True)
    for count in (*range(50), *range(10)):
        fleet.predict_one("k", {"a": 1.0}, t=count)
    assert [record.start for record in fleet.history("k")] == [*range(50), *range(10)]
    assert [fleet.label_between("k", *stretch, "ok") for stretch in ((0, 4), (20, 29))] == [5, 10]
    assert [record.label for record in fleet.history("k")][50:56] == [*["ok"] * 5, None]


def test_a_block_that_comes_a_day_late_deletes_nothing():
    fleet = Fleet(windowed(sampling_rate=1), history=True)
    send = [T0 + 86_400, T0 + 86_400 + 640, T0, T0 + 86_400 + 1280]
    n = sum(len(fleet.observe_many("k", machine(0), t, mend_clock=True)) for t in send)
    assert len(fleet.history("k")) == n == fleet.label_between("k", T0, T0 + 10**6, "ok")


@each_form
@pytest.mark.parametrize("sent", ["seconds", "milliseconds", "datetimes"])
def test_every_method_takes_times_alike(form, sent):
    fleet = Fleet(windowed(), history=True)
    for i in range(4):
        fleet.observe_many(
            "k", machine(i % 2, seed=i), [*map(FORMS[sent], range(T0 + 640 * i, T0 + 640 * i + 640))]
        )
        assert fleet.label_between("k", form(T0 + 640 * i), form(T0 + 640 * i + 639), i % 2) == 37
    last = {"start": form(T0 + 1920), "end": form(T0 + 2559)}
    assert len(fleet.history("k", **last)) == fleet.labelled_stretches("k", **last)[0].samples == 37
    assert fleet.events("k", **last)[-1] == fleet.events(**last)[-1] == fleet.events("k")[-1]
    assert fleet.relabel_between("k", *last.values(), None) == 37


def test_a_backlog_without_times_is_dated_at_the_keys_pace(clock):
    fleet, start = Fleet(GLVQClassifier(), history=True), clock.now
    for i in range(30):
        now = start + (10 * i if i < 10 else 1000 + i / 1000)
        Host(fleet).observe(Reading("k", {"a": 1.0}, now, is_queued=i >= 10))
    assert [record.start.timestamp() - start for record in fleet.history("k")] == [*range(0, 300, 10)]


def test_a_time_needs_the_history():
    with pytest.raises(ValueError, match="history=True"):
        Fleet(GLVQClassifier()).predict_one("k", {"a": 1.0}, t=T0)


def test_a_held_value_is_no_measurement_for_the_detector():
    host, noise = Host(fleet := watched()), np.random.default_rng(0).normal
    for _ in range(300):
        fleet.answer_one("k", {"a": noise(), "b": noise()})
    for held, is_stuck in (({"b"}, False), ((), True)):
        for _ in range(99):
            (reply,) = host.observe(Reading("k", {"a": noise(), "b": 0.1}, time.time(), held=held)).replies
        assert (reply.answer.score > 1) == is_stuck
