"""A far cluster of values must not blur the classes that lie near each other."""

import random
import shutil

import numpy as np
import pytest
from helpers import FORMATS, state_of

from online_lvq import Fleet, GLVQClassifier, load
from online_lvq._model.storable import engine_of
from online_lvq.fleet._baseline import BaselineTracker

CLASSES = {"ok": (32, 60), "leak": (27, 60), "hot": (32, 66), "both": (27, 66)}
GLITCHES = {
    "65535": lambda flow: 65535.0,
    "255": lambda flow: 255.0,
    "zero": lambda flow: 0.0,
    "largest float32": lambda flow: -3.4e38,
    "millilitres": lambda flow: 1000 * flow,
    "offset": lambda flow: flow + 273,
}
each_glitch = pytest.mark.parametrize("glitch", GLITCHES.values(), ids=GLITCHES.keys())


class Pump:
    """One key of a shared fleet, which learns and answers as a classifier does."""

    def __init__(self, fleet, key):
        self.fleet, self.key = fleet, key

    def learn_one(self, x, y):
        self.fleet.learn_one(self.key, x, y)

    def predict_one(self, x):
        chances = self.fleet.predict_proba_one(self.key, x)
        return max(chances, key=chances.get)


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)


@pytest.fixture(params=["alone", "shared"])
def model(request, kind):
    return kind() if request.param == "alone" else Pump(Fleet(kind(), shared=True), "a")


def reading(y, glitch=float):
    flow, celsius = CLASSES[y]
    noise = random.gauss
    return {"flow": glitch(noise(flow, 0.5)), "celsius": noise(celsius, 1), "amps": noise(3, 0.1)}


def teach(model, n, glitch=float, run=50, classes=tuple(CLASSES)):
    for i in range(n):
        y = classes[i // run % len(classes)]
        model.learn_one(reading(y, glitch), y)


def teach_as(model, label, n, glitch):
    for _ in range(n):
        model.learn_one(reading("ok", glitch), label)


def accuracy(model, glitch=float, classes=tuple(CLASSES)):
    return np.mean([model.predict_one(reading(y, glitch)) == y for y in classes for _ in range(50)])


@each_glitch
@pytest.mark.parametrize("label", ["ok", "sensor fault"])
@pytest.mark.parametrize("length", [20, pytest.param(2500, marks=pytest.mark.slow)])
def test_a_glitch_with_one_label_blurs_nothing(model, glitch, label, length):
    teach(model, 800)
    teach_as(model, label, length, glitch)
    assert accuracy(model) > 0.95


@each_glitch
def test_nor_does_one_that_comes_under_every_label(model, glitch):
    teach(model, 800)
    teach(model, 400, glitch, run=1)
    assert accuracy(model) > 0.9  # a model that cannot tell the flows apart has 0.5


@each_glitch
@pytest.mark.parametrize("before", [0, 200])
def test_a_glitch_may_come_before_the_classes_that_it_would_blur(model, glitch, before):
    teach(model, before, classes=["ok"])
    teach_as(model, "sensor fault", 40, glitch)
    teach(model, 400)
    assert accuracy(model) > 0.95


@each_glitch
def test_a_named_glitch_is_known_when_it_comes_again(model, glitch):
    teach(model, 400)
    teach_as(model, "sensor fault", 20, glitch)
    teach(model, 2000)
    assert np.mean([model.predict_one(reading("ok", glitch)) == "sensor fault" for _ in range(50)]) > 0.95


def test_a_named_glitch_can_be_merged_into_a_near_class():
    pump = Pump(Fleet(GLVQClassifier(), shared=True), "a")
    teach(pump, 400)
    teach_as(pump, "sensor fault", 20, GLITCHES["65535"])
    pump.fleet.rename_class("sensor fault", "ok")
    assert accuracy(pump) > 0.95


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_machines_in_two_units_share_a_model(factor):
    fleet = Fleet(GLVQClassifier(), shared=True)
    usual, odd = Pump(fleet, "usual"), Pump(fleet, "odd")
    for _ in range(5):
        teach(usual, 400)
        teach(odd, 200, lambda flow: factor * flow)
    assert min(accuracy(usual), accuracy(odd, lambda flow: factor * flow)) > 0.95


@pytest.mark.parametrize("change", [GLITCHES["millilitres"], GLITCHES["offset"]])
@pytest.mark.parametrize("budget", ["auto", None])
def test_a_change_of_units_is_followed_and_so_is_its_end(kind, change, budget):
    model = kind(max_prototypes=budget)
    teach(model, 800, run=1)
    for units, n in ((change, 2600), (float, 400)):
        teach(model, n, units, run=1)
        state = state_of(model)
        assert units(27) < state.anchor[state.columns["flow"]] < units(32)
        assert accuracy(model, units) > 0.95


@pytest.mark.parametrize("label", ["ok", "sensor fault"])
def test_fixed_prototypes_sit_a_glitch_out(kind, label):
    model = kind(max_prototypes=None)
    teach(model, 800, run=1)
    teach_as(model, label, 40, GLITCHES["65535"])
    assert accuracy(model) > 0.95


def test_what_was_stored_ruined_recovers(tmp_path):
    """Each had learned 200 flows of 65535 as "ok"."""
    folder = FORMATS
    with Fleet(GLVQClassifier(), path=shutil.copy(folder / "fleet-4-glitched.db", tmp_path)) as fleet:
        for model in (load(folder / "glvq-2-glitched.lvq"), Pump(fleet, "a")):
            assert accuracy(model) < 0.7
            teach(model, 400)
            assert accuracy(model) > 0.95


def test_a_flag_keeps_its_range(kind):
    """Its prototypes drift between its two values, and could pass for a narrow island."""
    rng, model = np.random.default_rng(0), kind()
    X = np.c_[rng.random(5000) < 0.03, rng.random(5000)]
    model.learn_many(X, X[:, 1] + rng.normal(scale=0.2, size=5000) > 0.5)
    assert state_of(model).width[0] == 1


@pytest.mark.parametrize("at", [31, 32, 33, 200])
def test_asking_about_a_far_value_changes_nothing(kind, at):
    asked, unasked = kind(), kind()
    for i in range(300):
        y = random.choice(list(CLASSES))
        x = reading(y, GLITCHES["65535"] if at <= i < at + 20 else float)
        asked.predict_one(x)
        asked.learn_one(x, y)
        unasked.learn_one(x, y)
    assert asked.to_bytes() == unasked.to_bytes()


def test_an_explanation_names_the_far_value(kind):
    fleet, model = Fleet(kind(), shared=True), kind()
    for each in (model, Pump(fleet, "a")):
        teach(each, 400)
        teach_as(each, "sensor fault", 20, GLITCHES["65535"])
    x = reading("ok", GLITCHES["65535"])
    for explanation in (model.explain_one(x), fleet.explain_one("a", x)):
        assert (explanation.prediction, next(iter(explanation.strengths))) == ("sensor fault", "flow")


@pytest.mark.parametrize("flows", [[32] * 90 + [65535] * 900, [65535] * 900 + [32] * 90])
def test_a_baseline_keeps_to_the_values_that_are_near(flows):
    teach(model := GLVQClassifier(), 400)
    tracker, engine = BaselineTracker(), engine_of(model).shared()
    for flow in flows:
        tracker.see({"flow": float(flow)}, np.float64(flow).tobytes(), engine)
    assert tracker.baseline.table.tolist() == [[32], [0], [10]]
