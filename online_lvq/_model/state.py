"""A model's tables and the names of their rows, and how they grow.

A change is prepared in spare room or in a copy, and then takes effect in one step. So an interrupt or a
signal handler finds the state as it was before the change or as it is after it.
"""

import operator
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.readings import NUMBER_TYPES, check_names, in_canonical_order
from online_lvq._kernels.model import LARGEST, UNRANKED
from online_lvq._kernels.scaling import WARM_UP
from online_lvq._kernels.vote import FIRST_WEIGHTS, USUAL
from online_lvq._model import entries
from online_lvq._model.lock import ALWAYS_LOCKED
from online_lvq._model.settings import Settings, Values
from online_lvq._model.sizes import Sizes, axis_lengths, check_limits, room_for
from online_lvq._native.atomic import Step, at_once

_INSERTIONS = 1  # the most prototypes that one sample can add
_FIRST_ROOM = 48
_GROWTH = 2
_HEADER = ("header", "address", "cells")
_COLLECTIONS = ("names", "columns", "class_labels", "class_indices")


class State(entries.Machine):
    settings: Values
    room = Sizes()
    before_call: "State | None" = None  # while a user's own function runs in the middle of a sample

    def __init__(self, settings: Settings) -> None:
        """Without tables. `blank` and `snapshots.restored` go on from here."""
        super().__init__()
        self.names: list[Hashable] = []
        self.columns: dict[Hashable, int] = {}
        self.class_labels: list[Hashable] = []
        self.class_indices: dict[Hashable, int] = {}
        self.column_by_name, self.number_types = id(self.columns), id(NUMBER_TYPES)
        self.dict_type, self.float_type, self.int_type, self.str_type = map(id, (dict, float, int, str))
        self.none, self.locked = id(None), ALWAYS_LOCKED
        at_once(*self.configuration(settings))

    @classmethod
    def blank(cls, settings: Settings) -> Self:
        state = cls(settings)
        check_limits(settings.values, Sizes(prototypes=state.budget))
        state.reserve(Sizes())
        state.vote_weights[USUAL] = FIRST_WEIGHTS
        state.extend((), settings.values["classes"] or ())
        state.place(settings.values["initial_prototypes"] or [])
        return state

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.n_features, self.n_classes, self.n_prototypes)

    def configuration(self, settings: Settings) -> list[Step]:
        return [(setattr, self, "settings", settings.values), *self.setting_numbers(**settings.kernel_fields)]

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        entries.Machine.__init__(twin)
        twin.__dict__.update({name: value for name, value in vars(self).items() if name not in _HEADER})
        twin.__dict__.update({name: getattr(self, name).copy() for name in _COLLECTIONS})
        twin.copy_fields(self)
        twin.column_by_name, twin.locked = id(twin.columns), ALWAYS_LOCKED
        return twin

    def become(self, other: "State", *then: Step) -> None:
        """Take over another state's contents, and keep the address that the classifier holds."""
        other.locked = self.locked
        contents = {name: value for name, value in vars(other).items() if name not in _HEADER}
        at_once((operator.setitem, self.header, ..., other.header), (self.__dict__.update, contents), *then)

    def do_chores(self) -> None:
        """What the kernels leave to Python between two samples."""
        if self.n_prototypes > self.prototype_room:
            most = self.most_prototypes()
            wanted = max(_GROWTH * self.n_prototypes, _FIRST_ROOM)
            self.reserve(self.sizes._replace(prototypes=min(wanted, most)))
            enough = self.room.prototypes >= most
            self.prototype_room = most if enough else self.room.prototypes - _INSERTIONS

    def most_prototypes(self, new_classes: int = 0) -> int:
        """How many prototypes the kernels may come to hold."""
        if self.budget:
            return max(self.budget, self.n_prototypes, self.per_class * (self.n_classes + new_classes))
        counts = self.classes["prototypes"][: self.n_classes]
        return int(counts.clip(min=self.per_class).sum()) + self.per_class * new_classes

    def reserve(self, needed: Sizes) -> None:
        room = room_for(needed, self.room)
        if room != self.room:
            self.allocate(axis_lengths(self.settings, room))
            self.room = room

    def check_growth(self, names: Iterable[Hashable], n_labels: int = 0, n_prototypes: int = 0) -> None:
        """Raise if these features, and this many more classes and prototypes, would pass a limit."""
        new_names = [name for name in names if name not in self.columns]
        if new_names or n_labels or n_prototypes:
            check_names(new_names)
            most = self.most_prototypes(n_labels) + n_prototypes
            check_limits(
                self.settings, Sizes(self.n_features + len(new_names), self.n_classes + n_labels, most)
            )

    def extend(self, names: Iterable[Hashable], labels: Iterable[Hashable]) -> None:
        at_once(*self.extension(names, labels))

    def extension(self, names: Iterable[Hashable], labels: Iterable[Hashable]) -> list[Step]:
        """Make room for whichever features and classes are new, and return the steps that add them."""
        new_names = [name for name in names if name not in self.columns]
        new_labels = [label for label in labels if label not in self.class_indices]
        if not (new_names or new_labels):
            return []
        self.check_growth(new_names, len(new_labels))
        n_features, n_classes = self.n_features + len(new_names), self.n_classes + len(new_labels)
        self.reserve(Sizes(n_features, n_classes, self.n_prototypes + len(new_labels) + _INSERTIONS))
        ordered = in_canonical_order(new_names)
        for column, name in enumerate(ordered, self.n_features):
            self._start_feature(column, name)
        return self.registration(ordered, new_labels, arrival=new_names)

    def registration(
        self, names: list[Hashable], labels: list[Hashable], arrival: list[Hashable]
    ) -> list[Step]:
        new = range(self.n_features, self.n_features + len(names))
        columns = dict(zip(names, new, strict=True))
        indices = {label: index for index, label in enumerate(labels, self.n_classes)}
        self.name_address[new.start : new.stop] = [id(name) for name in arrival]
        self.name_column[new.start : new.stop] = [columns[name] for name in arrival]
        sizes = Sizes(new.stop, self.n_classes + len(labels))
        declared = set(self.settings["classes"] or ())
        self.is_declared[self.n_classes : sizes.classes] = [label in declared for label in labels]
        numbers = self.setting_numbers(
            n_features=sizes.features,
            n_classes=sizes.classes,
            rank=axis_lengths(self.settings, sizes)["rank"],
            searched=False,
            prototype_room=min(self.n_prototypes, self.room.prototypes - _INSERTIONS),
        )
        # The dicts come first: only a key's own __eq__ could fail, and then the kernels have seen nothing.
        dicts = [(self.class_indices.update, indices), (self.columns.update, columns)]
        return [*dicts, (self.names.extend, names), (self.class_labels.extend, labels), *numbers]

    def place(self, prototypes: Sequence[tuple[dict[Hashable, Any], Hashable]]) -> None:
        """Add prototypes at given positions. They also start the ranges of features not yet seen."""
        if not prototypes:
            return
        draft = self.copy()
        names = dict.fromkeys(name for x, _ in prototypes for name in x)
        draft.extend(names, dict.fromkeys(label for _, label in prototypes))
        draft.check_growth((), n_prototypes=0 if self.budget else len(prototypes))
        draft._append(prototypes)
        self.become(draft)

    def _append(self, prototypes: Sequence[tuple[dict[Hashable, Any], Hashable]]) -> None:
        new = slice(self.n_prototypes, self.n_prototypes + len(prototypes))
        self.reserve(self.sizes._replace(prototypes=new.stop))
        for column, name in enumerate(self.names):
            values = np.array([x.get(name, self.absent_value) for x, _ in prototypes])
            given = np.isfinite(values)
            values = values.clip(-LARGEST, LARGEST)
            if given.any() and self.ranges[column]["count"] == 0:
                self._start_range(column, values[given], WARM_UP)
                self.positions[: new.start, column] = self.features[column]["mean"]
            self.positions[new, column] = np.where(given, values, self.features[column]["mean"])
        self.labels[new] = [self.class_indices[label] for _, label in prototypes]
        self.histories["wins"][new], self.isolation[new] = 1.0, UNRANKED
        self.classes["mean_weight"][self.labels[new]] = 1.0
        np.add.at(self.classes["prototypes"], self.labels[new], 1)
        at_once(*self.setting_numbers(n_prototypes=new.stop, prototype_room=-1, searched=False))
        self.sketch_is_current[:] = False
        entries.adopt_prototypes.call(self.address)

    def _start_feature(self, column: int, name: Hashable) -> None:
        self.features[column] = self.ranges[column] = 0  # an interrupted call may have written here
        self.declare_range(column, name)
        if self.absent_value == 0.0 and self.n_prototypes:  # it has been zero all along
            self._start_range(column, np.zeros(1), max(self.clock, 1))

    def declare_range(self, column: int, name: Hashable) -> None:
        declared = (self.settings["ranges"] or {}).get(name)
        self.features[column]["declared"] = declared is not None
        if declared is not None:
            self.ranges[column]["low"], self.ranges[column]["high"] = declared

    def _start_range(self, column: int, values: NDArray[Any], count: int) -> None:
        span = self.ranges[column]
        span["count"] = count
        span["lowest"] = span["second_lowest"] = values.min()
        span["highest"] = span["second_highest"] = values.max()
        if not self.features[column]["declared"]:
            span["low"], span["high"] = values.min(), values.max()
        self.features[column]["mean"] = values.mean()
