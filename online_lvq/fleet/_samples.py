"""Each key's readings and windows with their answers, in the table `history` (docs/formats.md)."""

import hashlib
from array import array
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from online_lvq._inputs.frames import Rows
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import from_text, to_text

ROW_BYTES = 120  # beside its values, with its indices
SAMPLE = "history.id, label, prediction, history.name_list, x, score"
_INSERT = "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
WITHIN = "history.key = ?1 AND start BETWEEN ?2 AND ?3 AND ifnull(end, start) <= ?3"
_MOST_LISTS = 1000  # past these, as in a sparse stream, each sample carries its own names


class Sample(NamedTuple):
    id: int  # it counts the bytes before it, which makes a bound cheap to keep
    label: int | None
    prediction: str
    name_list: int | None
    x: bytes | str  # floats for the names of that list, or else the text of a dict
    score: float | None


class Samples:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.next_id: int = ROW_BYTES + (store.row("SELECT max(id) FROM history")[0] or 0)
        self.names = {id: from_text(text) for id, text in store.rows("SELECT * FROM name_lists")}
        self._lists = {tuple(names): id for id, names in self.names.items()}

    def add(
        self,
        key: str,
        place: tuple[Any, ...],
        names: Sequence[Any],
        x: Any,
        answer: Any,
        label: int | None = None,
        score: float | None = None,
    ) -> Sample:
        """With its start, end and id, and its prediction and probability.

        `x` is a dict, or the bytes of a float for each of the names.
        """
        name_list = None
        if type(x) is bytes:
            name_list = self.name_list(names[: len(x) // 8])
        elif set(map(type, x.values())) == {float} and (
            len(self.names) < _MOST_LISTS or tuple(x) in self._lists
        ):
            name_list, x = self.name_list(x), array("d", x.values()).tobytes()
        else:
            x = to_text(x, "a feature name")
        sample = Sample(self.next_id, label, to_text(answer[0], "a label"), name_list, x, score)
        self.next_id += ROW_BYTES + len(x)
        row = sample.id, key, *place, name_list, x, sample.prediction, answer[1], label, score
        if place[1] is None and place[0] is not None:  # a plain reading
            self._store.append(_INSERT, row)
        else:
            self._store.write(_INSERT, *row)
        return sample

    def reading(self, key: str, id: str) -> Sample | None:
        query = f"SELECT {SAMPLE} FROM history WHERE key = ? AND reading = ? ORDER BY id DESC LIMIT 1"
        return Sample(*row) if (row := self._store.row(query, key, id)) else None

    def windows(self, key: str, first: float, last: float, *, waiting: bool = False) -> list[Sample]:
        """The windows, or the plain readings, that lie wholly from `first` to `last`."""
        query = (
            f"SELECT {SAMPLE} FROM history WHERE {WITHIN} {'AND +label IS NULL' * waiting} ORDER BY start, id"
        )
        return [*map(Sample._make, self._store.rows(query, key, first, last))]

    def has_any(self, key: str, first: float, last: float, *, labelled: bool = False) -> bool:
        query = f"SELECT 1 FROM history WHERE {WITHIN} {'AND +label NOT NULL' * labelled} LIMIT 1"
        return self._store.row(query, key, first, last) is not None

    def as_dict(self, sample: Sample) -> dict[Hashable, Any]:
        if isinstance(sample.x, str):
            return from_text(sample.x)
        return dict(zip(self.names[sample.name_list], array("d", sample.x), strict=True))

    def contents(self, samples: list[Sample], model: PrototypeEngine) -> Rows | dict[Hashable, Any]:
        """In the form that the model's `teach` takes."""
        if len(samples) == 1:
            return self.as_dict(samples[0])
        (name_list, *others) = {sample.name_list for sample in samples}
        if others or name_list is None or model.nominal_names():
            return model.rows([*map(self.as_dict, samples)])
        values = np.frombuffer(b"".join(sample.x for sample in samples))  # type: ignore[misc]
        return Rows.of(self.names[name_list], values.reshape(len(samples), -1))

    def forget_times_after(self, key: str, moment: float, until: float = np.inf) -> None:
        """The key's clock has gone back, so these times would mislead."""
        later = "key = ?1 AND ifnull(end, start) > ?2 AND start <= ?3"
        for statement in (
            f"DELETE FROM history WHERE {later} AND +label IS NULL",
            f"UPDATE history SET start = NULL, end = NULL WHERE {later}",
            f"DELETE FROM dismissed WHERE {later}",
            "DELETE FROM horizons WHERE key = ?1 AND time > ?2 AND time <= ?3",
        ):
            self._store.write(statement, key, moment, until)

    def keep_latest(self, key: str, most: int) -> None:
        older = "SELECT id FROM history WHERE key = ? ORDER BY start DESC LIMIT -1 OFFSET ?"
        self._store.write(f"DELETE FROM history WHERE id IN ({older})", key, most)

    def name_list(self, names: Any) -> int:
        if (id := self._lists.get(names := tuple(names))) is None:
            text = to_text(list(names), "a feature name")
            id = int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])
            self.names[id] = list(names)
            self._store.write("INSERT OR IGNORE INTO name_lists VALUES (?, ?)", id, text)
            self._store.later(self._lists.__setitem__, names, id)
        return id
