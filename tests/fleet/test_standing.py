"""A value stands until the next."""

import time

import pytest

from online_lvq import Fleet, GLVQClassifier
from online_lvq.fleet._host import Host, Reading

START, HOUR = 1_700_000_000, 3600


def plug():
    fleet = Fleet(GLVQClassifier(), history=True)
    for i, (watts, y) in enumerate([(0.0, "idle"), (500.0, "washing")] * 20):
        fleet.learn_one("k", {"power": watts}, y, t=START - 40 + i)
    return fleet


def send(fleet, watts, seconds):
    for second in seconds:
        fleet.answer_one("k", {"power": watts}, t=START + second)
    return fleet.conditions("k")[0].state


def changes(fleet):
    return [
        (event.prediction, event.start.timestamp() - START) for event in fleet.events("k", start=START + 100)
    ]


@pytest.mark.parametrize(("pace", "n_needed"), [(1, 5), (60, 5), (300, 2), (HOUR, 2)])
def test_a_class_takes_over_by_time_as_well_as_by_count(pace, n_needed):
    fleet = plug()
    send(fleet, 500.0, range(0, 10 * pace, pace))
    states = [send(fleet, 0.0, [i * pace]) for i in range(10, 16)]
    assert states.index("idle") + 1 == n_needed


def test_one_stray_reading_at_a_steady_pace_changes_nothing():
    fleet = plug()
    for i in range(30):
        send(fleet, 0.0 if i == 20 else 500.0, [i * 900])
    assert [y for y, _ in changes(fleet)] == ["washing"]


def test_one_reading_and_then_silence_is_a_stretch():
    fleet = plug()
    send(fleet, 500.0, range(0, 600, 20)), send(fleet, 0.0, [600]), send(fleet, 500.0, range(3000, 3200, 20))
    assert changes(fleet)[1:] == [("idle", 600), ("washing", 3000)]


def test_a_device_that_reports_on_change_keeps_its_class_through_its_usual_silences():
    fleet, states = plug(), []
    for day in range(0, 6 * 24 * HOUR, 24 * HOUR):
        send(fleet, 500.0, range(day, day + HOUR, 20))
        states.append(send(fleet, 0.0, [day + HOUR, day + 4 * HOUR]))
    assert states[0] is None and states[-3:] == ["idle"] * 3


@pytest.mark.parametrize("is_unbroken", [True, False])
def test_its_silence_is_filled_only_if_no_message_can_have_been_missed(is_unbroken):
    host = Host(fleet := plug())
    assert host.repeat("k", time.time() + 600) is None
    for hour in range(0, 4 * HOUR, HOUR):
        send(fleet, 500.0, range(hour, hour + 200, 20))
    send(fleet, 0.0, [last := 3 * HOUR + 200])
    reading = Reading(
        "k", {"power": 500.0}, time.time(), t=START + last + 1000, roles={}, is_unbroken=is_unbroken
    )
    assert len(host.observe(reading).replies) == 1
    since = [
        (each.start.timestamp() - START - last, each.x["power"])
        for each in fleet.history("k", start=START + last)
    ]
    assert since == [(second, 0) for second in range(0, 1000 if is_unbroken else 1, 120)] + [(1000, 500)]
    heard = fleet.stats("k").last_seen
    assert host.repeat("k", time.time() + 300) and not host.repeat("k", time.time() + 25 * HOUR)
    assert (len(fleet.history("k", start=START + last + 1000)), fleet.stats("k").last_seen) == (3, heard)
