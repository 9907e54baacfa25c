"""A budget that grows while more prototypes pay, and shrinks when they stop."""

import numpy as np
import pytest
from helpers import as_stream, blobs, chessboard, hits, state_of, tiles, trained

from online_lvq import GLVQClassifier, from_bytes
from online_lvq._model import sizes


def grown(kind=GLVQClassifier, **settings):
    model = kind(**settings)
    model.learn_many(*tiles(6000))
    return model


def test_a_fine_concept_earns_more_prototypes_up_to_the_cap(kind):
    model, fixed = kind(), kind(max_prototypes=512)
    X, y = tiles(20_000)
    assert hits(model, X, y)[-5000:].mean() > hits(fixed, X, y)[-5000:].mean() + 0.1
    assert (len(model.prototypes), len(fixed.prototypes)) == (4096, 512)


@pytest.mark.parametrize(
    "stream",
    [
        blobs(30_000, 8, spread=0.3),
        blobs(30_000, 8, spread=3.0),
        chessboard(30_000, noise=0.2),
        chessboard(30_000, noise=0.5),
    ],
    ids=["easy", "overlapping", "noisy", "nothing but noise"],
)
def test_other_streams_stay_small(stream):
    model, counts = GLVQClassifier(), []
    for X, y in zip(*(np.split(part, 100) for part in stream), strict=True):
        model.learn_many(X, y)
        counts.append(len(model.prototypes))
    assert max(counts) < 1024 and np.median(counts) <= 512


@pytest.mark.parametrize("overlap", [1, 4])
def test_noise_whose_labels_come_in_runs_stays_small(overlap):
    """Such samples are replayed until they are known by heart, and overlapping windows are near copies."""
    noise = np.random.default_rng(0).normal(size=(20_000 + overlap - 1, 16))
    X, y = (
        np.lib.stride_tricks.sliding_window_view(noise, overlap, 0).mean(axis=2),
        np.arange(20_000) // 20 % 7,
    )
    model = GLVQClassifier()
    model.learn_many(X + np.eye(16)[0] * y[:, None] / 2, y)
    assert len(model.prototypes) < 700


def test_a_model_that_has_not_grown_takes_no_room_for_it():
    model, fixed = GLVQClassifier(), GLVQClassifier(max_prototypes=512)
    for each in (model, fixed):
        each.learn_many(*chessboard(3000, noise=0.5))
    assert model._raw_memory_usage < 1.1 * fixed._raw_memory_usage


def test_it_shrinks_once_the_prototypes_stop_paying():
    model = grown(challenger=False)
    assert len(model.prototypes) > 1500
    right = hits(model, *tiles(40_000, 1, squares=2))
    assert len(model.prototypes) < 700 and right[-2000:].mean() > 0.95


def test_it_keeps_the_prototypes_that_a_concept_needs():
    """Newcomers stop paying once the concept is learned. That must not cost the model what it has learned."""
    by_part = hits(GLVQClassifier(), *tiles(100_000, squares=40)).reshape(10, -1).mean(axis=1)
    assert np.diff(by_part).min() > -0.02 and by_part[-1] > 0.85


def test_quiet_classes_keep_their_prototypes():
    model, fixed = GLVQClassifier(), GLVQClassifier(max_prototypes=512)
    (X, y), (test, truth) = tiles(60_000, 1), tiles(2000, 2)
    for each in (model, fixed):
        each.learn_many(*tiles(10_000))
        each.learn_many(X[y == 0], y[y == 0])
    assert (model.predict_many(test) == truth).mean() > (fixed.predict_many(test) == truth).mean() + 0.05


@pytest.mark.parametrize("squares", [30, 2], ids=["growing", "shrinking"])
def test_a_grown_model_resumes_bit_for_bit(kind, squares):
    model = grown(kind, challenger=False)
    twin, before, (X, y) = from_bytes(model.to_bytes()), len(model.prototypes), tiles(10_000, 1, squares)
    model.learn_many(X, y)
    assert trained(twin, as_stream(X, y)).to_bytes() == model.to_bytes()
    assert abs(len(model.prototypes) - before) > 100


def test_a_grown_model_can_be_given_a_hard_limit():
    model = grown()
    assert model.clone(include_attributes=True).to_bytes() == model.to_bytes()
    assert len(model.clone({"max_prototypes": 600}, include_attributes=True).prototypes) == 600


def test_it_grows_without_a_vote_and_with_a_matrix():
    assert len(grown(vote=False, relevance="matrix").prototypes) > 1000


def test_it_may_grow_only_as_far_as_the_limit_on_numbers():
    model = GLVQClassifier(max_features=40_000)
    model.learn_one(dict.fromkeys(range(40_000), 1.0), "wide")
    assert 512 < state_of(model).ceiling < sizes.MOST_CELLS / 40_000 < 4096


def test_the_default_budget_reads_as_it_is_given():
    model = GLVQClassifier()
    assert model.max_prototypes == "auto"
    for each in (
        model.clone(),
        GLVQClassifier(max_prototypes=model.max_prototypes),
        from_bytes(model.to_bytes()),
    ):
        assert each.to_bytes() == GLVQClassifier().to_bytes()


def test_another_word_is_refused():
    with pytest.raises(ValueError, match="max_prototypes takes is 'auto'"):
        GLVQClassifier(max_prototypes="many")
