"""Changes to a trained model other than learning. Each works on a snapshot, and returns a new state."""

from collections.abc import Sequence

import numpy as np

from online_lvq._kernels.model import DIAGONAL, LOCAL_MATRIX, MATRIX
from online_lvq._model import entries
from online_lvq._model.settings import Settings
from online_lvq._model.sizes import check_limits
from online_lvq._model.snapshots import LEARNED_TABLES, restored, snapshot
from online_lvq._model.state import State
from online_lvq._storage.part import Part


def with_settings(old: State, settings: Settings) -> State:
    """Keep all that was learned and still has a meaning under the new settings."""
    part, new = snapshot(old), settings.values
    changed = {name for name, value in new.items() if value != old.settings[name]}
    if changed & {"relevance", "rank"}:
        part.arrays.pop("omega", None)
        part.arrays.pop("relevance", None)
    if (new["max_prototypes"] or old.n_prototypes) < old.n_prototypes:
        _keep_prototypes(part, _worthiest(old, new["max_prototypes"], new["prototypes_per_class"]))
    state = restored(settings, part, trusted=True)
    check_limits(new, state.sizes._replace(prototypes=state.most_prototypes()))
    state.extend((), new["classes"] or ())
    if changed & {"relevance", "rank"}:
        _start_metric(state)
    if changed & {"ranges", "scaling"}:
        for column, name in enumerate(state.names):
            state.declare_range(column, name)
        entries.adopt_prototypes.call(state.address)
    return state


def _take(part: Part, axis: str, indices: Sequence[int]) -> None:
    for name, array in part.arrays.items():
        for position, each in enumerate(LEARNED_TABLES[name].axes):
            if each == axis:
                part.arrays[name] = array = array.take(np.asarray(indices, np.int64), position)


def _keep_prototypes(part: Part, kept: Sequence[int]) -> None:
    _take(part, "prototype", kept)
    part.values["n_prototypes"] = len(kept)
    classes = part.arrays["classes"]
    classes["prototypes"] = np.bincount(part.arrays["labels"], minlength=len(classes))


def _worthiest(state: State, budget: int, per_class: int) -> list[int]:
    order = np.argsort(-state.worth[: state.n_prototypes], kind="stable")
    owed = [k for label in range(state.n_classes) for k in order[state.labels[order] == label][:per_class]]
    return sorted(list(dict.fromkeys([*owed, *order]))[: max(budget, len(owed))])


def _start_metric(state: State) -> None:
    awake = np.flatnonzero(state.features["awake"])
    if len(awake) and state.metric == DIAGONAL:
        state.relevance[awake] = 1 / len(awake)
    elif len(awake) and state.metric >= MATRIX:
        owners = np.flatnonzero(state.classes["prototypes"]) if state.metric == LOCAL_MATRIX else [0]
        for index in owners:
            state.omega[index, awake % state.rank, awake] = len(awake) ** -0.5
