"""What the pages of the whole fleet show: its keys, its questions and its classes."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from online_lvq._service.console import wire
from online_lvq._service.console.desk import Desk
from online_lvq.fleet import ClassStats, Condition, Fleet

STATUSES = ("alarm", "fault", "unnamed", "silent", "ok")  # the most urgent first
SILENCE = 3600  # seconds
PAGE = 50  # keys


class Row(NamedTuple):
    status: str
    words: str  # in which a search looks
    condition: Condition


def status_of(key: Condition) -> str:
    is_silent = key.last_seen is None or time.time() - key.last_seen.timestamp() > SILENCE
    return STATUSES[[key.alarm, key.problem, key.unnamed_alarms > 0, is_silent, True].index(True)]


def described(fleet: Fleet, key: Condition) -> dict[str, Any]:
    """A classifier gives some class whatever it is shown, so in an alarm that is not the state."""
    state, confidence = key.state, key.confidence
    for alarm in fleet.events(key.key, kind="anomaly", limit=1, newest_first=True) if key.alarm else ():
        if alarm.label is not None or alarm.name is None:
            state, confidence = alarm.label, None
    return {
        "key": wire.tag(key.key),
        "group": wire.tag(key.group),
        "status": status_of(key),
        "state": wire.tag(state),
        "confidence": confidence,
        "unnamed": key.unnamed_alarms,
        "heard": key.last_seen and key.last_seen.timestamp(),
    }


def keys(desk: Desk, query: Mapping[str, str]) -> dict[str, Any]:
    rows, words = desk.lately(_rows), query.get("search", "").casefold().split()
    found = [row for row in rows if all(word in row.words for word in words)] if words else rows
    counts = Counter(row.status for row in found)
    if status := query.get("status"):
        found = [row for row in found if row.status == status]
    page = max(min(int(wire.number(query, "page", 0)), (len(found) - 1) // PAGE), 0)
    with desk.reading() as fleet:
        listed = [described(fleet, row.condition) for row in found[page * PAGE :][:PAGE]]
    return {
        "keys": len(rows),
        "found": len(found),
        "page": page,
        "pageSize": PAGE,
        "counts": {status: counts[status] for status in STATUSES},
        "rows": listed,
        "now": time.time(),
    }


def question(desk: Desk, _: Mapping[str, str]) -> dict[str, Any]:
    with desk.reading() as fleet:
        asked = fleet.questions(1)
    if not asked:
        return {"question": None}
    first = asked[0]
    kind = {"count": first.count, "keys": [*map(wire.tag, first.keys)]}
    return {"question": {"key": wire.tag(first.key), "reason": first.reason, **wire.span(first), **kind}}


def classes(desk: Desk, _: Mapping[str, str]) -> dict[str, Any]:
    sizes, stats = Counter(row.condition.group for row in desk.lately(_rows)), desk.lately(Fleet.class_stats)
    with desk.reading() as fleet:
        shared, normal = fleet.shared, fleet.normal_classes
    groups: dict[Any, Any] = {
        group: {"group": wire.tag(group), "keys": sizes[group], "classes": []}
        for group in sorted(sizes, key=wire.shown)
    }
    unused = set(normal) - {each.label for each in stats}  # they are listed so that they can be unmarked
    stats = stats + [
        ClassStats(group=g, label=y, labels=0, samples=0, answers={}) for g in groups for y in unused
    ]
    for each in sorted(stats, key=lambda each: wire.shown(each.label)):
        if each.group in groups:
            groups[each.group]["classes"].append(_class(each, normal))
    return {"shared": shared, "groups": list(groups.values())}


def choices(desk: Desk, query: Mapping[str, str]) -> dict[str, Any]:
    """The classes with which a key is likely to be labelled."""
    key, stats = wire.named(query, "key"), desk.lately(Fleet.class_stats)
    with desk.reading() as fleet:
        groups = [each.group for each in fleet.conditions(key)]
        labels = [each.label for each in stats if each.group in groups] + fleet.normal_classes
    return {"classes": [*map(wire.tag, sorted(dict.fromkeys(labels), key=wire.shown))]}


def _rows(fleet: Fleet) -> list[Row]:
    rows = [
        Row(status_of(each), " ".join(map(wire.shown, (each.key, each.group, each.state))).casefold(), each)
        for each in fleet.conditions()
    ]
    return sorted(rows, key=lambda row: (STATUSES.index(row.status), row.words))


def _class(stats: ClassStats, normal: list[Any]) -> dict[str, Any]:
    mistakes = [(wire.tag(y), n) for y, n in stats.answers.items() if y not in {stats.label, None}]
    return {
        "label": wire.tag(stats.label),
        "normal": stats.label in normal,
        "labels": stats.labels,
        "samples": stats.samples,
        "right": stats.answers.get(stats.label, 0),
        "unanswered": stats.answers.get(None, 0),
        "mistakes": mistakes[:3],
    }
