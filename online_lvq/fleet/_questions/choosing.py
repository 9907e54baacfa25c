"""Finding the stretches that are most worth a label."""

import functools
import heapq
import itertools
from collections.abc import Iterator
from typing import Any

from online_lvq._inputs import times
from online_lvq.fleet._events import up_to_date
from online_lvq.fleet._pipeline import Pipeline
from online_lvq.fleet._questions.pool import Candidate, Pool
from online_lvq.fleet._questions.probes import Probe, Probes
from online_lvq.fleet._records import Question
from online_lvq.fleet._reports import MOST_OWN_MODELS
from online_lvq.fleet._store.samples import Span
from online_lvq.fleet._store.text import from_text

MOST_QUESTIONS = 100
N_ANOMALIES = 200  # that are looked at
SAME_FAULT = 0.4  # the share of their features in which two anomalies agree


def choose_questions(pipeline: Pipeline, n: int) -> list[Question]:
    pipeline.groups.classifiers.write_all()
    return _Choice(pipeline).choose(n)


class _Choice:
    def __init__(self, pipeline: Pipeline) -> None:
        self._store, self._groups, self._machine_of = (
            pipeline.store,
            pipeline.groups,
            functools.cache(pipeline.machines.get),
        )
        self._probes, self._asked = Probes(pipeline.store, self._machine_of), list[Candidate]()

    def choose(self, n: int) -> list[Question]:
        """Anomalies come first, and then doubted labels, but neither may crowd out the rest."""
        most_keys = 1 << 30 if self._groups.are_shared else MOST_OWN_MODELS
        by_model: dict[str, list[Probe]] = {}
        for probe in self._probes.unlabelled(most_keys) + self._probes.labelled(most_keys):
            by_model.setdefault(probe.machine.model_name, []).append(probe)
        pools = [Pool(self._groups, self._probes, probes) for probes in by_model.values()]
        anomalies, doubted = self._anomalies(), itertools.chain(*(pool.contradicted() for pool in pools))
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
        span = Span(self._machine_of(new.key).clock.era, new.start, new.end)
        return not any(overlaps) and not self._store.samples.dismissed(new.key, span)

    def _question(self, candidate: Candidate) -> Question:
        kind = self._machine_of(candidate.key).clock.kind
        start, end = (times.as_time(kind, number) for number in (candidate.start, candidate.end))
        return Question(key=from_text(candidate.key), start=start, end=end, reason=candidate.reason)

    def _anomalies(self) -> Iterator[Candidate]:
        """Those without a name, the strongest first. One stands for all that are like it."""
        samples, latest = self._store.samples, self._store.events.latest(N_ANOMALIES, unnamed=True)
        rows = [up_to_date(row, self._machine_of(row.key)) for row in latest]
        rows = [row for row in rows if row.era == self._machine_of(row.key).clock.era]
        labelled = {row.id for row in rows if samples.first_label(row.key, row.span) is not None}
        known: list[tuple[str, set[Any]]] = []
        for row in sorted(rows, key=lambda row: (row.id not in labelled, -row.confidence)):
            values, usual, *_ = from_text(row.features)
            signs = {
                (name, value > usual[name] if type(value) is type(usual[name]) is float else value)
                for name, value in values.items()
            }
            learner = self._machine_of(row.key).model_name
            if any(
                other == learner and len(signs & theirs) >= SAME_FAULT * len(signs | theirs)
                for other, theirs in known
            ):
                continue
            if row.id in labelled or samples.has_any(row.key, row.span):
                known.append((learner, signs))
                if row.id not in labelled:
                    where = " and ".join(f"{name!r}" for name in list(values)[:2])
                    yield Candidate(row.key, row.start, row.end, f"This anomaly in {where} has no name.")
