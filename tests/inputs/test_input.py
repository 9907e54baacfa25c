"""What real streams send, and bad settings."""

import collections
import datetime
import enum
import functools
import math
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from helpers import METRICS, as_stream, blobs, hits, messy_stream, positions, trained

from online_lvq import GLVQClassifier, LMLVQClassifier, from_bytes
from online_lvq._inputs.dicts import NO_GIL
from online_lvq._native import cpython

STREAM = as_stream(*blobs(100))


def test_an_untrained_model_has_no_answer(make):
    assert make().predict_one({"a": 1.0}) is None
    assert make().predict_proba_one({"a": 1.0}) == {}
    assert math.isnan(make().loss_one({"a": 1.0}, "y"))
    assert make(classes=["p", "q"]).predict_proba_one({}) == {"p": 0.5, "q": 0.5}


def test_the_prediction_is_the_first_likeliest_class(make):
    model = make()
    for x, y in messy_stream():
        model.learn_one(x, y)
        for query in (x, {}, {"a": 0.1}):
            probabilities = model.predict_proba_one(query)
            assert list(probabilities) == model.labels
            assert sum(probabilities.values()) == pytest.approx(1)
            assert model.predict_one(query) == max(probabilities, key=probabilities.get)


def test_with_nothing_to_go_on_the_commonest_class_wins(make):
    model = trained(make(), [({"a": 0.0}, "rare"), *(({"a": float(i)}, "common") for i in (1, 2, 3))])
    assert model.predict_proba_one({"a": None}) == {"rare": 0.25, "common": 0.75}


def test_key_order_changes_nothing(make):
    stream = messy_stream()
    backwards = [(dict(reversed(x.items())), y) for x, y in stream]
    assert trained(make(), stream).to_bytes() == trained(make(), backwards).to_bytes()


def test_predicting_changes_nothing(make):
    stream, watched = messy_stream(), make()
    for i, (x, y) in enumerate(stream):
        watched.explain_one(stream[i // 2][0] | {"unknown": "text"})
        watched.novelty_one(x)
        if i % 2:
            watched.loss_one(x, y)
        watched.learn_one(x, y)
    assert watched.to_bytes() == trained(make(), stream).to_bytes()


def test_a_dict_edited_after_its_prediction_is_read_again(make):
    model, x = make(), {}
    for features, y in STREAM:
        model.predict_one(x)
        x.update(features)
        model.learn_one(x, y)
    assert model.to_bytes() == trained(make(), STREAM).to_bytes()


@pytest.mark.parametrize(
    "gap", [None, math.nan, math.inf, -math.inf, np.float32("nan"), Decimal("sNaN"), pd.NA]
)
def test_every_kind_of_gap_is_an_absent_key(make, gap):
    with_gap, absent = trained(make(), STREAM), trained(make(), STREAM)
    assert with_gap.predict_proba_one({0: gap, 1: 0.5}) == absent.predict_proba_one({1: 0.5})
    with_gap.learn_one({0: gap, 1: 0.5}, 0)
    absent.learn_one({1: 0.5}, 0)
    assert with_gap.to_bytes() == absent.to_bytes()


def test_an_absent_key_can_mean_zero(make):
    rows = [({f"word {i % 7}": 1.0}, i % 7 % 2) for i in range(200)]
    sparse = trained(make(absent="zero", prototypes_per_class=4), rows)
    assert all(sparse.predict_one(x) == y for x, y in rows)
    assert sparse.predict_proba_one({"word 1": 1}) == sparse.predict_proba_one({"word 1": 1, "word 2": 0})


@pytest.mark.parametrize(
    "one", [1, True, np.int8(1), np.float32(1), np.float64(1), np.True_, Decimal(1), Fraction(1)]
)
def test_every_kind_of_number(one):
    models = [trained(GLVQClassifier(), [*STREAM, ({0: value}, 1)]) for value in (one, 1.0)]
    assert models[0].to_bytes() == models[1].to_bytes()


def test_other_mappings(make):
    model, (x, _) = trained(make(), [(collections.OrderedDict(x), y) for x, y in STREAM]), STREAM[0]
    assert model.to_bytes() == trained(make(), STREAM).to_bytes()
    assert model.predict_proba_one(pd.Series(x)) == model.predict_proba_one(x)


@pytest.mark.parametrize(
    "value", ["1.5", np.str_("1.5"), b"1", [1.0], np.ones(1), 1j, datetime.date(2020, 1, 1)]
)
def test_a_value_that_is_no_number_is_refused_by_name(make, value):
    model = trained(make(), STREAM)
    before = model.to_bytes()
    with pytest.raises(TypeError, match=r"feature 2 .*not a number"):
        model.learn_one({0: 99.0, "new": 1.0, 2: value}, "new class")
    with pytest.raises(TypeError, match="feature 2"):
        model.predict_one({2: value})
    assert model.to_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        (({0: 9.0}, None), ValueError, "label"),
        (({0: 9.0}, math.nan), ValueError, "label"),
        (({0: 9.0}, ["a"]), TypeError, "hashable"),
        (({0: 9.0}, 0, -1), ValueError, "weight"),
        (({0: 9.0}, 0, math.nan), ValueError, "weight"),
        (({0: 9.0}, 0, "2"), TypeError, "weight"),
        (([9.0], 0), TypeError, "dict"),
        ((dict.fromkeys(range(10_001), 1.0), 0), ValueError, "max_features"),
        (({"new": 9.0}, "one too many"), ValueError, "max_classes"),
    ],
)
def test_a_bad_sample_changes_nothing(make, arguments, error, cause):
    model = trained(make(max_classes=3), STREAM)
    before = model.to_bytes()
    with pytest.raises(error, match=cause):
        model.learn_one(*arguments)
    assert model.to_bytes() == before


