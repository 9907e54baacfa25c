"""Labels that overtake their readings."""

import time

import pytest
from helpers import (
    machine,
    send_block,
    send_label,
)

from online_lvq import Fleet, GLVQClassifier, SignalClassifier
from online_lvq.fleet import _early
from online_lvq.fleet._host import Host, Stretch


def test_early_labels_wait_only_so_long(clock):
    fleet = Fleet(GLVQClassifier())
    for id in ("old", "new"):
        assert send_label(fleet, "k", id, id).is_waiting
        clock.now += 100
    assert not Host(fleet).expire_labels(clock.now)
    assert [receipt.where for receipt in Host(fleet).expire_labels(clock.now + 3450)] == ["old"]
    for id in ("old", "new"):
        fleet.predict_one("k", {"a": 1.0}, id=id)
    assert fleet["k"].labels == ["new"]


def test_a_refused_early_label_does_not_cost_its_reading():
    fleet = Fleet(GLVQClassifier(max_classes=1))
    fleet.learn_one("k", {"a": 1.0}, "p")
    send_label(fleet, "k", 1, "q")
    assert fleet.predict_one("k", {"a": 1.0}, id=1) == "p"
    assert fleet.label_one("k", 1, "p")


def test_a_label_that_overtakes_a_reused_id_waits_for_it():
    fleet = Fleet(GLVQClassifier())
    fleet.predict_one("k", {"celsius": 20.0}, id=1)
    receipts = [send_label(fleet, "k", 1, y) for y in ("ok", "ok", "fault")]
    for celsius in (20.0, 95.0):
        fleet.predict_one("k", {"celsius": celsius}, id=1)
    assert [(each.n_changed, each.is_waiting) for each in receipts] == [(1, False), (0, False), (0, True)]
    last = fleet["k"].prototypes[-1]
    assert (last.x, last.label) == ({"celsius": pytest.approx(95, abs=5)}, "fault")


def test_a_stretch_with_no_end_expires_and_can_be_taken_back(clock):
    fleet = Fleet(SignalClassifier(GLVQClassifier(), window=32, hop=32), history=True)
    for key in ("expired", "taken back"):
        send_label(fleet, key, Stretch(0, 1e18), "ok")
        clock.now += 3000
        send_block(fleet, key, machine(0, 64), 1)
    send_label(fleet, "taken back", Stretch(0, 31), None, replace=True)
    assert [receipt.key for receipt in Host(fleet).expire_labels(clock.now)] == ["expired"]
    for key in fleet:
        send_block(fleet, key, machine(0, 64), 2)
    assert [fleet.stats(key).waiting for key in ("expired", "taken back")] == [2, 3]


def test_one_keys_early_labels_evict_only_its_own():
    fleet = Fleet(GLVQClassifier(), history=True)
    for key, id in [("quiet", 0), *(("noisy", id) for id in range(50))]:
        send_label(fleet, key, id, "ok")
    assert len(fleet._lvq_run(fleet._lvq_pipeline.early.expire, time.time(), 10)) == 41
    fleet.predict_one("quiet", {"a": 1.0}, id=0)
    assert fleet["quiet"].labels == ["ok"]
    for i in range(_early.MOST_STRETCHES):
        send_label(fleet, "noisy", Stretch(1.7e9, 1.7e9 + i), "ok")
    with pytest.raises(ValueError, match="already wait"):
        send_label(fleet, "noisy", Stretch(1.7e9 + 1, 1.7e9 + 1), "ok")
    assert send_label(fleet, "noisy", Stretch(1.7e9, 1.7e9), "ok").is_waiting, "a repeat needs no room"


def test_a_replacement_ends_only_the_waiting_stretches_that_it_touches():
    fleet = Fleet(GLVQClassifier(), history=True)
    for start, y in enumerate(["before", "typo", "after"]):
        send_label(fleet, "k", Stretch(1.7e9 + start, 1.7e9 + start), y)
    send_label(fleet, "k", Stretch(1.7e9 + 1, 1.7e9 + 1), "leak", replace=True)
    for second in range(3):
        fleet.predict_one("k", {"a": float(second)}, t=1.7e9 + second)
    assert [record.label for record in fleet.history("k")] == ["before", "leak", "after"]


def test_a_stretch_that_ends_at_the_latest_reading_does_not_wait():
    fleet = Fleet(GLVQClassifier(), history=True)
    fleet.predict_one("k", {"a": 1.0}, t=1.7e9)
    receipt = send_label(fleet, "k", Stretch(1.7e9 - 5, 1.7e9), "ok")
    assert (receipt.n_changed, receipt.is_waiting) == (1, False)
