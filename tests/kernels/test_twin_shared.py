"""The kernels of a shared model against plain NumPy, after every label."""

import numpy as np
import pytest
from helpers import blobs
from twin import FAR, FENCED

from online_lvq import GLVQClassifier
from online_lvq._inputs.frames import Rows
from online_lvq._model import sharing
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._model.storable import engine_of
from online_lvq.fleet._baseline import BaselineTracker


class Limits:
    """What a view needs to know of the model's ranges. `last` is the sample that was learned before x."""

    def __init__(self, state, view, x, last):
        n = len(x)
        self.width, self.middle = state.width[:n], state.anchor[:n] * (view == 0)
        self.reach = np.where((state.ranges["count"][:n] > 32) & (self.width > 0), self.width, np.inf)
        self.stuck = (x == last) & (abs(x - state.anchor[:n]) > FENCED * self.reach)
        self.strays = state.strays[:3, :n]

    def is_far(self, values):
        return abs(values - self.middle) > FAR * self.reach


class View:
    """It keeps its sums in the user's units."""

    def __init__(self, n_classes, n_features):
        self.counts, self.centres = np.zeros((2, n_classes, n_features))
        self.scatter, self.labels = np.zeros((n_features, n_features)), np.zeros(n_classes)
        self.width = np.zeros(n_features)

    def near_counts(self, limits):
        return np.where(limits.is_far(self.centres), 0, self.counts)

    def learn(self, x, y, limits, just_solved, share, always):
        width = limits.width
        absurd = np.sqrt(np.diag(self.scatter) / self.near_counts(limits).sum(0).clip(1)) >= width
        absurd &= (width > 0) & ((width != self.width) | just_solved)
        self.width = width.copy()
        self.counts[:, absurd] = self.counts[:, absurd].clip(max=1)
        self.scatter[absurd] = self.scatter[:, absurd] = 0
        self.scatter += np.diag(absurd * self.near_counts(limits).sum(0) * (0.2 * width) ** 2)
        self.labels[y] += share * (always or np.isfinite(x).any())
        far, counts, centre = limits.is_far(x) | limits.stuck, self.counts[y], self.centres[y]
        misplaced = (counts < 8) & (abs(x - centre) > 3 * width) & ~far
        afresh = np.isfinite(x) & ((self.near_counts(limits)[y] == 0) | misplaced)
        centre[afresh], counts[afresh] = x[afresh], 0
        x = np.where(far & ~afresh, np.nan, x)
        seen = np.isfinite(x)
        gap = np.nan_to_num(x - centre).clip(-3 * width, 3 * width)
        counts += seen
        centre += gap / counts.clip(1)
        residual = gap * np.sqrt(1 - 1 / counts.clip(1))
        self.scatter += np.outer(residual, residual)

    def solve(self, limits):
        counts = self.near_counts(limits)
        n = counts.sum(0).clip(1)
        self.origin = (counts * self.centres).sum(0) / n
        between = (counts * (self.centres - self.origin) ** 2).sum(0) / n
        variance = between + np.diag(self.scatter) / n
        self.useful = variance > 1e-20
        self.deviation = np.where(self.useful, np.sqrt(variance), np.inf)
        self.separation = between / self.deviation**2
        within = self.scatter / np.outer(*[self.deviation * np.sqrt(n)] * 2)
        linked = np.arange(len(n)) < 256
        within *= np.outer(linked, linked) | np.eye(len(n), dtype=bool)
        ridge = 0.015 * np.trace(within) / max(self.useful.sum(), 1) + 1 / (counts.sum(0).max() + 1)
        self.precision = np.linalg.inv(0.7 * within + np.diag(0.285 * np.diag(within) + ridge))
        self.means = np.where(self.counts, self.standardised(self.centres), 0)

    def standardised(self, x):
        return ((x - self.origin) / self.deviation).clip(-50, 50)

    def measure(self, x, limits):
        seen = np.isfinite(x) & self.useful
        left_out = seen & (limits.is_far(x) | limits.stuck) & limits.strays.any(axis=0)
        gaps = np.nan_to_num(self.standardised(x) - self.means) * ~left_out
        strange = (limits.strays == 0) @ (4.0 * left_out)
        return np.einsum("ki,ij,kj->k", gaps, self.precision, gaps) + strange, seen.sum()


