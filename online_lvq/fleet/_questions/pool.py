"""Ranking the probes of one model by what a label on each would teach it."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from online_lvq._model.engine import Assessment
from online_lvq.fleet._group import Groups
from online_lvq.fleet._questions.coverage import Space, cover
from online_lvq.fleet._questions.probes import FURTHEST, PROBE_LENGTH, Probe, Probes
from online_lvq.fleet._stats import NOVEL

MOST_COLUMNS = 512  # that are looked at
N_WITNESSES, CONTRADICTED = 3, 0.9  # the nearest labels that must agree, and the model's probability
CLOSE_SECOND = 0.25  # of the likeliest class's probability
LEAST_DOUBT = 0.1
ALIKE = 3.0  # times the scatter of a probe
FARTHEST = 1.5  # a label any further away tells a probe nothing


class Candidate(NamedTuple):
    key: str
    start: Any
    end: Any
    reason: str
    n_alarms: int = 0
    keys: tuple[str, ...] = ()


class Pool:
    """The probes of the keys that use one model."""

    def __init__(self, groups: Groups, source: Probes, probes: list[Probe]) -> None:
        self._groups, self._source, self._probes = groups, source, probes
        self._columns = source.columns(probes, MOST_COLUMNS)
        runs = [source.matrix(probe.windows, self._columns) for probe in probes]
        self._space = Space(runs, [probe.machine.name for probe in probes])
        self._labelled = np.array([probe.y is not None for probe in probes])
        self._answers = [self._answer(probe) for probe in probes]

    def ranked(self) -> Iterator[tuple[float, Any]]:
        """Each unlabelled probe's worth, and a function that makes its question."""
        free, space = np.flatnonzero(~self._labelled), self._space
        doubts = np.array(
            [1.0 if self._answers[i].lone else 1.0 - self._answers[i].probability for i in free]
        )
        nearest = space.distances[np.ix_(free, self._labelled)].min(axis=1, initial=FARTHEST)
        # A run that straddles a change scatters more than most, and cannot take one label.
        purity = np.minimum((np.median(space.scatter) + 1e-9) / (space.scatter[free] + 1e-9), 1.0)
        merits = purity * [len(self._probes[i].windows) / PROBE_LENGTH for i in free]
        for gain, i in cover(space.distances[np.ix_(free, free)], doubts + LEAST_DOUBT, merits, nearest):
            yield gain, functools.partial(self._stretch, free[i])

    def contradicted(self) -> Iterator[Candidate]:
        labelled = np.flatnonzero(self._labelled)
        if len(labelled) > N_WITNESSES:
            for i in labelled:
                probe, answer = self._probes[i], self._answers[i]
                nearest = labelled[self._space.distances[i, labelled].argsort()]
                witnesses = nearest[nearest != i][:N_WITNESSES]
                agreed = {self._probes[j].y for j in witnesses} == {answer.prediction}
                if agreed and answer.prediction not in {probe.y} and answer.probability > CONTRADICTED:
                    rival = answer.prediction
                    reason = f"It is labelled {probe.y!r}, but the stretches most like it are {rival!r}."
                    yield Candidate(probe.machine.name, probe.windows[0].start, probe.windows[-1].end, reason)

    def _answer(self, probe: Probe) -> Assessment:
        classifier = self._groups.classifier(probe.machine)
        return classifier.assess(classifier.fitted(self._source.typical(probe)), probabilities=True)

    def _stretch(self, i: int) -> Candidate:
        """The probe, and the windows to either side for as long as they are like it."""
        probe, space = self._probes[i], self._space
        windows = self._source.free_run(
            probe.machine, probe.windows[0].start, FURTHEST, len(probe.windows) + FURTHEST
        )
        rows = space.standard(self._source.matrix(windows, self._columns))
        first = [window.id for window in windows].index(probe.windows[0].id)
        last = first + len(probe.windows) - 1
        gaps = ((rows - rows[first : last + 1].mean(axis=0)) ** 2).sum(axis=1)
        alike = (gaps <= ALIKE * max(space.scatter[i], np.median(space.scatter))).tolist()
        first = first - _reach(alike[:first][::-1])
        last = last + _reach(alike[last + 1 :])
        return Candidate(probe.machine.name, windows[first].start, windows[last].end, self._reason(i))

    def _reason(self, i: int) -> str:
        answer, machine = self._answers[i], self._probes[i].machine
        ranked = sorted((answer.probabilities or {}).items(), key=lambda pair: -pair[1])
        if not ranked:
            return "Nothing of this kind has a label yet."
        is_torn = len(ranked) > 1 and ranked[1][1] >= CLOSE_SECOND * ranked[0][1]
        is_strange = answer.novelty > NOVEL or answer.probability < ranked[0][1] / 2
        if not machine.stats.samples and (is_strange or not is_torn):
            return "This machine is unfamiliar: it has no label of its own."
        if is_torn:
            return f"It could be {ranked[0][0]!r} or {ranked[1][0]!r}."
        return f"It may be {ranked[0][0]!r}, but little that is like it has a label."


def _reach(alike: list[bool]) -> int:
    """How many of the windows to take: up to the last that is alike, before two in a row that are not."""
    stop = next((i for i in range(len(alike)) if not any(alike[i : i + 2])), len(alike))
    return max((i + 1 for i in range(stop) if alike[i]), default=0)
