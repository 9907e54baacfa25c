import numpy as np
import pytest
from helpers import METRICS, as_stream, blobs, messy_stream, positions, state_of, trained

from online_lvq import GLVQClassifier, Prototype


def test_a_worked_example():
    start = [({"a": 0.0, "b": 0.0}, "ok"), ({"a": 10.0, "b": 1.0}, "fault")]
    model = GLVQClassifier.textbook(initial_prototypes=start)
    record = model.explain_one({"a": 9.0, "b": 0.4, "unknown": 1.0})
    assert (record.prediction, record.overruled, record.x) == ("fault", False, {"a": 9.0, "b": 0.4})
    assert (record.nearest_against, record.nearest_for) == tuple(Prototype(*pair) for pair in start)
    assert record.shares == pytest.approx({"a": 0.81 - 0.01, "b": 0.16 - 0.36})
    assert record.margin == pytest.approx(0.6)
    assert model.debug_one(record.x).splitlines()[2].split() == ["a", "9", "10", "0", "+0.77"]
    assert record.evidence == pytest.approx({"prototypes": np.log(0.97 / 0.37)})


@pytest.mark.parametrize("relevance", METRICS)
def test_explanations_are_faithful(kind, relevance):
    model, overruled = trained(kind(relevance=relevance), messy_stream(600)), 0
    state, labels = state_of(model), np.array([p.label for p in model.prototypes])
    for x, _ in messy_stream(300, seed=1):
        record = model.explain_one(x)
        assert record.prediction == model.predict_one(x) == record.nearest_for.label
        assert record.probability == model.predict_proba_one(x)[record.prediction]
        distances, own = state.distances[: len(labels)], labels == record.prediction
        assert sum(record.shares.values()) == pytest.approx(
            distances[~own].min() - distances[own].min(), abs=1e-6
        )
        assert record.overruled == (labels[distances.argmin()] != record.prediction)
        assert ("overruled" in str(record)) == record.overruled
        overruled += record.overruled
    assert overruled


def test_explaining_with_little_to_go_on(make):
    model = make()
    assert model.explain_one({"a": 1.0}).prediction is None
    assert "nothing has been learned" in model.debug_one({"a": 1.0})
    model.learn_one({"a": 1.0}, "p")
    assert model.explain_one({"a": 1.0}).nearest_against is None
    model.learn_one({"a": 2.0}, "q")
    assert "commonest" in model.debug_one({})


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_novelty_threshold_is_a_false_alarm_rate(make, warm_start):
    model = make()
    if warm_start:
        model.learn_epochs(*blobs(3000, spread=1.0), epochs=5)
    else:
        model.learn_many(*blobs(20_000, spread=1.0))
    scores = np.array([model.novelty_one(x) for x, _ in as_stream(*blobs(4000, spread=1.0, seed=1))])
    assert 0.002 < np.mean(scores > 0.99) < 0.022
    assert np.mean(scores > 0.9) == pytest.approx(0.1, abs=0.04)


def test_further_is_more_novel(make):
    assert make().novelty_one({0: 1.0}) == 1
    model = trained(make(), as_stream(*blobs()))
    scores = [model.novelty_one(dict.fromkeys(range(4), far)) for far in (10, 100, 1000)]
    assert 0.99 < scores[0] < scores[1] < scores[2] < 1


def test_a_fault_in_an_irrelevant_feature_is_novel():
    X = np.random.default_rng(0).random((5000, 3))
    model = trained(GLVQClassifier(), as_stream(X, X[:, 0] > 0.5))
    assert model.relevances[2] < 0.05
    assert model.novelty_one({0: 0.3, 1: 0.5, 2: 3.0}) > 0.99


def test_evidence_adds_up_to_the_odds_against_the_runner_up(make):
    model = trained(make(class_weight={"class 1": 3.0}), messy_stream(600))
    for x, _ in messy_stream(200, seed=1):
        record, (second, first) = model.explain_one(x), sorted(model.predict_proba_one(x).values())[-2:]
        assert model.predict_proba_one(x)[record.runner_up] == second
        assert sum(record.evidence.values()) == pytest.approx(np.log(first / second))
        assert abs(record.evidence.get("prior", 0.0)) <= np.log(3) + 1e-6


def test_the_strongest_reading_is_what_gives_the_answer(kind):
    model, rng = trained(kind(), as_stream(*blobs(3000, 10, 4, spread=1.8))), np.random.default_rng(0)
    flips = []
    for x, _ in as_stream(*blobs(600, 10, 4, spread=1.8, seed=1)):
        record = model.explain_one(x)
        names = next(iter(record.strengths)), int(rng.integers(10))
        usual = record.usual[record.runner_up]
        flips.append([model.predict_one(x | {name: usual[name]}) != record.prediction for name in names])
    strongest, random = np.mean(flips, axis=0)
    assert strongest > max(4 * random, 0.2)


def test_no_typical_value_lies_outside_what_was_seen(kind):
    X, y = blobs(4000, spread=2.0)
    X = X.clip(min=0)
    model = trained(kind(), as_stream(X, y))
    usual = model.explain_one(dict(enumerate(X[0]))).usual
    shown = np.array([list(x.values()) for x in [*usual.values(), *(p.x for p in model.prototypes)]])
    assert ((shown >= 0) & (shown <= X.max(axis=0))).all()


def test_a_reading_with_no_known_feature_is_wholly_novel(make):
    model = trained(make(), as_stream(*blobs()))
    assert model.novelty_one({}) == model.novelty_one({"other": 1.0, 0: None}) == 1


def test_a_healthy_machine_has_all_its_modes_covered(kind):
    rpm = np.random.default_rng(0).normal(scale=10, size=3000) + np.repeat([0, 3000, 0], 1000)
    model = trained(kind(), [({"rpm": value}, "ok") for value in rpm])
    assert model.novelty_one({"rpm": 1500}) > 0.99 > max(model.novelty_one({"rpm": v}) for v in (0, 3000))


def test_novelty_is_the_rank_among_the_latest_samples(kind):
    model = trained(kind(), as_stream(*blobs(3000, spread=1.0)))
    state = state_of(model)
    for row in blobs(100, spread=2.0, seed=1)[0]:
        own = (((row - positions(model)) * state.scale[:4]) ** 2).mean(axis=1).min()
        rank = (state.remembered < own).sum() + max(1 - state.remembered.max() / own, 0)
        assert model.novelty_one(dict(enumerate(row))) == pytest.approx(rank / 501, abs=1e-5)
