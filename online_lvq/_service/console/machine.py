"""What the page of one key shows."""

import statistics
import time
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from werkzeug.exceptions import NotFound

from online_lvq._inputs.roles import LEARNED, REASONS, Role
from online_lvq._service.console import traces, wire
from online_lvq._service.console.desk import Desk
from online_lvq._service.console.overview import described
from online_lvq.fleet import Event, Fleet, Record
from online_lvq.fleet._host import Host

MOST_SAMPLES, MOST_MARKS = 4000, 300  # in one view; the marks are those of one lane
FIRST_VIEW, N_ENDS, SILENCE_SHOWN = 600, 9, 100  # samples


def timeline(desk: Desk, query: Mapping[str, str]) -> dict[str, Any]:
    """From `start` to `end`, with so many of its lengths as `context` each way. Or the latest `length`."""
    key = wire.named(query, "key")
    with desk.reading() as fleet:
        ends = _ends(fleet, key)
        (condition,) = fleet.conditions(key)
        page = {"condition": described(fleet, condition), "now": time.time()}
        if not ends:
            return page
        axis = wire.Axis(ends[-1].end)
        first = wire.position(ends[0].start)
        last = wire.position(ends[-1].end)
        window, step = last - wire.position(ends[-1].start), _step(ends, axis)
        if condition.silent:
            for silence in fleet.events(key, kind="silent", limit=1, newest_first=True):
                last = max(min(wire.position(silence.end), last + SILENCE_SHOWN * step), last)
        if "start" in query:
            start, end = wire.number(query, "start"), wire.number(query, "end")
            margin = wire.number(query, "context", 0) * max(end - start, 10 * step)
            start, end = start - margin, end + margin
        else:
            end = last
            start = end - wire.number(query, "length", max(min(FIRST_VIEW * step, last - first), 10 * step))
        view = axis.interval(start, end)
        padded = axis.interval(start - window - step, end + window + step)
        records = fleet.history(key, **padded, thin_to=MOST_SAMPLES)
        lanes = {
            kind: fleet.events(key, kind=kind, **view, limit=MOST_MARKS, newest_first=True)  # type: ignore[arg-type]
            for kind in ("class", "anomaly", "drift", "silent")
        }
        labels = fleet.labelled_stretches(key, **padded, limit=MOST_MARKS)
        normal = fleet.normal_classes
    return page | {
        "axis": axis.description | {"first": first, "last": last, "step": step, "window": window},
        "view": {"start": start, "end": end},
        "thinned": len(records) == MOST_SAMPLES,
        **traces.of(records, ends[-1], query),
        **{kind: [*map(wire.event, reversed(events))] for kind, events in lanes.items()},
        "labels": [
            wire.span(each) | {"label": wire.tag(each.label), "samples": each.samples} for each in labels
        ],
        "mostMarks": MOST_MARKS,
        "normal": [*map(wire.tag, normal)],
    }


def fields(desk: Desk, query: Mapping[str, str]) -> dict[str, Any]:
    """What became of each field of the device's messages."""
    key = wire.named(query, "key")
    with desk.reading() as fleet:
        check_known(fleet, key)
        roles = {name: Role(role) for name, role in sorted(fleet.stats(key).fields.items())}
    rows = [
        {"name": name, "role": role, "isLearned": role in LEARNED, "reason": REASONS[role]}
        for name, role in roles.items()
    ]
    return {"fields": sorted(rows, key=lambda row: not row["isLearned"])}


def neighbour(desk: Desk, query: Mapping[str, str]) -> dict[str, Any]:
    """The event that is next to the time `at`, or to the event `id` that starts then."""
    key = wire.named(query, "key")
    at = wire.number(query, "at")
    is_back = query.get("direction") == "back"
    with desk.reading() as fleet:
        moment = axis_of(fleet, key).interval(at, at)
        own = [event for event in fleet.events(key, **moment) if str(event.id) == query.get("id")]
        found = own or fleet.events(key, end=moment["end"], limit=1, newest_first=True)
        if own or not is_back:
            found = fleet.events(key, after=found[0] if found else None, limit=1, newest_first=is_back)
    return _first(found)


def alarm(desk: Desk, query: Mapping[str, str]) -> dict[str, Any]:
    """The latest that is going on, or has no name."""
    with desk.reading() as fleet:
        latest = fleet.events(wire.named(query, "key"), kind="anomaly", limit=MOST_MARKS, newest_first=True)
    return _first([each for each in latest if each.ongoing or (each.name is None and each.label is None)])


def event(desk: Desk, query: Mapping[str, str]) -> dict[str, Any]:
    with desk.reading() as fleet:
        return {"event": wire.event(event_of(fleet, query))}


def event_of(fleet: Fleet, fields: Mapping[str, Any]) -> Event:
    if (found := Host(fleet).event(int(wire.number(fields, "event")))) is None:
        raise NotFound("This event has left the history, or its machine was removed.")
    return found


def check_known(fleet: Fleet, key: Any) -> None:
    if key not in fleet:
        raise NotFound(f"The fleet has no machine called {wire.shown(key)}.")


def axis_of(fleet: Fleet, key: Any) -> wire.Axis:
    if not (ends := _ends(fleet, key)):
        raise ValueError(f"the history has nothing of {wire.shown(key)}")
    return wire.Axis(ends[-1].end)


def _ends(fleet: Fleet, key: Any) -> list[Record]:
    """The first sample, and the latest few."""
    check_known(fleet, key)
    return fleet.history(key, thin_to=N_ENDS)


def _step(ends: list[Record], axis: wire.Axis) -> float:
    """The usual time from one sample to the next."""
    steps = [wire.position(b.end) - wire.position(a.end) for a, b in pairwise(ends)]
    return statistics.median([step for step in steps if step] or [axis.description["perSecond"] or 1])


def _first(events: list[Event]) -> dict[str, Any]:
    return {"event": wire.event(events[0]) if events else None}
