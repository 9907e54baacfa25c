"""The whole fleet at a look: each key's condition, and each group's classes."""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from online_lvq._storage.part import CheckpointError
from online_lvq.fleet._engine import FleetEngine
from online_lvq.fleet._members import GROUP
from online_lvq.fleet._models import FIRST_GROUP
from online_lvq.fleet._monitor import as_moment
from online_lvq.fleet._questions import MOST_OWN_MODELS
from online_lvq.fleet._records import ClassStats, Condition
from online_lvq.fleet._text import from_text
from online_lvq.fleet._timeline import Timeline

_UNNAMED = """
SELECT key, era, count(*) FROM events AS own WHERE {} AND kind = 'anomaly' AND prediction = 'null'
AND (SELECT count(*) AND NOT count(label) FROM history
     WHERE key = own.key AND start BETWEEN own.start AND iif(own.ongoing, 9e999, own.end))
AND NOT EXISTS (SELECT 1 FROM dismissed WHERE key = own.key AND end >= own.start
                AND (own.ongoing OR start <= own.end))
GROUP BY key, era
"""


def present_state(timeline: Timeline, normal: Collection[Any]) -> dict[str, Any]:
    announced = {kind: each for kind, each in timeline.ongoing().items() if each.id is not None}
    stretch, anomaly = announced.get("class"), announced.get("anomaly")
    kind = "anomaly" if anomaly and anomaly.prediction is not None else "class"
    named = announced.get(kind)
    return {
        "state": named and named.prediction,
        "confidence": named and named.confidence(kind),
        "alarm": anomaly is not None,
        "problem": bool(anomaly or (stretch and normal and stretch.prediction not in normal)),
    }


@functools.lru_cache(1 << 14)  # a key that is not loaded seldom changes, and its timeline is slow to read
def _stored_state(text: str | None, normal: frozenset[Any]) -> tuple[int, dict[str, Any]]:
    timeline = Timeline.from_text(text)
    return timeline.era, present_state(timeline, normal)


def conditions(engine: FleetEngine, name: str | None) -> list[Condition]:
    store, group_of, found = engine.store, functools.cache(from_text), []
    normal = frozenset(engine.alarms.normal)
    chosen, names = ("1", []) if name is None else ("key = ?", [name])
    unnamed = {(key, era): n for key, era, n in store.rows(_UNNAMED.format(chosen), *names)}
    query = f"SELECT key, key_group, seen_at, timeline FROM stats WHERE {chosen} ORDER BY key"
    for key, group, seen_at, stored in store.rows(query, *names):
        if member := engine.models.keys.loaded.get(key):  # it is ahead of the file
            monitor = member.monitor
            group, seen_at, era = monitor.key_group, monitor.seen_at, monitor.timeline.era
            state = present_state(monitor.timeline, normal)
        else:
            era, state = _stored_state(stored, normal)
        found.append(
            Condition(
                key=from_text(key),
                group=group_of(group or FIRST_GROUP),
                **state,
                unnamed_alarms=unnamed.get((key, era), 0),
                last_seen=as_moment(seen_at),
            )
        )
    return found


def class_stats(engine: FleetEngine) -> list[ClassStats]:
    store, value = engine.store, functools.cache(from_text)
    group = f"substr(model, {len(GROUP) + 1})" if engine.models.shared else f"'{FIRST_GROUP}'"
    n_labels = Counter(dict.fromkeys(_known_classes(engine), 0))
    for name, y, n in store.rows(f"SELECT {group}, y, count(*) FROM labels GROUP BY 1, 2"):
        n_labels[value(name), value(y)] += n
    answers: dict[Any, Counter[Any]] = defaultdict(Counter)
    query = f"SELECT {group}, y, prediction, count(*) FROM labels CROSS JOIN history ON label = labels.id"
    for name, y, prediction, n in store.rows(f"{query} GROUP BY 1, 2, 3"):
        answers[value(name), value(y)][value(prediction)] += n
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


def _known_classes(engine: FleetEngine) -> Iterator[tuple[Any, Any]]:
    """By group. Some came with the template, and the labels of others have left the history."""
    models, rows = engine.models, engine.store.rows
    if models.shared:
        groups = {group for (group,) in rows("SELECT DISTINCT key_group FROM stats")}
        groups |= {member.monitor.key_group for member in models.keys.loaded.values() if member.enrolled}
        learners = [(from_text(group), GROUP + group) for group in sorted(groups)]
    else:  # one key stands for all that were given the same labels
        yield from ((None, y) for y in models.template_labels)
        learners = rows("SELECT NULL, min(key) FROM stats GROUP BY labels LIMIT ?", MOST_OWN_MODELS)
    for group, name in learners:
        with contextlib.suppress(CheckpointError):  # one damaged model must not hide the rest
            yield from ((group, y) for y in models.learners.get(name).engine.summary().labels)
