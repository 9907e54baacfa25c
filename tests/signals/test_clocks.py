"""Devices' clocks, which jitter, round, start again and jump."""

from datetime import UTC, datetime

import numpy as np
import pytest
from helpers import machine

from online_lvq import Fleet, GLVQClassifier, SignalClassifier

T0, N = 1741860000.0, 60
TRUE = T0 + 0.32 * np.arange(N)
FORMS = {
    "seconds": float,
    "milliseconds": lambda t: round(1000 * t),
    "nanoseconds": lambda t: round(1000 * t) * 10**6,
    "datetimes": lambda t: datetime.fromtimestamp(t, UTC),
}


def signal(window=32):
    return SignalClassifier(GLVQClassifier(), window=window, hop=32, sampling_rate=100, max_pause=None)


def play(stamps, window=32):
    """Through a model and through a fleet, which must agree."""
    model, fleet, windows = signal(window), Fleet(signal(window), history=True), []
    for i, t in enumerate(stamps):
        windows += (new := model.observe_many(block := machine(0, 32, i), t, mend_clock=True))
        assert fleet.observe_many("k", block, t, mend_clock=True) == new
    return windows, fleet


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    ("stamps", "error"),
    [
        (TRUE, 1e-3),
        (TRUE + np.random.default_rng(0).uniform(-0.04, 0.04, N), 0.08),
        (np.floor(TRUE), 1.0),
        (np.round(TRUE + 0.3), 1.0),
        (np.where(np.arange(N) == 20, 4102444800, TRUE), 1e-3),
    ],
    ids=["exact", "jitter", "floored", "rounded", "wild"],
)
def test_an_imperfect_clock_costs_no_window(form, stamps, error):
    windows, _ = play(map(form, stamps.tolist()), window=128)
    assert len(windows) == N - 3
    for window, true in zip(windows, TRUE.tolist(), strict=False):
        assert form(true - error) <= window.start <= form(true + error)


def test_a_device_that_samples_a_little_fast_stays_on_time():
    windows, _ = play((stamps := T0 + 0.31 * np.arange(600)).tolist(), window=64)
    assert len(windows) == 599 and abs(windows[-1].start - stamps[-2]) < 0.05


def test_a_time_for_each_reading_may_jitter_too():
    stamps = T0 + np.arange(320) / 100 + np.random.default_rng(0).normal(0, 0.02, 320)
    assert len(play(stamps.reshape(10, 32), window=64)[0]) == 9
    with pytest.raises(ValueError, match="backwards at row 31"):
        play([[*stamps[:31], T0 - 60]])


def test_after_a_reboot_an_interval_means_the_new_readings(caplog):
    windows, fleet = play([0.32 * i for i in (*range(20), *range(10))], window=64)
    assert (len(windows), fleet.label_between("k", 0, 100, "ok")) == (19 + 9, 9)
    assert "gone back" in caplog.text


@pytest.mark.parametrize("form", [FORMS["seconds"], FORMS["datetimes"]])
@pytest.mark.parametrize("odd", [0.0, T0 - 1e8, T0 + 3600])
def test_a_clock_that_is_wrong_for_a_while_costs_no_history(form, odd):
    windows, fleet = play(map(form, [*TRUE[:20], odd, odd + 0.32, *TRUE[22:]]))
    assert (len(windows), fleet.label_between("k", form(T0), form(T0 + 100), "ok")) == (N, N - 2)


def test_times_may_begin_late_change_their_form_and_be_left_out(tmp_path):
    date = FORMS["datetimes"]
    windows, fleet = play([None, date(TRUE[1]), None, 7, date(TRUE[4]), TRUE[5]])
    assert [w.start for w in windows] == [0, *map(date, TRUE[1:].round(2)[:5])]
    fleet.backup(tmp_path / "fleet.db")
    with Fleet(signal(), path=tmp_path / "fleet.db") as copy:
        assert copy["k"].to_bytes() == fleet["k"].to_bytes()


def test_a_refused_block_does_not_break_the_signal():
    (model := signal(64)).observe_many(machine(0, 32), T0, mend_clock=True)
    before = model.to_bytes()
    with pytest.raises(ValueError, match="channels"):
        model.observe_many([dict.fromkeys(map(str, range(100)), 0.0)], 0, mend_clock=True)
    assert model.to_bytes() == before
