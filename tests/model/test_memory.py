"""What a model keeps when labels come in runs or stop, and how it meets an abrupt drift."""

import numpy as np
import pytest
from helpers import ROOT, as_stream, blobs, hits, positions, state_of, trained
from river import datasets, linear_model, preprocessing

from online_lvq import GLVQClassifier, from_bytes, load
from online_lvq._model.challenger import _has_won


def in_runs(n=6000, seed=0):
    X, y = blobs(n, 6, 6, spread=1.2, seed=seed)
    order = y.argsort(kind="stable")
    return X[order], y[order]


def kept(model):
    model.learn_many(*in_runs())
    X, y = in_runs(2000, seed=1)
    return np.mean(model.predict_many(X) == y)


def with_fault(n, fault, rng):
    X = rng.normal(size=(n, 4)) + np.array([0, 6 * fault, 0, 0])
    return X, np.full(n, 2) if fault else (X[:, 0] + rng.normal(scale=0.5, size=n) > 0).astype(int)


def test_rehearsal_keeps_classes_that_came_in_runs(kind):
    assert kept(kind()) > max(0.77, kept(kind(rehearsal=None)) + 0.15)


@pytest.mark.parametrize("silence", [0, 3000, 100_000])
def test_a_fault_taught_ten_times_is_recalled(kind, silence):
    model, rng = kind(), np.random.default_rng(0)
    for n, fault in ((3000, False), (10, True), (silence, False)):
        model.learn_many(*with_fault(n, fault, rng))
    assert np.mean(model.predict_many(with_fault(1000, True, rng)[0]) == 2) > 0.9
    assert np.mean(model.predict_many(with_fault(1000, False, rng)[0]) == 2) <= 0.005


def test_rehearsal_resumes_and_batches_bit_for_bit(kind):
    X, y = in_runs(2000)
    (batched := kind()).learn_many(X, y)
    looped = trained(from_bytes(trained(kind(), as_stream(X, y)[:900]).to_bytes()), as_stream(X, y)[900:])
    assert looped.to_bytes() == batched.to_bytes()


def test_an_old_model_can_turn_the_new_parts_on():
    old = load(ROOT / "tests/formats/glvq-1.lvq")
    parts = {"rehearsal": 512, "centres": True, "additive": True, "challenger": True}
    assert not any(getattr(old, name) for name in parts)
    new, x = old.clone(parts, include_attributes=True), {"a": 0.1, "b": -1.0, "c": 5.0}
    assert new.predict_proba_one(x) == pytest.approx(old.predict_proba_one(x))
    roomy = {"max_prototypes": 512}
    before, after = (kept_by_name(m.clone(roomy, include_attributes=True)) for m in (old, new))
    assert after > before + 0.1


def kept_by_name(model):
    def named(X, y):
        return [
            (dict(zip("abcdef", row, strict=True)), f"run {label}")
            for row, label in zip(X.tolist(), y, strict=True)
        ]

    trained(model, named(*in_runs()))
    return np.mean([model.predict_one(x) == y for x, y in named(*in_runs(1000, seed=1))])


def test_a_hyperplane_is_learned_as_fast_as_by_a_linear_model(kind):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 10))
    y, peer, right = (
        (X - 0.5) @ rng.normal(size=10) > 0,
        preprocessing.StandardScaler() | linear_model.LogisticRegression(),
        0,
    )
    for x, label in as_stream(X, y):
        right += peer.predict_one(x) == label
        peer.learn_one(x, label)
    assert (
        hits(kind(), X, y).mean()
        > right / len(y) - 0.01
        > hits(kind(centres=False, additive=False), X, y).mean()
    )


