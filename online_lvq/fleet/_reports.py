"""Reading a fleet: its keys' statistics and conditions, its events and its classes."""

import contextlib
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from online_lvq._storage.part import CheckpointError
from online_lvq.fleet._events import as_event, up_to_date
from online_lvq.fleet._machine import GROUP, Machine
from online_lvq.fleet._pipeline import Pipeline
from online_lvq.fleet._records import ClassStats, Condition, Event, KeyStats
from online_lvq.fleet._stats import as_moment
from online_lvq.fleet._store import Store, files
from online_lvq.fleet._store.events import EventRow
from online_lvq.fleet._store.samples import DATES, Span
from online_lvq.fleet._store.text import from_text, label_from
from online_lvq.fleet._timeline import Timeline
from online_lvq.fleet._upkeep import sweep

MOST_OWN_MODELS = 64  # that are looked at
SILENCE = 86_400  # seconds behind the fleet's latest reading at which a key counts as wholly lost
N_SURVEYED_EVENTS = 20


def stats(pipeline: Pipeline, key: Any) -> KeyStats:
    name = pipeline.machines.known(key)
    machine = pipeline.machines.get(name)
    if pipeline.groups.are_shared:  # other keys have taught its model too
        machine = pipeline.machines.edit(name)
        machine.stats.follow(pipeline.groups.classifier(machine))
    return machine.key_stats(pipeline.store)


def present_state(timeline: Timeline, normal: Collection[Any], has_detector: bool) -> dict[str, Any]:
    """Where there is a detector, the classifier's word alone makes no problem."""
    announced = {kind: each for kind, each in timeline.ongoing().items() if each.id is not None}
    episode, anomaly = announced.get("class"), announced.get("anomaly")
    state, confidence = (episode.prediction, episode.confidence("class")) if episode else (None, None)
    if anomaly and anomaly.name is not None:
        state, confidence = anomaly.name, anomaly.chance
    elif anomaly and anomaly.is_corrected:  # the classifier would go on giving the name that it has lost
        state, confidence = None, None
    alarm = anomaly is not None and anomaly.name not in normal
    is_faulty = bool(episode and normal and episode.prediction not in normal) and not has_detector
    flags = {"alarm": alarm, "silent": timeline.is_silent, "drift": timeline.drift is not None}
    return {
        "state": state,
        "confidence": confidence,
        "problem": alarm or is_faulty or timeline.is_silent,
    } | flags


@functools.lru_cache(1 << 14)  # most keys seldom change, and a timeline is slow to read
def _stored_state(text: str | None, normal: frozenset[Any], has_detector: bool) -> tuple[int, dict[str, Any]]:
    timeline = Timeline.from_text(text)
    return timeline.era, present_state(timeline, normal, has_detector)


def conditions(pipeline: Pipeline, name: str | None) -> list[Condition]:
    store = pipeline.store
    normal = frozenset(pipeline.cases.normal)
    found = []
    sweep(pipeline)
    pipeline.machines.write_all()
    unnamed = store.events.count_unnamed(name)
    for key, group, seen_at, timeline, muted_until in store.keys.states(name):
        era, state = _stored_state(timeline, normal, pipeline.alarms.are_on)
        found.append(
            Condition(
                key=from_text(key),
                group=label_from(group),
                **state,
                unnamed_alarms=unnamed.get((key, era), 0),
                last_seen=as_moment(seen_at),
                muted_until=as_moment(muted_until or 0.0),
            )
        )
    return found


class EventQuery(NamedTuple):
    name: str | None
    kind: str | None
    start: Any
    end: Any
    after: int | None
    limit: int | None
    newest_first: bool


def events(pipeline: Pipeline, query: EventQuery) -> list[Event]:
    sweep(pipeline)
    machine_of = functools.cache(pipeline.machines.get)

    @functools.cache
    def span_of(name: str) -> Span | None:
        """Each key takes the times in its own way. Among all keys, one that cannot take them has no event."""
        try:
            return machine_of(name).clock.spans(query.start, query.end)[0]
        except TypeError:
            if query.name is not None:
                raise
            return None

    def is_chosen(row: EventRow) -> bool:
        span = span_of(row.key)
        is_alike = span is not None and (row.era == DATES) == (span.era == DATES)
        return span is not None and is_alike and row.start <= span.last and row.end >= span.first

    is_timed = query.start is not None or query.end is not None
    span = span_of(query.name) if is_timed and query.name is not None else None
    rows = pipeline.store.events.listed(query.name, query.kind, span, query.after, query.newest_first)
    current = (up_to_date(row, machine_of(row.key)) if row.ongoing else row for row in rows)
    chosen = list(itertools.islice(filter(is_chosen, current) if is_timed else current, query.limit))
    return [_with_label(pipeline.store, row) for row in chosen]


