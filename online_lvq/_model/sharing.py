"""Making a model one that many devices share, and taking from a model what it can pass on."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._kernels.discriminants import N_BASELINE_ROWS, N_VIEWS
from online_lvq._kernels.model import NOBODY
from online_lvq._kernels.rehearsal import GAP
from online_lvq._kernels.sharing import FIRST_WEIGHTS, TRAINED_WEIGHTS
from online_lvq._model import edits, entries
from online_lvq._model.settings import checked
from online_lvq._model.sizes import Sizes
from online_lvq._model.state import State


class Baseline(NamedTuple):
    """What is usual for one device. Neither part is ever edited."""

    names: list[Hashable]
    table: NDArray[np.float64]  # each feature's level, spread and weight, in rows

    @classmethod
    def of(cls, names: list[Hashable], data: bytes) -> "Baseline":
        """From the table's bytes, and any that follow them."""
        shape = N_BASELINE_ROWS, len(names)
        return cls(names, np.frombuffer(data, count=shape[0] * shape[1]).reshape(shape))


NO_BASELINE = Baseline.of([], b"")


def shared(old: State, kind: type) -> State:
    """A copy with the two views. It has no challenger, which would take another device for a drift."""
    state = edits.with_settings(old, checked(kind, old.settings | {"challenger": False}))
    if not state.n_views:
        state.reserve(Sizes(views=N_VIEWS))
        state.n_views = N_VIEWS
        state.voter_weights[:] = TRAINED_WEIGHTS if state.n_prototypes else FIRST_WEIGHTS
        for row, label in zip(*typical_samples(state), strict=True):
            state.incoming[: state.n_features] = row
            entries.show_views.call(state.address, label)
        solve(state)
    return state


def solve(state: State) -> None:
    if state.n_views and state.n_prototypes:
        entries.show_views.call(state.address, NOBODY)


def typical_samples(state: State) -> tuple[NDArray[np.float64], list[int]]:
    """The kept samples, and the prototypes of each class that has none, with their classes."""
    kept = state.kept[: state.n_kept]
    kept_labels = state.kept_labels[: state.n_kept]
    values = np.where((kept == GAP) | (state.kept_unit == 0), np.nan, kept)
    others = np.flatnonzero(~np.isin(state.labels[: state.n_prototypes], kept_labels))
    rows = np.vstack([state.kept_origin + values * state.kept_unit, state.positions[others]])
    return rows[:, : state.n_features], [*kept_labels.tolist(), *state.labels[others].tolist()]


def updated_baseline(state: State, baseline: Baseline, batch: bytes) -> Baseline:
    """With the medians of a batch of samples. The model says which values are far."""
    names, table = baseline.names, baseline.table.copy()
    columns = np.array([state.columns.get(name, NOBODY) for name in names], np.int64)
    rows = np.frombuffer(bytearray(batch)).reshape(-1, len(names))
    entries.update_baseline.call(state.address, columns, rows, table)
    return Baseline(names, table)


def examples(state: State, most: int) -> list[tuple[dict[Hashable, Any], Hashable]]:
    """Those samples as users know them. The classes take turns, and each has one even if `most` is fewer."""
    rows, labels = typical_samples(state)
    marks_gaps = state.absent_value == 0.0  # since there a value that is left out is not missing

    def example(i: int) -> tuple[dict[Hashable, Any], Hashable]:
        values = ((j, value) for j, value in enumerate(rows[i].tolist()) if value == value or marks_gaps)
        x = {state.names[j]: state.decoded(j, value) if value == value else value for j, value in values}
        return x, state.class_labels[labels[i]]

    return [*map(example, edits.in_turns(labels)[: max(most, len(set(labels)))])]