def test_an_abrupt_drift_is_followed_and_a_quiet_class_survives_it(kind):
    X, y = blobs(12_000, 6, 7, spread=1.0)
    quiet, later, moved = X[y == 6], X[y < 6][:1000], (y[y < 6][:1000] + 1) % 6
    scores = {}
    for challenger in (True, False):
        model = kind(challenger=challenger)
        model.learn_many(X, y)
        scores[challenger] = hits(model, later, moved)[100:400].mean()
        assert np.mean(model.predict_many(quiet) == 6) > 0.7
    assert scores[True] > max(scores[False] + 0.03, hits(kind(), later, moved)[100:400].mean() - 0.05)


def test_a_burst_of_wrong_labels_does_no_lasting_harm(kind):
    (X, y), model = blobs(6000, spread=1.0), kind()
    noisy = y.copy()
    noisy[5000:5100] = np.random.default_rng(0).integers(3, size=100)
    model.learn_many(X, noisy)
    (undisturbed := kind()).learn_many(X, y)
    assert np.mean(model.predict_many(X) == y) > np.mean(undisturbed.predict_many(X) == y) - 0.02


@pytest.mark.parametrize("seed", [2, 3, 28, 30, 72])  # on the last three, it loses that relevance early
def test_the_only_useful_feature_keeps_its_relevance(kind, seed):
    model, right = kind(), 0
    for x, y in datasets.synth.Agrawal(0, seed=seed).take(4000):
        right += model.predict_one(x) == y
        model.learn_one(x, y)
    assert right / 4000 > 0.965
    assert max(model.relevances, key=model.relevances.get) == "age"


@pytest.mark.parametrize("vote", [True, False])
def test_rank_one_finds_a_single_direction(kind, vote):
    X = np.random.default_rng(0).normal(size=(5000, 20))
    model = kind(relevance="matrix", rank=1, vote=vote)
    assert hits(model, X, X[:, 0] > 0).mean() > 0.9
    matrix = np.array([list(row.values()) for row in model.relevance_matrix.values()])
    assert matrix[0, 0] > 0.8
    assert np.linalg.matrix_rank(matrix) == 1
    assert np.diag(matrix) == pytest.approx(list(model.relevances.values()))


def test_a_rate_of_zero_moves_no_prototype(make):
    X, y = blobs(200, spread=1.0)
    model = make(lr=0)
    model.learn_many(X, y)
    assert set(map(tuple, positions(model))) <= set(map(tuple, X))


def test_a_feature_that_is_always_missing_changes_no_answer(kind):
    X, y = blobs(1500, spread=2.0)
    assert (hits(kind(), X, y) == hits(kind(), np.c_[X, np.full(len(y), np.nan)], y)).all()


def test_one_hot_columns_without_absent_zero_get_a_warning():
    with pytest.warns(UserWarning, match="absent='zero'"):
        trained(GLVQClassifier(), [({"red": 1}, 0), ({"blue": 1}, 1)])


def test_an_early_spike_does_not_hide_a_feature(kind):
    stream = [({"v": 0.0}, "A"), ({"v": 1.0}, "B"), ({"v": 1e9}, "B")]
    model = trained(kind(), stream)
    assert [model.predict_one(x) for x, _ in stream[:2]] == ["A", "B"]


def test_a_challenger_must_beat_guessing_too():
    labels = np.r_[[0] * 9, 1].repeat(20)[np.random.default_rng(0).permutation(200)]
    always_wrong, as_a_guess, faultless = np.ones(200, int), labels != 0, np.zeros(200, bool)
    assert _has_won(faultless, always_wrong, labels)
    assert not _has_won(as_a_guess, always_wrong, labels)


def test_the_additive_tables_heed_a_samples_weight():
    stream, moves = as_stream(*blobs(300)), []
    for weight in (1.0, 0.1):
        model = trained(GLVQClassifier(rehearsal=None), stream)
        before = state_of(model).bin_scores.copy()
        model.learn_one(stream[0][0], (stream[0][1] + 1) % 3, weight)
        moves.append(abs(state_of(model).bin_scores - before).sum())
    assert 0 < moves[1] < moves[0] / 4
