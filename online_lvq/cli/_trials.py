"""Running a model over a file's batches: row by row, or as a signal whose labels come after each run."""

from collections import deque
from typing import Any

import numpy as np

from online_lvq._ingest.batch import NO_ROWS, Batch, joined
from online_lvq._inputs.frames import Targets
from online_lvq._kernels.model import NOBODY
from online_lvq._model.storable import engine_of
from online_lvq._service.lessons import Runs
from online_lvq.cli._scores import Codes, Curve, Scores
from online_lvq.cli._stretches import observed

KEPT_SAMPLE = 2000  # learned rows on which the final model is tested
_TURNS = 8192


class RowTrial:
    """Each row is asked about, and is taught `delay` rows later."""

    def __init__(self, model: Any, labels: dict[Any, int], rivals: dict[str, Any], delay: int) -> None:
        self.model = self.classifier = model
        self._labels, self._rivals, self._delay = labels, rivals, delay
        self.scores, self.accuracy, self.cost = Scores(), Curve(), Curve()
        self._waiting = self._sample = NO_ROWS
        self._random, self._lots = np.random.default_rng(0), np.empty(0)

    def feed(self, batch: Batch) -> None:
        if not self._delay:
            return self._play(batch, batch.codes, batch.codes)
        rows = joined(self._waiting, batch)
        fresh = np.arange(self._waiting.n, self._waiting.n + batch.n)
        order = np.column_stack([fresh, fresh - self._delay]).ravel()
        asking = (np.arange(len(order)) % 2 == 0)[order >= 0]
        turns = rows.take(order[order >= 0])
        self._waiting = rows.take(slice(-self._delay, None))
        self._play(turns, np.where(asking, turns.codes, NOBODY), np.where(asking, NOBODY, turns.codes))

    def finish(self) -> Scores:
        """Teach what still waits, and score the final model on a sample of what it has learned."""
        self._teach_the_rest()
        kept = Scores()
        kept.add(self._sample.codes, self._answer(self._sample, np.full(self._sample.n, NOBODY))[0])
        return kept

    def _teach_the_rest(self) -> None:
        for start in range(0, self._waiting.n, _TURNS):
            turns = self._waiting.take(slice(start, start + _TURNS))
            self._play(turns, np.full(turns.n, NOBODY), turns.codes)

    def _play(self, turns: Batch, asked: Codes, taught: Codes) -> None:
        predicted, answers = self._answer(turns, taught)
        place_of = self._place_of()
        by_code = [place_of.get(label, NOBODY) for label in self._labels]
        places = np.array([*by_code, NOBODY])[asked]
        chances = np.pad(answers.probabilities, ((0, 0), (0, 1)))[np.arange(turns.n), places]
        self.cost.extend(answers.losses[taught != NOBODY])
        self._record(turns, asked, taught, predicted, chances)

    def _record(self, turns: Batch, asked: Codes, taught: Codes, predicted: Codes, chances: Any) -> None:
        self.scores.add(asked, predicted, chances)
        self.accuracy.extend((predicted == asked)[asked != NOBODY].astype(float))
        for rival in self._rivals.values():
            rival.play(turns, asked, taught)
        # Those that draw the lowest lots are a fair sample of all.
        lots = np.where(taught == NOBODY, np.inf, self._random.random(turns.n))
        entering = lots < (self._lots.max() if len(self._lots) == KEPT_SAMPLE else np.inf)
        lots = np.r_[self._lots, lots[entering]]
        best = lots.argsort()[:KEPT_SAMPLE]
        self._sample, self._lots = joined(self._sample, turns.take(entering)).take(best), lots[best]

    def _place_of(self) -> dict[Any, int]:
        return {label: place for place, label in enumerate(self.classifier.labels)}

    def _answer(self, turns: Batch, taught: Codes) -> tuple[Codes, Any]:
        names = list(self._labels)
        present = [code for code in dict.fromkeys(taught.tolist()) if code != NOBODY]
        places = np.full(len(names) + 1, NOBODY)
        places[present] = range(len(present))
        targets = Targets([names[code] for code in present], places[taught])
        engine = engine_of(self.classifier)
        answers = engine.test_then_train(engine.columns(turns.columns, turns.n), targets)
        # A class that was declared, but is not in the file, gets a code that no row has.
        codes = [self._labels.get(label, NOBODY) for label in self.classifier.labels]
        return np.array([*codes, NOBODY])[answers.predictions], answers


class SignalTrial(RowTrial):
    """Each window within a run of one label is asked about."""

    def __init__(self, model: Any, *arguments: Any) -> None:
        super().__init__(model, *arguments)
        self.classifier = model.model
        self._runs = Runs(self._teach, self._delay)
        self._windows: dict[int, deque[Any]] = {}  # of each run that is not yet taught, by its first row

    def feed(self, batch: Batch) -> None:
        engine, runs = engine_of(self.model), self._runs
        for part in runs.parts(batch):
            seen = observed(engine, part)
            if runs.code != NOBODY and (windows := [each for each in seen if each.start >= runs.start]):
                self._windows.setdefault(runs.start, deque(maxlen=self.model.max_waiting)).extend(windows)
                turns = _as_batch(windows, runs.code)
                predicted = np.array([self._labels.get(window.prediction, NOBODY) for window in windows])
                self._record(turns, turns.codes, np.full(turns.n, NOBODY), predicted, None)

    def _teach(self, first: int, last: int, code: int) -> None:
        windows = list(self._windows.pop(first, ()))
        if windows and (learned := self.model.label_between(first, last, list(self._labels)[code])):
            turns = _as_batch(windows[-learned:], code)
            nobody = np.full(learned, NOBODY)
            self._record(turns, nobody, turns.codes, nobody, None)

    def _teach_the_rest(self) -> None:
        self._runs.finish()


def _as_batch(windows: list[Any], code: int) -> Batch:
    rows = [window.features for window in windows]
    columns = {name: [row.get(name, np.nan) for row in rows] for name in rows[-1]}
    arrays = {
        name: np.array(c, float if set(map(type, c)) == {float} else object) for name, c in columns.items()
    }
    return Batch(np.zeros(len(rows), np.int64), np.full(len(rows), code), arrays, {})
