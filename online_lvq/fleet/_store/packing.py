"""Features as the file holds them: floats with a list of names that many rows share, or else text."""

import hashlib
import struct
from array import array
from collections.abc import Hashable, Iterable, Sequence
from operator import countOf
from typing import Any

import numpy as np

from online_lvq._inputs.frames import Rows
from online_lvq.fleet._store.database import Database
from online_lvq.fleet._store.text import from_text, to_text

Features = dict[Hashable, Any]
Contents = Features | list[Features] | Rows  # one sample, or several. Rows hold only numbers.
Names = int | str | None  # a stored list's id, or the list as text, or None if the values are text
MOST_LISTS = 1000  # past these, as in a sparse stream, each row carries its own names


class Packer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._ids: dict[tuple[Hashable, ...], int] = {}
        self._lists: dict[int, list[Hashable]] = {}
        database.on_rollback.append(self._ids.clear)

    def pack(self, x: Contents) -> tuple[Names, bytes | str]:
        if isinstance(x, dict) and countOf(map(type, x.values()), float) == len(x) > 0:
            return self.pack_names(x), struct.pack(f"{len(x)}d", *x.values())
        if isinstance(x, Rows):
            return self.pack_names(x.names), x.take(slice(None)).tobytes()
        return None, to_text(x, "a feature name")

    def pack_window(self, names: Sequence[Hashable], values: bytes | Features) -> tuple[Names, bytes | str]:
        if isinstance(values, bytes) and values:
            return self.pack_names(names[: len(values) // 8]), values
        return self.pack(values if isinstance(values, dict) else {})

    def unpack(self, names: Names, data: Any) -> Any:
        if names is None:
            return from_text(data)
        listed = self.names(names)
        if len(data) == 8 * len(listed):
            return dict(zip(listed, array("d", data), strict=True))
        return Rows.of(listed, np.frombuffer(data).reshape(-1, len(listed)))

    def pack_names(self, names: Iterable[Hashable]) -> Names:
        names = tuple(names)
        if (id := self._ids.get(names)) is not None:
            return id
        text = to_text(list(names), "a feature name")
        id = int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])
        if not self._database.row("SELECT 1 FROM name_lists WHERE id = ?", id):
            if len(self._ids) >= MOST_LISTS or self._count() >= MOST_LISTS:
                return text
            self._database.write("INSERT INTO name_lists VALUES (?, ?)", id, text)
        self._database.undo.append((dict.clear, self._ids))
        self._ids[names] = id
        return id

    def names(self, names: Any) -> list[Hashable]:
        if isinstance(names, str):
            return from_text(names)
        if names not in self._lists:
            text = self._database.value("SELECT names FROM name_lists WHERE id = ?", names)
            self._lists[names] = from_text(text)
        return self._lists[names]

    def _count(self) -> int:
        return self._database.value("SELECT count(*) FROM name_lists")
