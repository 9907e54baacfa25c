"""The steps against reference figures, finite differences and the NumPy twin."""

import json
import math
from pathlib import Path

import naive
import numpy as np
import pytest
from helpers import METRICS, as_stream, blobs, messy_stream, positions, state_of, trained
from river import optim

from online_lvq import GLVQClassifier, LMLVQClassifier

REFERENCE = json.loads(Path(__file__).with_name("steps.json").read_text())
DISTANCES = ["squared-euclidean", "euclidean"]
LOSSES = [
    *(
        (GLVQClassifier, {"activation": a, "beta": 2.0, "distance": d})
        for a in naive.ACTIVATIONS
        for d in DISTANCES
    ),
    (LMLVQClassifier, {"margin": 0.5, "C": 0.7}),
]
PAIR = [({"a": 0.0}, "low"), ({"a": 1.0}, "high")]


def omega(model):
    state = state_of(model)
    return state.omega[: state.n_classes, : state.rank, : state.n_features]


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: f"{case['model']}-{case['settings']}")
def test_reference_steps(case):
    start = as_stream(np.array(REFERENCE["initial_prototypes"]), np.array(REFERENCE["prototype_labels"]))
    model = (LMLVQClassifier if case["model"] == "LMLVQ" else GLVQClassifier).textbook(
        lr=REFERENCE["lr"],
        step="gradient",
        scaling=None,
        initial_prototypes=start,
        relevance="matrix" if case["model"] == "GMLVQ" else None,
        **case["settings"],
    )
    losses = []
    for x, y in as_stream(np.array(REFERENCE["X"]), np.array(REFERENCE["y"])):
        losses.append(model.loss_one(x, y))
        model.learn_one(x, y)
    np.testing.assert_allclose(losses, case["losses"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(positions(model), case["prototypes"], rtol=0, atol=1e-9)
    if "omega" in case:
        np.testing.assert_allclose(omega(model)[0], case["omega"], rtol=0, atol=1e-9)


def finite_differences(model, table, x, y):
    result = np.zeros(table.shape)
    for index in np.ndindex(table.shape):
        original, losses = table[index], []
        for nudge in (1e-6, -1e-6):
            table[index], state_of(model).searched = original + nudge, False
            losses.append(model.loss_one(x, y))
        table[index], state_of(model).searched = original, False
        result[index] = (losses[0] - losses[1]) / 2e-6
    return result


@pytest.mark.parametrize(
    ("relevance", "rank"), [*((m, None) for m in METRICS), ("matrix", 2), ("local-matrix", 2)]
)
@pytest.mark.parametrize(("kind", "settings"), LOSSES)
def test_a_step_follows_the_finite_difference_gradient(kind, settings, relevance, rank):
    lr, stream = 0.01, as_stream(*blobs(60, spread=1.5))
    model = kind.textbook(
        lr=lr, step="gradient", relevance=relevance, rank=rank, prototypes_per_class=2, **settings
    )
    trained(model, stream)
    (x, y), state = stream[30], state_of(model)
    x = x | {1: None}
    before = positions(model)
    by_prototypes = finite_differences(model, state.positions[:6, :4], x, y) * state.width[:4] ** 2
    metric = state.relevance[:4] if relevance == "diagonal" else omega(model)
    expected_metric = metric - lr * finite_differences(model, metric, x, y)
    model.learn_one(x, y)
    assert np.abs(by_prototypes).max() > 1e-3
    np.testing.assert_allclose((before - positions(model)) / lr, by_prototypes, rtol=1e-5, atol=1e-7)
    if relevance == "diagonal":
        np.testing.assert_allclose(metric, expected_metric / expected_metric.sum(), atol=1e-9)
    elif relevance is not None:
        sizes = np.linalg.norm(expected_metric, axis=(1, 2), keepdims=True)
        np.testing.assert_allclose(metric, expected_metric / sizes, atol=1e-9)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(("kind", "settings"), LOSSES)
def test_kernels_match_the_numpy_twin(kind, settings, seed):
    loss = (naive.glvq_loss if kind is GLVQClassifier else naive.lmlvq_loss)(**settings)
    twin = naive.NaiveLVQ(loss, "abcde", lr=0.004, per_class=2)
    model = kind.textbook(lr=0.004, step="gradient", prototypes_per_class=2, **settings)
    for i, (x, y) in enumerate(messy_stream(200, seed)):
        if i > 10 and twin.distances(x).any():
            assert model.predict_one(x) == twin.labels[twin.distances(x).argmin()]
        twin.learn_one(x, y)
        model.learn_one(x, y)
    assert [p.label for p in model.prototypes] == list(twin.labels)
    np.testing.assert_allclose(positions(model), twin.prototypes, rtol=1e-8, atol=1e-9)


def test_the_float32_search_agrees_with_exact_distances():
    X, y = blobs(3000, 7, spread=2.0)
    model = GLVQClassifier()
    model.learn_many(X * 1e-3 + 1e6, y)
    state = state_of(model)
    for row in X[:20] * 1e-3 + 1e6:
        model.predict_one(dict(enumerate(row)))
        exact = ((row - positions(model)) * state.scale[:7]) ** 2 @ state.relevance[:7]
        np.testing.assert_allclose(state.rough_distances[:512], exact, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("activation", naive.ACTIVATIONS)
def test_a_steep_activation_stays_finite(activation):
    stream = as_stream(*blobs(200, spread=2.0))
    model = trained(GLVQClassifier.textbook(activation=activation, beta=1000.0, step="gradient"), stream)
    assert np.isfinite(positions(model)).all()
    assert all(math.isfinite(model.loss_one(x, y)) for x, y in stream)


@pytest.mark.parametrize("settings", [{"lr": 1e6}, {"lr": 1.0, "scaling": None, "relevance": "matrix"}])
def test_a_bounded_step_cannot_diverge(make, settings):
    X, y = blobs(3000, spread=5.0)
    model = make(**settings)
    model.learn_many(X * 1000, y, w=1e30)
    assert np.abs(positions(model)).max() < 4 * np.abs(X * 1000).max()


def test_a_huge_weight_does_not_overshoot(make):
    model = make(initial_prototypes=PAIR)
    model.learn_one({"a": 0.3}, "low", w=1e308)
    assert 0 < model.prototypes[0].x["a"] <= 0.3


def test_a_gradient_step_that_would_overflow_is_skipped():
    model = LMLVQClassifier.textbook(step="gradient", scaling=None, lr=10.0, relevance="matrix")
    model.learn_many(*blobs(3000, spread=5.0))
    assert np.isfinite(positions(model)).all()
    assert sum(model.predict_proba_one({0: 1.0}).values()) == pytest.approx(1)


def test_weights_multiply_the_rate(kind):
    stream = as_stream(*blobs(100))
    weighted = kind.textbook(lr=0.01, step="gradient", class_weight=dict.fromkeys(range(3), 2.0))
    for x, y in stream:
        weighted.learn_one(x, y, w=1.5)
    plain = trained(kind.textbook(lr=0.03, step="gradient"), stream)
    np.testing.assert_allclose(positions(weighted), positions(plain), rtol=1e-12)


def test_a_scheduler_sets_each_rate(make):
    schedule, stream = optim.schedulers.InverseScaling(0.2), as_stream(*blobs(100))
    by_hand = make()
    for t, (x, y) in enumerate(stream):
        by_hand.mutate({"lr": schedule.get(t)})
        by_hand.learn_one(x, y)
    assert trained(make(lr=schedule), stream).prototypes == by_hand.prototypes


class RelativeDistance:
    def value(self, plus, minus):
        return (plus - minus) / (plus + minus)

    def slope(self, plus, minus):
        return 2 * minus / (plus + minus) ** 2, -2 * plus / (plus + minus) ** 2


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("custom", [{"activation": naive.Sigmoid()}, {"discriminant": RelativeDistance()}])
def test_a_custom_function_equals_its_built_in_twin(custom, distance):
    X, y = blobs(150, spread=1.5)
    built_in = trained(GLVQClassifier.textbook(beta=4.0, distance=distance), as_stream(X, y))
    own = trained(GLVQClassifier.textbook(beta=4.0, distance=distance, **custom), as_stream(X[:75], y[:75]))
    own.learn_many(X[75:], y[75:])
    np.testing.assert_allclose(positions(own), positions(built_in), atol=1e-9)
    assert own.loss_one({0: 1.0}, 0) == pytest.approx(built_in.loss_one({0: 1.0}, 0))


class Faulty(naive.Sigmoid):
    fault = None

    def slope(self, mu):
        return super().slope(mu) if self.fault is None else self.fault()


@pytest.mark.parametrize(
    ("fault", "error"), [(lambda: 1 / 0, ZeroDivisionError), (lambda: math.nan, ValueError)]
)
def test_a_failing_custom_function_changes_nothing(fault, error):
    (X, y), activation = blobs(100), Faulty()
    model = trained(GLVQClassifier(activation=activation), as_stream(X, y))
    before = model.__getstate__()["checkpoint"]
    activation.fault = fault
    with pytest.raises(error):
        model.learn_one({0: 50.0, "new": 1.0}, 0)
    with pytest.raises(error):
        model.learn_many(X + 1, y + 1)
    assert model.__getstate__()["checkpoint"] == before
    assert model.predict_many(X).tolist() == [model.predict_one(x) for x, _ in as_stream(X, y)]
    activation.fault = None
    twin = trained(GLVQClassifier(activation=naive.Sigmoid()), as_stream(X, y) * 2)
    assert trained(model, as_stream(X, y)).prototypes == twin.prototypes
