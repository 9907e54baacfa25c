"""The class behind both classifiers. It takes the lock, and delegates."""

import copy
import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from online_lvq._extras import require
from online_lvq._inputs import frames
from online_lvq._inputs.checks import whole_number
from online_lvq._inputs.frames import Rows, Targets
from online_lvq._inputs.readings import check_label
from online_lvq._inputs.schema import Reader
from online_lvq._kernels.model import NOBODY
from online_lvq._model import (
    batches,
    edits,
    entries,
    explaining,
    images,
    inspection,
    repairs,
    samples,
    snapshots,
)
from online_lvq._model.challenger import do_chores
from online_lvq._model.custom import all_or_nothing, is_customised, with_callbacks
from online_lvq._model.entries import CHORE_DUE, learn_one, predict_one
from online_lvq._model.lock import exclusive, new_lock
from online_lvq._model.passes import answer_array, predict_rows
from online_lvq._model.records import Explanation, Prototype
from online_lvq._model.settings import SharedSettings, Values, checked, completed, declared, textbook_values
from online_lvq._model.starting import blank
from online_lvq._model.state import State
from online_lvq._model.storable import Answers, Glance, Image, Storable, Summary
from online_lvq._native.atomic import Step, at_once
from online_lvq._native.methods import hasten_answering, hasten_learning
from online_lvq._storage.part import Part


