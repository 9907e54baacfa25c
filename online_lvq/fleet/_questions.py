"""Finding the stretches that are most worth a label."""

import functools
import heapq
import itertools
from collections.abc import Iterator
from typing import Any

from online_lvq._signals import times
from online_lvq.fleet._event_table import EventRow, label_of
from online_lvq.fleet._events import Events
from online_lvq.fleet._models import Models
from online_lvq.fleet._pool import Candidate, Pool
from online_lvq.fleet._probes import Probe, Probes
from online_lvq.fleet._question import Question
from online_lvq.fleet._samples import Samples
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import from_text

MOST_QUESTIONS = 100
MOST_OWN_MODELS, N_ANOMALIES = 64, 200  # that are looked at
SAME_FAULT = 0.4  # the share of their features in which two anomalies agree


class Questions:
    """For one call."""

    def __init__(self, store: Store, models: Models, samples: Samples, events: Events) -> None:
        self._store, self._models, self._probes = store, models, Probes(store, samples)
        self._timeline_of, self._asked = functools.cache(events.timeline_of), list[Candidate]()

    def choose(self, n: int) -> list[Question]:
        """Anomalies come first, and then doubted labels, but neither may crowd out the rest."""
        most_keys = 1 << 30 if self._models.shared else MOST_OWN_MODELS
        by_learner: dict[str, list[Probe]] = {}
        for probe in self._probes.unlabelled(most_keys) + self._probes.labelled(most_keys):
            by_learner.setdefault(self._models.learner_of(probe.key), []).append(probe)
        pools = [Pool(self._models, self._probes, probes) for probes in by_learner.values()]
        anomalies, doubted = (
            self._anomalies(),
            itertools.chain(*(pool.contradicted() for pool in pools)),
        )
        ranked = heapq.merge(*(pool.ranked() for pool in pools), key=lambda pair: -pair[0])
        stretches = (describe() for _, describe in ranked)
        for source, most in (
            (anomalies, (n + 1) // 2),
            (doubted, (n + 3) // 5),
            (stretches, n),
            (anomalies, n),
            (doubted, n),
        ):
            for candidate in itertools.islice(filter(self._is_new, source), min(most, n - len(self._asked))):
                self._asked.append(candidate)
        return [self._question(candidate) for candidate in self._asked]

    def _is_new(self, new: Candidate) -> bool:
        overlaps = (
            old.key == new.key and old.start <= new.end and new.start <= old.end for old in self._asked
        )
        return not any(overlaps) and not self._probes.dismissed(*new[:3])

    def _question(self, candidate: Candidate) -> Question:
        kind = self._timeline_of(candidate.key).time_kind or self._models.keys.get(candidate.key).time_kind
        start, end = (times.as_time(kind, number) for number in (candidate.start, candidate.end))
        return Question(key=from_text(candidate.key), start=start, end=end, reason=candidate.reason)

    def _anomalies(self) -> Iterator[Candidate]:
        """Those without a name, the strongest first. One stands for all that are like it."""
        query = "SELECT * FROM events WHERE kind = 'anomaly' AND prediction = 'null' ORDER BY id DESC LIMIT ?"
        rows = [EventRow(*row).up_to_date(self._timeline_of) for row in self._store.rows(query, N_ANOMALIES)]
        rows = [row for row in rows if row.era == self._timeline_of(row.key).era]
        labelled = {
            row.id for row in rows if label_of(row, self._timeline_of(row.key), self._store.rows) is not None
        }
        known: list[tuple[str, set[Any]]] = []
        for row in sorted(rows, key=lambda row: (row.id not in labelled, -row.confidence)):
            values, usual = from_text(row.features)
            signs = {
                (name, value > usual[name] if type(value) is type(usual[name]) is float else value)
                for name, value in values.items()
            }
            learner = self._models.learner_of(row.key)
            if any(
                other == learner and len(signs & theirs) >= SAME_FAULT * len(signs | theirs)
                for other, theirs in known
            ):
                continue
            in_history = "SELECT 1 FROM history WHERE key = ? AND start BETWEEN ? AND ?"
            if row.id in labelled or self._store.row(in_history, row.key, row.start, row.end):
                known.append((learner, signs))
                if row.id not in labelled:
                    where = " and ".join(f"{name!r}" for name in list(values)[:2])
                    yield Candidate(row.key, row.start, row.end, f"This anomaly in {where} has no name.")
