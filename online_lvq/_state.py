"""A model's tables and the names of their rows: starting them, growing them and copying them."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._kernels.entries import ADOPT_PROTOTYPES, entries
from online_lvq._kernels.fields import Role
from online_lvq._kernels.model import FEATURE_BLOCK, LARGEST, UNRANKED, Model
from online_lvq._kernels.novelty import MEMORY
from online_lvq._kernels.scaling import WARM_UP
from online_lvq._kernels.search import GROUP, MOST_PROTOTYPES
from online_lvq._kernels.vote import CLOSENESS, FIRST_CLOSENESS_WEIGHT, N_FIGURES, NEIGHBOURS, USUAL
from online_lvq._schema import NUMBER_TYPES, in_canonical_order
from online_lvq._settings import Settings, configure

MOST_CELLS = 1 << 27  # of the prototypes and the matrices together: 1 GiB
LEARNED_NUMBERS = [name for name, field in Model.numbers_by_name.items() if field.role is Role.LEARNED]
LEARNED_TABLES = {name: field for name, field in Model.tables_by_name.items() if field.role is Role.LEARNED}
_VECTOR = 16  # float32s in a cache line


class Snapshot(NamedTuple):
    """All that a model has learned, without padding or working space."""

    names: list[Hashable]
    labels: list[Hashable]
    numbers: dict[str, int]
    tables: dict[str, NDArray[Any]]


def axis_lengths(settings: Settings, n_features: int, n_classes: int, n_prototypes: int) -> dict[str, int]:
    n_matrices = {"matrix": 1, "local-matrix": n_classes}.get(settings["relevance"])
    return {
        "feature": n_features,
        "class": n_classes,
        "prototype": n_prototypes,
        "matrix": n_matrices or 0,
        "rank": 0 if n_matrices is None else settings["rank"] or n_features,
        "weighting": 2,
        "yardstick": 2,
        "pace": 2,
        "figure": N_FIGURES,
        "memory": MEMORY,
        "group": -(-n_prototypes // GROUP**2) * GROUP,  # itself a whole number of groups
        "neighbour": NEIGHBOURS,
        "exchange": 3,
    }


def _corner(shape: Iterable[int]) -> tuple[slice, ...]:
    return tuple(slice(length) for length in shape)


class State(Model):
    def __init__(self, settings: Settings, snapshot: Snapshot | None = None) -> None:
        super().__init__()
        self.settings = settings
        self.names: list[Hashable] = []
        self.columns: dict[Hashable, int] = {}
        self.class_labels: list[Hashable] = []
        self.class_indices: dict[Hashable, int] = {}
        self._room = {"feature": 0, "class": 0, "prototype": 0}
        self.column_by_name, self.number_types = id(self.columns), id(NUMBER_TYPES)
        self.dict_type, self.float_type, self.int_type, self.str_type = map(id, (dict, float, int, str))
        self.none = id(None)
        configure(self, settings)
        if snapshot is None:
            self._reserve(0, 0, self.budget)
            self.vote_weights[USUAL, CLOSENESS] = FIRST_CLOSENESS_WEIGHT
            self.extend((), settings["classes"] or ())
            self.place(settings["initial_prototypes"] or [])
        else:
            self.restore(snapshot)

    def extend(
        self, names: Iterable[Hashable], labels: Iterable[Hashable], extra_prototypes: int = 0
    ) -> None:
        """Add whichever features and classes are new: all of them, or none if a limit is passed."""
        new_names = [name for name in names if name not in self.columns]
        new_labels = [label for label in labels if label not in self.class_indices]
        if not (new_names or new_labels or extra_prototypes):
            return
        first_column, n_classes = self.n_features, self.n_classes + len(new_labels)
        counts = [*self.classes["prototypes"][: self.n_classes].tolist(), *[0] * len(new_labels)]
        self._reserve(
            first_column + len(new_names), n_classes, self._most_prototypes(counts) + extra_prototypes
        )
        self._register(in_canonical_order(new_names), new_labels, arrival=new_names)
        for column in range(first_column, self.n_features):
            self._start_feature(column)

    def check_room(self, names: Iterable[Hashable]) -> None:
        """Raise if learning these features would pass a limit."""
        if n_new := sum(name not in self.columns for name in names):
            self._check_limits(self.n_features + n_new, self.n_classes, self.n_prototypes)

    def place(self, prototypes: Sequence[tuple[dict[Hashable, float], Hashable]]) -> None:
        """Add prototypes at given positions. They also start the ranges of features not yet seen."""
        if not prototypes:
            return
        names = dict.fromkeys(name for x, _ in prototypes for name in x)
        labels = dict.fromkeys(label for _, label in prototypes)
        self.extend(names, labels, extra_prototypes=0 if self.budget else len(prototypes))
        new = slice(self.n_prototypes, self.n_prototypes + len(prototypes))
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
        self.n_prototypes, self.searched = new.stop, False
        self.sketch_is_current[:] = False
        entries.examine(self.address, ADOPT_PROTOTYPES, 0)

    def snapshot(self) -> Snapshot:
        lengths = axis_lengths(self.settings, self.n_features, self.n_classes, self.n_prototypes)
        tables = {
            name: self.tables[table][_corner(lengths[axis] for axis in table.axes)].copy()
            for name, table in LEARNED_TABLES.items()
        }
        numbers = {name: getattr(self, name) for name in LEARNED_NUMBERS}
        return Snapshot(self.names.copy(), self.class_labels.copy(), numbers, tables)

    def restore(self, snapshot: Snapshot) -> None:
        """In place, because a classifier holds on to this object's address and its lists."""
        for collection in (self.names, self.columns, self.class_labels, self.class_indices):
            collection.clear()
        for table, array in self.tables.items():
            if table.role is not Role.SETTING:
                array[...] = 0
        counts = snapshot.tables["classes"]["prototypes"].tolist()
        self._reserve(len(snapshot.names), len(snapshot.labels), self._most_prototypes(counts))
        self._register(snapshot.names, snapshot.labels, arrival=snapshot.names)
        for name, number in snapshot.numbers.items():
            setattr(self, name, number)
        for name, array in snapshot.tables.items():
            getattr(self, name)[_corner(array.shape)] = array

    def _most_prototypes(self, counts: list[int]) -> int:
        """How many prototypes the kernels may come to hold, given each class's present count."""
        per_class = self.per_class
        if self.budget:
            return max(self.budget, sum(counts), per_class * len(counts))
        return sum(max(count, per_class) for count in counts)

    def _register(self, names: list[Hashable], labels: list[Hashable], arrival: list[Hashable]) -> None:
        new = slice(len(self.names), len(self.names) + len(names))
        self.columns.update(zip(names, range(new.start, new.stop), strict=True))
        self.names += names
        self.name_address[new] = [id(name) for name in arrival]
        self.name_column[new] = [self.columns[name] for name in arrival]
        for label in labels:
            self.class_indices[label] = len(self.class_labels)
            self.class_labels.append(label)
        self.n_features, self.n_classes = len(self.names), len(self.class_labels)
        self.rank = axis_lengths(self.settings, self.n_features, self.n_classes, 0)["rank"]
        self.searched = False

    def _start_feature(self, column: int) -> None:
        declared = (self.settings["ranges"] or {}).get(self.names[column])
        if declared is not None:
            self.features[column]["declared"] = True
            self.ranges[column]["low"], self.ranges[column]["high"] = declared
        if self.absent_value == 0.0 and self.n_prototypes:  # it has been zero all along
            self._start_range(column, np.zeros(1), max(self.clock, 1))

    def _start_range(self, column: int, values: NDArray[Any], count: int) -> None:
        span = self.ranges[column]
        span["count"] = count
        span["lowest"] = span["second_lowest"] = values.min()
        span["highest"] = span["second_highest"] = values.max()
        if not self.features[column]["declared"]:
            span["low"], span["high"] = values.min(), values.max()
        self.features[column]["mean"] = values.mean()

    def _check_limits(self, n_features: int, n_classes: int, n_prototypes: int) -> None:
        settings = self.settings
        if n_features > settings["max_features"]:
            raise ValueError(
                f"this would make {n_features} features, but max_features is {settings['max_features']}. "
                "Is an id or a timestamp being used as a feature name? If not, raise max_features."
            )
        if n_classes > settings["max_classes"]:
            raise ValueError(
                f"this would make {n_classes} classes, but max_classes is {settings['max_classes']}. "
                "Is the label an id or a measurement? If not, raise max_classes."
            )
        lengths = axis_lengths(settings, n_features, n_classes, n_prototypes)
        cells = max(n_features, 1) * (n_prototypes + lengths["matrix"] * lengths["rank"])
        if n_prototypes > MOST_PROTOTYPES or max(cells, lengths["rank"]) > MOST_CELLS:
            raise ValueError(
                f"{n_prototypes} prototypes of {n_features} features pass the limit of {MOST_PROTOTYPES} "
                f"prototypes and {MOST_CELLS} numbers, matrices included. Lower max_prototypes, "
                "prototypes_per_class or rank."
            )

    def _reserve(self, n_features: int, n_classes: int, n_prototypes: int) -> None:
        self._check_limits(n_features, n_classes, n_prototypes)
        room = dict(self._room)
        for axis, needed in (("feature", n_features), ("class", n_classes), ("prototype", n_prototypes)):
            if needed > room[axis]:
                room[axis] = max(needed, room[axis] * 5 // 4)
        room["feature"] += -room["feature"] % FEATURE_BLOCK
        # An odd number of cache lines in a row, or a prototype's features would share one cache set.
        room["prototype"] += (_VECTOR - room["prototype"]) % (2 * _VECTOR)
        if room == self._room:
            return
        lengths = axis_lengths(self.settings, room["feature"], room["class"], room["prototype"])
        grown = {}  # filled first, so that running out of memory changes nothing
        for name, table in self.tables_by_name.items():
            shape, old = tuple(lengths[axis] for axis in table.axes), self.tables.get(table)
            if old is None or old.shape != shape:
                grown[name] = table.zeros(shape)
                if old is not None:
                    grown[name][_corner(old.shape)] = old
        for name, array in grown.items():
            setattr(self, name, array)
        self._room = room