def test_a_weightless_sample_changes_nothing(make):
    model = trained(make(), STREAM)
    model.learn_one({0: 99.0, "new": 1.0}, "new class", w=0)
    assert model.to_bytes() == trained(make(), STREAM).to_bytes()


def test_names_and_labels_need_not_sort(make):
    colour = enum.Enum("Colour", "RED")
    names, labels = [("a", 1), colour.RED, None, 7], [frozenset([1]), "b", 2.5]
    stream = [(dict(zip(names, x.values(), strict=True)), labels[y]) for x, y in STREAM]
    model = trained(make(), stream)
    assert np.mean([model.predict_one(dict(reversed(x.items()))) == y for x, y in stream]) > 0.9


def test_a_repeated_sample_makes_no_duplicate(make):
    model = trained(make(prototypes_per_class=3), [({"a": 1.0}, "p")] * 5 + [({"a": 1.0}, "q")] * 5)
    assert len(model.prototypes) == 2


def test_a_new_feature_does_not_count_against_old_prototypes(make):
    X, y = blobs(1000)
    model, rng = trained(make(), as_stream(X, y)), np.random.default_rng(0)
    trained(
        model, [(x | {"new": rng.normal(1000, 1)}, 0) for x, label in as_stream(X, y)[:150] if label == 0]
    )
    assert np.mean([model.predict_one(x | {"new": rng.normal(1000, 1)}) == y for x, y in STREAM]) > 0.9


@pytest.mark.parametrize("step", ["bounded", "gradient"])
@pytest.mark.parametrize("scaling", ["robust", "minmax", None])
@pytest.mark.parametrize("relevance", METRICS)
def test_no_finite_input_leaves_nan(make, relevance, scaling, step):
    rng = np.random.default_rng(0)
    extremes = [1.79e308, -1.79e308, 1e200, -1e155, 5e-324, 1e-300, 1e-170, 0.0, 1.0, 10**400]
    model = make(relevance=relevance, scaling=scaling, step=step)
    for _ in range(300):
        x = {j: extremes[rng.integers(4 * (j == 2), 8 if j == 2 else len(extremes))] for j in range(3)}
        y = int(rng.integers(3))
        model.learn_one(x, y, w=[1.0, 1e308, 1e-308][rng.integers(3)])
        assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)
        assert 0 <= model.novelty_one(x) <= 1
        assert math.isfinite(model.explain_one(x).margin)
    assert math.isfinite(model.loss_one(x, y))
    assert np.isfinite(positions(from_bytes(model.to_bytes()))).all()
    assert sum(model.relevances.values()) == pytest.approx(1)


