"""Reading a user's dict inside a compiled call."""

import sys
from typing import Any

import numpy as np

from online_lvq._inputs.readings import NUMBER_TYPES
from online_lvq._kernels.model import SCRATCH, SETTING, Sample
from online_lvq._native import cpython
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined

NO_GIL = not getattr(sys, "_is_gil_enabled", lambda: True)()  # then nothing is atomic without the lock
# How a sample comes: as a user's dict, without or with the lock; with codes for categories; in `incoming`.
UNLOCKED, LOCKED, CODED, FILLED = range(4)


class DictReader(Sample):
    locked = Number(int, SCRATCH)  # some thread has sole use of the model
    absent_value = Number(float, SETTING)
    has_odd_names = Number(int, SETTING)  # comparing with one may run Python code

    # Addresses of Python objects, which the owner keeps alive.
    column_by_name = Number(int, SETTING)
    number_types = Number(int, SETTING)
    dict_type = Number(int, SETTING)
    float_type = Number(int, SETTING)
    int_type = Number(int, SETTING)
    str_type = Number(int, SETTING)
    type_type = Number(int, SETTING)
    none = Number(int, SETTING)
    name_address = Table(np.int64, SETTING, "feature")  # in the order in which they arrived
    vocabulary_address = Table(np.int64, SETTING, "feature")  # 0 for a numeric feature
    name_column = Table(np.int64, SETTING, "feature")

    def __init__(self) -> None:
        super().__init__()
        self.dict_type, self.float_type, self.int_type, self.str_type = map(id, (dict, float, int, str))
        self.type_type, self.number_types, self.none = map(id, (type, NUMBER_TYPES, None))
        self.locked = NO_GIL

    def use_columns(self, columns: dict[Any, int]) -> None:
        self.has_odd_names = not set(map(type, columns)) <= {str, int}
        self.columns, self.column_by_name = columns, id(columns)

    def expect_last(self, arrival: list[Any]) -> None:
        """Dicts will probably end with these names, which have just got the last columns."""
        new = slice(self.n_features - len(arrival), self.n_features)
        self.name_address[new], self.name_column[new] = [*map(id, arrival)], [*map(self.columns.get, arrival)]


@inlined
def _look_up_category(m: DictReader, column: int, value: int) -> int:
    kind = cpython.type_of(value)
    plain = kind == m.str_type or kind == m.int_type or kind == m.float_type
    return cpython.lookup(m.vocabulary_address[column], value) if plain else -1


@inlined
def _is_plain_name(m: DictReader, key: int) -> bool:
    return not m.has_odd_names and (cpython.type_of(key) == m.str_type or cpython.type_of(key) == m.int_type)


@inlined
def is_plain_number(m: DictReader, value: int) -> bool:
    kind = cpython.type_of(value)  # a metaclass could hash it in Python
    return cpython.type_of(kind) == m.type_type and cpython.lookup(m.number_types, kind) >= 0


@inlined
def _read_usual_items(m: DictReader, x: int) -> int:
    """Straight from the dict's memory, as long as they are floats under the usual names. Says how many."""
    items, count = cpython.text_items(x)
    count = 0 if m.n_nominal else min(count, m.n_features)
    incoming, names, columns, float_type = m.incoming, m.name_address, m.name_column, m.float_type
    for i in range(count):
        key, value = cpython.item_at(items, i)
        if key != names[i] or cpython.type_of(value) != float_type:
            return i
        incoming[columns[i]] = cpython.peek_float(value)
    return count


@inlined
def holds_known_floats(m: DictReader, argument: Any) -> bool:
    x, position = cpython.address_of(argument), 0
    if m.n_nominal or cpython.type_of(x) != m.dict_type:
        return False
    for index in range(m.n_features + 1):
        position, key, value = cpython.next_item(x, position)
        if key == 0:
            return True
        if index == m.n_features or cpython.type_of(value) != m.float_type:
            break
        is_usual = key == m.name_address[index] and not m.has_odd_names
        if not (is_usual or (_is_plain_name(m, key) and cpython.lookup(m.column_by_name, key) >= 0)):
            break
    return False


@inlined
def read_dict(m: DictReader, argument: Any, learning: bool, access: int) -> bool:
    """Fill `m.incoming`. Unpacking a dict in Python would cost more than all the maths.

    False if Python must look first: an odd value, a new feature, or a busy model.
    """
    if access == FILLED:
        return True
    x = cpython.address_of(argument)
    if (m.locked and access == UNLOCKED) or cpython.type_of(x) != m.dict_type:
        return False
    incoming, names, n_features, absent = m.incoming, m.name_address, m.n_features, m.absent_value
    position = index = _read_usual_items(m, x)
    if index == n_features == cpython.text_items(x)[1] > 0:
        return True
    for i in range(index, n_features):
        incoming[m.name_column[i]] = absent
    while True:
        position, key, value = cpython.next_item(x, position)
        if key == 0:
            return True
        # Streams mostly repeat the same key objects in the same order, which spares the lookup.
        if index < n_features and key == names[index]:
            column = m.name_column[index]
        elif access != UNLOCKED or _is_plain_name(m, key):
            column = cpython.lookup(m.column_by_name, key)
        else:  # the lookup might run Python code, and so let another thread in
            return False
        index += 1
        if column < 0:
            if learning:
                return False
        elif m.n_nominal and m.is_nominal[column] and access != CODED and value != m.none:
            incoming[column] = code = _look_up_category(m, column, value)
            if code < 0:
                return False
        elif cpython.type_of(value) == m.float_type:
            incoming[column] = cpython.peek_float(value)
        elif value == m.none:
            incoming[column] = np.nan
        elif is_plain_number(m, value):
            incoming[column] = number = cpython.as_float(value)
            if number == -1.0 and cpython.caught_error():
                return False
        else:
            return False
