"""What earlier releases stored must open. The files in formats/ are never rewritten."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

from online_lvq import Fleet, GLVQClassifier, load

FOLDER = Path(__file__).with_name("formats")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
X = {"a": 0.1, "b": -1.0, "c": 5.0, "d": 0.1, "e": 0.5}


def assert_whole(model, expected):
    assert repr(model.labels) == expected["labels"]
    assert model._state.clock == expected["samples"]
    assert model.prototypes[0].x == expected["first_prototype"]
    assert model.relevances == pytest.approx(expected["relevances"])
    assert list(model.predict_proba_one(X).values()) == pytest.approx(expected["probabilities"])
    assert model.novelty_one(X) == pytest.approx(expected["novelty"])
    model.learn_one(X, "new")
    assert model.labels[-1] == "new"


@pytest.mark.parametrize("name", ["glvq-1.lvq", "lmlvq-1.lvq"])
def test_checkpoints(name):
    assert_whole(load(FOLDER / name), EXPECTED[name])


def test_a_pickle():
    assert_whole(pickle.loads((FOLDER / "glvq-1.pickle").read_bytes()), EXPECTED["glvq-1.pickle"])


def test_a_fleet(tmp_path):
    key = ("site", 7)
    with Fleet(GLVQClassifier(), path=shutil.copy(FOLDER / "fleet-1.db", tmp_path)) as fleet:
        assert_whole(fleet[key], EXPECTED["fleet-1.db"])
        assert (list(fleet), fleet.stats(key).samples, fleet.stats(key).waiting) == ([key], 200, 1)
        assert not fleet.label_one(key, 199, 0)
        assert fleet.label_one(key, "waiting", 0)
