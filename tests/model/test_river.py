"""The classifiers inside River's own machinery."""

import copy
import inspect
import weakref
from unittest import mock

import numpy as np
import pytest
from helpers import as_stream, blobs, trained
from river import (
    active,
    checks,
    compat,
    compose,
    datasets,
    drift,
    ensemble,
    evaluate,
    metrics,
    model_selection,
    optim,
    preprocessing,
    utils,
)

from online_lvq import GLVQClassifier, warmup

STREAM = as_stream(*blobs(500, n_classes=2))


def accuracy(model, stream=STREAM, **options):
    return evaluate.progressive_val_score(stream, model, metrics.Accuracy(), **options).get()


def test_river_checks_pass_with_none_skipped(make):
    assert not make()._unit_test_skips()
    checks.check_estimator(make())


def test_progressive_validation_with_delay_and_log_loss(kind):
    assert accuracy(kind(), datasets.Phishing(), delay=20) > 0.86
    assert evaluate.progressive_val_score(datasets.Phishing(), kind(), metrics.LogLoss()).get() < 0.35


def test_progressive_validation_passes_weights(make):
    weighted, by_hand = make(), make()
    accuracy(weighted, [(x, y, {"w": 0.5 + y}) for x, y in STREAM])
    for x, y in STREAM:
        by_hand.learn_one(x, y, w=0.5 + y)
    assert weighted.to_bytes() == by_hand.to_bytes() != trained(make(), STREAM).to_bytes()


def test_pipeline_with_one_hot_text(make):
    stream = [({"noise": x[0] % 1, "mode": "on" if y else "off"}, y) for x, y in STREAM]
    encoder = compose.Select("noise") + (
        compose.Select("mode") | preprocessing.OneHotEncoder(drop_zeros=True)
    )
    assert accuracy(encoder | make(absent="zero"), stream) > 0.98


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: preprocessing.StandardScaler() | model,
        lambda model: ensemble.BaggingClassifier(model, n_models=3, seed=0),
        lambda model: drift.DriftRetrainingClassifier(model),
        lambda model: model_selection.SuccessiveHalvingClassifier(
            utils.expand_param_grid(model, {"lr": [0.01, 0.1]}), metrics.Accuracy(), budget=400
        ),
    ],
    ids=["pipeline", "bagging", "retraining", "halving"],
)
def test_wrappers(make, wrap):
    assert accuracy(wrap(make())) > 0.95


def test_entropy_sampler_asks_for_labels_from_the_start(make):
    sampler, asked = active.EntropySampler(make(classes=[0, 1]), seed=0), 0
    for x, y in STREAM:
        if sampler.query_one(x)[1]:
            asked += 1
            sampler.learn_one(x, y)
    assert 2 <= asked < len(STREAM)
    assert np.mean([sampler.classifier.predict_one(x) == y for x, y in STREAM]) > 0.95


def test_scikit_learn_adapter(make):
    X, y = blobs()
    adapter = compat.convert_river_to_sklearn(make()).fit(X, y)
    assert adapter.score(X, y) > 0.95
    np.testing.assert_allclose(adapter.predict_proba(X).sum(axis=1), 1)


def test_clone_is_fresh_or_a_trained_copy(make):
    model = trained(make(classes=[0, 1], ranges={0: (-5, 5)}, lr=optim.schedulers.Constant(0.1)), STREAM)
    assert model.clone().prototypes == []
    assert model.clone({"prototypes_per_class": 3}).prototypes_per_class == 3
    twin = model.clone(include_attributes=True)
    assert twin.to_bytes() == model.to_bytes()
    assert trained(twin, STREAM).to_bytes() != model.to_bytes()


def test_mutation_reaches_the_kernels():
    model = trained(GLVQClassifier.textbook(), STREAM)
    before = model.prototypes
    model.mutate({"lr": 0.0})
    assert trained(model, STREAM).prototypes == before
    model.lr = optim.schedulers.Constant(0.0)
    model.mutate({"lr": {"learning_rate": 0.1}})
    assert trained(model, STREAM).prototypes != before


def test_a_bad_mutation_changes_nothing():
    model = GLVQClassifier()
    with pytest.raises(ValueError, match="beta"):
        model.mutate({"lr": 0.5, "beta": -1})
    with pytest.raises(ValueError, match="max_prototypes"):
        model.mutate({"lr": 0.5, "max_prototypes": 8})
    with pytest.raises(AttributeError, match="clone"):
        model.scaling = None
    assert model.to_bytes() == GLVQClassifier().to_bytes()


def test_memory_grows_with_what_is_held_and_then_is_fixed():
    model, sizes = GLVQClassifier(), []
    for n, spread in ((30, 0.5), (5000, 3.0), (20_000, 3.0)):
        model.learn_many(*blobs(n, spread=spread))
        sizes.append(model._raw_memory_usage)
    assert 2 * sizes[0] < sizes[1]
    assert sizes[2] < sizes[1] + 100_000 < 470_000  # the longest trial of a challenger fits in the difference


def test_the_hot_methods_are_plain_functions():
    class Sensor(GLVQClassifier):
        def __init__(self):
            super().__init__()
            self._address = self._state = self._lock = self._engine = 0x48

    methods = GLVQClassifier.learn_one, GLVQClassifier.predict_one
    warmup()
    model = trained(Sensor(), STREAM)
    assert model.predict_one(STREAM[0][0]) in model.labels
    assert (GLVQClassifier.learn_one, GLVQClassifier.predict_one) == methods
    assert all(map(inspect.isfunction, methods))
    twin, learn = copy.deepcopy((model, model.learn_one))
    learn({0: 1.0}, "the copy's")
    assert twin.labels == [*model.labels, "the copy's"]
    assert weakref.WeakMethod(model.learn_one)() == model.learn_one
    with mock.patch.object(GLVQClassifier, "learn_one", autospec=True) as learn_one:
        model.learn_one({}, 1)
    learn_one.assert_called_once_with(model, {}, 1)
