"""No value costs more than itself, and no key shuts out another."""

import time

import numpy as np
import pytest

from online_lvq import Fleet, GLVQClassifier, LVQDetector
from online_lvq.fleet._host import Host, Reading


def watched(template=None, **options):
    return Fleet(template or GLVQClassifier(), shared=True, history=True, detector=LVQDetector(), **options)


def label_all(fleet, key, y):
    return fleet.label_between(key, 0, time.time() + 1, y)


@pytest.mark.parametrize("place", [0, 100])
def test_a_word_among_numbers_is_missing(place):
    fleet, noise = watched(), np.random.default_rng(0).normal
    for i in range(300):
        fleet.answer_one("a", {"celsius": "ERR" if i == place else noise(60), "flow": noise(32)})
    assert label_all(fleet, "a", "ok") == 300
    assert set(fleet["a"].relevances) == {"celsius", "flow"}
    assert fleet.answer_one("a", {"celsius": "ERR", "flow": 32.0}).score < 1
    assert fleet.answer_one("a", {"celsius": 90.0, "flow": 32.0}).score > 1
    assert fleet.predict_proba_one("a", {"celsius": "ERR", "flow": 32.0}) == {"ok": 1.0}
    assert fleet.explain_one("a", {"celsius": "ERR", "flow": 32.0}).prediction == "ok"
    assert fleet.history("a")[place].x["celsius"] == "ERR"


@pytest.mark.parametrize("x", [{"celsius": "ERR"}, {"celsius": "61.5", "flow": 32.0}])
def test_a_programs_slip_is_still_named(x):
    fleet = watched()
    fleet.learn_one("a", {"celsius": 60.0, "flow": 32.0}, "ok")
    for call in (fleet.answer_one, fleet.predict_proba_one):
        with pytest.raises(TypeError, match="celsius"):
            call("a", x)


@pytest.mark.parametrize("order", [("odd", "a"), ("a", "odd")])
def test_a_key_with_words_shuts_out_none_with_numbers(order, tmp_path):
    with watched(path=tmp_path / "fleet.db") as fleet:
        for i in range(60):
            fleet.answer_one("odd", {"flow": 32.0, "mode": "auto"}, t=i)
            fleet.answer_one("a", {"flow": 32.0, "mode": 1 if i < 30 else 2}, t=i)
        for key in order:
            fleet.label_between(key, 0, 29, "ok" if key == "a" else "odd")
        assert fleet.questions(3) and fleet.label_between("a", 30, 59, "fast") == 30
        assert fleet.relabel_between("a", 0, 9, "slow") == 10
        for group in ("other", None):
            assert fleet.set_group("odd", group) == 30
    with watched(path=tmp_path / "fleet.db") as fleet:
        assert fleet.predict_one("a", {"flow": 32.0, "mode": 2}) == "fast"
        assert fleet.predict_one("a", {"flow": 32.0, "mode": 1}) in ("ok", "slow")
        assert fleet.answer_one("odd", {"flow": 32.0, "mode": "auto"}).prediction is not None


def test_no_key_uses_up_its_groups_features(caplog):
    fleet = Fleet(GLVQClassifier(max_features=100), shared=True)
    for i in range(200):
        fleet.learn_one("scanner", {"count": 1.5, f"tag {i}": 0.5}, "busy")
    assert len(fleet["scanner"].relevances) == 50 and "its share" in caplog.text
    x = {f"channel {j}": 0.5 for j in range(20)}
    fleet.learn_one("pump", x, "ok")
    assert set(x) <= set(fleet["pump"].relevances)


def test_meters_and_settings_teach_nothing_and_are_not_missed(tmp_path):
    """Not even from the readings of their trial, or in a detector that had learned them."""
    noise = np.random.default_rng(0).random

    def message(i):
        return {
            "hum": noise(),
            "strokes": float(i),
            "led": 100.0 if i < 500 else 20.0,
            "fan": str(i // 7 % 3),
        }

    with watched(path=tmp_path / "fleet.db") as fleet:
        for _ in range(200):
            fleet.answer_one("old", {"hum": noise(), "strokes": 0.0, "led": 100.0})
    for key in ("old", "new"):
        for first in (0, 400):
            with watched(path=tmp_path / "fleet.db") as fleet:
                for i in range(first, first + 400):
                    Host(fleet).observe(Reading(key, message(i), time.time(), roles={}))
    with watched(path=tmp_path / "fleet.db") as fleet:
        assert label_all(fleet, "new", "ok") == 800
        assert fleet.stats("old").fields == {
            "hum": "measurement",
            "strokes": "meter",
            "led": "setting",
            "fan": "measurement",
        }
        assert set(fleet["new"].relevances) == {"hum", "fan"} and not fleet.events()
