"""Changes to a trained model other than learning. Each works on a snapshot, and returns a new state."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from online_lvq._kernels import vote
from online_lvq._kernels.additive import Additive
from online_lvq._kernels.centres import Centres
from online_lvq._kernels.model import DIAGONAL, LOCAL_MATRIX, MATRIX
from online_lvq._kernels.payoff import Payoff
from online_lvq._kernels.priors import Priors
from online_lvq._kernels.watch import Watch
from online_lvq._model import entries, growth
from online_lvq._model.settings import Settings
from online_lvq._model.sizes import check_limits
from online_lvq._model.snapshots import restored, snapshot
from online_lvq._model.state import State
from online_lvq._storage.part import Part


def with_settings(old: State, settings: Settings) -> State:
    """Keep all that was learned and still has a meaning under the new settings."""
    part, new = snapshot(old), settings.values
    changed = {name for name, value in new.items() if value != old.settings[name]}
    if changed & {"relevance", "rank"}:
        part.arrays.pop("omega", None)
        part.arrays.pop("relevance", None)
    if 0 < (most := settings.largest_budget) < old.n_prototypes:
        keep_prototypes(part, _worthiest(old, most, new["prototypes_per_class"]))
    _drop_switched_off(part, old, settings)
    for name in old.columns.keys() & set(new["nominal_attributes"] or ()) - old.vocabularies.keys():
        if old.ranges[old.columns[name]]["count"]:
            raise ValueError(f"{name!r} was learned as a number; call drop_feature({name!r}) on a copy first")
    state = restored(settings, part, trusted=True)
    _start_experts(state, old)
    check_limits(new, state.sizes._replace(prototypes=state.most_prototypes()))
    growth.extend(state, (), new["classes"] or (), {})
    if changed & {"relevance", "rank"}:
        start_metric(state)
    if changed & {"ranges", "scaling"}:
        for column, name in enumerate(state.names):
            growth.declare_range(state, column, name)
        entries.adopt_prototypes.call(state.address)
    return state


def having_forgotten(old: State, forgotten: NDArray[np.bool_], n_samples: int) -> State:
    """As it would have been `n_samples` ago, had it then forgotten these classes and how to weigh things."""
    part, n = snapshot(old), old.n_recorded
    forgotten = np.pad(forgotten, (0, old.n_classes - len(forgotten)))
    arrays, clock = part.arrays, old.clock - n_samples
    keep_prototypes(part, np.flatnonzero(~forgotten[arrays["labels"]]).tolist())
    keep_samples(part, np.flatnonzero(~forgotten[old.kept_labels[: old.n_kept]]).tolist())
    arrays["shares"]["offered"][forgotten] = 0
    arrays["classes"]["samples"] -= np.bincount(old.recorded_labels[:n], minlength=old.n_classes)
    arrays["histories"]["last_used"] = arrays["histories"]["last_used"].clip(max=clock)
    quiet_centres = {name: arrays[name] for name in ("centres", "centre_counts") if name in arrays}
    for fields in (Centres, Additive, Watch, Payoff):
        erase(part, fields)
    for name in ("relevance", "omega", "typical", "error_rates", "vote_weights", "vote_squares"):
        arrays.pop(name, None)
    arrays |= {name: np.where(forgotten[:, None], 0, array) for name, array in quiet_centres.items()}
    part.values |= {"clock": clock, "born": clock, "n_measured": 0, "next_refresh": 0}
    state = restored(old.kernel_settings, part, trusted=True)
    state.vote_weights[vote.USUAL] = vote.FIRST_WEIGHTS
    start_metric(state)
    return state


def erase(part: Part, fields: type) -> None:
    """Back to 0, for all that this class of fields itself declares."""
    for name in vars(fields):
        part.arrays.pop(name, None)
        part.values.pop(name, None)


def _drop_switched_off(part: Part, old: State, settings: Settings) -> None:
    new = settings.kernel_fields
    for fields, switch in ((Centres, "using_centres"), (Additive, "using_additive")):
        if not (new["voting"] and new[switch]):
            erase(part, fields)
    if old.watching and not new["watching"]:
        erase(part, Watch)
    if not new["reservoir_size"]:
        erase(part, Priors)
    if new["reservoir_size"] < old.n_kept:
        keep_samples(part, in_turns(old.kept_labels[: old.n_kept].tolist())[: int(new["reservoir_size"])])


def in_turns(labels: list[int]) -> list[int]:
    """The places of the first of each class, then of the second of each, and so on."""
    counters = {label: itertools.count() for label in labels}
    return np.argsort([next(counters[label]) for label in labels], kind="stable").tolist()


def _start_experts(state: State, old: State) -> None:
    """An expert that is switched on gets its first weight. Its scores are level until it learns."""
    first = 0
    for expert in vote.EXPERTS:
        own = slice(first, first + len(expert.first_weights))
        first = own.stop
        if state.settings.get(expert.name) and not old.settings[expert.name]:
            state.vote_weights[:, own] = state.vote_squares[:, own] = 0.0
            state.vote_weights[vote.USUAL, own] = expert.first_weights


def keep_samples(part: Part, kept: Sequence[int]) -> None:
    take(part, "kept", kept)
    part.values["n_kept"] = len(kept)
    shares = part.arrays["shares"]
    shares["kept"] = np.bincount(part.arrays.get("kept_labels", np.empty(0, int)), minlength=len(shares))


def take(part: Part, axis: str, indices: Sequence[int]) -> None:
    for name, array in part.arrays.items():
        for position, each in enumerate(State.stored_tables[name].axes):
            if each == axis:
                part.arrays[name] = array = array.take(np.asarray(indices, np.int64), position)


def keep_prototypes(part: Part, kept: Sequence[int]) -> None:
    take(part, "prototype", kept)
    part.values["n_prototypes"] = len(kept)
    classes = part.arrays["classes"]
    classes["prototypes"] = np.bincount(part.arrays.get("labels", np.empty(0, int)), minlength=len(classes))


def _worthiest(state: State, budget: int, per_class: int) -> list[int]:
    order = np.argsort(-state.worth[: state.n_prototypes], kind="stable")
    owed = [k for label in range(state.n_classes) for k in order[state.labels[order] == label][:per_class]]
    return sorted(list(dict.fromkeys([*owed, *order]))[: max(budget, len(owed))])


def start_metric(state: State) -> None:
    awake = np.flatnonzero(state.features["awake"])
    if len(awake) and state.metric == DIAGONAL:
        state.relevance[awake] = 1 / len(awake)
    elif len(awake) and state.metric >= MATRIX:
        owners = np.flatnonzero(state.classes["prototypes"]) if state.metric == LOCAL_MATRIX else [0]
        for index in owners:
            state.omega[index, awake % state.rank, awake] = len(awake) ** -0.5