class Twin:
    def __init__(self, *shape):
        self.views, self.unsolved = [View(*shape), View(*shape)], 0
        self.last = np.zeros(shape[1])
        self.weights, self.squares = np.array([10 / 6, 10 / 6, 0.1 / 0.4]), np.zeros(3)

    def vote(self, x, baseline, by_prototypes, state):
        (raw, _), taught = self.views, len(by_prototypes)
        limits = [Limits(state, view, x, self.last) for view in range(2)]
        distances, sizes = zip(*map(View.measure, self.views, seen_as(x, baseline), limits), strict=True)
        shown = np.minimum((baseline[1] / raw.deviation) ** 2, raw.separation).sum()
        variety = shown / raw.separation.sum() if sizes[1] and raw.separation.any() else 0.0
        first, second = (
            (0.4 * np.log(1 + 1 / view.labels.clip(1)) - np.log(10 + d)) * (size > 0)
            for view, d, size in zip(self.views, distances, sizes, strict=True)
        )
        second = np.where(self.views[1].labels, second, first) * variety
        figures = np.array([6 * first[:taught], 6 * second[:taught], 0.4 * np.log(by_prototypes + 0.01)])
        figures *= raw.labels.sum() / (raw.labels.sum() + 30)
        odds = np.exp(self.weights @ figures - (self.weights @ figures).max())
        far = [(10 + d[odds.argmax()]) / (10 + size) for d, size in zip(distances, sizes, strict=True)]
        doubt = (far[0] * min(far[1] / far[0], 1) ** variety / 5) ** 3 + (taught == 1)
        return odds / odds.sum(), doubt, figures

    def fit(self, chances, figures, y, share):
        gradient = figures[:, y] - figures @ chances
        self.squares = np.minimum(self.squares + share * gradient**2, 1e4)
        self.weights = np.maximum(self.weights + 0.6 * share * gradient / np.sqrt(self.squares + 1), 0.01)

    def learn(self, X, y, baseline, state):
        n = X.shape[1]
        for i, x in enumerate(X):
            limits = [Limits(state, view, x, self.last) for view in range(2)]
            for view, seen, own in zip(self.views, seen_as(x, baseline), limits, strict=True):
                view.learn(seen, y, own, self.unsolved + i == 0, 1 / len(X), view is self.views[0])
            self.last = np.where(np.isnan(x), self.last, x)
        self.unsolved += len(X)
        if self.views[0].labels[y] < 16 or self.unsolved >= min((state.clock - 1) // 16, 8 * n):
            self.unsolved = 0
            for view, own in zip(self.views, limits, strict=True):
                view.solve(own)


def seen_as(x, baseline):
    return x, np.where(baseline[2] > 0, x - baseline[0], np.nan)


def shared_engine(**settings):
    return PrototypeEngine(
        GLVQClassifier, sharing.shared(engine_of(GLVQClassifier(**settings)).state, GLVQClassifier)
    )


def devices(n, n_features):
    """Three of them with offsets, with gaps, a late class, spikes both early and late, and a far class."""
    rng, (X, y) = np.random.default_rng(0), blobs(n, n_features, spread=1.5)
    X, y = X[y.argsort(kind="stable")], np.sort(y)
    order = np.r_[0:5, rng.permutation(np.arange(5, n))]
    X, y, keys = X[order], y[order], rng.integers(3, size=n)
    y = np.array([*map([*dict.fromkeys(y.tolist())].index, y.tolist())])
    X += rng.normal(size=(3, n_features))[keys]
    X[5:][rng.random(X[5:].shape) < 0.03] = np.nan
    X[[2, 3], 0], X[n // 2, 1] = (1e7, 2e7), 1e9
    X[n * 2 // 3 : n * 3 // 4, 2], X[n * 3 // 4 : n * 4 // 5, 3] = 65535, -40
    X[y == 2, 4] += 1000
    return zip(keys, X, y.tolist(), strict=True)


@pytest.mark.parametrize(("n", "n_features"), [(400, 5), (60, 260)])
def test_single_labels(n, n_features):
    engine, twin, trackers = shared_engine(), Twin(3, n_features), [BaselineTracker() for _ in range(3)]
    state, compared = engine.state, 0
    for key, row, y in devices(n, n_features):
        trackers[key].see(x := dict(enumerate(row.tolist())), row.tobytes(), engine)
        engine.use_baseline(baseline := trackers[key].baseline)
        answer = engine.assess(x, probabilities=True)
        if state.n_prototypes and state.informative:
            chances, doubt, figures = twin.vote(row, baseline.table, state.chances[: state.n_classes], state)
            assert list(answer.probabilities.values()) == pytest.approx(chances, abs=1e-7)
            assert answer.probability == pytest.approx(chances.max() / (1 + doubt), abs=1e-7)
            compared += 0 < state.variety < 1
            if y < state.n_classes:
                twin.fit(chances, figures, y, 1.0)
        engine.learn_one(x, y)
        twin.learn(row[None], y, baseline.table, state)
        assert state.voter_weights == pytest.approx(twin.weights)
    assert compared > n / 10


def test_an_interval_counts_as_one_label():
    engine, twin = shared_engine(vote=False, ranges=dict.fromkeys(range(4), (-9.0, 9.0))), Twin(3, 4)
    state, baseline = engine.state, np.array([[0.5] * 4, [1.0] * 4, [1.0] * 4])
    engine.use_baseline(sharing.Baseline([*range(4)], baseline))
    for i in range(9):
        X, y = blobs(40, spread=1.5, seed=i)
        X = X[y == i % 3]
        for row in X if i >= 3 else ():
            engine.assess(dict(enumerate(row.tolist())))
            distances = state.rough_distances[: state.n_prototypes]
            nearness = 1 / np.array(
                [distances[state.labels[: state.n_prototypes] == k].min() for k in range(3)]
            )
            chances, _, figures = twin.vote(row, baseline, nearness / nearness.sum(), state)
            twin.fit(chances, figures, i % 3, 1 / len(X))
        engine.learn_interval(Rows.of(range(4), X), i % 3)
        twin.learn(X, i % 3, baseline, state)
        assert state.voter_weights == pytest.approx(twin.weights, rel=1e-5)
    assert state.view_labels[:, :3] == pytest.approx(3)


def test_a_baseline_is_the_mean_and_deviation_of_medians():
    X, tracker = np.random.default_rng(0).normal(size=(95, 3)), BaselineTracker()
    X[20:24, 0], X[:9, 2] = 1e308, np.nan
    for i, row in enumerate(X.tolist()):
        tracker = BaselineTracker(*tracker.stored())
        tracker.see({"mode": "idle", **dict(enumerate(row[: 2 if i < 9 else 3]))}, "", shared_engine())
    medians = np.median(X[:90].reshape(10, 9, 3), axis=1)
    expected = [np.nanmean(medians, 0), np.nanstd(medians, 0), [10, 10, 9]]
    assert tracker.baseline.table == pytest.approx(np.array(expected))


def absorbed(table, batch, middle, reach):
    """The twin of `absorb_batch`."""
    level, spread, weight = table
    counts = np.isfinite(batch).sum(axis=0)
    ordered = np.sort(np.where(np.isfinite(batch), batch, np.nan), axis=0)  # what is missing comes last
    medians = ordered[counts // 2, np.arange(batch.shape[1])]
    near, apart = abs(medians - middle) <= reach, (abs(medians - level) > reach) & (weight > 0)
    seen = (counts >= 3) & (near | ~apart)
    level, spread, weight = np.where(seen & near & (apart | (spread > reach)), 0.0, table)
    weight = weight + seen
    gap, share = np.where(seen, medians - level, 0.0), seen / np.maximum(weight, 1.0)
    return np.array(
        [level + share * gap, np.sqrt(1 - share) * np.hypot(spread, gap * np.sqrt(share)), weight]
    )


def test_a_baseline_equals_its_twin():
    model, rng = GLVQClassifier(), np.random.default_rng(0)
    model.learn_many(*blobs(300, 3))
    engine, baseline = engine_of(model).shared(), sharing.Baseline([2, "unknown", 0], np.zeros((3, 3)))
    anchor, width, table = engine.state.anchor, engine.state.width, baseline.table
    middle, reach = np.array([anchor[2], 0, anchor[0]]), FAR * np.array([width[2], np.inf, width[0]])
    for i in range(200):
        batch = rng.normal(size=(9, 3)) + 65535 * (i % 40 < 3)
        batch[rng.random((9, 3)) < 0.4] = rng.choice([np.nan, np.inf])
        baseline, table = (
            engine.updated_baseline(baseline, batch.tobytes()),
            absorbed(table, batch, middle, reach),
        )
        np.testing.assert_allclose(baseline.table, table, atol=1e-9)
    assert abs(table[0, [0, 2]]).max() < 1 < table[0, 1]
