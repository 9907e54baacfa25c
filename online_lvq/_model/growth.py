"""Adding features, classes and categories to a state. The caller can undo it with `atomically`."""

import math
import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.categories import Category, Vocabularies
from online_lvq._inputs.readings import in_canonical_order
from online_lvq._kernels.watch import UNRECORDED
from online_lvq._model.sizes import Sizes, matrix_shape
from online_lvq._model.state import INSERTIONS, State

Names = list[Hashable]


def extend(state: State, names: Iterable[Any], labels: Iterable[Any], codes: dict[Category, int]) -> None:
    """Add those that are new."""
    arrival = [name for name in names if name not in state.columns]
    labels = [label for label in labels if label not in state.class_indices]
    if arrival or labels or codes:
        state.check_growth(arrival, len(labels))
        n_features = state.n_features + len(arrival)
        n_classes = state.n_classes + len(labels)
        n_codes = len(state.categories) + len(codes)
        state.reserve(Sizes(n_features, n_classes, state.n_prototypes + INSERTIONS, n_codes))
        ordered = in_canonical_order(arrival)
        if ordered:
            nominal = {*(name for name, _ in codes), *(state.settings["nominal_attributes"] or ())}
            _start_features(state, ordered, nominal)
        register(state, ordered, labels, codes, arrival)
        if state.given_baseline is not None:
            state.use_baseline(state.given_baseline)


def register(state: State, names: Names, labels: Names, codes: dict[Category, int], arrival: Names) -> None:
    """Name rows for which the tables have room. Dicts are expected to list `names` as `arrival` does."""
    if names:
        new = range(state.n_features, state.n_features + len(names))
        state.names = state.names + names
        state.use_columns(state.columns | dict(zip(names, new, strict=True)))
        state.n_features, state.rank = new.stop, matrix_shape(state.settings, Sizes(new.stop))[1]
        state.expect_last(arrival)
    _add_categories(state, codes)
    new = range(state.n_classes, state.n_classes + len(labels))
    declared = set(state.settings["classes"] or ())
    state.is_declared[new.start : new.stop] = [label in declared for label in labels]
    state.class_labels = state.class_labels + labels
    state.class_indices = state.class_indices | dict(zip(labels, new, strict=True))
    state.use_labels(state.class_indices)
    state.n_classes, state.searched = new.stop, False
    state.prototype_room = state.room.prototypes - INSERTIONS
    state.limit_ceiling()


def _add_categories(state: State, codes: dict[Category, int]) -> None:
    named = state.settings["nominal_attributes"] or ()
    added: Vocabularies = {n: {} for n in named if n in state.columns and n not in state.vocabularies}
    for (name, value), code in codes.items():
        added.setdefault(name, {})[value] = code
    if added:
        grown = {name: state.vocabularies.get(name, {}) | more for name, more in added.items()}
        state.categories, state.vocabularies = [*state.categories, *codes], state.vocabularies | grown
        columns = [state.columns[name] for name in grown]
        state.vocabulary_address[columns], state.is_nominal[columns] = [*map(id, grown.values())], True
        state.n_nominal = len(state.vocabularies)


def _start_features(state: State, names: Names, nominal: set[Hashable]) -> None:
    new = slice(state.n_features, state.n_features + len(names))
    zero = state.absent_value == 0.0
    state.recorded[:, new] = 0.0 if zero else UNRECORDED
    state.features[new] = state.ranges[new] = 0  # a call that was undone may have written here
    for column, name in enumerate(names if zero or state.settings["ranges"] else (), new.start):
        declare_range(state, column, name)
        if zero and state.n_prototypes and name not in nominal:  # it has been zero all along
            start_range(state, column, np.zeros(1), max(state.clock, 1))


def declare_range(state: State, column: int, name: Hashable) -> None:
    declared = (state.settings["ranges"] or {}).get(name)
    state.features[column]["declared"] = declared is not None
    if declared is not None:
        state.ranges[column]["low"], state.ranges[column]["high"] = declared


def start_range(state: State, column: int, values: NDArray[Any], count: int) -> None:
    span = state.ranges[column]
    span["count"] = count
    span["lowest"] = span["second_lowest"] = values.min()
    span["highest"] = span["second_highest"] = values.max()
    if not state.features[column]["declared"]:
        span["low"], span["high"] = values.min(), values.max()
    state.features[column]["mean"] = values.mean()


def warn_of_one_hot(state: State, x: dict[Hashable, Any]) -> None:
    """A column that is 1 or absent never varies, so the model would silently learn nothing from it."""
    if math.isnan(state.absent_value) and any(v == 1 and n not in state.columns for n, v in x.items()):
        ranges = state.ranges[: state.n_features]
        if any(state.names[j] not in x for j in np.flatnonzero((ranges["low"] == 1) & (ranges["high"] == 1))):
            warnings.warn(
                "these features look one-hot: each is 1 or absent. Pass absent='zero', or an absent "
                "key counts as missing. Or drop the encoder, since text is read as categories.",
                stacklevel=7,
            )
