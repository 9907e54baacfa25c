"""From a user's label to its class, and back, inside a compiled call."""

from collections.abc import Hashable

import numpy as np

from online_lvq._inputs.dicts import DictReader, is_plain_number
from online_lvq._inputs.readings import NUMBER_TYPES
from online_lvq._kernels.model import NOBODY, SETTING, Configuration
from online_lvq._native import cpython
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined


class LabelReader(DictReader, Configuration):
    has_odd_labels = Number(int, SETTING)  # hashing one, or comparing with it, may run Python code

    # Addresses of Python objects, which the owner keeps alive.
    class_by_label = Number(int, SETTING)
    numpy_str_type = Number(int, SETTING)
    label_address = Table(np.int64, SETTING, "class")

    def use_labels(self, indices: dict[Hashable, int]) -> None:
        self.has_odd_labels = not set(map(type, indices)) <= {str, np.str_, *NUMBER_TYPES}
        self.class_by_label, self.numpy_str_type = id(indices), id(np.str_)
        self.label_address[: len(indices)] = [*map(id, indices)]


@inlined
def find_class(m: LabelReader, y: int) -> int:
    """NOBODY if Python must look. An odd label, such as an enum's member, is known by its address."""
    kind = cpython.type_of(y)
    is_plain = kind == m.str_type or kind == m.int_type or kind == m.numpy_str_type or is_plain_number(m, y)
    if is_plain and m.n_classes and not m.has_odd_labels:
        return cpython.lookup(m.class_by_label, y)
    for label in range(m.n_classes):
        if m.label_address[label] == y:
            return label
    return NOBODY
