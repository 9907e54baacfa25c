"""Categories, and the codes under which the kernels see them."""

import reprlib
from collections.abc import Hashable, Iterable
from typing import Any, NoReturn

from online_lvq._kernels.model import FIRST_CATEGORY, MOST_CATEGORIES, OTHER_CATEGORY

Vocabularies = dict[Hashable, dict[Any, int]]  # for each nominal feature, the code of each category
Category = tuple[Hashable, Any]  # a feature's name and a value


def reads_as_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def check_text(name: Hashable, text: str, *, numeric: bool) -> None:
    """For a feature that `nominal_attributes` does not name. `numeric` says whether it has had numbers."""
    if reads_as_number(text):
        raise TypeError(
            f"feature {name!r} is the text {reprlib.repr(text)}, not a number. Parse it, as with "
            f"stream.iter_csv(converters=...), or if it is a category pass nominal_attributes=[{name!r}]."
        )
    if numeric:
        raise TypeError(
            f"feature {name!r} has been a number, but is now the text {reprlib.repr(text)}. Pass None for a "
            f"missing value, or if its values are categories start with nominal_attributes=[{name!r}]."
        )


def refuse_number(name: Hashable, value: Any) -> NoReturn:
    raise TypeError(
        f"feature {name!r} has been text, but is now the number {value!r}. Pass None for a missing value, "
        f"or if its values are categories start with nominal_attributes=[{name!r}]."
    )


def new_codes(
    vocabularies: Vocabularies, n_known: int, categories: Iterable[Category]
) -> dict[Category, int]:
    """Codes for those of the categories that are new and have room."""
    codes: dict[Category, int] = {}
    sizes: dict[Hashable, int] = {}
    for name, value in categories:
        known = vocabularies.get(name, {})
        size = sizes.get(name, len(known))
        if value not in known and (name, value) not in codes and size < MOST_CATEGORIES:
            codes[name, value], sizes[name] = FIRST_CATEGORY + n_known + len(codes), size + 1
    return codes


def code_of(vocabularies: Vocabularies, category: Category, new: dict[Category, int]) -> float:
    name, value = category
    return float(vocabularies.get(name, {}).get(value) or new.get(category, OTHER_CATEGORY))
