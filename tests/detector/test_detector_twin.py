import numpy as np
import pytest
from twin_detector import TwinDetector

from online_lvq import LVQDetector


def life(random):
    """Spikes, gaps, changes of state, faults of each kind, wear, a stuck channel and a new category."""
    flow, heat, bar = np.eye(4)[[0, 1, 3]]
    # How long, the shift, the noise, and whether it is taught.
    script = [(150, 0, 1, 0), (200, 40, 1, 1), (300, 0, 1, 1), (200, 40, 1, 0), (300, 0, 1, 0), (60, 0, 9, 0)]
    script += [(100, 0, 1, 0), *[(30, -90 * flow, 1, 0), (80, 0, 1, 0)] * 3, (30, 1500 * heat, 1, 0)]
    script += [
        (200, 0, 1, 0),
        (80, -30 * bar, 1, 1),
        (300, 0, 1, 0),
        (1100, 100 * flow, 1, 0),
        (300, 0, 1, 0),
    ]
    X = np.vstack([shift + noise * random.normal(size=(n, 4)) for n, shift, noise, _ in script])
    i = np.arange(len(X))
    X[:, 1] += 5 * np.sin(i / 20)
    worn = random.normal(size=len(X)) + np.interp(i, [1100, 1500, 1501, 1700, 2100], [0, 25, 0, 0, -12])
    X = np.c_[
        X, i // 11 % 3, np.full(len(X), 7.0), (3 * X[:, 2]).round(), worn, random.normal(size=len(X)).cumsum()
    ]
    X[[3, 120], 0], X[-200:-120, 2], X[-30:, 5] = 1e9, 0.25, 9.0
    X[-260:-250, 4] = X[-160:-150, 4] = X[-60:-50, 4] = 9
    X[1:][random.random(X[1:].shape) < 0.03] = np.nan
    X[1:300, 3] = X[-150:, 6] = np.nan
    return X, np.repeat([s[3] for s in script], [s[0] for s in script])


@pytest.mark.parametrize(
    ("seed", "sensitivity", "pace", "expected"),
    [
        pytest.param(0, 1.0, np.nan, {"twice"}, marks=pytest.mark.slow),
        (1, 0.7, 3000.0, {"accepted", "still"}),
        pytest.param(2, 1.5, 400.0, {"crept"}, marks=pytest.mark.slow),
    ],
)
def test_the_kernels_agree_with_their_numpy_twin(seed, sensitivity, pace, expected):
    random = np.random.default_rng(seed)
    X, taught = life(random)
    times = pace * random.choice([0.0, 1.0, 1.3, 50.0], len(X), p=[0.02, 0.7, 0.275, 0.005]).cumsum()
    detector = LVQDetector(sensitivity=sensitivity, nominal_attributes=[4])
    twin, scores = TwinDetector([j == 4 for j in range(X.shape[1])], sensitivity), []
    for row, time, is_taught in zip(X, times.tolist(), taught, strict=True):
        x, t = dict(enumerate(row.tolist())), None if np.isnan(time) else time
        scores.append(detector.score_one(x, t))
        (detector.learn_one if is_taught else detector.observe_one)(x, t)
        assert scores[-1] == pytest.approx(twin.step(row, time, bool(is_taught)), rel=1e-6), len(scores)
    state = detector._lvq_engine.state
    assert np.allclose(state.positions[[0, 1, 2, 3]].T, twin.positions[:, :4], equal_nan=True)
    assert state.silent.tolist() == [channel.is_silent for channel in twin.channels] != [False] * X.shape[1]
    assert twin.n_inserted > 128 and expected <= set().union(*(track.happened for track in twin.tracks))
    assert 0.02 < np.mean(np.array(scores) > 1) < 0.7


def test_they_agree_where_readings_come_so_fast_that_the_scales_spread():
    values = np.random.default_rng(0).normal(size=5000) + 1.5 * (np.arange(5000) > 4700)
    detector, twin = LVQDetector(), TwinDetector([False])
    scores = [detector.observe_one({0: value}, t) for t, value in enumerate(values.tolist())]
    assert scores == pytest.approx([twin.step(values[[t]], t, False) for t in range(5000)], rel=1e-6)
    assert twin.tracks[0].lengths[-1] > 300 and max(scores[4700:]) > 1


def test_they_agree_on_wear_that_is_mended_and_on_wear_that_settles():
    i = np.arange(6000)
    values = np.random.default_rng(0).normal(size=6000) + np.interp(
        i, [300, 900, 1000, 1600, 2200], [0, 8, 0, 0, -8]
    )
    detector, twin = LVQDetector(), TwinDetector([False])
    scores = [detector.observe_one({0: value}, 3600 * t) for t, value in enumerate(values.tolist())]
    assert scores == pytest.approx([twin.step(values[[t]], 3600 * t, False) for t in i], rel=1e-6)
    assert {"mended", "settled"} <= twin.tracks[0].happened


def test_they_agree_on_an_excuse_that_lapses():
    i = np.arange(1500)
    values = np.random.default_rng(0).normal(size=1500) + 15 * np.isin(i // 10, (50, 55, 140))
    detector, twin = LVQDetector(), TwinDetector([False])
    scores = [detector.observe_one({0: value}, 1200 * t) for t, value in enumerate(values.tolist())]
    assert scores == pytest.approx([twin.step(values[[t]], 1200 * t, False) for t in i], rel=1e-6)
    assert "lapsed" in twin.tracks[0].happened and scores[1400] > 1


def test_they_agree_on_a_direction_that_passes_north_has_a_glitch_and_then_roams():
    turning = 350 + np.cumsum(np.where(np.arange(3000) < 700, 0.04, 0.4))
    values = (turning + np.random.default_rng(0).normal(0, 5, 3000)) % 360
    values[500] = 9999
    detector, twin = LVQDetector(), TwinDetector([False])
    twin.channels[0].is_direction = True
    scores = [detector.observe_one({"heading": value}) for value in values.tolist()]
    assert scores == pytest.approx([twin.step(values[[t]], np.nan, False) for t in range(3000)], rel=1e-6)
    assert twin.channels[0].least_variance > 45**2 and scores[500] > 1


def test_they_agree_on_a_devices_messages():
    """A compressor with its inrush that dies, a value from a cache, and a washer that mostly stands still."""
    random, i = np.random.default_rng(0), np.arange(2500)
    compressor = (i % 11 < 5) * (i < 2400) * random.normal(80, 1, len(i)) * np.where(i % 330 == 220, 5, 1)
    cached = random.normal(21, 0.3, len(i))
    cached[1000:1008], cached[1500:1600] = 21.2, 20.9
    X = np.c_[compressor, cached, (i % 300 > 280) * random.uniform(50, 2000, len(i))]
    engine, twin = LVQDetector()._lvq_engine, TwinDetector([False] * 3)
    scores = np.array(
        [engine.observe_message(dict(enumerate(X[t].tolist())), 300 * t) for t in range(len(i))]
    )
    assert scores == pytest.approx([twin.step(X[t], 300 * t, False, is_message=True) for t in i], rel=1e-6)
    assert max(scores[220], *scores[1000:1008], *scores[1500:1511]) < 1 < scores[1500:1600].max()
    assert scores[2000:2400].max() < 1 < scores[2400:2424].max()
