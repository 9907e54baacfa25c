"""A fair sample of a fleet's history, as short runs of windows, so that questions take a bounded time."""

import itertools
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq.fleet._samples import SAMPLE, Sample, Samples
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import from_text

N_PROBES, N_LABELS, PROBE_LENGTH = 400, 200, 8
FURTHEST = 64  # windows to either side of a probe, to which its question may reach
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fall evenly, and in step with no round of the keys
_COLUMNS = f"start, ifnull(end, start), {SAMPLE} FROM history"


class Placed(NamedTuple):
    start: Any
    end: Any
    sample: Sample


class Probe(NamedTuple):
    key: str
    windows: list[Placed]
    y: Any = None  # if they have a label


class Probes:
    def __init__(self, store: Store, samples: Samples) -> None:
        self._store, self._samples = store, samples

    def unlabelled(self, most_keys: int) -> list[Probe]:
        low, high = self._store.row(
            "SELECT (SELECT min(id) FROM history WHERE label IS NULL), (SELECT max(id) FROM history)"
        )
        where = "id >= ? AND label IS NULL AND start NOT NULL"
        query = f"SELECT key, start FROM history WHERE {where} ORDER BY id LIMIT 1"
        ids = [low + int((high - low) * (i * _GOLDEN % 1)) for i in range(N_PROBES if low else 0)]
        places = dict.fromkeys(filter(None, (self._store.row(query, id) for id in ids)))
        keys = set(list(dict.fromkeys(key for key, _ in places))[:most_keys])
        runs = (
            Probe(key, self.free_run(key, start, 0, PROBE_LENGTH)) for key, start in places if key in keys
        )
        return [probe for probe in runs if probe.windows]

    def labelled(self, most_keys: int) -> list[Probe]:
        """The latest labels, each by its first and last windows and some between."""
        latest = self._store.rows(
            "SELECT id, key, y FROM labels WHERE key NOT NULL ORDER BY id DESC LIMIT ?", N_LABELS
        )
        keys, found = set(list(dict.fromkeys(key for _, key, _ in latest))[:most_keys]), []
        for id, key, y in (row for row in latest if row[1] in keys):
            ids = [
                each for (each,) in self._store.rows("SELECT id FROM history WHERE label = ? ORDER BY id", id)
            ]
            chosen = {
                ids[i * (len(ids) - 1) // (PROBE_LENGTH - 1)] for i in range(PROBE_LENGTH if ids else 0)
            }
            where = f"id IN ({', '.join('?' * len(chosen))}) AND start NOT NULL ORDER BY start"
            if windows := self._placed(where, *chosen):
                found.append(Probe(key, windows, from_text(y)))
        return found

    def free_run(self, key: str, start: Any, before: int, after: int) -> list[Placed]:
        """The windows around this start, as far as they overlap no label and nothing dismissed."""
        earlier = self._placed(
            "key = ? AND start < ? ORDER BY start DESC LIMIT ?", key, start, before + PROBE_LENGTH
        )
        later = self._placed(
            "key = ? AND start >= ? ORDER BY start LIMIT ?", key, start, after + PROBE_LENGTH
        )
        taken = [(w.start, w.end) for w in earlier + later if w.sample.label is not None]
        taken += self.dismissed(key, (earlier or later)[-bool(earlier)].start, later[-1].end)

        def is_free(window: Placed) -> bool:
            return not any(first <= window.end and window.start <= last for first, last in taken)

        run = list(itertools.takewhile(is_free, later[:after]))
        return [*itertools.takewhile(is_free, earlier[: before * bool(run)])][::-1] + run

    def dismissed(self, key: str, first: Any, last: Any) -> list[tuple[Any, Any]]:
        return self._store.rows(
            "SELECT start, end FROM dismissed WHERE key = ? AND start <= ? AND end >= ?", key, last, first
        )

    def typical(self, probe: Probe) -> dict[Any, Any]:
        """Its middle window."""
        return self._samples.as_dict(probe.windows[len(probe.windows) // 2].sample)

    def matrix(self, windows: list[Placed], columns: list[Any]) -> NDArray[np.float64]:
        """A column is a numeric feature's name, or for a category a pair of that and its value."""
        rows = np.full((len(windows), len(columns)), np.nan)
        for row, (_, _, sample) in zip(rows, windows, strict=True):
            if type(sample.x) is bytes and self._samples.names[sample.name_list] == columns:
                row[:] = np.frombuffer(sample.x)
            else:
                x = self._samples.as_dict(sample)
                row[:] = [_cell(x, column) for column in columns]
        return np.where(np.isfinite(rows), rows.clip(-1e100, 1e100), np.nan)

    def columns(self, probes: list[Probe], most: int) -> list[Any]:
        """The commonest."""
        lists = {probe.windows[0].sample.name_list or probe.windows[0].sample.x: probe for probe in probes}
        readings = (self._samples.as_dict(probe.windows[0].sample) for probe in lists.values())
        counts = Counter(
            name if type(value) is float else _Category(name, value)
            for x in readings
            for name, value in x.items()
        )
        return [column for column, _ in counts.most_common(most)]

    def _placed(self, where: str, *arguments: Any) -> list[Placed]:
        rows = self._store.rows(f"SELECT {_COLUMNS} WHERE {where}", *arguments)
        return [Placed(row[0], row[1], Sample._make(row[2:])) for row in rows]


class _Category(NamedTuple):
    name: Any
    value: Any


def _cell(x: dict[Any, Any], column: Any) -> float:
    if isinstance(column, _Category):
        return float(x.get(column.name) == column.value)
    return value if type(value := x.get(column)) is float else math.nan
