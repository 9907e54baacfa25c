"""A detector's tables as Python sees them: their features, their compiled calls and their stored form."""

import copy
import itertools
import math
from collections.abc import Collection, Hashable, Iterable
from typing import Any, Self

import numpy as np

from online_lvq._inputs.categories import Category, Vocabularies
from online_lvq._inputs.dicts import NO_GIL, DictReader, read_dict
from online_lvq._inputs.readings import check_names, in_canonical_order
from online_lvq._inputs.roles import names_a_direction
from online_lvq._kernels.detection import Detection, advance, score
from online_lvq._kernels.model import FIRST_CATEGORY
from online_lvq._kernels.records import CELLS_PER_SCALE, JOINT, N_CELLS
from online_lvq._kernels.remoteness import BUDGET
from online_lvq._kernels.views import N_MEANS, N_SCALES, N_SLOTS, N_VIEWS, track_of
from online_lvq._native.access import opener
from online_lvq._native.cache import FLOAT, INT, OBJECT, entry
from online_lvq._storage.part import Part, require

MOST_FEATURES = 4096
SCORE, OBSERVE, LEARN = range(3)
UNREAD = -1.0  # in place of a score: nothing was done, because Python must look first


class _Fields(Detection, DictReader):
    pass


_profile_at = opener(_Fields)


@entry(INT, OBJECT, FLOAT, INT, INT)
def detect(address: int, x: Any, time: float, action: int, access: int) -> float:
    m = _profile_at(address)
    if not read_dict(m, x, action != SCORE, access):
        return UNREAD
    result = score(m, time)
    if action != SCORE:
        advance(m, action == LEARN)
    return result


def parts_of(cell: Any) -> tuple[Any, Any, Any]:
    """Its scale, its view and its side. It takes an array too."""
    return cell // CELLS_PER_SCALE, cell // 2 % N_VIEWS, cell % 2


class Profile(_Fields):
    """What is normal. It is never enlarged in place: a larger copy takes over."""

    def __init__(self) -> None:
        super().__init__()
        self.absent_value = math.nan
        self.names: list[Hashable] = []
        self.categories: list[Category] = []  # in the order of their codes
        self.vocabularies: Vocabularies = {}
        self.use_columns({})
        self._resize()

    def check_growth(self, names: Iterable[Hashable]) -> list[Hashable]:
        """Those that are new, in order of arrival."""
        check_names(new := [name for name in names if name not in self.columns])
        if (count := len(self.names) + len(new)) > MOST_FEATURES:
            raise ValueError(
                f"this would make {count:,} features, but a detector's limit is {MOST_FEATURES:,}"
            )
        return new

    def grown(
        self,
        names: Iterable[Hashable],
        codes: dict[Category, int],
        named: Collection[Any],
        *,
        sort: bool = True,
    ) -> Self:
        """Itself, or a copy that also has these features and categories. The `named` features are nominal."""
        if not (new := self.check_growth(names)) and not codes:
            return self
        twin, added = copy.copy(self), slice(len(self.names), None)
        twin.copy_fields(self)
        twin.names = self.names + (in_canonical_order(new) if sort else new)
        twin.use_columns({name: j for j, name in enumerate(twin.names)})
        twin.categories, twin.locked, twin.n_features = [*self.categories, *codes], NO_GIL, len(twin.names)
        twin._resize()
        twin.measured = False
        twin.positions[added] = np.nan
        twin.expect_last(new)
        twin.vocabularies = {name: known.copy() for name, known in self.vocabularies.items()}
        twin.vocabularies |= {name: {} for name in new if name in named}
        for (name, value), code in codes.items():
            twin.vocabularies.setdefault(name, {})[value] = code
        columns = [twin.columns[name] for name in twin.vocabularies]
        twin.n_nominal = len(twin.vocabularies)
        twin.vocabulary_address[columns] = [*map(id, twin.vocabularies.values())]
        twin.is_nominal[columns] = True
        twin.is_direction[:] = [names_a_direction(str(name)) for name in twin.names]
        twin.is_direction[columns] = False
        return twin

    def forget(self, columns: list[int]) -> None:
        """All that these features have taught it, and so also the usual distance from the prototypes."""
        rows = {"feature": columns, "track": [JOINT, *map(track_of, columns)]}
        for name, table in self.stored_tables.items():
            if table.axes[0] in rows:
                getattr(self, name)[rows[table.axes[0]]] = 0
        for j in columns:
            codes = list(self.vocabularies.get(self.names[j], {}).values())
            self.category_counts[codes] = self.category_visits[codes] = 0
        self.positions[columns], self.measured = np.nan, False

    def to_part(self, kind: str, settings: dict[str, Any]) -> Part:
        values = {"features": self.names.copy(), "categories": self.categories.copy()}
        arrays = {name: getattr(self, name).copy() for name in self.stored_tables if getattr(self, name).size}
        return Part(
            kind, settings, values | {name: getattr(self, name) for name in self.stored_numbers}, arrays
        )

    def with_features_of(self, part: Part, named: Collection[Any]) -> Self:
        """For a blank one, as is `resumed`."""
        codes = dict(zip(part.values["categories"], itertools.count(FIRST_CATEGORY)))
        return self.grown(part.values["features"], codes, named, sort=False)

    def resumed(self, part: Part, named: Collection[Any]) -> Self:
        profile = self.with_features_of(part, named)
        require(len(profile.columns) == len(profile.names), "a name repeats")
        for name, number in self.stored_numbers.items():
            value = part.values[name]
            require(type(value) is number.kind and 0 <= value < 1 << 62, f"the count {name} is wrong")
            setattr(profile, name, value)
        for name in self.stored_tables:
            if (table := getattr(profile, name)).size:
                stored = part.arrays[name]
                require(
                    (stored.shape, stored.dtype) == (table.shape, table.dtype), f"the table {name} is wrong"
                )
                table[...] = stored
        return profile

    def _resize(self) -> None:
        fixed = {"prototype": BUDGET, "view": N_VIEWS, "scale": N_SCALES, "side": 2, "slot": N_SLOTS}
        fixed |= {"mean": N_MEANS, "cell": N_CELLS}
        n, n_codes = len(self.names), FIRST_CATEGORY + len(self.categories)
        self.allocate(fixed | {"feature": n, "track": n + 1, "category": n_codes})
