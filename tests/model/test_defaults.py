"""The budget, the learned metrics, the vote and the robust ranges."""

from collections import Counter

import numpy as np
import pytest
from helpers import as_stream, blobs, chessboard, hits, positions, state_of, trained

from online_lvq import GLVQClassifier


def accuracy(model, X, y):
    return np.mean(model.predict_many(X) == y)


def test_the_budget_learns_what_fixed_prototypes_cannot(kind):
    X, y = chessboard(6000, squares=4)
    model = kind(max_prototypes=100)
    assert hits(model, X, y)[3000:].mean() > 0.88
    assert len(model.prototypes) == 100
    assert hits(kind(max_prototypes=None), X, y)[3000:].mean() < 0.7


def test_classes_that_outnumber_the_budget_keep_one_prototype_each(kind):
    model = kind(max_prototypes=4)
    model.learn_many(*blobs(2000, n_classes=40, spread=1.0))
    assert Counter(p.label for p in model.prototypes) == dict.fromkeys(range(40), 1)


@pytest.mark.parametrize("budget", [1, 2, 7, 16, 17, 33, 1100])
@pytest.mark.parametrize("per_class", [1, 3])
def test_no_class_is_lost_and_no_budget_is_passed(budget, per_class):
    model = GLVQClassifier(max_prototypes=budget, prototypes_per_class=per_class)
    for n_classes in (2, 9, 3):
        model.learn_many(*blobs(3000, n_classes=n_classes, spread=2.0))
        counts = Counter(p.label for p in model.prototypes)
        assert min(counts[label] for label in model.labels) >= per_class
        assert counts.total() <= max(budget, per_class * len(model.labels))


def test_abrupt_drift(kind):
    X, y = chessboard(24_000)
    y[20_000:] = 1 - y[20_000:]
    assert hits(kind(), X, y)[21_000:].mean() > 0.94


def test_gradual_drift(kind):
    X, y = blobs(10_000, 2, 2, spread=0.2)
    turn = np.exp(1j * np.linspace(0, 4 * np.pi, len(y))) * (X @ [1, 1j])
    assert hits(kind(), np.c_[turn.real, turn.imag], y).mean() > 0.97


def test_a_quiet_region_is_remembered(kind):
    model, (X, y) = kind(), chessboard(100_000, seed=1, noise=0.15)
    model.learn_many(*chessboard(3000))
    model.learn_many(X + np.array([2, 0]), y)
    assert accuracy(model, *chessboard(1000, seed=2)) > 0.8


def test_a_quiet_class_is_remembered(kind):
    model, (X, y) = kind(), blobs(3000)
    model.learn_many(X, y)
    others, labels = blobs(100_000, n_classes=2, seed=1)
    model.learn_many(others, np.where(np.arange(len(labels)) % 8, labels, 1 - labels))
    assert accuracy(model, X[y == 2], y[y == 2]) > 0.8


def test_a_rare_class_is_found(kind):
    rng = np.random.default_rng(0)
    y = (rng.random(20_000) < 0.01).astype(int)
    X = rng.normal(size=(len(y), 5)) + np.outer(y, [8, 0, 0, 0, 0])
    assert hits(kind(), X, y)[y == 1].mean() > 0.95


def test_one_absurd_weight_does_not_take_over(kind):
    (X, y), model = blobs(1000), kind()
    model.learn_many(X, y, w=np.where(np.arange(len(y)) == 500, 1e100, 1.0))
    assert accuracy(model, X, y) > 0.97


def test_class_weights_shift_the_decisions(kind):
    X, y = blobs(6000, 2, 2, spread=2.0)
    assert hits(kind(class_weight={1: 5.0}), X, y)[y == 1].mean() > hits(kind(), X, y)[y == 1].mean() + 0.1


@pytest.mark.parametrize(
    "settings",
    [{}, {"relevance": "matrix"}, {"relevance": "matrix", "rank": 2}, {"relevance": "local-matrix"}],
)
def test_relevances_find_the_signal(kind, settings):
    X, y = chessboard(6000)
    X = np.c_[X, np.random.default_rng(1).random((len(y), 6)), np.full(len(y), 7.0)]
    model = kind(max_prototypes=64, **settings)
    assert hits(model, X, y)[3000:].mean() > 0.85
    relevances = model.relevances
    assert sum(relevances.values()) == pytest.approx(1)
    assert relevances[0] + relevances[1] > 0.7
    assert relevances[8] == 0


def test_an_ignored_feature_can_come_back(kind):
    X = np.random.default_rng(0).random((56_000, 6))
    y = np.r_[X[:50_000, 0] > 0.5, X[50_000:, 1] > 0.5]
    assert hits(kind(), X, y)[51_000:52_000].mean() > 0.95


def test_no_relevance_fades_to_nothing(kind):
    X, model = np.random.default_rng(0).random((200_000, 3)), kind()
    model.learn_many(X, X[:, 0] > 0.5)
    assert 1e-6 < min(model.relevances.values()) < 1e-2


