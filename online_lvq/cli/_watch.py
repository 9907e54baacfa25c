"""Running a detector over a file's samples, and noting its anomalies."""

from array import array
from collections import Counter
from collections.abc import Iterable
from typing import Any

from online_lvq import LVQDetector
from online_lvq._ingest.batch import Batch
from online_lvq._model.storable import engine_of
from online_lvq.cli._stretches import Found, Stretches
from online_lvq.fleet._timeline import Interval

N_CHANNELS = 3
MINOR = 0.1  # a channel that alarms this much less often than an anomaly's first is not listed
Sample = tuple[Interval, dict[Any, Any], int]  # its first and last row from 0, its features, its label's code


class Watch:
    def __init__(self, detector: LVQDetector, n_learned: int, stretches: Stretches) -> None:
        self._detector, self._n_learned, self._stretches = detector, n_learned, stretches
        self.n = self.n_rows = 0
        self.spans: list[Interval] = []  # of the anomalies
        self._anomalies: list[dict[str, Any]] = []
        self._tally, self._worst = Counter[Any](), dict[Any, Any]()  # of the channels in the present anomaly
        self.learned_labels, self.outcomes = Counter[int](), Counter[tuple[int, bool]]()
        self.rows, self.scores = array("q"), array("d")

    def see(self, part: Batch, samples: Iterable[Sample], *, keep: bool) -> None:
        self._close(self._stretches.take(part))
        self.n_rows += part.n
        for sample in samples:
            self._score(*sample, keep)

    def _score(self, span: Interval, x: dict[Any, Any], code: int, keep: bool) -> None:
        self.n += 1
        if self.n <= self._n_learned:
            self.learned_labels[code] += 1
            return self._detector.learn_one(x)
        score = self._detector.observe_one(x)
        self.outcomes[code, score > 1] += 1
        if keep:
            self.rows.append(span[1] + 1)
            self.scores.append(score)
        if score > 1:
            found = engine_of(self._detector).explain_latest(x, N_CHANNELS)
            for name, reason in found.reasons.items():
                self._tally[name, reason] += 1
                seen = found.shares[name], found.x[name], found.expected[name]
                self._worst[name, reason] = max(
                    self._worst.get((name, reason), seen), seen, key=lambda each: each[0]
                )
        self._close(self._stretches.see_score(span, score))

    def finish(self) -> list[dict[str, Any]]:
        self._close(self._stretches.close())
        return self._anomalies

    def _close(self, found: Found | None) -> None:
        if found is not None:
            channels: dict[Any, Any] = {}
            for (name, reason), count in self._tally.most_common():
                if len(channels) < N_CHANNELS and count >= MINOR * max(self._tally.values()):
                    _, value, expected = self._worst[name, reason]
                    channels.setdefault(
                        name, {"name": name, "reason": reason, "value": value, "expected": expected}
                    )
            place = dict(zip(("start", "end", "start_time", "end_time"), found.place, strict=False))
            self._anomalies.append(place | {"score": found.stretch.total, "channels": [*channels.values()]})
            self.spans.append((found.stretch.start + 1, found.stretch.end + 1))
            self._tally, self._worst = Counter(), {}
