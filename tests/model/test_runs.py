"""Labels that come in long runs, and late."""

import numpy as np
import pytest
from helpers import METRICS, as_stream, blobs, state_of
from twin_parts import twin_of

from online_lvq import GLVQClassifier, from_bytes

DELAY = 100


def wandering(n=4300, run=600, seed=0):
    """The readings wander about, and say nothing of the label."""
    rng = np.random.default_rng(seed)
    X, steps = np.zeros((n, 10)), rng.normal(size=(n, 10))
    for i in range(1, n):
        X[i] = 0.97 * X[i - 1] + steps[i]
    return X, np.arange(n) // run % 2


def late_answers(model, X, y):
    """Yields each sample and its label, when the model has learned all but the 100 before it."""
    stream = as_stream(X, y)
    for learned, asked in zip(stream, stream[DELAY:], strict=False):
        model.learn_one(*learned)
        yield asked


@pytest.mark.parametrize("relevance", METRICS)
def test_a_late_sample_gets_the_label_of_its_run(kind, relevance):
    model, right, by_vote = kind(relevance=relevance), [], []
    for x, y in late_answers(model, *wandering()):
        right.append(model.predict_one(x) == y)
        by_vote.append(state_of(model).chances[y] > 0.5)
    assert np.mean(right) > np.mean(by_vote) + 0.05


def test_the_head_start_matches_its_twin_and_is_explained():
    model, gains = GLVQClassifier(), []
    for i, (x, _) in enumerate(late_answers(model, *wandering())):
        if i > 600 and i % 13 == 0:
            expected = twin_of(model).probabilities(np.array([*x.values()]))
            np.testing.assert_allclose([*model.predict_proba_one(x).values()], expected, atol=1e-4)
            explanation = model.explain_one(x)
            gains.append(explanation.evidence.get("run", 0.0))
            assert (
                abs(explanation.evidence.get("prior", 0.0))
                <= np.log1p(state_of(model).inflation.max()) + 1e-5
            )
            assert gains[-1] <= 0 or explanation.probability < 0.75 + 1e-9
    assert sum(gain > 1 for gain in gains) > 10


def head_starts(model, X):
    return np.abs([model.explain_one(dict(enumerate(row))).evidence.get("run", 0.0) for row in X.tolist()])


def test_only_long_runs_and_near_samples_earn_a_head_start():
    (X, y), model, mixed = wandering(), GLVQClassifier(), GLVQClassifier()
    model.learn_many(X[:4100], y[:4100])
    mixed.learn_many(X[:4100], np.arange(4100) // 20 % 2)
    assert head_starts(model, X[4100:]).max() > 1
    assert head_starts(model, X[4100:] + 40).max() < 0.05
    assert head_starts(mixed, X[4100:]).max() == 0
    assert (head_starts(from_bytes(model.to_bytes()), X[4100:]) == head_starts(model, X[4100:])).all()


def test_classes_that_were_only_sorted_earn_no_head_start(kind):
    X, y = blobs(3000, n_features=10, spread=1.5)
    model, order = kind(), np.argsort(y, kind="stable")
    model.learn_many(X[order], y[order])
    assert head_starts(model, blobs(200, n_features=10, spread=1.5, seed=1)[0]).max() == 0


def test_a_rare_fault_loses_none_of_its_chance(kind):
    (X, y), model, fault = wandering(), kind(), 8.0 * np.eye(10)[1]
    X[1000:1030], y[1000:1030] = X[1000:1030] + fault, 2
    model.learn_many(X[:4100], y[:4100])
    state, n_raised = state_of(model), 0
    for row in (X[4100:] + fault * np.linspace(0, 1, 200)[:, None]).tolist():
        chances, by_vote = (
            model.predict_proba_one(dict(enumerate(row))),
            state.chances / (1 + state.inflation),
        )
        assert chances[2] == pytest.approx(by_vote[2] / by_vote.sum())
        n_raised += state.head_start > 0.1
    assert n_raised > 10


def test_a_dropped_class_leaves_no_head_start_to_another():
    (X, y), model = wandering(), GLVQClassifier()
    model.learn_many(X[:4100], np.where(np.arange(4100) > 3600, 2, y[:4100]))
    assert head_starts(model, X[4100:]).max() > 1
    model.drop_class(2)
    assert head_starts(model, X[4100:]).max() == 0
