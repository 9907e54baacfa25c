"""Labels that come late, corrections, and the bound on a fleet's history."""

import contextlib
import itertools
import sqlite3
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from helpers import (
    as_stream,
    blobs,
    machine,
    messy_stream,
    send_label,
    state_of,
    strike_at,
    teach,
    trained,
    undated,
    windowed,
)

from online_lvq import Fleet, GLVQClassifier
from online_lvq.fleet._host import Host

STREAM = [(x | {"mode": "uv"[i % 2]} if i % 5 else x, y) for i, (x, y) in enumerate(messy_stream(240))]
pytestmark = pytest.mark.parametrize("shared", [False, True], ids=["own", "shared"])


def contents(fleet):
    return {key: (fleet[key].to_bytes(), undated(fleet.stats(key))) for key in fleet}


def told(fleet, labels):
    """Two keys take turns. `labels` replaces some of the labels, or with None withholds them."""
    for i, (x, y) in enumerate(STREAM):
        fleet.predict_one(i % 2, x, id=i)
        if (y := labels.get(i, y)) is not None:
            assert fleet.label_one(i % 2, i, y)
    return fleet


def test_history_changes_no_answer(shared):
    with_it, without = (Fleet(windowed(), shared=shared, history=history) for history in (True, False))
    for fleet in (with_it, without):
        teach(fleet, "k", [0, 1, 2, 0])
    assert contents(with_it) == contents(without)
    with_it, without = (told(Fleet(GLVQClassifier(), shared=shared, history=h), {}) for h in (True, False))
    assert contents(with_it) == contents(without)


