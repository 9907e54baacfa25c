import numpy as np
import pytest
from helpers import METRICS, as_stream, blobs, messy_stream, trained

from online_lvq import GLVQClassifier, Prototype


def test_a_worked_example():
    start = [({"a": 0.0, "b": 0.0}, "ok"), ({"a": 10.0, "b": 1.0}, "fault")]
    model = GLVQClassifier.textbook(initial_prototypes=start)
    record = model.explain_one({"a": 9.0, "b": 0.4, "unknown": 1.0})
    assert (record.prediction, record.overruled, record.x) == ("fault", False, {"a": 9.0, "b": 0.4})
    assert (record.nearest_against, record.nearest_for) == tuple(Prototype(*pair) for pair in start)
    assert record.shares == pytest.approx({"a": 0.81 - 0.01, "b": 0.16 - 0.36})
    assert record.margin == pytest.approx(0.6)
    assert model.debug_one(record.x).splitlines()[2].split() == ["a", "9", "10", "0", "+0.8"]


@pytest.mark.parametrize("relevance", METRICS)
def test_explanations_are_faithful(kind, relevance):
    model, overruled = trained(kind(relevance=relevance), messy_stream(600)), 0
    state, labels = model._state, np.array([p.label for p in model.prototypes])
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
