"""The C against its NumPy twin after every update, and on a Cortex-M4 against this machine."""

import firmware
import numpy as np
import pytest
from helpers import blobs
from twin_export import Twin, layout, unpacked

from online_lvq import GLVQClassifier, LMLVQClassifier
from online_lvq._export.small import small_model
from online_lvq._model.storable import engine_of
from online_lvq.export import to_c

BUDGET = 24
SOURCES = {
    "glvq": (GLVQClassifier, {}),
    "lmlvq": (LMLVQClassifier, {"class_weight": {0: 0.5, 2: 3.0}}),
    "textbook": (LMLVQClassifier.textbook, {}),
    "rooted": (GLVQClassifier, {"distance": "euclidean", "activation": "identity", "relevance_lr": 0.02}),
    "soft-plus": (
        GLVQClassifier,
        {"activation": "soft-plus", "beta": 2.0, "relevance": "matrix", "lr": 0.005},
    ),
    "swish": (GLVQClassifier, {"activation": "swish", "relevance": "local-matrix", "rank": 2}),
}


def eventful_stream(n=1700):
    """The columns are plain, of a fixed range, categories, in changing units, and late with a glitch."""
    X, y = blobs(n, 5, 4, spread=1.2)
    rng = np.random.default_rng(1)
    y[:60] = 0
    y[:200] %= 3  # the last class is new to the device
    y[700:1100] = np.where(y[700:1100] == 1, 2, y[700:1100])  # and one falls quiet
    X[:, 2] = (y + (rng.random(n) < 0.3)) % 3
    X[:3, 2] = 0, 1, 2
    X[300:340, 0] = 65535
    X[1200:, 0] += 25
    X[500:, 3] += 1000
    X[100:102, 4], X[:100, 4] = 1e4, np.nan
    X[20:][rng.random((n - 20, 5)) < 0.04] = np.nan
    return X.astype(np.float32).astype(float), y


def exported(name, header):
    make, settings = SOURCES[name]
    X, y = eventful_stream()
    source = make(classes=range(4), nominal_attributes=[2], ranges={1: (-4, 4)}, **settings)
    source.learn_many(X[:20], y[:20] if name == "glvq" else np.arange(20) % 2)
    to_c(source, header, prototypes=BUDGET)
    metric = engine_of(source).run(small_model).metric
    return source, metric, layout(5, BUDGET, len(metric.relevance)), X[20:], y[20:]


@pytest.mark.parametrize("name", SOURCES)
def test_each_update_is_the_twins(name, header):
    source, metric, struct, X, y = exported(name, header)
    answers = firmware.run(header.parent, X, y, firmware.SANITISED, struct)
    twin = Twin(source, BUDGET, np.arange(5) == 2, np.arange(5) == 1, metric.matrices, metric.unit)
    for i in range(1, len(y)):
        before, after, state = (unpacked(answers["model"][j]) for j in (i - 1, i, i - 1))
        label, confidence, _ = twin.answer(state, X[i])
        assert (answers["label"][i], answers["confidence"][i]) == (label, pytest.approx(confidence, abs=2e-3))
        twin.learn(state, X[i], y[i])
        for field, expected in vars(state).items():
            old = getattr(before, field)
            change = abs(expected - old) if expected.shape == old.shape else 0
            slack = (
                5e-3 * change
                + 2e-6 * abs(expected)
                + (1e-4 if field in ("handicap", "calibration") else 1e-6)
            )
            assert (abs(getattr(after, field) - expected) <= slack).all(), (i, field)
    assert len(after.label) == BUDGET and after.low[3] > 900 and after.high[4] < 100 and after.high[0] > 25


@pytest.mark.parametrize("name", SOURCES)
def test_a_cortex_m4_gives_the_same_bits(name, header, need):
    need("arm-none-eabi-gcc", "qemu-system-arm")
    _, _, struct, X, y = exported(name, header)
    here, there = (
        firmware.run(header.parent, X, y, each, struct) for each in (firmware.HOST, firmware.CORTEX_M4)
    )
    assert len(there) == len(y)
    for field in ("label", "confidence", "learned", "model"):
        assert here[field].tobytes() == there[field].tobytes(), field
