"""A model's tables and the names of their rows.

The lists and dicts of names are replaced, and never edited, so copies of a state can share them.
"""

import operator
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.categories import Category, Vocabularies, code_of, new_codes
from online_lvq._inputs.dicts import NO_GIL
from online_lvq._inputs.readings import check_names
from online_lvq._inputs.schema import Reader
from online_lvq._kernels.model import FIRST_CATEGORY, MATRIX
from online_lvq._model import entries
from online_lvq._model.guard import Savepoint
from online_lvq._model.settings import Settings
from online_lvq._model.sizes import Sizes, axis_lengths, check_limits, prototypes_that_fit, room_for

INSERTIONS = 2  # the most prototypes that one sample and its rehearsal can add
_FIRST_ROOM, _GROWTH = 32, 4
_IDENTITY = ("header", "address", "cells", "savepoints")


class State(entries.Machine):
    room = Sizes()
    savepoints: tuple[Savepoint, ...] = ()
    given_baseline: Any = None  # by feature name, since the model may not have those features yet

    def __init__(self, settings: Settings) -> None:
        """Without tables. `starting.blank` and `snapshots.restored` go on from here."""
        super().__init__()
        self.names: list[Hashable] = []
        self.class_labels: list[Hashable] = []
        self.class_indices: dict[Hashable, int] = {}
        self.categories: list[Category] = []  # in the order of their codes
        self.vocabularies: Vocabularies = {}
        self.use_columns({})
        self.configure(settings)
        # CPython 3.11 finds attributes faster in a dict that does not share its keys with the class.
        self.__dict__ = dict(vars(self))

    @property
    def sizes(self) -> Sizes:
        counts = self.n_features, self.n_classes, self.n_prototypes, len(self.categories)
        return Sizes(*counts, self.n_kept, self.n_recorded, self.n_views)

    def progress(self) -> int:
        return self.clock

    @property
    def nominal(self) -> NDArray[np.bool_]:
        return self.is_nominal != 0

    def configure(self, settings: Settings) -> None:
        self.settings, self.kernel_settings = settings.values, settings
        self.label_weights = None if settings.kernel_fields["balanced"] else self.settings["class_weight"]
        for name, value in settings.kernel_fields.items():
            setattr(self, name, value)
        if self.metric >= MATRIX:
            entries.MATRICES.load()
        self.limit_ceiling()

    def limit_ceiling(self) -> None:
        """A budget must not grow past the model's limits."""
        if self.ceiling:
            room = prototypes_that_fit(self.settings, self.sizes)
            self.ceiling = min(self.kernel_settings.largest_budget, room)

    def copy(self, *, tables: bool = True) -> Self:
        """Without `tables`, the two share them."""
        twin = object.__new__(type(self))
        twin.copy_fields(self, tables=tables)
        twin.__dict__ = vars(self) | vars(twin) | {"savepoints": ()}
        twin.locked = NO_GIL
        return twin

    def become(self, other: "State") -> None:
        """Take over another state's contents in one step, and keep the address that kernels are given."""
        other.link_names()
        other.sketch_is_current[:] = other.searched = False
        other.locked, other.callback = self.locked, self.callback
        contents = vars(other) | {name: getattr(self, name) for name in _IDENTITY}
        self.header[:], self.__dict__ = other.header, contents

    def link_names(self) -> None:
        """Point the kernels at this state's own names, labels and vocabularies."""
        self.column_by_name, names, addresses = id(self.columns), self.names, self.vocabulary_address
        self.use_labels(self.class_indices)
        self.name_address[: len(names)] = [id(names[j]) for j in self.name_column[: len(names)].tolist()]
        if self.vocabularies or np.count_nonzero(addresses):
            own = np.zeros_like(addresses)
            own[[self.columns[name] for name in self.vocabularies]] = [*map(id, self.vocabularies.values())]
            addresses[:], self.is_nominal[:] = own, own != 0

    def mark_taught_classes(self) -> None:
        self.is_taught[:] = taught = self.classes["prototypes"] > 0
        self.n_taught_classes = int(np.count_nonzero(taught))

    def use_baseline(self, baseline: Any) -> None:
        names, table = baseline
        if names != self.names:
            places = {name: j for j, name in enumerate(names)}
            table = np.c_[table, np.zeros(len(table))][:, [places.get(name, -1) for name in self.names]]
        self.baseline[:, : len(self.names)], self.given_baseline = table, baseline

    def make_room(self) -> None:
        """For the next sample. A young model's tables are small, and grow as it fills them."""
        most = max(self.most_prototypes(), self.ceiling)
        prototypes, kept = self.room.prototypes, self.room.kept
        if self.n_prototypes + INSERTIONS > prototypes < most or self.n_kept == kept < self.reservoir_size:
            prototypes = min(self._next_room(), most)
            kept = min(max(_GROWTH * self.n_kept, _FIRST_ROOM), self.reservoir_size)
        self.reserve(Sizes(prototypes=prototypes, kept=kept, recorded=self.review_at))
        self.prototype_room = most if self.room.prototypes >= most else self.room.prototypes - INSERTIONS

    def _next_room(self) -> int:
        if self.n_prototypes > self.budget > 0:
            return self.n_prototypes * 3 // 2
        room = max(_GROWTH * self.n_prototypes, _FIRST_ROOM)
        # Most models never grow past their budget.
        return self.budget + INSERTIONS if 0 < self.budget < 1.25 * room else room

    def most_prototypes(self, new_classes: int = 0) -> int:
        """How many prototypes the kernels may come to hold, unless the budget grows."""
        if self.budget:
            return max(self.budget, self.n_prototypes, self.per_class * (self.n_classes + new_classes))
        counts = self.classes["prototypes"][: self.n_classes].tolist()
        fewest = self.per_class
        return sum(max(count, fewest) for count in counts) + fewest * new_classes

    def reserve(self, needed: Sizes) -> None:
        if any(map(operator.gt, needed, self.room)) or not hasattr(self, "block"):
            room = room_for(needed, self.room)
            if room.views:
                entries.SHARING.load()
            self.allocate(axis_lengths(self.settings, room))
            self.room = room

    def check_growth(self, names: Iterable[Hashable], n_labels: int = 0, n_prototypes: int = 0) -> None:
        """Raise if these features, and this many more classes and prototypes, would pass a limit."""
        new_names = [name for name in names if name not in self.columns]
        if new_names or n_labels or n_prototypes:
            check_names(new_names)
            most = self.most_prototypes(n_labels) + n_prototypes
            n_features = self.n_features + len(new_names)
            sizes = Sizes(n_features, self.n_classes + n_labels, most, views=self.n_views)
            check_limits(self.settings, sizes)

    def reader(self) -> Reader:
        named = set(self.settings["nominal_attributes"] or ())
        return Reader(
            self.columns, self.vocabularies, named, self._has_had_values, self.check_growth, self.absent_value
        )

    def is_plain(self, x: Any) -> bool:
        """Whether it is a dict of floats for known numeric features, and so needs no other check."""
        return bool(self.names) and entries.is_plain.call(self.address, x)

    def checked(self, x: Any) -> dict[Hashable, Any]:
        """A plain copy of the reading. It raises if learning the reading would."""
        if self.is_plain(x):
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

    def _has_had_values(self, column: int) -> bool:
        return bool(self.ranges[column]["count"] or self.features[column]["declared"])
