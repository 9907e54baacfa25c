import numpy as np
import pytest
from helpers import METRICS, as_stream, blobs, state_of, trained

from online_lvq import GLVQClassifier, from_bytes

STREAM = [
    (x | {"mode": "ab"[i % 2], "shift": "xyz"[y]}, "pqr"[y])
    for i, (x, y) in enumerate(as_stream(*blobs(900, spread=1.0)))
]
LATER = [(x, y) for x, y in STREAM if y == "p"] * 5  # so that the other classes are rehearsed


def accuracy(model, stream):
    return np.mean([model.predict_one(x) == y for x, y in stream])


def reloaded(model):
    return from_bytes(model.to_bytes())


def test_a_new_name_changes_nothing_else(make):
    model = trained(make(classes=["q"], class_weight={"q": 2.0}), STREAM)
    model.rename_class("q", "z")
    twin = trained(
        make(classes=["z"], class_weight={"z": 2.0}), [(x, y.replace("q", "z")) for x, y in STREAM]
    )
    assert model.to_bytes() == twin.to_bytes()


@pytest.mark.parametrize("relevance", METRICS)
def test_a_mistyped_class_is_merged_for_good(kind, relevance):
    model = trained(
        kind(relevance=relevance),
        [(x, "typo" if y == "r" and i > 100 else y) for i, (x, y) in enumerate(STREAM)],
    )
    model.rename_class("typo", "r")
    assert accuracy(model, STREAM) > 0.95
    model = trained(reloaded(model), LATER)
    assert sorted(model.labels) == sorted({p.label for p in model.prototypes}) == ["p", "q", "r"]
    assert accuracy(model, STREAM) > 0.95


@pytest.mark.parametrize("relevance", METRICS)
def test_a_dropped_class_does_not_come_back(kind, relevance):
    model = trained(kind(relevance=relevance), STREAM)
    model.drop_class("r")
    model = trained(reloaded(model), LATER)
    assert sorted(model.labels) == sorted({p.label for p in model.prototypes}) == ["p", "q"]
    assert accuracy(model, [(x, y) for x, y in STREAM if y != "r"]) > 0.95
    for label in "pq":
        model.drop_class(label)
    assert model.predict_one(STREAM[0][0]) is None
    assert accuracy(trained(reloaded(model), STREAM), STREAM) > 0.95


@pytest.mark.parametrize("relevance", METRICS)
@pytest.mark.parametrize("name", [1, "mode"])
def test_a_dropped_feature_counts_for_nothing(kind, relevance, name):
    model, x = trained(kind(relevance=relevance), STREAM), STREAM[0][0]
    model.drop_feature(name)
    assert name not in model.relevances | model.prototypes[0].x | model.explain_one(x).x
    assert sum(model.relevances.values()) == pytest.approx(1)
    assert model.predict_proba_one(x) == reloaded(model).predict_proba_one(x | {name: 1e6})
    assert all(p.x["shift"] == "xyz"["pqr".index(p.label)] for p in model.prototypes)
    assert accuracy(model, STREAM) > 0.95
    assert name in trained(model, STREAM).relevances


@pytest.mark.parametrize(
    ("repair", "arguments", "error"),
    [
        ("rename_class", ("z", "p"), KeyError),
        ("rename_class", ("p", None), ValueError),
        ("drop_class", ("z",), KeyError),
        ("drop_feature", ("z",), KeyError),
    ],
)
def test_a_bad_repair_changes_nothing(repair, arguments, error):
    model = trained(GLVQClassifier(), STREAM[:50])
    before = model.to_bytes()
    with pytest.raises(error):
        getattr(model, repair)(*arguments)
    assert model.to_bytes() == before


def test_merged_classes_share_one_centre():
    (X, y), model = blobs(300), GLVQClassifier()
    model.learn_many(X, y)
    counts, centres = (getattr(state_of(model), name)[:3, :4].copy() for name in ("centre_counts", "centres"))
    first, second, _ = model.labels
    model.rename_class(second, first)
    assert state_of(model).centres[0, :4] == pytest.approx(np.average(centres[:2], 0, counts[:2]))
    assert state_of(model).centres[0, :4] == pytest.approx(X[np.isin(y, [first, second])].mean(0), abs=0.2)
