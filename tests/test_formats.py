"""What earlier releases stored must open. The files in formats/ are never rewritten."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, run_python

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


def test_a_new_setting_and_a_new_table_leave_old_models_as_they_were(tmp_path):
    """Follows the steps in docs/contributing.md on a copy of the package, and then runs this file there."""
    package = shutil.copytree(
        ROOT / "online_lvq", tmp_path / "online_lvq", ignore=shutil.ignore_patterns("*.nb?")
    )
    additions = {
        "_kernels/model.py": (
            "    clock = ",
            '    tilt = Number(float, SETTING)\n    leaning = Table("<f8", LEARNED, "class")\n',
        ),
        "_model/settings.py": (
            "    step: str = ",
            "    tilt: float = setting(default=5.0, check=checks.at_least_zero, before=0.0, tilt=float)\n",
        ),
        "_kernels/vote.py": (
            "    everyone = 0.0\n",
            "    shares[0] += m.tilt + m.leaning[0]\n",
        ),
    }
    for name, (place, lines) in additions.items():
        source = (package / name).read_text()
        assert source.count(place) == 1
        (package / name).write_text(source.replace(place, lines + place))
    script = f"""
import sys, online_lvq, pytest
assert online_lvq.GLVQClassifier().tilt == 5.0
sys.exit(pytest.main([{__file__!r}, "-k", "not new_setting"]))
"""
    assert " passed" in run_python("-c", script, cwd=tmp_path).stdout
