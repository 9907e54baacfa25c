import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import METRICS, as_stream, blobs, positions, trained
from river import optim
from sklearn import datasets, model_selection

from online_lvq import GLVQClassifier
from online_lvq._model import passes

X, Y = blobs(300, spread=1.0)
X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
NAMES = list("dcba")
NAMED = [(dict(zip(NAMES, x.values(), strict=True)), "xyz"[y]) for x, y in as_stream(X, Y)]


@pytest.mark.parametrize(
    "settings", [*({"relevance": m} for m in METRICS), {"lr": optim.schedulers.InverseScaling(0.3)}]
)
def test_an_array_equals_the_row_loop(make, settings):
    weights, looped = np.arange(len(Y)) % 3, make(class_weight={1: 2.0}, **settings)
    batched = looped.clone()
    for (x, y), w in zip(as_stream(X, Y), weights, strict=True):
        looped.learn_one(x, y, w)
    batched.learn_many(np.asfortranarray(X), Y, weights)
    assert batched.to_bytes() == looped.to_bytes()
    assert batched.predict_many(X).tolist() == [looped.predict_one(x) for x, _ in as_stream(X, Y)]
    expected = [list(looped.predict_proba_one(x).values()) for x, _ in as_stream(X, Y)]
    assert batched.predict_proba_many(X).tolist() == expected


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_equals_the_row_loop(make, library):
    frame, labels = library.DataFrame([x for x, _ in NAMED]), library.Series([y for _, y in NAMED])
    batched, looped = make(), trained(make(), NAMED)
    batched.learn_many(frame, labels)
    assert batched.to_bytes() == looped.to_bytes()
    predictions, probabilities = batched.predict_many(frame[["a", "b"]]), batched.predict_proba_many(frame)
    assert isinstance(predictions, library.Series)
    assert list(predictions) == [looped.predict_one({"a": x["a"], "b": x["b"]}) for x, _ in NAMED]
    assert list(probabilities["y"]) == [looped.predict_proba_one(x)["y"] for x, _ in NAMED]


@pytest.mark.parametrize("relevance", METRICS)
def test_test_then_train_equals_the_row_loop(make, relevance):
    labels = [None if i % 4 == 0 else y for i, y in enumerate(Y.tolist())]
    batched, looped, expected = make(relevance=relevance), make(relevance=relevance), []
    for (x, _), y in zip(as_stream(X, Y), labels, strict=True):
        expected.append(looped.predict_one(x))
        if y is not None:
            looped.learn_one(x, y)
    assert batched.predict_learn_many(X, labels).tolist() == expected
    assert batched.to_bytes() == looped.to_bytes()


def test_pandas_keeps_its_index_and_its_nullable_types():
    columns = {"a": pd.array([0, None, 9], "Int64"), "b": pd.array([False, None, True], "boolean")}
    frame, model = pd.DataFrame(columns, index=[7, 5, 3]), GLVQClassifier()
    assert model.predict_many(frame).to_dict() == {7: None, 5: None, 3: None}
    model.learn_many(frame, pd.Series([(0, 1), (0, 1), (2, 3)]))
    assert model.predict_many(frame.assign(note="ignored")).to_dict() == {7: (0, 1), 5: (0, 1), 3: (2, 3)}
    assert model.predict_proba_many(frame).index.tolist() == [7, 5, 3]


def test_an_empty_batch(make):
    model = trained(make(), as_stream(X, Y))
    model.learn_many(X[:0], Y[:0])
    assert model.to_bytes() == trained(make(), as_stream(X, Y)).to_bytes()
    assert model.predict_proba_many(X[:0]).shape == (0, 3)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ((pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, "oops"]}), ["x", "y"]), TypeError, "feature 'b'"),
        ((pd.DataFrame({"a": [1.0, 2.0]}), ["new", None]), ValueError, "row 1"),
        ((pd.DataFrame({"a": [1.0, 2.0]}), ["x"]), ValueError, "2 rows"),
        ((pd.DataFrame({"a": [1.0, 2.0]}), ["x", "y"], [1, -1]), ValueError, "weight"),
        ((pd.DataFrame({"a": np.arange(2000.0)}), np.arange(2000)), ValueError, "max_classes"),
        ((np.ones((2, 4)), ["x", "y"]), ValueError, "names"),
        ((np.ones(2), ["x", "y"]), ValueError, "2-D"),
    ],
)
def test_a_bad_batch_changes_nothing(arguments, error, cause):
    model = trained(GLVQClassifier(), NAMED)
    with pytest.raises(error, match=cause):
        model.learn_many(*arguments)
    assert model.to_bytes() == trained(GLVQClassifier(), NAMED).to_bytes()