def test_a_matrix_finds_a_slanted_direction():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    X = rng.normal(size=(5000, 1)) * 3 + np.c_[y, -y] + rng.normal(scale=0.1, size=(5000, 2))
    assert hits(GLVQClassifier.textbook(relevance="matrix"), X, y)[3000:].mean() > 0.95


def test_probabilities_are_calibrated(kind):
    model = kind()
    model.learn_many(*blobs(10_000, spread=2.0))
    X, y = blobs(20_000, spread=2.0, seed=1)
    confidence, right = model.predict_proba_many(X).max(axis=1), model.predict_many(X) == y
    assert 0.6 < right.mean() < 0.9
    assert np.abs(np.bincount((confidence * 10).astype(int), confidence - right)).sum() / len(y) < 0.05


def test_without_the_vote_the_nearest_prototype_decides(kind):
    X, y = blobs(500, spread=2.0)
    model = kind(vote=False, relevance=None, scaling=None)
    model.learn_many(X, y)
    nearest = ((X[:, None] - positions(model)) ** 2).sum(axis=2).argmin(axis=1)
    assert model.predict_many(X).tolist() == np.array([p.label for p in model.prototypes])[nearest].tolist()


@pytest.mark.parametrize("n_prototypes", [5, 12, 33, 512, 1100])
def test_the_vote_hears_those_of_the_twelve_nearest_that_are_in_earshot(n_prototypes):
    points = np.random.default_rng(0).random((n_prototypes + 20, 3))
    start = as_stream(points[20:], np.arange(n_prototypes))
    model = GLVQClassifier(initial_prototypes=start, max_prototypes=2000, max_classes=2000)
    state = state_of(model)
    state.clock, heard = 1000, []  # old enough for the cut-off
    for point in points[:20]:
        for spread in (1.0, 0.002):
            state.typical[:], state.searched = spread, False
            model.predict_one(dict(enumerate(point)))
            distances = state.rough_distances[:n_prototypes]
            nearest = distances.argsort(kind="stable")[:12]
            expected = nearest[distances[nearest] <= 2 * distances.min() + 3 * spread]
            assert state.neighbour_labels[state.neighbour_labels >= 0].tolist() == expected.tolist()
            heard.append(len(expected))
    assert min(heard) < max(heard) == min(n_prototypes, 12)


@pytest.mark.parametrize("budget", [512, None])
@pytest.mark.parametrize("rows", [[0], [1], [7], [1500], range(5), range(50, 3000, 100)], ids=str)
@pytest.mark.parametrize("spike", [-999999, 1e300])
def test_spikes_do_no_lasting_harm(kind, budget, rows, spike):
    X, y = blobs(3000, 6, spread=1.0)
    spiked = X.copy()
    spiked[list(rows), :4] = spike
    clean = hits(kind(max_prototypes=budget), X, y)[300:].mean()
    assert hits(kind(max_prototypes=budget), spiked, y)[300:].mean() > clean - 0.015


def test_plain_minmax_is_flattened_by_a_spike():
    X, y = blobs(1000, 6)
    X[7, :5] = -999999
    assert hits(GLVQClassifier(scaling="minmax"), X, y).mean() < hits(GLVQClassifier(), X, y).mean() - 0.05


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (0.001, 0), (1, 1000)])
def test_a_lasting_change_of_range_is_followed(kind, factor, offset):
    X, y = chessboard(12_000, squares=3)
    X[4000:, 0] = X[4000:, 0] * factor + offset
    model = kind()
    assert hits(model, X, y)[9000:].mean() > 0.9
    assert state_of(model).width[0] == pytest.approx(factor, rel=0.2)


def test_a_rare_flag_is_not_taken_for_a_spike(kind):
    rng = np.random.default_rng(0)
    y = rng.random(10_000) < 0.02
    assert hits(kind(), np.c_[y, rng.random(len(y))], y)[y][5:].all()


def test_a_declared_range_is_pinned(make):
    start = [({"a": 0.0, "b": 0.0}, "p"), ({"a": 1.0, "b": 1.0}, "q")]
    model = make(ranges={"a": (0, 1000)}, initial_prototypes=start)
    assert model.predict_one({"a": 1.0, "b": 0.4}) == "p"
    trained(model, [({"a": 5000.0 * (i % 2), "b": 0.5}, "p") for i in range(200)])
    assert state_of(model).scale[0] == 0.001


def test_collinear_features_are_learned_from_few_samples(kind):
    """Like spectra: a large common level hides a small difference in shape."""
    rng = np.random.default_rng(0)
    y, wave = rng.integers(2, size=200), np.sin(np.linspace(0, 6, 100))
    shape = y + rng.normal(scale=0.2, size=200)
    X = rng.normal(size=(200, 1)) + 0.07 * shape[:, None] * wave + rng.normal(scale=0.002, size=(200, 100))
    assert hits(kind(), X, y)[50:].mean() > 0.9