@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e-3, 1e6), (1e200, 0), (1e-200, 0), (-1, 0)])
def test_units_and_offsets_do_not_matter(make, unit, offset):
    X, y = blobs(2000, spread=1.2)
    assert hits(make(), X * unit + offset, y).mean() == pytest.approx(hits(make(), X, y).mean(), abs=0.005)


@pytest.mark.parametrize("seed", range(4))
def test_round_readings_get_the_same_answers_in_any_unit(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=3000)
    X = (rng.standard_t(3, size=(len(y), 8)) * 3 + 2 * y[:, None]).round()
    X[:, 0] += rng.random(len(y))  # so that no two prototypes are equally far
    answers = GLVQClassifier().predict_learn_many(X, y)
    assert (GLVQClassifier().predict_learn_many((X - 32) / 1.8, y) == answers).all()


def test_prototypes_can_start_another_model(make):
    model = trained(make(), STREAM)
    heir = make(initial_prototypes=model.prototypes)
    assert heir.prototypes == model.prototypes
    assert np.mean([heir.predict_one(x) == y for x, y in STREAM]) > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"lr": -1},
        {"lr": math.nan},
        {"lr": "fast"},
        {"beta": 0},
        {"activation": "relu"},
        {"activation": math.tanh},
        {"relevance": True},
        {"rank": 2},
        {"max_prototypes": 0},
        {"max_prototypes": 10**9},
        {"max_prototypes": 2.5},
        {"vote": "no"},
        {"ranges": {"a": (1, 1)}},
        {"classes": "abc"},
        {"class_weight": {"a": -1}},
        {"initial_prototypes": [{"a": 1.0}]},
        {"C": 0},
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_by_name(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings)).removesuffix("s")):
        (LMLVQClassifier if "C" in settings else GLVQClassifier)(**settings)


def test_a_matrix_too_large_for_memory_is_refused():
    model = GLVQClassifier(relevance="local-matrix", classes=range(100))
    with pytest.raises(ValueError, match="rank"):
        model.learn_one(dict.fromkeys(range(5000), 1.0), 0)


def test_every_build_of_a_dict_is_read_alike():
    """The kernels read the usual one straight from its memory."""
    assert cpython.KNOWN_DICT_LAYOUT or sys.version_info >= (3, 15) or NO_GIL

    class Holder:
        pass

    def with_shared_keys(x):
        holder = Holder()
        for name, value in x.items():
            setattr(holder, name, value)
        return vars(holder)

    def with_a_hole(x, extra, place):
        items = list(x.items())
        holed = dict([*items[:place], (extra, 9.0), *items[place:]])
        del holed[extra]
        return holed

    builds = [
        with_shared_keys,
        lambda x: dict(reversed(x.items())),
        lambda x: x | {names[1]: np.float64(x[names[1]])},
    ]
    builds += [functools.partial(with_a_hole, extra=e, place=p) for e in ("gone", 0) for p in (0, 2, 300)]
    for width in (3, 300):  # the second has a wider index
        names = [sys.intern(f"x{j}") for j in range(width)]
        stream = [(dict(zip(names, x.values(), strict=True)), y) for x, y in as_stream(*blobs(40, width))]
        batch = GLVQClassifier()
        batch.learn_many([x for x, _ in stream], [y for _, y in stream])
        for build in (dict, *builds):
            assert (
                trained(GLVQClassifier(), [(build(x), y) for x, y in stream]).to_bytes() == batch.to_bytes()
            )