def test_a_label_can_come_long_after_the_buffers_have_moved_on(shared, tmp_path):
    start, path = datetime(2025, 3, 1, tzinfo=UTC), tmp_path / "f.db"
    times = [start + timedelta(seconds=i) for i in range(6400)]
    with Fleet(windowed(max_waiting=3), path=path, shared=shared, history=True) as fleet:
        fleet.observe_many("k", machine(0, 6400), times)
    with Fleet(windowed(), path=path) as fleet:
        assert fleet.label_between("k", start, times[639], "ok") == 37
    fleet = Fleet(GLVQClassifier(), shared=shared, history=True, max_waiting=3)
    for i, (x, _) in enumerate(STREAM):
        fleet.predict_one("k", x, id=i)
    assert [send_label(fleet, "k", 1, "ok").n_changed for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("right", [None, "class 1"])
@pytest.mark.parametrize("megabytes", [0.5, 1000])  # with many checkpoints, and with one
@pytest.mark.parametrize("place", [61, 201])
def test_a_corrected_label_leaves_no_trace(shared, right, megabytes, place):
    options = {"shared": shared, "history": True, "history_mb": megabytes, "max_loaded": 1}
    fleet, never = (told(Fleet(GLVQClassifier(), **options), {place: y}) for y in ("wrong", right))
    assert fleet.relabel_one(1, place, right)
    assert not fleet.relabel_one(1, place, right)
    for key in (0, 1):
        assert fleet[key].to_bytes() == never[key].to_bytes()
        assert (fleet.stats(key).samples, fleet.stats(key).waiting) == (
            never.stats(key).samples,
            never.stats(key).waiting,
        )
    assert "wrong" not in fleet.stats(1).recall
    assert fleet.label_one(1, place, "class 2") == (right is None)


def test_part_of_an_interval_is_corrected(shared):
    fleet, never = (Fleet(windowed(), shared=shared, history=True) for _ in range(2))
    for each, end in ((fleet, 1279), (never, 639)):
        each.observe_many("k", machine(0))
        each.observe_many("k", machine(1))
        each.label_between("k", 0, end, 0)
        teach(each, "k", [2])
    assert fleet.relabel_between("k", 592, 1279, None) == 40
    assert fleet["k"].to_bytes() == never["k"].to_bytes()
    assert fleet.label_between("k", 640, 1000, 0) == 19
    assert fleet.relabel_between("k", 640, 1279, 1) == 37  # those labelled, and those that still waited
    assert fleet.stats("k").samples == state_of(fleet["k"].model).clock == 111
    assert fleet.observe_many("k", machine(1, seed=7))[-1].prediction == 1
    assert fleet.relabel_between("k", 0, 10**6, None) == 111
    assert fleet["k"].labels == []


def test_a_correction_that_cannot_be_honoured_says_so_and_changes_nothing(shared):
    plain = told(Fleet(GLVQClassifier(max_classes=4), shared=shared, history=True), {})
    raw, forgetful = Fleet(windowed(), shared=shared, history=True), Fleet(windowed(), shared=shared)
    for fleet in (raw, forgetful):
        teach(fleet, 0, [0])
    for fleet, call, error, cause in [
        (forgetful, lambda: forgetful.relabel_between(0, 0, 640, 1), ValueError, "history=True"),
        (forgetful, lambda: forgetful.relabel_one(0, 0, 1), ValueError, "history=True"),
        (raw, lambda: raw.relabel_between(0, 700, 900, 1), ValueError, "no whole window"),
        (raw, lambda: raw.relabel_between("nobody", 0, 640, 1), ValueError, "no whole window"),
        (plain, lambda: plain.relabel_one(0, "unknown", None), ValueError, "no reading"),
        (plain, lambda: plain.relabel_one(0, 2, "a fifth"), ValueError, "max_classes"),
        (plain, lambda: plain.relabel_one(0, 2, [1]), TypeError, "hashable"),
        (plain, lambda: plain.rename_class("unknown", "x"), KeyError, "no model"),
        (plain, lambda: plain.rename_class("class 0", None), ValueError, "None"),
    ]:
        before = contents(fleet)
        with pytest.raises(error, match=cause):
            call()
        fleet.commit()
        assert contents(fleet) == before
    assert plain.relabel_one(0, 2, None)


def test_labels_from_before_the_history_stay_and_what_waited_can_be_corrected(shared, tmp_path):
    with Fleet(windowed(), path=tmp_path / "f.db", shared=shared) as fleet:
        teach(fleet, "k", [0])
        fleet.restart("k")
        fleet.observe_many("k", machine(1))
    with Fleet(windowed(), path=tmp_path / "f.db", history=True) as fleet:
        with pytest.raises(ValueError, match="no whole window"):
            fleet.relabel_between("k", 0, 639, None)
        assert fleet.label_between("k", 0, 1279, "wrong") == fleet.relabel_between("k", 640, 1279, 1) == 37
        assert fleet["k"].labels == [0, 1]


def test_after_a_reset_of_the_clock_times_mean_the_new_readings(shared):
    fleet = Fleet(windowed(), shared=shared, history=True)
    fleet.observe_many("k", machine(0), np.arange(640))
    fleet.label_between("k", 0, 300, 0)
    fleet.restart("k")
    fleet.observe_one("k", {"vibration": 0.0}, 0)
    fleet.observe_many("k", machine(1, 159), np.arange(1, 160))
    assert fleet.label_between("k", 0, 640, 1) == fleet.relabel_between("k", 0, 640, None) == 7
    assert fleet["k"].labels == [0]


@pytest.mark.parametrize("history", [False, True])
def test_a_class_is_renamed_everywhere_and_stays_so_after_a_kill(shared, history, tmp_path):
    template = trained(GLVQClassifier(), STREAM[:10])
    options = {"path": tmp_path / "f.db", "shared": shared, "history": history, "max_loaded": 1}
    with contextlib.suppress(InterruptedError), Fleet(template, **options) as fleet:
        told(fleet, {})
        answer = fleet.predict_one(0, STREAM[0][0], id="waiting")
        before = fleet.predict_proba_one(0, STREAM[1][0]), fleet.stats(0).recall
        fleet.rename_class(answer, "fault")
        fleet.commit()
        raise InterruptedError
    template.learn_one(*STREAM[10])  # its bytes change, as they do with a new release
    with Fleet(template, **options) as fleet:
        for old, new in zip(
            before, (fleet.predict_proba_one(0, STREAM[1][0]), fleet.stats(0).recall), strict=True
        ):
            assert new == pytest.approx({"fault" if y == answer else y: v for y, v in old.items()}, abs=0.02)
        assert fleet.predict_one(0, STREAM[0][0], id="waiting") == "fault"
        if history:
            fleet.relabel_one(0, 100, None)
        if shared:
            fleet.set_group("new", "new group")
        for key in (0, 1, "new"):
            assert {answer, "fault"} & fleet.predict_proba_one(key, {}).keys() == {"fault"}


def test_renaming_into_a_known_class_merges_the_two(shared):
    fleet = Fleet(windowed(), shared=shared, history=True)
    teach(fleet, "k", [0, 1, 2, 1])
    fleet.rename_class(1, 2.0)
    assert (fleet["k"].labels, list(fleet.stats("k").recall)) == ([0, 2], [0, 2])
    assert fleet.observe_many("k", machine(1, seed=7))[-1].prediction == 2


@pytest.mark.parametrize(
    "correct",
    [lambda f: f.relabel_one(0, 4, "other"), lambda f: f.rename_class(0, 1), lambda f: f.label_one(0, 6, 2)],
    ids=["relabel", "rename", "label"],
)
def test_an_interrupted_change_is_made_wholly_or_not_at_all(shared, correct):
    def interrupt():
        raise KeyboardInterrupt

    outcomes = []
    for place in itertools.accumulate(itertools.count()):  # ever further apart, to be quick
        fleet = Fleet(GLVQClassifier(), shared=shared, history=True, max_loaded=1)
        for i, (x, y) in enumerate(as_stream(*blobs(8))):
            fleet.predict_one(i % 2, x, id=i) if i == 6 else fleet.learn_one(i % 2, x, y, id=i)
        struck = strike_at(place, interrupt, correct, fleet)
        fleet.commit()
        fleet.relabel_one(0, 0, None)  # so that the history has to agree with the models too
        outcomes.append(contents(fleet))
        if not struck:
            break
    assert outcomes[0] != outcomes[-1]
    assert all(outcome in (outcomes[0], outcomes[-1]) for outcome in outcomes)


@pytest.mark.parametrize("every", [pytest.param(1, marks=pytest.mark.slow), 20])
def test_the_file_stops_growing_and_labels_outlive_the_rest(shared, every, tmp_path):
    path, sizes, template = tmp_path / "f.db", [], windowed()
    with Fleet(template, path=path, shared=shared, history=True, history_mb=2) as fleet:
        for i in range(400):
            fleet.observe_many("k", machine(i % 3, seed=i))
            if i % every == 0:
                fleet.label_between("k", 640 * i, 640 * i + 639, i % 3)
            if i % 100 == 99:
                fleet.backup(tmp_path / "copy.db")
                sizes.append((tmp_path / "copy.db").stat().st_size)
        assert sizes[-1] < 1.15 * sizes[1] < 4.5e6
        assert fleet.label_between("k", 640, 1279, 1) == 0
        if every == 1:
            with pytest.raises(ValueError, match="have left the history"):
                fleet.relabel_between("k", 0, 10**9, None)
        oldest = 0 if every > 1 else 640 * 395
        assert fleet.relabel_between("k", oldest, oldest + 639, None) == 37
        assert state_of(fleet["k"].model).clock == fleet.stats("k").samples == 37 * (400 // every - 1)


def test_a_deleted_key_leaves_only_what_it_taught_its_group(shared, tmp_path, sql):
    with Fleet(GLVQClassifier(), path=tmp_path / "f.db", shared=shared, history=True) as fleet:
        told(fleet, {1: "only here", 3: None})
        del fleet[1]
        fleet.relabel_one(0, 0, None)
        assert ("only here" in fleet[0].labels, list(fleet)) == (shared, [0])
        with pytest.raises(ValueError, match="no reading"):
            fleet.relabel_one(1, 1, None)
    assert sql(tmp_path / "f.db", "SELECT DISTINCT key FROM samples") == [("0",)]
    assert set(sql(tmp_path / "f.db", "SELECT key FROM log")) == {("0",), *[(None,)] * shared}


def test_the_history_holds_enough_to_draw_a_signal(shared, tmp_path):
    with Fleet(windowed(), path=tmp_path / "f.db", shared=shared, history=True) as fleet:
        teach(fleet, "k", [0, 1])
        last = fleet.observe_many("k", machine(1))[-1]
    with contextlib.closing(sqlite3.connect(tmp_path / "f.db")) as database:
        query = "SELECT start, end, prediction, probability, x FROM samples ORDER BY id DESC"
        *answer, x = database.execute(query).fetchone()
    assert answer == [last.start, last.end, "1", last.probability]
    assert np.frombuffer(x).tolist() == list(last.features.values())


def test_rivers_loop_stores_and_counts_each_reading_once(shared):
    fleet = Fleet(GLVQClassifier(), shared=shared, history=True)
    for x, y in STREAM:
        fleet.predict_one("k", x)
        fleet.learn_one("k", x, y)
    assert [record.label for record in fleet.history("k")] == [y for _, y in STREAM]


def test_a_long_correction_is_learned_in_steps_and_outlasts_a_kill(shared, tmp_path, monkeypatch):
    options = {"shared": shared, "history": True}
    never = told(Fleet(GLVQClassifier(), **options), {1: None})
    with (
        contextlib.suppress(InterruptedError),
        Fleet(GLVQClassifier(), path=tmp_path / "f.db", **options) as fleet,
    ):
        host = Host(told(fleet, {1: "wrong"}))
        monkeypatch.setattr(time, "monotonic", itertools.count(0, 0.01).__next__)  # so a step is 20 labels
        assert host.label(1, 1, None, replace=True).receipts[0].n_changed == 1
        assert host.relearn() and "wrong" in fleet[1].labels
        fleet.learn_one(1, {"a": 1.0}, "meanwhile")
        fleet.commit()
        raise InterruptedError
    never.learn_one(1, {"a": 1.0}, "meanwhile")
    with Fleet(GLVQClassifier(), path=tmp_path / "f.db") as fleet:
        assert "meanwhile" in fleet[1].labels
        assert sum(1 for _ in iter(Host(fleet).relearn, False)) > 1
        assert fleet[1].to_bytes() == never[1].to_bytes()
