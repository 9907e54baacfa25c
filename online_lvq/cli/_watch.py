"""Noting what a detector finds while a file is replayed, by the file's rows."""

from array import array
from collections import Counter
from typing import Any

from online_lvq._detector.wording import CONCERNS, REWORDING_GAP
from online_lvq._ingest.batch import NO_ROWS, ROW, STAMP, TIME, Batch, joined
from online_lvq._service.recording import WHEN
from online_lvq._service.replay import Replay
from online_lvq.fleet._host import Seen, Study

N_CHANNELS = 3
MINOR = 0.1  # a channel that alarms this much less often than an anomaly's first is not listed
REACH = 10_000  # rows, within which a reading's channels have all come


class _Anomaly:
    def __init__(self, first: Batch) -> None:
        self.first = self.last = first
        self.score = 0.0
        self._tally = Counter[Any]()
        self._worst = dict[Any, Any]()

    def see(self, seen: Seen, last: Batch) -> None:
        self.last, self.score = last, max(self.score, seen.score or 0.0)
        shares, findings = seen.findings(N_CHANNELS)
        for name, finding in findings.items():
            cause, found = (name, finding.reason), (shares[name], finding)
            self._tally[cause] += 1
            self._worst[cause] = max(self._worst.get(cause, found), found, key=lambda each: each[0])

    def described(self, clock: Any) -> dict[str, Any]:
        channels: dict[Any, Any] = {}
        for (name, reason), count in self._tally.most_common():
            if len(channels) < N_CHANNELS and count >= MINOR * max(self._tally.values()):
                channels.setdefault(name, {"name": name, **self._worst[name, reason][1]._asdict()})
        ends = joined(self.first, self.last).timing
        place = *ends[ROW].tolist(), *(map(clock.shown, ends[STAMP]) if clock else ())
        found = dict(zip(("start", "end", "start_time", "end_time"), place, strict=False))
        return found | {"score": self.score, "channels": [*channels.values()]}


class Watch:
    """The first `n_learned` samples are taken as normal."""

    def __init__(
        self, replay: Replay, n_learned: int, window: int | None, unit: float | None, keep: bool
    ) -> None:
        """So many `unit`s of the file's clock make a second. With `keep`, it has every score."""
        self._replay, self._n_learned, self._window, self._keep = replay, n_learned, window, keep
        self._recent, self._n_earlier, self._n_gone, self.n = NO_ROWS, 0, 0, 0
        self._study = Study(self._see)
        self._study.is_normal = True
        if unit:
            self._study.seconds_at = lambda when: self._recent.timing[TIME].item(self._place(when)) / unit
        replay.host.study(self._study)
        self.anomalies: list[_Anomaly] = []
        self.learned_labels = Counter[int]()
        self.outcomes = Counter[tuple[int, bool]]()
        self.rows, self.scores = array("q"), array("d")
        self.spans: list[list[int]] = []  # of the anomalies, among the rows as they were played
        self._concerns = {kind: dict[Any, Any]() for kind in CONCERNS}
        self._latest: Seen | None = None
        self._n_concerns = 0

    def play(self, batch: Batch) -> None:
        earlier = self._recent.take(slice(-REACH - (self._window or 0), None))
        self._n_gone, self._n_earlier = self._n_gone + self._recent.n - earlier.n, earlier.n
        self._recent = joined(earlier, batch._replace(columns={}))
        self._replay.play(batch)

    def finish(self) -> dict[str, list[dict[str, Any]]]:
        """Returns the latest word on each feature that wears or is silent."""
        self._replay.finish()
        if self._latest is not None:
            self._note_concerns(self._latest)
        return {kind: list(found.values()) for kind, found in self._concerns.items()}

    def _see(self, seen: Seen) -> None:
        score, self._latest = seen.score or 0.0, seen
        if not seen.is_repeat:
            self._count(seen, score)
        if score > 1 and seen.anomaly is not None:
            first, last = self._place(seen.start), self._place(seen.end)
            if seen.anomaly.n == 1:
                self.anomalies.append(_Anomaly(self._recent.take([first])))
                self.spans.append([self._n_gone + first + 1, 0])
            self.anomalies[-1].see(seen, self._recent.take([last]))
            self.spans[-1][1] = self._n_gone + last + 1
        n_concerns = seen.detector.n_concerns
        if n_concerns and (n_concerns != self._n_concerns or self.n % REWORDING_GAP == 0):
            self._note_concerns(seen)
        self._n_concerns = n_concerns

    def _count(self, seen: Seen, score: float) -> None:
        """A window has the label of its middle row."""
        self.n += 1
        self._study.is_normal, last = self.n < self._n_learned, self._place(seen.end)
        code = self._recent.codes.item(last - (self._window or 1) // 2)
        if self.n <= self._n_learned:
            self.learned_labels[code] += 1
            return
        self.outcomes[code, score > 1] += 1
        if self._keep:
            self.rows.append(self._n_gone + last + 1)
            self.scores.append(score)

    def _note_concerns(self, seen: Seen) -> None:
        row = self._recent.timing[ROW].item(self._place(seen.end))
        for kind, findings in seen.detector.concerns().items():
            for name, finding in findings.items():
                self._concerns[kind][name] = {"name": name, "row": row, **finding._asdict()}

    def _place(self, when: float) -> int:
        """Among the recent rows. Several may share a time, of which only some have been played."""
        place = int(self._recent.timing[WHEN].searchsorted(when, "right")) - 1
        return max(place if self._window else min(place, self._n_earlier + self._replay.place), 0)
