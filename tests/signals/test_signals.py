import itertools
import pickle
import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from helpers import machine
from river import evaluate, metrics

from online_lvq import Fleet, GLVQClassifier, SignalClassifier, from_bytes
from online_lvq._model.storable import engine_of

START = datetime(2025, 3, 1, tzinfo=UTC)


def signal(**settings):
    return SignalClassifier(GLVQClassifier(), **({"window": 64, "hop": 16} | settings))


def taught(model, runs=(0, 1, 2, 0, 1, 2)):
    for i, state in enumerate(runs):
        model.restart()
        windows = model.observe_many(machine(state, seed=i))
        assert model.label_between(windows[0].start, windows[-1].end, state) == len(windows)
    return model


def naive_features(X, window, hop):
    """Each window's features, in plain NumPy."""
    n_bands, taper, powers = min(max(window // 8, 1), 32), np.hanning(window + 2)[1:-1], []
    edges = [1 + k + (window // 2 - n_bands) * k**2 // n_bands**2 for k in range(n_bands + 1)]
    for start in range(0, len(X) - window + 1, hop):
        block, steps, row = X[start : start + window].copy(), np.arange(window), []
        for channel in block.T:
            channel[:] = np.interp(steps, steps[np.isfinite(channel)], channel[np.isfinite(channel)])
        powers.append(block.var(axis=0))
        floors = 1e-6 * np.exp(np.log(powers).mean(axis=0))
        for j, (channel, floor) in enumerate(zip(block.T, floors, strict=True)):
            spectrum = (
                abs(np.fft.rfft((channel - channel.mean()) * taper)) ** 2 * 2 / (window * taper @ taper)
            )
            row += [channel.mean(), 10 * np.log10(channel.var() + floor), channel.min(), channel.max()]
            row += [np.polyfit(steps, channel, 1)[0] * window]
            row += [10 * np.log10(spectrum[a:b].sum() + floor) for a, b in itertools.pairwise(edges)]
            row += [np.corrcoef(channel, other)[0, 1] for other in block.T[: j if j < 8 else 0]]
        yield row


@pytest.mark.parametrize(("window", "hop", "channels"), [(64, 16, 3), (37, 50, 1), (300, 7, 2), (8, 8, 10)])
def test_the_features_match_their_twin(window, hop, channels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, channels)).cumsum(axis=0) * 10.0 ** rng.integers(-3, 3, channels) + 5
    X[::23, 0] = np.nan
    ours = [list(w.features.values()) for w in signal(window=window, hop=hop).observe_many(X)]
    np.testing.assert_allclose(ours, list(naive_features(X, window, hop)), rtol=1e-6, atol=1e-6)


def test_states_with_one_level_and_spread_are_told_apart_by_a_band():
    model = taught(signal(sampling_rate=8000))
    for state in range(3):
        model.restart()
        windows = model.observe_many(machine(state, seed=9))
        assert np.mean([w.prediction == state for w in windows]) > 0.95
    assert next(iter(model.model.explain_one(windows[-1].features).strengths)).endswith("Hz")


@pytest.mark.parametrize("clock", [lambda i: None, lambda i: i / 8, lambda i: START + timedelta(seconds=i)])
@pytest.mark.parametrize(
    "copy", [lambda m: from_bytes(m.to_bytes()), lambda m: pickle.loads(pickle.dumps(m))]
)
def test_blocks_single_readings_and_a_resumed_model_agree(clock, copy):
    rows, times = machine(1, 300).to_dict("records"), [clock(i) for i in range(300)]
    model = taught(signal()).model
    one, many = (SignalClassifier(from_bytes(model.to_bytes()), window=64, hop=16) for _ in range(2))
    singly = [one.observe_one(x, t) for x, t in zip(rows[:101], times, strict=False)]
    one = copy(one)
    singly += [one.observe_one(x, t) for x, t in zip(rows[101:], times[101:], strict=True)]
    windows = many.observe_many(pd.DataFrame(rows), None if times[0] is None else times)
    assert windows == [w for w in singly if w]
    assert [m.label_between(windows[1].start, windows[5].end, 1) for m in (one, many, many)] == [5, 5, 0]
    assert one.to_bytes() == many.to_bytes()


def test_a_window_of_one_gives_plain_readings_interval_labels():
    model = signal(window=1, hop=None, max_waiting=3)
    for t in range(5):
        assert model.observe_one({"mode": "idle", "a": float(t)}, t).features == {"mode": "idle", "a": t}
    assert model.label_between(0, 3, "ok") == 2
    assert model.model.prototypes[0].x["mode"] == "idle"


def test_it_is_a_river_classifier():
    stream = [
        (x, state) for i, state in enumerate([0, 1, 2] * 4) for x in machine(state, seed=i).to_dict("records")
    ]
    model = signal()
    assert evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get() > 0.85
    before = model.to_bytes()
    assert model.predict_one(stream[-1][0]) == 2
    assert model.to_bytes() == before
    assert engine_of(model.model).summary().samples == 12 * len(
        range(0, 640 - 63, 16)
    )  # no window of two labels


def test_a_pause_and_a_restart_break_the_signal():
    model = signal(window=4, hop=1, max_pause=5)
    windows = model.observe_many(np.arange(9.0), [0, 1, 2, 3, 4, 20, 21, 22, 23])
    assert [(w.start, w.end) for w in windows] == [(0, 3), (1, 4), (20, 23)]
    model.restart()
    assert model.observe_many(np.arange(3.0), [24, 25, 26]) == []


def test_gaps_a_dead_channel_a_spike_and_a_new_channel_are_survived():
    model, clean = taught(signal()), machine(1, seed=9)
    spiked = clean.copy()
    spiked.iloc[300] = 1e300
    for damaged in (
        clean.mask(np.eye(640, 2) > 0),
        clean.assign(current=np.nan),
        spiked,
        clean.assign(new=1.0),
        clean,
    ):
        model.restart()
        windows = model.observe_many(damaged)
        assert np.mean([w.prediction == 1 for w in windows]) > 0.8
        model.label_between(windows[0].start, windows[-1].end, 1)
    model.drop_feature("new")
    model = from_bytes(model.to_bytes())
    assert model.observe_many(machine(2, seed=9))[-1].prediction == 2


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda m: m.observe_one({"new": 1.0}, 3), ValueError, "backwards"),
        (lambda m: m.observe_many(machine(0, 3), [700, 702, 701]), ValueError, "backwards"),
        (lambda m: m.observe_one({}, START), TypeError, "datetime"),
        (lambda m: m.observe_one({"vibration": "loud"}), TypeError, "not a number"),
        (lambda m: m.observe_one(dict.fromkeys(range(64), 1.0)), ValueError, "limit is 64"),
        (lambda m: m.label_between(500, 100, 0), ValueError, "before it starts"),
        (lambda m: m.label_between(0, 500, None), ValueError, "label"),
        (lambda m: signal(window=65_537), ValueError, "window"),
    ],
)
def test_bad_input_changes_nothing(call, error, cause):
    (model := signal()).observe_many(machine(0))
    before = model.to_bytes()
    with pytest.raises(error, match=cause):
        call(model)
    assert model.to_bytes() == before


