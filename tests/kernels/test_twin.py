"""The kernels of the default model against their NumPy twin, after every sample."""

import numpy as np
import pytest
from helpers import as_stream, blobs, state_of, tiles
from twin_parts import twin_of

from online_lvq import GLVQClassifier, LMLVQClassifier
from online_lvq._model import growth

# Counts that the twin holds as lengths, the reservoir's packing, and the trial, which has its own tests.
UNCOMPARED = {"n_prototypes", "n_kept", "kept_origin", "kept_unit", "kept_log_weights", "errors_before_trial"}

long_for_each_kind = pytest.mark.parametrize(
    "kind", [GLVQClassifier, pytest.param(LMLVQClassifier, marks=pytest.mark.slow)]
)


def eventful_stream(spread, n=1500):
    """One class alone, then runs, mixed labels and a drift, with gaps, spikes, a category and a new range."""
    rng = np.random.default_rng(0)
    X, y = blobs(3 * n, 9, 4, spread=spread)
    wanted = np.r_[[0] * 40, rng.integers(3, size=n - 340), np.repeat([3, 1, 3], 100)]
    rows = {label: iter(X[y == label]) for label in range(4)}
    for i, label in enumerate(wanted.tolist()):
        x = dict(zip("abcdefghi", next(rows[label]) * 10.0 ** np.arange(-4, 5), strict=True))
        x |= {
            "b": x["b"] * (200 if i < 20 else 1),
            "c": x["c"] + 0.15 * (i > 500),
            "late": rng.random() if i > 60 else None,
        }
        x["mode"] = "uvw"[label % 3 if rng.random() < 0.5 else rng.integers(3)]
        x |= {name: None for name in x if rng.random() < 0.03 and i}
        x |= {"d": 5.0} if i % 211 == 2 else {}
        yield x, (label + 1) % 3 if 900 < i < 1200 else label


def assert_same(ours, twin, where):
    for name, expected in vars(twin).items():
        if name in UNCOMPARED or name.startswith(("recorded", "n_recorded", "own_chance", "moves")):
            continue
        actual = getattr(ours, name)
        if name == "scatter":
            expected = np.triu(expected)
        fields = getattr(getattr(actual, "dtype", None), "names", None)
        for a, b in [(actual[f], expected[f]) for f in fields] if fields else [(actual, expected)]:
            # The search and the experts work in float32.
            slack = 1e-4 * (ours.width if name in ("positions", "kept", "centres") else 1.0)
            if name == "positions":  # a far prototype moves by a share of a long way
                slack = np.maximum(slack, 1e-4 * abs(b - ours.anchor))
            slack *= max(abs(b).max(), 1.0) if name in ("centre_slopes", "centre_offsets") else 1.0
            close = np.isclose(
                a, b, rtol=1e-6 if name in ("positions", "worth") else 1e-3, atol=slack, equal_nan=True
            )
            assert np.shape(a) == np.shape(b) and close.all(), f"{name} differs at {where}: {a} for {b}"


def compare_with_twin(model, stream):
    """Yields the twin after each sample."""
    for i, (x, y) in enumerate(stream):
        state, reader = state_of(model), state_of(model).reader()
        codes = state.new_codes([("mode", x["mode"])] if x.get("mode") else [])
        growth.extend(state, x, [y], codes)
        coded, twin = state.coded(reader.readings(x), {}, reader), twin_of(model)
        sample, reviewed = (
            np.array([coded[name] for name in state.names]),
            twin.review_at == twin.n_recorded + 1,
        )
        if i > 1:
            answer = list(model.predict_proba_one(x).values())
            np.testing.assert_allclose(answer, twin.probabilities(sample), atol=1e-4, err_msg=f"sample {i}")
        twin.learn(sample, state.class_indices[y])
        model.learn_one(x, y)
        if not reviewed:
            assert_same(twin_of(model), twin, f"sample {i}")
        yield twin


@pytest.mark.parametrize(
    ("budget", "spread", "weights"),
    [(12, 0.8, None), pytest.param("auto", 1.6, "balanced", marks=pytest.mark.slow)],
)
@long_for_each_kind
def test_the_default_model_matches_its_twin(kind, budget, spread, weights):
    model = kind(max_prototypes=budget, rehearsal=100, nominal_attributes=["mode"], class_weight=weights)
    seen = set()
    for twin in compare_with_twin(model, eventful_stream(spread)):
        events = {
            "inflation": twin.inflation.any(),
            "long-term": (twin.isolation < 1e300).any(),
            "rehearsal": twin.histories["last_rehearsed"].any(),
        }
        events |= {"trial": twin.review_at, "takeover": twin.born, "spike": twin.ranges["suspicion"].any()}
        seen |= {event for event, happened in events.items() if happened}
    assert seen >= {"rehearsal", "inflation", "trial", "takeover", "spike", *["long-term"] * (budget == 12)}


def glitching_stream():
    """A sentinel at first and again later, a stuck value, a far class, and an offset that comes and goes."""
    X, y = blobs(760, 4, 3, spread=0.7)
    X[:12, 0], X[300:330, 0] = 999, 65535
    X[340:360, 1] = X[:, 1].min() - 2 * np.ptp(X[:, 1])
    X[380:400, 1], y[380:400] = 1000 + 30 * X[380:400, 1], 3
    X[250:620, 2] += 1000
    return as_stream(X, y)


@long_for_each_kind
def test_far_clusters_match_the_twin(kind):
    twins = list(compare_with_twin(kind(challenger=False), glitching_stream()))
    assert {reason for twin in twins for reason in twin.moves} >= {"cut", "elsewhere", "return"}
    assert twins[-1].strays[:, :3].any(axis=0).all()


@pytest.mark.parametrize(("squares", "lead"), [(20, 0), (2, 2200)], ids=["growing", "shrinking"])
def test_a_budget_changes_as_its_twins_does(squares, lead):
    model = GLVQClassifier(challenger=False)
    model.learn_many(*tiles(2000, squares=20))
    model.learn_many(*tiles(lead, 1, squares))
    before = len(model.prototypes)
    assert len([*compare_with_twin(model, as_stream(*tiles(400, 2, squares)))]) == 400
    assert (len(model.prototypes) - before) * (-1 if lead else 1) > 20


@pytest.mark.parametrize("n", [1, 7, 24, 25, 40, 100])
def test_wide_centres_match_their_twin(n):
    """The sums and the solver take the columns in several widths."""
    X, y = blobs(80, n, 10)
    X += np.random.default_rng(0).normal(size=(len(X), 1))
    model = GLVQClassifier()
    model.learn_many(X[:30], y[:30])
    assert len([*compare_with_twin(model, as_stream(X[30:], y[30:]))]) == 50