def event(pipeline: Pipeline, id: int) -> Event | None:
    row = pipeline.store.events.get(id)
    return row and _with_label(pipeline.store, up_to_date(row, pipeline.machines.get(row.key)))


class Trouble(NamedTuple):
    """The events of one key, kind and name that need a person."""

    kind: str
    is_ongoing: bool
    ids: list[int]  # oldest first


def troubles(pipeline: Pipeline, name: str | None) -> list[Trouble]:
    sweep(pipeline)
    pipeline.machines.write_all()
    found = defaultdict(list)
    for row in filter(pipeline.events.is_trouble, pipeline.store.events.open(name)):
        found[row.key, row.kind, row.prediction if row.kind == "class" else row.name].append(row)
    return [Trouble(rows[-1].kind, rows[-1].ongoing, [row.id for row in rows]) for rows in found.values()]


def class_stats(pipeline: Pipeline) -> list[ClassStats]:
    pipeline.groups.classifiers.write_all()
    n_labels = Counter(dict.fromkeys(known_classes(pipeline), 0))
    for model, y, n in pipeline.store.log.count_labels():
        n_labels[_group_of(model), label_from(y)] += n
    answers: dict[Any, Counter[Any]] = defaultdict(Counter)
    for model, y, prediction, n in pipeline.store.samples.answers_by_label():
        answers[_group_of(model), label_from(y)][label_from(prediction)] += n
    return [
        ClassStats(
            group=g,
            label=y,
            labels=n,
            samples=answers[g, y].total(),
            answers=dict(answers[g, y].most_common()),
        )
        for (g, y), n in n_labels.items()
    ]


class Survey(NamedTuple):
    keys: list[tuple[Any, KeyStats]]  # the worst first
    events: list[Event]  # the latest, oldest first


def survey(path: Path) -> Survey:
    """From a fleet's file, which is not changed and may be in use."""
    with files.reading(path.resolve()) as connection:
        store = Store(connection)
        machines = {row.key: Machine.from_row(row) for row in store.keys.machines()}
        keys = [(from_text(name), machine.key_stats(store)) for name, machine in machines.items()]
        rows = [up_to_date(row, machines[row.key]) for row in store.events.latest(N_SURVEYED_EVENTS)]
        found = [_with_label(store, row) for row in reversed(rows)]
    latest = max((machine.stats.seen_at for machine in machines.values()), default=0.0)
    return Survey(sorted(keys, key=lambda item: -_trouble(item[1], latest)), found)


def _trouble(stats: KeyStats, latest: float) -> float:
    """The largest of its shares of errors, of missing values, of novel readings and of a day's silence."""
    silence = min((latest - stats.last_seen.timestamp()) / SILENCE, 1.0) if stats.last_seen else 0.0
    errors = 0.0 if stats.accuracy is None else 1.0 - stats.accuracy
    return max(errors, stats.missing or 0.0, stats.novel or 0.0, silence)


def _with_label(store: Store, row: EventRow) -> Event:
    if row.kind == "anomaly":
        return as_event(row, label_from(store.samples.label_of_most(row.key, row.span)))
    return as_event(row, store.samples.commonest_label(row.key, row.span))


def _group_of(model: str) -> Any:
    return label_from(model.removeprefix(GROUP)) if model.startswith(GROUP) else None


def known_classes(pipeline: Pipeline) -> Iterator[tuple[Any, Any]]:
    """By group. Some came with the template, and the labels of others have left the history."""
    classifiers, keys = pipeline.groups.classifiers, pipeline.store.keys
    pipeline.machines.write_all()
    if pipeline.groups.are_shared:
        names = [GROUP + group for group in keys.groups()]
    else:  # one key stands for all that were given the same labels
        yield from ((None, y) for y in classifiers.template.summary().labels)
        names = keys.one_for_each_set_of_labels(MOST_OWN_MODELS)
    for name in names:
        with contextlib.suppress(CheckpointError):  # one damaged model must not hide the rest
            yield from ((_group_of(name), y) for y in classifiers.get(name).engine.summary().labels)
