"""The small model: what a microcontroller keeps of a classifier, as plain arrays."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._kernels.model import DIAGONAL, MATRIX, NO_CATEGORY, OTHER_CATEGORY
from online_lvq._model.batches import class_weight
from online_lvq._model.state import State

Floats = NDArray[np.float64]

MOST_FEATURES = 1000

# As in template.h.
LARGEST, WIDEST_GAP, FAR, MISMATCH, UNUSUAL = 1e30, 1e6, 5.5, 0.5, 5.0
PROVEN, MOST_WINS = 20.0, 50.0
NUMBER, FIXED_RANGE, CATEGORY = "NUMBER", "FIXED_RANGE", "CATEGORY"
NO_PLACE = -1.0  # of a prototype that has no category
FIRST_DEVIATION = 1 / 8  # in widths, as if the values were normally distributed
FINEST = 16 * float(np.finfo(np.float32).eps)  # a range, beside the size of its values


class Feature(NamedTuple):
    name: Any
    kind: str
    low: float  # the larger of the two if the feature has had no value
    high: float
    mean: float
    categories: list[Any]


class Metric(NamedTuple):
    """A squared distance is the sum, over the axes, of relevance times squared gap."""

    relevance: Floats  # they add up to 1
    matrices: Floats  # from features to axes: one, one for each class, or none if the axes are the features
    unit: float  # its squared distance of 1, in the classifier's own


@dataclass(frozen=True)
class SmallModel:
    features: list[Feature]
    labels: list[Any]
    class_weights: list[float]
    metric: Metric
    positions: Floats  # a category is its place among the feature's
    classes: NDArray[np.int64]
    wins: Floats

    @property
    def widths(self) -> Floats:
        return np.array([max(feature.high - feature.low, 0.0) for feature in self.features])

    @property
    def is_category(self) -> NDArray[np.bool_]:
        return np.array([feature.kind == CATEGORY for feature in self.features])

    def distances(self, rows: Floats, positions: Floats, classes: NDArray[np.int64]) -> Floats:
        """From each row to each position, as the device measures them."""
        widths, (relevance, matrices, _) = self.widths, self.metric
        middles = np.array([feature.low for feature in self.features]) + widths / 2
        units = np.where(widths > 0, np.fmax(widths, abs(rows - middles) / FAR), 1.0)
        distances = np.empty((len(rows), len(positions)))
        unusual = self._unusual(rows)
        for k, position in enumerate(positions):
            gaps = np.nan_to_num(rows - position)
            gaps = np.where(widths > 0, (gaps / units).clip(-WIDEST_GAP, WIDEST_GAP), MISMATCH * (gaps != 0))
            along_axes = gaps @ matrices[classes[k] % len(matrices)].T if len(matrices) else gaps
            distances[:, k] = along_axes**2 @ relevance + (gaps**2).sum(axis=1, where=unusual)
        return distances

    def predict(self, rows: Floats) -> NDArray[np.int64]:
        """The device's answers before it has learned anything."""
        rows, positions = (each.astype(np.float32).astype(float) for each in (rows, self.positions))
        return self.classes[self.distances(rows, positions, self.classes).argmin(axis=1)]

    def _unusual(self, rows: Floats) -> NDArray[np.bool_]:
        """The values that lie far from the usual ones, where a rare class has a prototype."""
        offsets = abs(rows - [feature.mean for feature in self.features])
        is_rare = np.bincount(self.classes, self.wins)[self.classes] < PROVEN
        is_there = np.zeros(rows.shape, bool)
        for position in self.positions[is_rare]:
            is_there |= abs(rows - position) < offsets / 2
        return is_there & (offsets > UNUSUAL * FIRST_DEVIATION * self.widths) & ~self.is_category


def exportable_copy(state: State, budget: int) -> State:
    if not (state.n_prototypes and state.n_features):
        raise ValueError(
            "the model has learned nothing yet; teach it at least one sample with all its features"
        )
    if state.customised:
        raise ValueError(
            "an activation or a discriminant of your own is Python code, which cannot be exported"
        )
    if state.n_features > MOST_FEATURES:
        raise ValueError(f"the model has {state.n_features:,} features, and a header takes {MOST_FEATURES:,}")
    if state.n_classes > budget:
        raise ValueError(f"the model has {state.n_classes} classes, so it needs at least as many prototypes")
    return state.copy()


