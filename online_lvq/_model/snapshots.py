"""From a state to its stored form, and back."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.readings import check_label
from online_lvq._kernels.budget import MOST_WINS
from online_lvq._kernels.discriminants import N_VIEWS
from online_lvq._kernels.model import FIRST_CATEGORY, LARGEST
from online_lvq._kernels.rehearsal import GAP
from online_lvq._kernels.watch import LAST_REVIEW, UNRECORDED
from online_lvq._model.growth import register
from online_lvq._model.settings import Settings
from online_lvq._model.sizes import FIXED_AXES, Sizes, axis_lengths, check_limits
from online_lvq._model.state import State
from online_lvq._native.fields import corner
from online_lvq._storage.part import Part, require

_LARGEST_COUNT = 1 << 62
_SIZES = ("scale", "width", "relevance", "typical", "error_rates", "inflation", "strays")
_SIZES_OF_VIEWS = ("view_counts", "view_squares", "view_labels")
_RETIRED = ("far_counts", "far_sums")  # tables that some stored models have, and nothing reads


def snapshot(state: State) -> Part:
    """All that a model has learned, without spare room or working space."""
    lengths = axis_lengths(state.settings, state.sizes)
    values: dict[str, Any] = {"features": state.names.copy(), "labels": state.class_labels.copy()}
    values["categories"] = state.categories.copy()
    values |= {name: getattr(state, name) for name in State.stored_numbers}
    arrays = {}
    for name, table in State.stored_tables.items():
        shape = tuple(lengths[axis] for axis in table.axes)
        if all(shape):
            arrays[name] = state.block.view(name)[corner(shape)].copy()
    return Part("state", values=values, arrays=arrays)


def restored(settings: Settings, part: Part, *, trusted: bool = False) -> State:
    """A number, table or field that the part lacks is 0, and so is the rest of a table that has grown."""
    current = {name: array for name, array in part.arrays.items() if name not in _RETIRED}
    part = dataclasses.replace(part, arrays=current)
    names, labels = part.values["features"], part.values["labels"]
    codes = dict(zip(part.values.get("categories", []), itertools.count(FIRST_CATEGORY)))
    counts = [part.values.get(name, 0) for name in ("n_prototypes", "n_kept", "n_recorded", "n_views")]
    sizes = Sizes(len(names), len(labels), counts[0], len(codes), *counts[1:])
    state = State(settings)
    if not trusted:
        _check_shapes(state, part, sizes)
    state.reserve(sizes)
    register(state, names, labels, codes, arrival=names)
    for name in State.stored_numbers:
        setattr(state, name, part.values.get(name, 0))
    for name, array in part.arrays.items():
        if array.size:
            _fill(state.block.view(name)[corner(array.shape)], array)
    state.prototype_room = -1  # so that room is made before the next sample
    state.n_awake = int(np.count_nonzero(state.features["awake"]))
    state.mark_taught_classes()
    if not trusted:
        _check_contents(state)
    return state


def _fill(table: NDArray[Any], array: NDArray[Any]) -> None:
    if table.dtype != array.dtype:
        for field in array.dtype.names or ():
            table[field] = array[field]
    elif table.dtype.names:  # NumPy copies records field by field, and so slowly
        table.view(np.uint8)[...] = np.ascontiguousarray(array).view(np.uint8)
    else:
        table[...] = array


def _check_shapes(state: State, part: Part, sizes: Sizes) -> None:
    """Before any memory is taken on the part's word."""
    for name, value in part.values.items():
        if name not in ("features", "labels", "categories"):
            require(name in State.stored_numbers, f"it holds an unknown number, {name}")
            most = _LARGEST_COUNT if State.numbers[name].kind is int else LARGEST
            require(
                type(value) is State.numbers[name].kind and 0 <= value < most, f"the count {name} is wrong"
            )
    check_limits(state.settings, sizes)
    require(sizes.views in (0, N_VIEWS), "it has an unknown number of views")
    pending = axis_lengths(state.settings, sizes)["pending"]
    require(part.values.get("n_pending", 0) < max(pending, 1), "too many of its samples are pending")
    require(sizes.kept <= state.reservoir_size, "it keeps more samples than its reservoir holds")
    require(sizes.recorded <= part.values.get("review_at", 0) <= LAST_REVIEW, "its trial is too long")
    lengths = axis_lengths(state.settings, sizes)
    tables = State.stored_tables
    for name, array in part.arrays.items():
        require(name in tables, f"it holds an unknown table, {name}")
        table = tables[name]
        fields = set(table.dtype.descr if table.dtype.names else ())
        require(array.dtype == table.dtype or set(array.dtype.descr) <= fields, f"{name} has the wrong type")
        fits = array.ndim == len(table.axes) and all(
            length <= lengths[axis] if axis in FIXED_AXES else length == lengths[axis]
            for axis, length in zip(table.axes, array.shape, strict=True)
        )
        require(fits, f"the table {name} has the wrong shape")
        for column in [array[field] for field in array.dtype.names or ()] or [array]:
            low, high = (0, _LARGEST_COUNT) if column.dtype.kind == "i" else (-4 * LARGEST, 4 * LARGEST)
            in_range = not column.size or (low <= column.min().item() and column.max().item() <= high)
            require(in_range, f"the table {name} has an impossible value")


def _check_contents(state: State) -> None:
    """Kernels do not check their indices, so nothing that they rely on is taken on trust."""
    for label in state.class_labels:
        check_label(label)
    distinct = (len(state.columns), len(state.class_indices)) == (state.n_features, state.n_classes)
    require(distinct, "a name or label repeats")
    require(state.is_declared.sum() == state.n_declared_classes, "a declared class is lacking")
    classes = state.classes[: state.n_classes]
    histories = state.histories[: state.n_prototypes]
    labels = state.labels[: state.n_prototypes]
    require((labels < state.n_classes).all(), "a prototype has an unknown class")
    counts = np.bincount(labels, minlength=state.n_classes)
    require((counts == classes["prototypes"]).all(), "the classes' prototype counts are wrong")
    require((classes["mean_weight"][counts > 0] > 0).all(), "a class has no weight")
    require(sum(classes["samples"].tolist()) <= state.clock, "the classes' sample counts are wrong")
    wins, error = histories["wins"], histories["error"]
    sound = (wins >= 1) & (wins <= MOST_WINS) & (error >= 0) & (error <= 1)
    require((sound & (histories["last_used"] <= state.clock)).all(), "a history is impossible")
    require(all((getattr(state, name) >= 0).all() for name in _SIZES + _SIZES_OF_VIEWS), "a size is negative")
    require((state.ranges["low"] <= state.ranges["high"]).all(), "a range is upside down")
    kept = np.bincount(state.kept_labels[: state.n_kept].clip(max=state.n_classes), minlength=state.n_classes)
    require(np.array_equal(kept, state.shares["kept"][: state.n_classes]), "the reservoir's counts are wrong")
    require(
        (state.recorded_labels[: state.n_recorded] < state.n_classes).all(), "a sample has an unknown class"
    )
    nominal = state.nominal
    kept_codes, trial = state.kept[:, nominal], state.recorded[:, nominal]
    framed = (state.kept_origin[nominal] == 0) & np.isin(state.kept_unit[nominal], [0, 1])
    for codes in (state.positions[:, nominal], kept_codes[kept_codes != GAP], trial[trial != UNRECORDED]):
        known = (codes >= 0) & (codes < FIRST_CATEGORY + len(state.categories))
        require(known.all() and framed.all(), "a category is unknown")
