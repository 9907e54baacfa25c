"""What the pages of the whole fleet show: its keys and its questions."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from online_lvq._service.console import wire
from online_lvq._service.console.desk import Desk
from online_lvq._text import natural_order
from online_lvq.fleet import Condition, Fleet

# The most urgent first, each as the page shows it.
STATUSES = {
    "alarm": "alarm",
    "silent": "silent",
    "fault": "fault",
    "wear": "wear",
    "muted": "muted",
    "unnamed": "to name",
    "ok": "no problem",
}
PAGE = 50  # keys


class Row(NamedTuple):
    status: str
    words: str  # in which a search looks
    name: str
    condition: Condition


def status_of(key: Condition) -> str:
    is_muted = key.muted_until is not None
    holds = key.alarm, key.silent, key.problem, key.drift, is_muted, key.unnamed_alarms > 0, True
    return list(STATUSES)[holds.index(True)]


def described(fleet: Fleet, key: Condition) -> dict[str, Any]:
    state, confidence = _state(fleet, key)
    return {
        "key": wire.tag(key.key),
        "group": wire.tag(key.group),
        "status": status_of(key),
        "state": wire.tag(state),
        "confidence": confidence,
        "unnamed": key.unnamed_alarms,
        "heard": wire.seconds(key.last_seen),
        "mutedUntil": wire.seconds(key.muted_until),
    }


def keys(desk: Desk, query: Mapping[str, str]) -> dict[str, Any]:
    found = every = desk.lately(rows)
    if search := query.get("search", "").casefold().strip():
        found = [row for row in every if all(word in row.words for word in search.split())]
        found.sort(key=lambda row: row.name != search)
    counts = Counter(row.status for row in found)
    if status := query.get("status"):
        found = [row for row in found if row.status == status]
    page = max(min(int(wire.number(query, "page", 0)), (len(found) - 1) // PAGE), 0)
    with desk.reading() as fleet:
        listed = [described(fleet, row.condition) for row in found[page * PAGE :][:PAGE]]
    return {
        "keys": len(every),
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


def rows(fleet: Fleet) -> list[Row]:
    """The most urgent first, and then by name."""
    found = []
    for each in fleet.conditions():
        status, state = status_of(each), _state(fleet, each)[0]
        shown_state = wire.shown(state) or ("unnamed alarm" if each.alarm else "not known")
        group = wire.shown(each.group) or wire.DEFAULT_GROUP
        words = wire.shown(each.key), group, shown_state, STATUSES[status]
        found.append(Row(status, " ".join(words).casefold(), words[0].casefold(), each))
    ranks = {status: rank for rank, status in enumerate(STATUSES)}
    return sorted(found, key=lambda row: (ranks[row.status], natural_order(row.name)))


def _state(fleet: Fleet, key: Condition) -> tuple[Any, float | None]:
    """A classifier gives some class whatever it is shown, so in an alarm that is not the state."""
    if key.alarm:
        for alarm in fleet.events(key.key, kind="anomaly", limit=1, newest_first=True):
            if alarm.label is not None or alarm.name is None:
                return alarm.label, None
    return key.state, key.confidence
