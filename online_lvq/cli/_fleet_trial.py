"""Running a fleet over a file of many devices, and then over devices whose labels it never saw."""

import itertools
import pickle
from collections import deque
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from online_lvq import Fleet, SignalClassifier
from online_lvq._ingest.batch import NO_ROWS, Batch
from online_lvq._kernels.model import NOBODY
from online_lvq.cli._scores import LastLabel, Majority, Scores
from online_lvq.cli._trials import Runs

FOLDS = 4  # each withholds the labels of every fourth device
MOST_KEYS = 10_000


class Device:
    """One key's rows in one fleet. Each is answered, and its label follows `delay` of its rows later."""

    def __init__(self, fleet: Fleet, key: Any, labels: dict[Any, int], delay: int | None) -> None:
        """With no `delay`, it is never taught."""
        self._fleet, self._key, self._labels, self._delay = fleet, key, labels, delay
        self._count, self._due = 0, deque[tuple[int, int]]()  # each label's row and code
        self.turns: list[tuple[int, int, int]] = []  # what was asked, what was answered and what was taught

    def feed(self, rows: Batch) -> None:
        for x, code in zip(rows.dicts(), rows.codes.tolist(), strict=True):
            waits = code != NOBODY and self._delay is not None
            answer = self._fleet.predict_one(self._key, x, id=self._count if waits else None)
            self.turns.append((code, self._labels.get(answer, NOBODY), NOBODY))
            self._due += [(self._count, code)] * waits
            self._count += 1
            self._teach_until(self._count - (self._delay or 0))

    def finish(self) -> None:
        self._teach_until(self._count)

    def _teach_until(self, stop: int) -> None:
        while self._due and self._due[0][0] < stop:
            row, code = self._due.popleft()
            learned = self._fleet.label_one(self._key, row, list(self._labels)[code])
            self.turns += [(NOBODY, NOBODY, code)] * learned


class SignalDevice(Device):
    """Each window within a run of one label is asked about, and the run is taught after its end."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._runs = Runs(self._teach, self._delay or 0)

    def feed(self, rows: Batch) -> None:
        for part in self._runs.parts(rows):
            if part.follows_break:
                self._fleet.restart(self._key)
            for window in self._fleet.observe_many(self._key, list(part.dicts())):
                if window.start >= self._runs.start:
                    self.turns.append((self._runs.code, self._labels.get(window.prediction, NOBODY), NOBODY))

    def finish(self) -> None:
        self._runs.finish()

    def _teach(self, first: int, last: int, code: int) -> None:
        if self._delay is not None:
            learned = self._fleet.label_between(self._key, first, last, list(self._labels)[code])
            self.turns += [(NOBODY, NOBODY, code)] * learned


class FleetTrial:
    def __init__(
        self, model: Any, column: str, labels: dict[Any, int], delay: int, shared: bool, spool: IO[bytes]
    ) -> None:
        """The rows are put in `spool` for the second pass."""
        self._fleet, *self._folds = (
            Fleet(model, shared=shared, max_waiting=delay + 1) for _ in range(1 + FOLDS)
        )
        self._kind = SignalDevice if isinstance(model, SignalClassifier) else Device
        self._column, self._labels, self._spool = column, labels, spool
        self._delay, self._shared = delay, shared
        self._devices: dict[Any, list[Device]] = {}  # in the whole fleet, and then in each fold that has it
        self.scores, self.rivals = Scores(), {"last_label": Scores(), "majority": Scores()}
        self._by_key: dict[Any, _KeyScores] = {}

    @property
    def model(self) -> Any:
        """What a new device would start with."""
        self._fleet.set_group(b"new", None)
        return self._fleet[b"new"]

    def feed(self, batch: Batch) -> None:
        pickle.dump(batch, self._spool)
        for key, rows in _runs(batch, self._column):
            for device in self._devices.get(key) or self._add(key):
                device.feed(rows)
        self._score(batch.columns[self._column].tolist())

    def finish(self) -> Scores:
        """Teach what still waits. Then each device joins the fold that has not heard of it."""
        for device in itertools.chain(*self._devices.values()):
            device.finish()
        for name, total in self.rivals.items():
            for scores in self._by_key.values():
                total.merge(getattr(scores, name))
        newcomers = {
            key: self._kind(self._folds[i % FOLDS], key, self._labels, None)
            for i, key in enumerate(self._devices)
        }
        size = self._spool.tell()
        self._spool.seek(0)
        while self._spool.tell() < size:
            for key, rows in _runs(batch := pickle.load(self._spool), self._column):
                newcomers[key].feed(rows)
            for key in set(batch.columns[self._column].tolist()):
                self._by_key[key].withheld.add(*_turns(newcomers[key])[:2])
        return Scores()

    def summary(self) -> dict[str, Any]:
        withheld = Scores()
        for scores in self._by_key.values():
            withheld.merge(scores.withheld)
        keys = [
            {
                "key": key,
                "samples": s.own.true.total(),
                "accuracy": s.own.accuracy,
                "withheld": s.withheld.accuracy,
            }
            for key, s in self._by_key.items()
        ]
        return {"key": self._column, "shared": self._shared, "withheld": withheld.accuracy, "keys": keys}

    def _add(self, key: Any) -> list[Device]:
        if (n := len(self._devices)) == MOST_KEYS:
            raise ValueError(f"--key has more than {MOST_KEYS:,} values; is it a measurement or a row's id?")
        fleets = [
            self._fleet,
            *(fold for i, fold in enumerate(self._folds) if self._shared and i != n % FOLDS),
        ]
        self._devices[key] = [self._kind(fleet, key, self._labels, self._delay) for fleet in fleets]
        self._by_key[key] = _KeyScores(Scores(), Scores(), LastLabel(), Majority())
        return self._devices[key]

    def _score(self, keys: list[Any]) -> None:
        for key in set(keys):
            (asked, predicted, taught), *_ = [*map(_turns, self._devices[key])]
            own, _, *rivals = self._by_key[key]
            for scores in (own, self.scores):
                scores.add(asked, predicted)
            for rival in rivals:
                rival.play(NO_ROWS, asked, taught)


class _KeyScores(NamedTuple):
    own: Scores
    withheld: Scores
    last_label: Any
    majority: Any


def _turns(device: Device) -> Any:
    turns, device.turns = np.array(device.turns, np.int64).reshape(-1, 3).T, []
    return turns


def _runs(batch: Batch, column: str) -> Iterator[tuple[Any, Batch]]:
    """Each run of rows from one device, without the key's column."""
    keys, rest = batch.columns[column].tolist(), {n: c for n, c in batch.columns.items() if n != column}
    cuts = [i for i in range(1, batch.n) if keys[i] != keys[i - 1]]
    for start, stop in zip([0, *cuts], [*cuts, batch.n], strict=True):
        yield keys[start], batch._replace(columns=rest).take(slice(start, stop))