class LVQClassifier(SharedSettings, Storable, base.MiniBatchClassifier):
    _loss_kind: ClassVar[int]
    _state: State
    _lock: Any
    _address: int

    def __post_init__(self) -> None:
        values = {name: getattr(self, name) for name in declared(type(self))}
        self._start(blank(checked(type(self), values)))

    @classmethod
    def textbook(cls, **settings: Any) -> Self:
        """The published algorithm: fixed prototypes, no relevances, plain min/max, and the nearest wins.

        This only picks constructor arguments, and `settings` overrides any of them.
        """
        return cls(**textbook_values(cls) | settings)

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from the features `x` and the label `y`, with the weight `w`."""
        try:
            label = self._state.class_indices[y]
        except (KeyError, TypeError):
            pass
        else:
            if w == 1.0:
                outcome = learn_one.call(self._address, x, label, 1.0, 0)
                if not outcome:
                    return None
                if outcome == CHORE_DUE:
                    return self._do_chores()
        return self._locked(samples.learn, x, y, w)

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        """The likeliest label, or None before any class is known."""
        labels = self._state.class_labels  # read first: a repair in another thread would replace the list
        index = predict_one.call(self._address, x, 0)
        return labels[index] if index >= 0 else self._predict_carefully(x)

    @exclusive
    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """The probability of every known class."""
        samples.answer(self._state, x)
        return dict(zip(self._state.class_labels, self._state.probabilities.tolist(), strict=False))

    @exclusive
    def loss_one(self, x: dict[Any, Any], y: Any) -> float:
        """The cost of a sample, without learning from it.

        It is NaN while the class `y` has no prototype, and for GLVQ also while no other class has one.
        """
        check_label(y)
        state, measure = self._state, entries.measure_loss.call
        samples.answer(state, x)
        label = state.class_indices.get(y, NOBODY)
        if is_customised(state):
            return with_callbacks(state, lambda: measure(state.address, label))
        return measure(state.address, label)

    @exclusive
    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows in order, as `learn_one` would.

        `X` is a pandas or polars frame, a list of dicts, or a 2-D array whose features are named 0, 1, 2...
        `w` is one weight, or one for each row.
        """
        rows = self._rows(X)
        batches.learn(self._state, rows, frames.read_targets(y, rows.n), frames.read_weights(w, rows.n))

    @exclusive
    def predict_many(self, X: Any) -> Any:
        """The likeliest label of each row: a series for a frame, an array for an array."""
        results = predict_rows(self._state, self._rows(X, only_known=True), probabilities=False)
        return frames.labels_like(X, self._state.class_labels, results.predictions)

    @exclusive
    def predict_proba_many(self, X: Any) -> Any:
        """The probabilities of each row, with one column for each of `labels`, in that order."""
        results = predict_rows(self._state, self._rows(X, only_known=True), probabilities=True)
        return frames.probabilities_like(X, self._state.class_labels, results.probabilities)

    @exclusive
    def predict_learn_many(self, X: Any, y: Any, w: Any = None) -> Any:
        """Test then train: predict each row, then learn it unless its label is None or NaN.

        Returns the predictions, as `predict_many` does.
        """
        rows = self._rows(X)
        targets, weights = frames.read_targets(y, rows.n, allow_missing=True), frames.read_weights(w, rows.n)
        results = batches.learn(self._state, rows, targets, weights, predict=True)
        return frames.labels_like(X, self._state.class_labels, results.predictions)

    @exclusive
    def learn_epochs(
        self, X: Any, y: Any, *, epochs: int = 20, seed: int | None = 0, progress: bool = False
    ) -> list[float]:
        """Warm-start from history in shuffled passes, and return the mean cost of each.

        With `max_prototypes=None`, a class without prototypes starts from its mean, or from distinct random
        samples if it is to have several. `progress` shows a bar, and needs the extra `cli`.
        """
        rounds: Iterable[int] = range(whole_number()("epochs", epochs))
        if progress:
            rounds = require("tqdm", "cli").tqdm(rounds, unit="epoch")
        state, rows = self._state, self._rows(X)
        targets = frames.read_targets(y, rows.n)
        return all_or_nothing(state, lambda: batches.learn_epochs(state, rows, targets, epochs, rounds, seed))

    @property
    def labels(self) -> list[Any]:
        """The known classes, in order of first appearance."""
        return self._state.class_labels.copy()

    @property
    def prototypes(self) -> list[Prototype]:
        """Copies of the prototypes. Each keeps its place in the list until it is replaced."""
        return self._locked(inspection.list_prototypes)

    @property
    def relevances(self) -> dict[Any, float]:
        """Each feature's share of the metric. They sum to 1, and a feature that never varied has none."""
        return self._locked(inspection.list_relevances)

    @property
    def relevance_matrix(self) -> dict[Any, dict[Any, float]]:
        """The learned metric, as `matrix[a][b]` for two features. Its diagonal is `relevances`."""
        return self._locked(inspection.relevance_matrix)

    def explain_one(self, x: dict[Any, Any]) -> Explanation:
        """The prediction for `x`, with the prototypes and the features behind it."""
        return self._locked(explaining.explain, x)

    def debug_one(self, x: dict[Any, Any]) -> str:
        """`explain_one` as a table."""
        return str(self.explain_one(x))

    def novelty_one(self, x: dict[Any, Any]) -> float:
        """From 0 to 1, how unlike the learned samples `x` is. About 1% of normal samples exceed 0.99."""
        return self._glance(x).novelty

    def rename_class(self, old: Any, new: Any) -> None:
        """Give a class another label. If `new` is a class already, the two are merged."""
        self._repair(repairs.rename_class, old, new)

    def drop_class(self, label: Any) -> None:
        """Forget a class, with its prototypes and its kept samples."""
        self._repair(repairs.drop_class, label)

    def drop_feature(self, name: Any) -> None:
        """Forget a feature. If later samples still have it, it is learned afresh."""
        self._repair(repairs.drop_features, [name])

    @exclusive
    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change `lr`, `relevance_lr`, `class_weight`, `beta`, `margin` or `C`, and keep what was learned."""
        trial = self.clone()
        base.Base.mutate(trial, new_attrs)  # a bad value fails here, before any good one is applied
        self._change({name: getattr(trial, name) for name in new_attrs})

    @exclusive
    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """A fresh model with the same settings but `new_params`. With `include_attributes`, a trained one."""
        twin = super().clone(new_params)
        if include_attributes:
            settings = checked(type(twin), twin._state.settings)
            twin._start(edits.with_settings(self._state, settings))
            parameters = twin._get_params()
            theirs = {name: v for name, v in self._users_attributes().items() if name not in parameters}
            vars(twin).update(copy.deepcopy(theirs))
        return twin

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in declared(type(self)) or not hasattr(self, "_state"):
            object.__setattr__(self, name, value)
        elif name in self._mutable_attributes:
            self._change({name: value})
        else:
            raise AttributeError(
                f"{name} is fixed once a model is built; use clone({{{name!r}: ...}}), with "
                "include_attributes=True to keep what was learned"
            )

    @property
    def _mutable_attributes(self) -> set[str]:
        return {name for name, setting in declared(type(self)).items() if setting.mutable}

    @property
    def _multiclass(self) -> bool:
        return True

    def _start(self, state: State) -> None:
        own = {"_lock": new_lock(), "_state": state, "_address": state.address}
        at_once(*self._mirroring(state.settings, own))

    @exclusive
    def _change(self, values: Values) -> None:
        settings = checked(type(self), self._state.settings | values)
        at_once(*self._state.configuration(settings), *self._mirroring(settings.values))

    @exclusive
    def _repair(self, repair: Any, *arguments: Any) -> None:
        repaired = repair(self._state, type(self), *arguments)
        self._state.become(repaired, *self._mirroring(repaired.settings))

    def _mirroring(self, values: Values, more: Any = ()) -> list[Step]:
        """Steps that show the settings as attributes. Editing a list among those must not reach the state."""
        copies = {n: v.copy() for n, v in values.items() if type(v) in (list, dict) and n != "class_weight"}
        attributes = dict(more) | values | copies
        # Plain attribute stores keep the hot path's reads of them quick, which updating `__dict__` would not.
        return [(list, map(object.__setattr__, itertools.repeat(self), attributes, attributes.values()))]

    @exclusive
    def _locked(self, function: Any, *arguments: Any) -> Any:
        return function(self._state, *arguments)

    @exclusive
    def _do_chores(self) -> None:
        do_chores(self._state)

    @exclusive
    def _predict_carefully(self, x: Any) -> Any:
        index = samples.answer(self._state, x)
        return None if index == NOBODY else self._state.class_labels[index]

    def _reader(self) -> Reader:
        return self._state.reader()

    def _nominal_names(self) -> list[Hashable]:
        return list(dict.fromkeys([*(self.nominal_attributes or ()), *self._state.vocabularies]))

    def _with_nominal(self, names: list[str]) -> Self:
        named = list(dict.fromkeys([*(self.nominal_attributes or ()), *names]))
        return self.clone({"nominal_attributes": named}, include_attributes=True)

    @exclusive
    def _to_part(self) -> Part:
        part = snapshots.snapshot(self._state.before_call or self._state)
        part.arrays = {name: array for name, array in part.arrays.items() if array.view(np.uint8).any()}
        part.kind, part.settings = self._kind, checked(type(self), self._state.settings).values
        return part

    def _resume(self, part: Part, *, trusted: bool = False) -> None:
        settings = checked(type(self), completed(type(self), part.settings))
        self._start(snapshots.restored(settings, part, trusted=trusted))

    def _image(self) -> Image:
        return images.image(self._state)

    def _resume_image(self, frame: bytes, details: Any, fill: Callable[[Any], Any]) -> None:
        if not hasattr(self, "_state"):
            self._start(images.from_frame(frame))
        images.refill(self._state, details, fill)

    def _own_attributes(self) -> set[str]:
        return {"_lock", "_state", "_address", *declared(type(self))}

    def _summary(self) -> Summary:
        return Summary(self._state.clock, self._state.n_prototypes, self._state.names, self._state.born)

    def _check(self, x: Any) -> dict[Hashable, Any]:
        return self._state.checked(x)

    @exclusive
    def _glance(self, x: Any) -> Glance:
        return inspection.glance(self._state, x)

    @exclusive
    def _test_then_train(self, rows: Rows, targets: Targets) -> Answers:
        results = batches.learn(self._state, rows, targets, np.ones(rows.n), predict=True, probabilities=True)
        return Answers(results.predictions, results.probabilities.max(axis=1, initial=0.0), *results[1:])

    def _check_label(self, y: Any) -> None:
        self._state.check_growth((), y not in self._state.class_indices)

    @exclusive
    def _answer_array(self, names: list[str], values: Any) -> tuple[list[Any], list[float]]:
        return answer_array(self._state, names, values)

    @exclusive
    def _learn_interval(self, rows: Rows, y: Any) -> None:
        all_or_nothing(self._state, lambda: batches.learn_interval(self._state, rows, y))

    def _geometry(self) -> inspection.Geometry:
        """For plots."""
        return self._locked(inspection.geometry)


hasten_answering(LVQClassifier, "predict_one", predict_one, State.places["label_list"])
hasten_learning(LVQClassifier, "learn_one", learn_one, State.places["label_dict"], LVQClassifier._do_chores)