def small_model(state: State) -> SmallModel:
    """With all the classifier's prototypes."""
    features = [_feature(state, j) for j in range(state.n_features)]
    n = state.n_prototypes
    classes, wins = state.labels[:n].copy(), state.histories["wins"][:n]
    if not state.budget:  # fixed prototypes do not count their wins
        wins = state.classes["samples"][classes] / state.classes["prototypes"][classes]
    return SmallModel(
        features=features,
        labels=state.class_labels,
        class_weights=[class_weight(state, label) for label in state.class_labels],
        metric=metric_of(state, features),
        positions=np.nan_to_num(as_on_device(state, state.positions[:n]), nan=NO_PLACE),
        classes=classes,
        wins=wins.clip(1.0, MOST_WINS),
    )


def as_on_device(state: State, rows: Floats) -> Floats:
    """With places for the codes of categories."""
    rows = rows[:, : state.n_features].clip(-LARGEST, LARGEST)
    for name, vocabulary in state.vocabularies.items():
        places = {code: float(place) for place, code in enumerate(vocabulary.values())}
        places |= {NO_CATEGORY: np.nan, OTHER_CATEGORY: len(vocabulary)}
        j = state.columns[name]
        rows[:, j] = [places.get(code, np.nan) for code in rows[:, j].tolist()]
    return rows


def metric_of(state: State, features: list[Feature]) -> Metric:
    """For gaps in units of the features' widths. A feature that has not yet varied gets an average share."""
    n = len(features)
    widths = np.array([feature.high - feature.low for feature in features])
    factors = np.where(widths > 0, widths * state.scale[:n], 1.0)
    awake = state.features["awake"][:n] > 0
    if state.metric < MATRIX or not awake.any():
        weights = factors**2 * (state.relevance[:n] if state.metric == DIAGONAL else 1.0)
        weights[~awake] = weights[awake].mean() if awake.any() else 1.0
        return Metric(weights / weights.sum(), np.empty((0, n, n)), float(weights.sum()))
    matrices = state.omega[: 1 if state.metric == MATRIX else state.n_classes, :, :n] * factors
    is_learned = matrices.any(axis=(1, 2))
    matrices[~is_learned] = matrices[is_learned][0]
    unit = float((matrices**2).sum(axis=(1, 2)).mean())
    fresh_rows = np.eye(n)[~awake] / np.sqrt(awake.sum())
    used_rows = matrices[:, matrices.any(axis=(0, 2))] / np.sqrt(unit)
    matrices = np.array([np.vstack([rows, fresh_rows]) for rows in used_rows])
    n_axes = matrices.shape[1]
    return Metric(np.full(n_axes, 1 / n_axes), matrices * np.sqrt(n_axes), unit)


def _feature(state: State, j: int) -> Feature:
    name, span = state.names[j], state.ranges[j]
    if name in state.vocabularies or name in (state.settings["nominal_attributes"] or ()):
        return Feature(name, CATEGORY, 0.0, 0.0, 0.0, list(state.vocabularies.get(name, ())))
    is_declared = state.features[j]["declared"]
    if not (span["count"] or is_declared):
        return Feature(name, NUMBER, 1.0, 0.0, 0.0, [])
    low, high = float(span["low"]), float(span["high"])
    size = max(-low, high)
    if size > LARGEST or 0 < high - low < max(FINEST * size, 1 / LARGEST):
        raise ValueError(
            f"the feature {name!r} runs from {low!r} to {high!r}, which single precision cannot resolve. "
            f"Shift or scale it before the model learns, or call drop_feature({name!r})."
        )
    mean = min(max(float(state.features[j]["mean"]), low), high)
    return Feature(name, FIXED_RANGE if is_declared else NUMBER, low, high, mean, [])