def test_chunks_and_threads_give_the_same_model_and_answers():
    (rows, labels), whole, parted = blobs(3 * passes.CHUNK, spread=1.0), GLVQClassifier(), GLVQClassifier()
    pieces = [slice(start, start + 1000) for start in range(0, len(rows), 1000)]
    whole.learn_many(rows, labels)
    for piece in pieces:
        parted.learn_many(rows[piece], labels[piece])
    assert whole.to_bytes() == parted.to_bytes()
    alone = np.vstack([whole.predict_proba_many(rows[piece]) for piece in pieces])
    np.testing.assert_array_equal(whole.predict_proba_many(rows), alone)


def test_epochs_are_seeded_and_lower_the_cost(make, capsys):
    first, second, other = make(lr=0.02), make(lr=0.02), make(lr=0.02)
    costs = first.learn_epochs(X, Y, epochs=5)
    assert (
        second.learn_epochs(X, Y, epochs=5, progress=True)
        == costs
        != other.learn_epochs(X, Y, epochs=5, seed=1)
    )
    assert "5/5" in capsys.readouterr().err
    assert len(costs) == 5
    assert first.to_bytes() == second.to_bytes()
    if first.max_prototypes:
        assert costs[-1] < costs[0]


def test_epochs_start_from_class_means_or_distinct_samples(kind):
    clean, labels = blobs(90)
    single, several = kind.textbook(lr=0.0), kind.textbook(lr=0.0, prototypes_per_class=3)
    single.learn_epochs(clean, labels, epochs=1)
    np.testing.assert_allclose(positions(single), [clean[labels == y].mean(axis=0) for y in single.labels])
    several.learn_epochs(clean.repeat(20, axis=0), labels.repeat(20), epochs=1)
    starts = {(*p.x.values(), p.label) for p in several.prototypes}
    assert len(starts) == 9
    assert starts <= {(*row, y) for row, y in zip(clean, labels, strict=True)}


@pytest.mark.parametrize("relevance", METRICS)
def test_epochs_can_add_a_class_to_a_trained_model(relevance):
    model, (data, labels) = GLVQClassifier.textbook(relevance=relevance), blobs()
    model.learn_many(data[labels < 2], labels[labels < 2])
    model.learn_epochs(data, labels, epochs=1)
    assert np.mean(model.predict_many(data) == labels) > 0.95


def test_a_list_of_dicts(make):
    model = make()
    model.learn_many([x for x, _ in NAMED], [y for _, y in NAMED])
    assert model.to_bytes() == trained(make(), NAMED).to_bytes()
    assert model.predict_many([{"a": 1.0}, {"b": 2.0, "note": "text"}]).tolist() == [
        model.predict_one({"a": 1.0}),
        model.predict_one({"b": 2.0}),
    ]


def test_a_spike_does_not_move_a_robust_class_mean():
    spiked, labels = blobs(300)
    spiked[5] = -999999
    model = GLVQClassifier(max_prototypes=None)
    model.learn_epochs(spiked, labels, epochs=2)
    assert np.abs(positions(model)).max() < 10


def test_epochs_reach_96_percent_on_the_classic_data_sets():
    scores = []
    for load in (datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits):
        data, labels = load(return_X_y=True)
        for train, test in model_selection.StratifiedKFold(5, shuffle=True, random_state=0).split(
            data, labels
        ):
            model = GLVQClassifier()
            model.learn_epochs(data[train], labels[train], epochs=10)
            scores.append(np.mean(model.predict_many(data[test]) == labels[test]))
    assert np.mean(scores) >= 0.96
