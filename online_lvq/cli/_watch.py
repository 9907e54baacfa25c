"""Running a detector over a file's samples, and noting its anomalies."""

from array import array
from collections import Counter
from collections.abc import Iterable
from typing import Any

from online_lvq import LVQDetector
from online_lvq._detector.wording import CONCERNS, REWORDING_GAP
from online_lvq._ingest.batch import ROW, Batch
from online_lvq._model.storable import engine_of
from online_lvq.cli._stretches import Found, Stretches
from online_lvq.fleet._timeline import Interval

N_CHANNELS = 3
MINOR = 0.1  # a channel that alarms this much less often than an anomaly's first is not listed
Sample = tuple[Interval, dict[Any, Any], int]  # its first and last row from 0, its features, its label's code


class Watch:
    def __init__(self, detector: LVQDetector, n_learned: int, stretches: Stretches) -> None:
        self._detector, self._n_learned, self._stretches = detector, n_learned, stretches
        self._engine, self._concerns = engine_of(detector), {kind: dict[Any, Any]() for kind in CONCERNS}
        self.n = self.n_rows = 0
        self.spans: list[Interval] = []  # of the anomalies
        self._anomalies: list[dict[str, Any]] = []
        self._tally, self._worst = Counter[Any](), dict[Any, Any]()  # of the channels in the present anomaly
        self.learned_labels, self.outcomes = Counter[int](), Counter[tuple[int, bool]]()
        self.rows, self.scores = array("q"), array("d")

    def see(self, part: Batch, samples: Iterable[Sample], seconds: list[Any], *, keep: bool) -> None:
        """`seconds` has each row's time, or None."""
        self._close(self._stretches.take(part))
        first, self.n_rows = self.n_rows, self.n_rows + part.n
        rows, samples = part.timing[ROW].tolist(), list(samples)
        for span, x, code in samples:
            self._score(span, x, code, seconds[span[1] - first], keep)
            if self._engine.n_concerns and (self.n % REWORDING_GAP == 0 or span == samples[-1][0]):
                self._note_concerns(rows[span[1] - first])

    def _score(self, span: Interval, x: dict[Any, Any], code: int, t: float | None, keep: bool) -> None:
        self.n += 1
        if self.n <= self._n_learned:
            self.learned_labels[code] += 1
            return self._detector.learn_one(x, t)
        self._detector.observe_one(x, t)
        score = self._engine.alarm_score  # wear is listed by itself
        self.outcomes[code, score > 1] += 1
        if keep:
            self.rows.append(span[1] + 1)
            self.scores.append(score)
        if score > 1:
            shares, findings = self._engine.findings(x, N_CHANNELS)
            for name, finding in findings.items():
                cause, seen = (name, finding.reason), (shares[name], finding)
                self._tally[cause] += 1
                self._worst[cause] = max(self._worst.get(cause, seen), seen, key=lambda each: each[0])
        self._close(self._stretches.see_score(span, score))

    def _note_concerns(self, row: int) -> None:
        """The latest word on each feature."""
        for kind, findings in self._engine.concerns().items():
            for name, finding in findings.items():
                self._concerns[kind][name] = {"name": name, "row": row, **finding._asdict()}

    @property
    def concerns(self) -> dict[str, list[dict[str, Any]]]:
        return {kind: list(found.values()) for kind, found in self._concerns.items()}

    def finish(self) -> list[dict[str, Any]]:
        self._close(self._stretches.close())
        return self._anomalies

    def _close(self, found: Found | None) -> None:
        if found is not None:
            channels: dict[Any, Any] = {}
            for (name, reason), count in self._tally.most_common():
                if len(channels) < N_CHANNELS and count >= MINOR * max(self._tally.values()):
                    channels.setdefault(name, {"name": name, **self._worst[name, reason][1]._asdict()})
            place = dict(zip(("start", "end", "start_time", "end_time"), found.place, strict=False))
            self._anomalies.append(place | {"score": found.stretch.total, "channels": [*channels.values()]})
            self.spans.append((found.stretch.start + 1, found.stretch.end + 1))
            self._tally, self._worst = Counter(), {}
