"""A model's tables and the names of their rows, and how they grow.

A change is prepared in spare room or in a copy, and then takes effect in one step. So an interrupt or a
signal handler finds the state as it was before the change or as it is after it.
"""

import math
import operator
import warnings
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.categories import Category, Vocabularies, code_of, new_codes
from online_lvq._inputs.readings import check_names, in_canonical_order
from online_lvq._inputs.schema import Reader
from online_lvq._kernels.model import FIRST_CATEGORY
from online_lvq._kernels.watch import UNRECORDED
from online_lvq._model import entries
from online_lvq._model.settings import Settings, Values
from online_lvq._model.sizes import Sizes, axis_lengths, check_limits, room_for
from online_lvq._native.atomic import NO_GIL, Step, at_once

_INSERTIONS = 2  # the most prototypes that one sample and its rehearsal can add
_FIRST_ROOM, _GROWTH = 32, 4
_HEADER = ("header", "address", "cells")
_COLLECTIONS = ("names", "columns", "class_labels", "class_indices", "categories")


class State(entries.Machine):
    settings: Values
    kernel_settings: Settings
    room = Sizes()
    columns_among: tuple[Any, ...] = (
        None,
        0,
        None,
    )  # a list of names, a count, and each feature's place in it
    frame: tuple[Any, ...] = (None, b"")  # what `images` last pickled, and the result
    before_call: "State | None" = None  # while a user's own function runs in the middle of a sample

    def __init__(self, settings: Settings) -> None:
        """Without tables. `starting.blank` and `snapshots.restored` go on from here."""
        super().__init__()
        self.names: list[Hashable] = []
        self.columns: dict[Hashable, int] = {}
        self.class_labels: list[Hashable] = []
        self.class_indices: dict[Hashable, int] = {}
        self.categories: list[Category] = []  # in the order of their codes
        self.vocabularies: Vocabularies = {}
        self.prepare_reader(self.columns)
        self.label_list, self.label_dict = id(self.class_labels), id(self.class_indices)
        at_once(*self.configuration(settings))

    @property
    def sizes(self) -> Sizes:
        return Sizes(
            self.n_features,
            self.n_classes,
            self.n_prototypes,
            len(self.categories),
            self.n_kept,
            self.n_recorded,
        )

    @property
    def nominal(self) -> NDArray[np.bool_]:
        return self.is_nominal != 0

    def configuration(self, settings: Settings) -> list[Step]:
        return [
            (self.__dict__.update, {"settings": settings.values, "kernel_settings": settings}),
            *self.setting_numbers(**settings.kernel_fields),
        ]

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        entries.Machine.__init__(twin)
        twin.__dict__.update({name: value for name, value in vars(self).items() if name not in _HEADER})
        twin.__dict__.update({name: getattr(self, name).copy() for name in _COLLECTIONS})
        twin.copy_fields(self)
        twin.vocabularies = {name: vocabulary.copy() for name, vocabulary in self.vocabularies.items()}
        twin.point_at_names()
        return twin

    def point_at_names(self) -> None:
        """After its fields were copied from another state, which has other objects for the same names."""
        self.column_by_name, names = id(self.columns), self.names
        self.label_list, self.label_dict, self.locked = id(self.class_labels), id(self.class_indices), NO_GIL
        self.name_address[: len(names)] = [
            id(names[column]) for column in self.name_column[: len(names)].tolist()
        ]
        for name, vocabulary in self.vocabularies.items():
            self.vocabulary_address[self.columns[name]] = id(vocabulary)

    def become(self, other: "State", *then: Step) -> None:
        """Take over another state's contents, and keep the address that the classifier holds."""
        other.locked = self.locked
        contents = {name: value for name, value in vars(other).items() if name not in _HEADER}
        at_once((operator.setitem, self.header, ..., other.header), (self.__dict__.update, contents), *then)

    def make_room(self) -> None:
        """For the next sample. A young model's tables are small, and grow as it fills them."""
        most, prototypes, kept = self.most_prototypes(), self.room.prototypes, self.room.kept
        if self.n_prototypes + _INSERTIONS > prototypes < most or self.n_kept == kept < self.reservoir_size:
            prototypes = min(max(_GROWTH * self.n_prototypes, _FIRST_ROOM), most)
            kept = min(max(_GROWTH * self.n_kept, _FIRST_ROOM), self.reservoir_size)
        self.reserve(Sizes(prototypes=prototypes, kept=kept, recorded=self.review_at))
        self.prototype_room = most if self.room.prototypes >= most else self.room.prototypes - _INSERTIONS

    def most_prototypes(self, new_classes: int = 0) -> int:
        """How many prototypes the kernels may come to hold."""
        if self.budget:
            return max(self.budget, self.n_prototypes, self.per_class * (self.n_classes + new_classes))
        counts, fewest = self.classes["prototypes"][: self.n_classes].tolist(), self.per_class
        return sum(max(count, fewest) for count in counts) + fewest * new_classes

    def reserve(self, needed: Sizes) -> None:
        if any(map(operator.gt, needed, self.room)) or not hasattr(self, "block"):
            room = room_for(needed, self.room)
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

    def reader(self) -> Reader:
        named = set(self.settings["nominal_attributes"] or ())
        return Reader(
            self.columns, self.vocabularies, named, self._has_had_values, self.check_growth, self.absent_value
        )

    def is_familiar(self, x: Any) -> bool:
        """Whether it is plain numbers for known features, and so needs no closer look."""
        known = type(x) is dict and not self.n_nominal and x.keys() <= self.columns.keys()
        return known and set(map(type, x.values())) <= {float}

    def checked(self, x: Any) -> dict[Hashable, Any]:
        """A plain copy of the reading. It raises if learning the reading would."""
        if self.is_familiar(x):
            return x.copy()
        readings = self.reader().readings(x)
        self.check_growth(readings)
        return readings

    def coded(
        self, readings: dict[Hashable, Any], new: dict[Category, int], reader: Reader
    ) -> dict[Any, float]:
        """Checked readings, with codes for their categories."""
        nominal = [(n, value) for n, value in readings.items() if value == value and reader.is_nominal(n)]
        return readings | {category[0]: code_of(self.vocabularies, category, new) for category in nominal}

    def decoded(self, column: int, value: float) -> Any:
        """A value as users know it. A category that the model has not learned is None."""
        if not self.is_nominal[column]:
            return value
        return self.categories[int(value) - FIRST_CATEGORY][1] if value >= FIRST_CATEGORY else None

    def new_codes(self, categories: Iterable[Category]) -> dict[Category, int]:
        return new_codes(self.vocabularies, len(self.categories), categories)

    def extension(
        self, names: Iterable[Hashable], labels: Iterable[Hashable], codes: dict[Category, int]
    ) -> list[Step]:
        """Make room for the new features, classes and categories. Returns the steps that add them."""
        arrival = [name for name in names if name not in self.columns]
        labels = [label for label in labels if label not in self.class_indices]
        if not (arrival or labels or codes):
            return []
        self.check_growth(arrival, len(labels))
        self.reserve(
            Sizes(
                features=self.n_features + len(arrival),
                classes=self.n_classes + len(labels),
                prototypes=self.n_prototypes + _INSERTIONS,
                categories=len(self.categories) + len(codes),
            )
        )
        if not (arrival or codes):
            return self._adding_classes(labels)
        ordered = in_canonical_order(arrival)
        nominal = {*(name for name, _ in codes), *(self.settings["nominal_attributes"] or ())}
        self._start_features(ordered, nominal)
        return self.registration(ordered, labels, codes, arrival)

    def registration(
        self,
        names: list[Hashable],
        labels: list[Hashable],
        codes: dict[Category, int],
        arrival: list[Hashable],
    ) -> list[Step]:
        new = range(self.n_features, self.n_features + len(names))
        columns = dict(zip(names, new, strict=True))
        self.name_address[new.start : new.stop] = [id(name) for name in arrival]
        self.name_column[new.start : new.stop] = [columns[name] for name in arrival]
        rank = axis_lengths(self.settings, Sizes(new.stop))["rank"]
        # The dicts come first: only a key's own __eq__ could fail, and then the kernels have seen nothing.
        first, *rest = self._adding_classes(labels)
        features = [(self.columns.update, columns), (self.names.extend, names)]
        numbers = self.setting_numbers(n_features=new.stop, rank=rank)
        return [first, *features, *rest, *self._adding_categories(codes, columns), *numbers]

    def _adding_classes(self, labels: list[Hashable]) -> list[Step]:
        new, declared = (
            range(self.n_classes, self.n_classes + len(labels)),
            set(self.settings["classes"] or ()),
        )
        self.is_declared[new.start : new.stop] = [label in declared for label in labels]
        room = self.room.prototypes - _INSERTIONS
        numbers = self.setting_numbers(n_classes=new.stop, searched=False, prototype_room=room)
        indices = dict(zip(labels, new, strict=True))
        return [(self.class_indices.update, indices), (self.class_labels.extend, labels), *numbers]

    def _adding_categories(self, codes: dict[Category, int], columns: dict[Hashable, int]) -> list[Step]:
        named = [name for name in self.settings["nominal_attributes"] or () if name in columns]
        added: Vocabularies = {name: {} for name in named}
        for (name, value), code in codes.items():
            added.setdefault(name, {})[value] = code
        steps: list[Step] = [(self.categories.extend, list(codes))]
        for name, vocabulary in added.items():
            if name in self.vocabularies:
                steps.append((self.vocabularies[name].update, vocabulary))
                continue
            column = columns[name] if name in columns else self.columns[name]
            steps.append((self.vocabularies.update, {name: vocabulary}))
            steps.append((operator.setitem, self.vocabulary_address, column, id(vocabulary)))
            steps.append((operator.setitem, self.is_nominal, column, True))
        return [*steps, *self.setting_numbers(n_nominal=len(self.vocabularies.keys() | added.keys()))]

    def warn_of_one_hot(self, x: dict[Hashable, Any]) -> None:
        """A column that is 1 or absent never varies, so the model would silently learn nothing from it."""
        if math.isnan(self.absent_value) and any(v == 1 and n not in self.columns for n, v in x.items()):
            ranges = self.ranges[: self.n_features]
            for column in np.flatnonzero((ranges["low"] == 1) & (ranges["high"] == 1)):
                if self.names[column] not in x:
                    warnings.warn(
                        "these features look one-hot: each is 1 or absent. Pass absent='zero', or an absent "
                        "key counts as missing. Or drop the encoder, since text is read as categories.",
                        stacklevel=6,
                    )
                    return

    def _has_had_values(self, column: int) -> bool:
        return bool(self.ranges[column]["count"] or self.features[column]["declared"])

    def _start_features(self, names: list[Hashable], nominal: set[Hashable]) -> None:
        new, zero = slice(self.n_features, self.n_features + len(names)), self.absent_value == 0.0
        self.recorded[:, new] = 0.0 if zero else UNRECORDED
        self.features[new] = self.ranges[new] = 0  # an interrupted call may have written here
        for column, name in enumerate(names if zero or self.settings["ranges"] else (), new.start):
            self.declare_range(column, name)
            if zero and self.n_prototypes and name not in nominal:  # it has been zero all along
                self.start_range(column, np.zeros(1), max(self.clock, 1))

    def declare_range(self, column: int, name: Hashable) -> None:
        declared = (self.settings["ranges"] or {}).get(name)
        self.features[column]["declared"] = declared is not None
        if declared is not None:
            self.ranges[column]["low"], self.ranges[column]["high"] = declared

    def start_range(self, column: int, values: NDArray[Any], count: int) -> None:
        span = self.ranges[column]
        span["count"] = count
        span["lowest"] = span["second_lowest"] = values.min()
        span["highest"] = span["second_highest"] = values.max()
        if not self.features[column]["declared"]:
            span["low"], span["high"] = values.min(), values.max()
        self.features[column]["mean"] = values.mean()
