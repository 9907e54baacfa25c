"""Taking a mistake out of a trained model. Each returns a new state, with the settings that it needs."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from online_lvq._inputs.readings import check_label
from online_lvq._kernels.model import FAR, FIRST_CATEGORY, LOCAL_MATRIX
from online_lvq._kernels.rehearsal import GAP
from online_lvq._kernels.watch import Watch
from online_lvq._model.edits import erase, keep_prototypes, keep_samples, start_metric, take
from online_lvq._model.settings import Values, checked
from online_lvq._model.snapshots import restored, snapshot
from online_lvq._model.state import State
from online_lvq._storage.part import Part

# These have the classes on their last axis.
_AVERAGED = ("centre_slopes", "centre_offsets", "bin_scores", "category_scores", "category_terms")


def rename_class(state: State, kind: type, old: Hashable, new: Hashable) -> State:
    check_label(new)
    source = _index(state.class_indices, old, "class")
    part = snapshot(state)
    target = state.class_indices.get(new, source)
    if target == source:
        part.values["labels"][source] = new
    else:
        _merge(part, source, target)
        _remove_class(state, part, source)
    return restored(checked(kind, _relabelled(state.settings, old, new)), part, trusted=True)


def drop_class(state: State, kind: type, label: Hashable) -> State:
    index = _index(state.class_indices, label, "class")
    part = snapshot(state)
    keep_prototypes(part, np.flatnonzero(state.labels[: state.n_prototypes] != index).tolist())
    keep_samples(part, np.flatnonzero(state.kept_labels[: state.n_kept] != index).tolist())
    _remove_class(state, part, index)
    return restored(checked(kind, _relabelled(state.settings, label, None)), part, trusted=True)


def drop_features(state: State, kind: type, names: list[Hashable]) -> State:
    dropped = {_index(state.columns, name, "feature") for name in names}
    part = snapshot(state)
    columns = [j for j in range(state.n_features) if j not in dropped]
    arrays = part.arrays
    _recode(state, part, set(names))
    erase(part, Watch)
    take(part, "feature", columns)
    if (scatter := arrays.pop("scatter", None)) is not None:
        linked = [j for j in columns if j < len(scatter)]
        arrays["scatter"] = np.triu(scatter)[np.ix_(linked, linked)]
    arrays.pop("whitening", None)
    if (scatter := arrays.pop("view_scatter", None)) is not None:
        linked = [j for j in columns if j < scatter.shape[1]]
        arrays["view_scatter"] = scatter[:, linked][:, :, linked]
    if "omega" in arrays and state.settings["rank"] is None:  # the same metric, from fewer rows
        arrays["omega"] = np.asarray(np.linalg.qr(arrays["omega"], mode="r"))
    part.values |= {"features": [state.names[j] for j in columns], "next_refresh": 0}
    new = restored(state.kernel_settings, part, trusted=True)
    for metric, power in [(new.relevance, 1), *((omega, 2) for omega in new.omega)]:
        metric /= (metric**power).sum() ** (1 / power) or 1.0
    if not (new.relevance.any() or new.omega.any()):
        start_metric(new)
    return new


def _index(known: dict[Hashable, int], name: Hashable, role: str) -> int:
    if name not in known:
        raise KeyError(f"the model has no {role} {name!r}")
    return known[name]


def _merge(part: Part, source: int, target: int) -> None:
    arrays, pair = part.arrays, [target, source]
    for name in {"labels", "kept_labels"} & arrays.keys():
        arrays[name][arrays[name] == source] = target
    classes, shares = arrays["classes"], arrays["shares"]
    weights = classes["samples"][pair] + classes["prototypes"][pair] + 1e-9
    weights /= weights.sum()
    classes["mean_weight"][target] = classes["mean_weight"][pair] @ weights
    for name in arrays.keys() & _AVERAGED:
        arrays[name][..., target] = arrays[name][..., pair] @ weights
    if "centres" in arrays:
        counts = arrays["centre_counts"][pair].astype(float)
        parts = counts / counts.sum(axis=0).clip(min=1)
        arrays["centres"][target] = (arrays["centres"][pair] * parts).sum(axis=0)
        arrays["centre_counts"][target] = counts.sum(axis=0)
    if "view_centres" in arrays:
        _merge_views(arrays, source, target)
    arrays["strays"][target] += arrays["strays"][source]
    for counted in (classes["samples"], classes["prototypes"], shares["kept"], shares["offered"]):
        counted[target] += counted[source]
    arrays["class_counts"][target] += arrays["class_counts"][source]
    arrays["category_counts"][:, target] += arrays["category_counts"][:, source]
    arrays["inflation"][target] = arrays["inflation"][pair].min()
    shares["last_seen"][target] = shares["last_seen"][pair].max()
    if len(omega := arrays.get("omega", np.empty(0))) > 1 and not omega[target].any():
        omega[target] = omega[source]


def _merge_views(arrays: dict[str, Any], source: int, target: int) -> None:
    counts, centres = (arrays[name][:, [target, source]] for name in ("view_counts", "view_centres"))
    middles = np.array([arrays["anchor"], np.zeros_like(arrays["anchor"])])[:, None]
    near = np.where(abs(centres - middles) > FAR * arrays["width"], 0.0, counts)
    counts = np.where(near.any(axis=1, keepdims=True), near, counts)  # a far centre must not drag a near one
    parts = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    arrays["view_centres"][:, target] = (centres * parts).sum(axis=1)
    arrays["view_counts"][:, target] = counts.sum(axis=1)
    arrays["view_labels"][:, target] += arrays["view_labels"][:, source]


def _remove_class(state: State, part: Part, index: int) -> None:
    others = [label for label in range(state.n_classes) if label != index]
    erase(part, Watch)
    take(part, "class", others)
    if state.metric == LOCAL_MATRIX:
        take(part, "matrix", others)
    for name in {"labels", "kept_labels"} & part.arrays.keys():
        part.arrays[name] -= part.arrays[name] > index
    del part.values["labels"][index]
    part.values["next_refresh"] = 0


def _relabelled(settings: Values, old: Hashable, new: Any) -> Values:
    """With `new` in place of `old` wherever a setting names it. None takes it out."""

    def renamed(label: Hashable) -> Any:
        return new if label in {old} else label

    classes, weights, given = (settings[name] for name in ("classes", "class_weight", "initial_prototypes"))
    if isinstance(weights, dict):
        weights = {
            renamed(y): weights.get(renamed(y), w) for y, w in weights.items() if renamed(y) is not None
        }
    return settings | {
        "classes": classes and [renamed(y) for y in classes if renamed(y) is not None],
        "class_weight": weights,
        "initial_prototypes": given and [(x, renamed(y)) for x, y in given if renamed(y) is not None],
    }


def _recode(state: State, part: Part, names: set[Hashable]) -> None:
    """Take out these features' categories, and close the gaps among the codes."""
    stays = [True] * FIRST_CATEGORY + [name not in names for name, _ in state.categories]
    new_code = np.cumsum(stays) - 1
    nominal = state.nominal[: state.n_features]
    take(part, "category", np.flatnonzero(stays).tolist())
    part.values["categories"] = [category for category in state.categories if category[0] not in names]
    for name in {"positions", "kept", "last_sample"} & part.arrays.keys():
        codes = part.arrays[name][..., nominal]
        part.arrays[name][..., nominal] = np.where(
            codes == GAP, codes, new_code[np.where(codes == GAP, 0, codes).astype(int)]
        )
