"""Scoring a fleet on a file of many devices, and then on devices whose labels it never saw."""

import pickle
from collections import defaultdict
from typing import IO, Any, NamedTuple

import numpy as np

from online_lvq import Fleet
from online_lvq._ingest.batch import NO_ROWS, Batch
from online_lvq._kernels.model import NOBODY
from online_lvq._service.lessons import Lesson
from online_lvq._service.recording import Recording
from online_lvq._service.replay import Replay
from online_lvq.cli._scores import LastLabel, Majority, Scores

FOLDS = 4  # each withholds the labels of every fourth device


class _KeyScores(NamedTuple):
    fold: int  # which has not heard of it
    own: Scores
    withheld: Scores
    last_label: Any
    majority: Any


class FleetTrial:
    def __init__(
        self, model: Any, column: str, labels: dict[Any, int], delay: int, shared: bool, spool: IO[bytes]
    ) -> None:
        """The rows are put in `spool` for the second pass."""
        self._fleets = [Fleet(model, shared=shared, max_waiting=delay + 1) for _ in range(1 + FOLDS)]
        self._column, self._labels, self._spool, self._shared = column, labels, spool, shared
        self._recording = Recording(None, column)
        self._whole, *self._folds = replays = [Replay(fleet, self._recording) for fleet in self._fleets]
        for replay in replays:
            replay.teach_own_labels(labels, delay)
        self._whole.on_answer, self._whole.on_lesson = self._note_answer, self._note_lesson
        self._turns = defaultdict[str, list[tuple[int, int, int]]](list)  # asked, answered and taught
        self.scores = Scores()
        self.rivals = {"last_label": Scores(), "majority": Scores()}
        self._by_key: dict[str, _KeyScores] = {}

    @property
    def model(self) -> Any:
        """What a new device would start with."""
        self._fleets[0].set_group(b"new", None)
        return self._fleets[0][b"new"]

    def feed(self, batch: Batch) -> None:
        pickle.dump(batch := self._recording.timed(batch), self._spool)
        self._whole.play(batch)
        for key in dict.fromkeys(batch.columns[self._column].tolist()):
            if key not in self._by_key:
                fold = len(self._by_key) % FOLDS
                self._by_key[key] = _KeyScores(fold, Scores(), Scores(), LastLabel(), Majority())
        if self._shared:
            self._play_folds(self._folds, batch, withheld=False)
        for (_, own, _, *rivals), (asked, predicted, taught) in self._take_turns():
            for scores in (own, self.scores):
                scores.add(asked, predicted)
            for rival in rivals:
                rival.play(NO_ROWS, asked, taught)

    def finish(self) -> Scores:
        """Teach what still waits. Then each device joins the fold that has not heard of it."""
        for replay in (self._whole, *self._folds):
            replay.finish()
        for name, total in self.rivals.items():
            for scores in self._by_key.values():
                total.merge(getattr(scores, name))
        newcomers = [Replay(fleet, self._recording) for fleet in self._fleets[1:]]
        size = self._spool.tell()
        for replay in newcomers:
            replay.on_answer = self._note_answer
        self._spool.seek(0)
        self._turns.clear()
        while self._spool.tell() < size:
            self._play_folds(newcomers, pickle.load(self._spool), withheld=True)
            for scores, (asked, predicted, _) in self._take_turns():
                scores.withheld.add(asked, predicted)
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

    def _play_folds(self, replays: list[Replay], batch: Batch, *, withheld: bool) -> None:
        folds = np.array([self._by_key[key].fold for key in batch.columns[self._column].tolist()])
        for fold, replay in enumerate(replays):
            if (rows := batch.take((folds == fold) == withheld)).n:
                replay.play(rows)

    def _note_answer(self, key: str, code: int, prediction: Any) -> None:
        self._turns[key].append((code, self._labels.get(prediction, NOBODY), NOBODY))

    def _note_lesson(self, lesson: Lesson, n: int) -> None:
        self._turns[lesson.key] += [(NOBODY, NOBODY, lesson.source)] * n

    def _take_turns(self) -> list[tuple[_KeyScores, Any]]:
        turns = [(self._by_key[key], np.array(own, np.int64).T) for key, own in self._turns.items() if own]
        self._turns.clear()
        return turns
