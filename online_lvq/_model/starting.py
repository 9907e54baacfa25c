"""A model's first state, and prototypes that are given rather than learned."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from online_lvq._kernels.model import LARGEST, NO_CATEGORY, UNRANKED, WARM_UP
from online_lvq._kernels.vote import FIRST_WEIGHTS, USUAL
from online_lvq._model import entries, growth
from online_lvq._model.settings import Settings
from online_lvq._model.sizes import Sizes, check_limits
from online_lvq._model.state import State

Prototypes = Sequence[tuple[dict[Hashable, Any], Hashable]]


def blank(settings: Settings) -> State:
    state = State(settings)
    check_limits(settings.values, Sizes(prototypes=state.budget))
    state.reserve(Sizes())
    state.make_room()
    state.vote_weights[USUAL] = FIRST_WEIGHTS
    growth.extend(state, (), settings.values["classes"] or (), {})
    place(state, settings.values["initial_prototypes"] or [])
    return state


def place(state: State, prototypes: Prototypes) -> None:
    """Add prototypes at given positions. They also start the ranges of features not yet seen."""
    if not prototypes:
        return
    draft, reader = state.copy(), state.reader()
    given = [reader.readings(x) for x, _ in prototypes]
    names = dict.fromkeys(name for x in given for name in x)
    codes = state.new_codes((n, v) for x in given for n, v in x.items() if v == v and reader.is_nominal(n))
    growth.extend(draft, names, dict.fromkeys(label for _, label in prototypes), codes)
    draft.check_growth((), n_prototypes=0 if state.budget else len(prototypes))
    _append(draft, [state.coded(x, codes, reader) for x in given], [label for _, label in prototypes])
    state.become(draft)


def _append(state: State, given: list[dict[Hashable, float]], labels: list[Hashable]) -> None:
    new = slice(state.n_prototypes, state.n_prototypes + len(given))
    state.reserve(Sizes(prototypes=new.stop))
    for column, name in enumerate(state.names):
        values = np.array([x.get(name, state.absent_value) for x in given])
        nominal, span = state.nominal[column], state.ranges[column]
        known = np.isfinite(values) & ~(nominal & (values == NO_CATEGORY))
        values = values.clip(-LARGEST, LARGEST)
        if known.any() and span["count"] == 0:
            growth.start_range(state, column, values[known], WARM_UP)
            if nominal:
                span["low"] = span["high"] = state.features[column]["mean"] = NO_CATEGORY
            state.positions[: new.start, column] = state.features[column]["mean"]
        state.positions[new, column] = np.where(known, values, state.features[column]["mean"])
    state.labels[new] = [state.class_indices[label] for label in labels]
    state.histories["wins"][new], state.isolation[new] = 1.0, UNRANKED
    state.classes["mean_weight"][state.labels[new]] = 1.0
    np.add.at(state.classes["prototypes"], state.labels[new], 1)
    state.mark_taught_classes()
    state.n_prototypes, state.prototype_room, state.searched = new.stop, -1, False
    state.sketch_is_current[:] = False
    entries.adopt_prototypes.call(state.address)
