"""Skewed streams: probabilities that match the frequencies, weights, and balanced decisions."""

import pickle

import numpy as np
import pytest
from helpers import as_stream, skewed, trained

from online_lvq import Fleet, GLVQClassifier, from_bytes
from online_lvq._model.prototype_engine import PrototypeEngine


def learned(model, n=6000, **options):
    model.learn_many(*skewed(n, **options))
    return model


def balanced_accuracy(predictions, y):
    return np.mean([(np.asarray(predictions)[y == label] == label).mean() for label in (0, 1)])


@pytest.mark.parametrize("seed", range(3))
def test_a_rehearsed_class_is_not_inflated(kind, seed):
    model, chances = learned(kind(), 2000, seed=seed), []
    for x, y in as_stream(*skewed(6000, seed=9)):
        chances.append(model.predict_proba_one(x)[1])
        model.learn_one(x, y)
    assert 0.008 < np.mean(chances) < 0.02


def test_a_rare_class_that_becomes_common_is_believed_again():
    model = learned(learned(GLVQClassifier(challenger=False)), 1000, share=0.5, seed=1)
    assert model.predict_proba_many(skewed(3000, 0.5, seed=9)[0]).mean(axis=0) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_balanced_decisions_find_the_rare_class(kind, share):
    X, y = skewed(20_000, share, seed=9)
    plain, balanced = (learned(kind(class_weight=w), share=share).predict_many(X) for w in (None, "balanced"))
    assert balanced_accuracy(balanced, y) > max(balanced_accuracy(plain, y) + 0.08, 0.67)


def test_balancing_can_be_switched_on_later_and_is_stored():
    (X, _), model = skewed(300, seed=9), learned(GLVQClassifier())
    before, expected = model.predict_proba_many(X), learned(GLVQClassifier(class_weight="balanced"))
    model.mutate({"class_weight": "balanced"})
    model.rename_class(1, "fault")
    for each in (model, from_bytes(model.to_bytes()), pickle.loads(pickle.dumps(model))):
        assert each.class_weight == "balanced"
        assert np.array_equal(each.predict_proba_many(X), expected.predict_proba_many(X))
    model.class_weight = None
    assert np.array_equal(model.predict_proba_many(X), before)


def test_a_balanced_answer_is_explained():
    explanation = learned(GLVQClassifier(class_weight="balanced")).explain_one(
        dict(enumerate([2.0, 2, 0, 0, 0, 0]))
    )
    odds = np.log(explanation.probability / (1 - explanation.probability))
    assert explanation.prediction == 1 and explanation.evidence["prior"] > 0
    assert sum(explanation.evidence.values()) == pytest.approx(odds)


@pytest.mark.parametrize("shared", [False, True])
def test_a_fleet_can_be_balanced(shared):
    fleet, (X, y) = Fleet(GLVQClassifier(class_weight="balanced"), shared=shared), skewed(4000, 0.1, seed=9)
    for i, (x, label) in enumerate(as_stream(*skewed(4000, 0.1))):
        fleet.learn_one(i % 2, x, label)
    assert balanced_accuracy([fleet.predict_one(0, x) for x, _ in as_stream(X, y)], y) > 0.7


def test_balancing_needs_the_vote():
    with pytest.raises(ValueError, match="needs vote=True"):
        GLVQClassifier.textbook(class_weight="balanced")
    with pytest.raises(ValueError, match="class_weight takes is 'balanced'"):
        GLVQClassifier(class_weight="even")


@pytest.mark.parametrize("weights", [{1: 5}, "balanced"], ids=str)
def test_weights_need_no_python_for_each_sample(weights, monkeypatch):
    stream = as_stream(*skewed(600, 0.2))
    model, batch = (
        trained(GLVQClassifier(class_weight=weights), stream[:50]),
        GLVQClassifier(class_weight=weights),
    )
    monkeypatch.delattr(PrototypeEngine, "learn_one")
    batch.learn_many(*skewed(600, 0.2))
    assert trained(model, stream[50:]).to_bytes() == batch.to_bytes()


@pytest.mark.parametrize("weight", [-1.0, np.nan, np.inf, 1e60, "2"])
def test_a_bad_weight_put_into_the_dict_is_refused(weight):
    model = learned(GLVQClassifier(class_weight={1: 5}), 100, share=0.5)
    before = model.to_bytes()
    model.class_weight[1] = weight
    with pytest.raises((TypeError, ValueError), match=r"class_weight\[1\]"):
        model.learn_one({0: 1.0}, 1)
    model.class_weight[1] = 5.0
    assert model.to_bytes() == before
