"""Reading values as numbers or as categories, according to what each feature has been."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import numpy as np

from online_lvq._inputs import categories
from online_lvq._inputs.categories import Vocabularies
from online_lvq._inputs.readings import as_reading, as_text, is_missing, is_number, items_of
from online_lvq._kernels.model import MOST_CATEGORIES


class Reader:
    """For one call. It also remembers the kinds of the features that are new to the model."""

    def __init__(
        self,
        columns: Mapping[Hashable, int],
        vocabularies: Vocabularies,
        named: Collection[Hashable],
        has_had_values: Callable[[int], bool],
        check_growth: Callable[[list[Hashable]], Any],
        absent: float,
    ) -> None:
        self.columns, self.check_growth, self.absent = columns, check_growth, absent
        self._vocabularies, self._named, self._has_had_values = vocabularies, named, has_had_values
        self._new_numeric: set[Hashable] = set()
        self._new_text: dict[Hashable, set[str]] = {}

    def is_nominal(self, name: Hashable) -> bool:
        return name in self._vocabularies or name in self._named or name in self._new_text

    def is_named(self, name: Hashable) -> bool:
        """In `nominal_attributes`."""
        return name in self._named

    def has_category(self, name: Hashable, text: str) -> bool:
        return text in self._vocabularies.get(name, ())

    def has_had_numbers(self, name: Hashable) -> bool:
        is_known = name in self.columns and name not in self._vocabularies
        return name in self._new_numeric or (is_known and self._has_had_values(self.columns[name]))

    def readings(self, x: Any, *, only_known: bool = False) -> dict[Hashable, Any]:
        """A plain dict, with NaN for what is missing. Without `only_known`, of every feature."""
        return {n: self.value(n, v) for n, v in items_of(x) if not only_known or n in self.columns}

    def value(self, name: Hashable, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(name, as_text(value))
        number = as_reading(name, value)
        if name in self._named:
            return _number_as_category(value, number)
        if math.isfinite(number):
            self._note_number(name, value)
        return number if math.isfinite(number) or not self.is_nominal(name) else math.nan

    def _note_number(self, name: Hashable, example: Any) -> None:
        if name in self._vocabularies or name in self._new_text:
            categories.refuse_number(name, example)
        self._new_numeric.add(name)

    def _text(self, name: Hashable, text: str) -> str:
        known = self._vocabularies.get(name, {})
        if name in self._named or text in known:
            return text
        new = self._new_text.get(name, set())
        # Past the cap nothing is refused, or one id that happens to be all digits would stop a service.
        if text not in new and len(known) + len(new) < MOST_CATEGORIES:
            categories.check_text(name, text, numeric=self.has_had_numbers(name))
            self._new_text.setdefault(name, new).add(text)
        return text


def numeric_reader(columns: Mapping[Hashable, int], check_growth: Callable[[list[Hashable]], Any]) -> Reader:
    """For channels that have only had numbers."""
    return Reader(columns, {}, (), lambda _: True, check_growth, math.nan)


def _number_as_category(value: Any, number: float) -> Any:
    """3, 3.0 and np.int8(3) are one category, because a column with gaps turns into floats."""
    if is_missing(value) or not is_number(value) or not math.isfinite(number):
        return math.nan
    if isinstance(value, int | np.integer):
        return int(value)
    return int(number) if number.is_integer() else number
