"""A fair sample of a fleet's history, as short runs of windows, so that questions take a bounded time."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq.fleet._machine import Machine
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.samples import Sample, Span

N_PROBES, N_LABELS, PROBE_LENGTH = 400, 200, 8
FURTHEST = 64  # windows to either side of a probe, to which its question may reach
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fall evenly, and in step with no round of the keys


class Probe(NamedTuple):
    machine: Machine
    windows: list[Sample]
    y: Any = None  # if they have a label


class Probes:
    """Only of each key's present era, since an earlier one's times now mean other samples."""

    def __init__(self, store: Store, machine_of: Callable[[str], Machine]) -> None:
        self._store, self._samples, self._machine_of = store, store.samples, machine_of

    def unlabelled(self, most_keys: int) -> list[Probe]:
        low, high = self._samples.unlabelled_ids()
        ids = [low + int((high - low) * (i * _GOLDEN % 1)) for i in range(N_PROBES)] if low and high else []
        places = dict.fromkeys(filter(None, map(self._samples.next_unlabelled, ids)))
        keys = set(list(dict.fromkeys(key for key, _, _ in places))[:most_keys])
        found = []
        for key, era, start in places:
            if key in keys and era == (machine := self._machine_of(key)).clock.era:
                found.append(Probe(machine, self.free_run(machine, start, 0, PROBE_LENGTH)))
        return [probe for probe in found if probe.windows]

    def labelled(self, most_keys: int) -> list[Probe]:
        """The latest labels, each by its first and last windows and some between."""
        latest = self._store.log.latest_labels(N_LABELS)
        keys = set(list(dict.fromkeys(key for _, key in latest))[:most_keys])
        found = []
        for entry, key in latest:
            if key in keys and (ids := self._samples.ids_of_entry(entry)):
                chosen = [ids[i * (len(ids) - 1) // (PROBE_LENGTH - 1)] for i in range(PROBE_LENGTH)]
                machine, windows = self._machine_of(key), self._samples.with_ids(chosen)
                if windows := [w for w in windows if w.era == machine.clock.era and w.start is not None]:
                    found.append(Probe(machine, windows, windows[0].y))
        return found

    def free_run(self, machine: Machine, start: Any, before: int, after: int) -> list[Sample]:
        """The windows around this start, as far as they overlap no label and nothing dismissed."""
        key, era = machine.name, machine.clock.era
        earlier = self._samples.before(key, era, start, before + PROBE_LENGTH)
        later = list(self._samples.within(key, Span(era, start), after + PROBE_LENGTH))
        taken = [(w.start, w.end) for w in earlier + later if w.y is not None]
        taken += self._samples.dismissed(
            key, Span(era, earlier[-1].start if earlier else start, later[-1].end)
        )

        def is_free(window: Sample) -> bool:
            return not any(first <= window.end and window.start <= last for first, last in taken)

        run = list(itertools.takewhile(is_free, later[:after]))
        return [*itertools.takewhile(is_free, earlier[:before])][::-1] + run if run else []

    def typical(self, probe: Probe) -> dict[Any, Any]:
        """Its middle window."""
        return self._samples.features(probe.windows[len(probe.windows) // 2])

    def matrix(self, windows: list[Sample], columns: list[Any]) -> NDArray[np.float64]:
        """A column is a numeric feature's name, or for a category a pair of that and its value."""
        rows = np.full((len(windows), len(columns)), np.nan)
        for row, sample in zip(rows, windows, strict=True):
            if sample.names is not None and self._store.packer.names(sample.names) == columns:
                row[:] = np.frombuffer(sample.x)
            else:
                x = self._samples.features(sample)
                row[:] = [_cell(x, column) for column in columns]
        return np.where(np.isfinite(rows), rows.clip(-1e100, 1e100), np.nan)

    def columns(self, probes: list[Probe], most: int) -> list[Any]:
        """The commonest."""
        firsts = {probe.windows[0].names or probe.windows[0].x: probe.windows[0] for probe in probes}
        counts = Counter(
            name if type(value) is float else _Category(name, value)
            for x in map(self._samples.features, firsts.values())
            for name, value in x.items()
        )
        return [column for column, _ in counts.most_common(most)]


class _Category(NamedTuple):
    name: Any
    value: Any


def _cell(x: dict[Any, Any], column: Any) -> float:
    if isinstance(column, _Category):
        return float(x.get(column.name) == column.value)
    return value if type(value := x.get(column)) is float else math.nan
