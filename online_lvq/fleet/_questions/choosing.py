"""Finding the stretches that are most worth a label."""

import functools
import heapq
import itertools
from collections.abc import Iterator

from online_lvq._inputs import times
from online_lvq.fleet._pipeline import Pipeline
from online_lvq.fleet._questions.kinds import unnamed_kinds
from online_lvq.fleet._questions.pool import Candidate, Pool
from online_lvq.fleet._questions.probes import Probe, Probes
from online_lvq.fleet._records import Question
from online_lvq.fleet._reports import MOST_OWN_MODELS
from online_lvq.fleet._store.samples import Span
from online_lvq.fleet._store.text import from_text

MOST_QUESTIONS = 100


def choose_questions(pipeline: Pipeline, n: int) -> list[Question]:
    pipeline.groups.classifiers.write_all()
    return _Choice(pipeline).choose(n)


class _Choice:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._store, self._groups = pipeline, pipeline.store, pipeline.groups
        self._machine_of = functools.cache(pipeline.machines.get)
        self._probes = Probes(pipeline.store, self._machine_of)
        self._asked = list[Candidate]()

    def choose(self, n: int) -> list[Question]:
        """Anomalies come first, and then doubted labels, but neither may crowd out the rest."""
        most_keys = 1 << 30 if self._groups.are_shared else MOST_OWN_MODELS
        by_model: dict[str, list[Probe]] = {}
        for probe in self._probes.unlabelled(most_keys) + self._probes.labelled(most_keys):
            by_model.setdefault(probe.machine.model_name, []).append(probe)
        pools = [Pool(self._groups, self._probes, probes) for probes in by_model.values()]
        anomalies = self._anomalies()
        doubted = itertools.chain(*(pool.contradicted() for pool in pools))
        ranked = heapq.merge(*(pool.ranked() for pool in pools), key=lambda pair: -pair[0])
        stretches = (describe() for _, describe in ranked)
        for source, most in (
            (anomalies, (n + 1) // 2),
            (doubted, (n + 4) // 5),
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
        key = from_text(candidate.key)
        keys = tuple(map(from_text, candidate.keys))
        return Question(
            key=key, start=start, end=end, reason=candidate.reason, count=candidate.n_alarms, keys=keys
        )

    def _anomalies(self) -> Iterator[Candidate]:
        """One stands for each kind that has no name."""
        for kind in unnamed_kinds(self._pipeline):
            first, keys = kind[0], tuple(dict.fromkeys(row.key for row in kind))
            where = " and ".join(f"{name!r}" for name in list(from_text(first.features)[0])[:2])
            reason = f"This anomaly in {where} has no name."
            yield Candidate(first.key, first.start, first.end, reason, len(kind), keys)