def test_memory_is_flat():
    model, block, sizes = signal(max_waiting=50), machine(0, 20_000).to_numpy(), []
    model.observe_many(block)
    tracemalloc.start()
    for _ in range(12):
        model.observe_many(block)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < sizes[2] + 30_000


@pytest.mark.parametrize("window", [1, 64])
@pytest.mark.parametrize("max_loaded", [1, 8])
def test_a_fleet_commits_each_ring_with_its_model(tmp_path, window, max_loaded):
    template = signal(window=window, hop=None)
    models = {key: signal(window=window, hop=None) for key in "ab"}
    for step in range(4):
        with (
            pytest.raises(InterruptedError),
            Fleet(template, path=tmp_path / "f.db", max_loaded=max_loaded) as fleet,
        ):
            for key, model in models.items():
                block, times = (
                    machine(step % 2, 90, step),
                    [START + timedelta(seconds=100 * step + i) for i in range(91)],
                )
                assert fleet.observe_many(key, block, times[:-1]) == model.observe_many(block, times[:-1])
                assert fleet.observe_one(key, {"current": 1.0}, times[-1]) == model.observe_one(
                    {"current": 1.0}, times[-1]
                )
            for key, model in models.items():
                interval = times[0] - timedelta(seconds=50), times[80], step % 2
                assert fleet.label_between(key, *interval) == model.label_between(*interval) > 0
            fleet.commit()
            fleet.restart("a")
            raise InterruptedError
    with Fleet(template, path=tmp_path / "f.db") as fleet:
        for key, model in models.items():
            assert fleet[key].to_bytes() == model.to_bytes()
            assert (fleet.stats(key).samples, fleet.stats(key).waiting) == (
                engine_of(model).summary().samples,
                len(engine_of(model).waiting),
            )


def test_after_a_reset_of_the_clock_an_interval_means_the_new_readings():
    model = signal()
    model.observe_many(machine(0, 640), np.arange(640))
    model.restart()
    windows = model.observe_many(machine(1, 160), np.arange(160))
    assert model.label_between(0, 640, 1) == len(windows)


@pytest.mark.parametrize(("pause", "n_windows"), [(4, 5), (6, 2)])
def test_max_pause_counts_seconds_between_datetimes(pause, n_windows):
    times = [START + timedelta(seconds=i + (pause - 1) * (i >= 64)) for i in range(128)]
    assert len(signal(max_pause=5).observe_many(machine(0, 128), times)) == n_windows


@pytest.mark.parametrize("cuts", [[0, 12_800], [0, 150, 12_800], range(0, 12_801, 1280)], ids=len)
def test_novelty_does_not_depend_on_how_a_signal_was_cut(cuts):
    healthy, later = np.random.default_rng(0).normal(size=(2, 12_800))
    model = SignalClassifier(GLVQClassifier(), window=64)
    model.observe_many(healthy)
    for start, end in itertools.pairwise(cuts):
        model.label_between(start, end - 1, "ok")
    novel = [
        np.mean([model.model.novelty_one(w.features) > 0.99 for w in model.observe_many(k * later)])
        for k in (1, 3)
    ]
    assert novel[0] < 0.05 and novel[1] > 0.95
