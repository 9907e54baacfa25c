"""The list of what needs a person, and what they can do about it. A change returns what to tell them."""

import time
from collections.abc import Mapping
from typing import Any

from online_lvq._service.console import wire
from online_lvq._service.console.desk import Desk
from online_lvq._service.console.machine import check_known, event_of
from online_lvq._service.console.wire import ask
from online_lvq._text import count
from online_lvq.fleet import Fleet
from online_lvq.fleet._host import Host, Trouble

MOST_SHOWN = 50
URGENCY = "anomaly", "class", "silent", "drift"
Body = dict[str, Any]


def troubles(desk: Desk, _: Mapping[str, str]) -> dict[str, Any]:
    found, rows = desk.lately(_troubles), []
    with desk.reading() as fleet:
        for trouble in found[:MOST_SHOWN]:
            if event := Host(fleet).event(trouble.ids[-1]):
                rows.append(
                    wire.event(event)
                    | {"count": len(trouble.ids), "axis": wire.Axis(event.start).description}
                )
        n_keys = len(fleet)
    latest = max((trouble.ids[-1] for trouble in found), default=None)
    return {"rows": rows, "found": len(found), "latest": latest, "keys": n_keys}


def acknowledge(fleet: Fleet, body: Body) -> str:
    """An `event`, with the earlier ones like it. Or all `through` an id, since no later one was seen."""
    if "through" in body:
        last = wire.number(body, "through")
        ids = [id for trouble in _troubles(fleet) for id in trouble.ids if id <= last]
    else:
        event = event_of(fleet, body)
        alike = next(
            (each.ids for each in Host(fleet).troubles(event.key) if event.id in each.ids), [event.id]
        )
        ids = [id for id in alike if id <= event.id]
    for id in ids:
        fleet.acknowledge(id, body.get("note", ""))
    return f"Acknowledged {count(len(ids), 'event')}."


def mute(fleet: Fleet, body: Body) -> str:
    """For so many `seconds` by our clock, which the browser's may not match. With 0 it ends."""
    key, seconds = _key(fleet, body), wire.number(body, "seconds")
    if not 0 <= seconds <= 366 * 86_400:
        raise ValueError("a mute must end within the next year")
    fleet.mute(key, time.time() + seconds if seconds else None)
    return f"{wire.shown(key)} is {'muted' if seconds else 'watched again'}."


def overhaul(fleet: Fleet, body: Body) -> str:
    name = wire.shown(key := _key(fleet, body))
    effect = (
        "It forgets its normal, and takes its next 100 samples as healthy. Its history and the names stay."
    )
    ask(body, f"Was {name} overhauled? {effect}")
    fleet.relearn(key)
    for trouble in Host(fleet).troubles(key):
        if not trouble.is_ongoing:
            for id in trouble.ids:
                fleet.acknowledge(id, "The machine was overhauled.")
    return f"{name} learns its normal afresh."


def remove(fleet: Fleet, body: Body) -> str:
    name = wire.shown(key := _key(fleet, body))
    model = "What it has taught its group stays." if fleet.shared else "So does its model."
    effect = f"Its readings, events and labels go for good. {model}"
    ask(body, f"Remove {name}? {effect} If it sends again, it comes back as a new machine.")
    del fleet[key]
    return f"Removed {name}."


def _key(fleet: Fleet, body: Body) -> Any:
    check_known(fleet, key := wire.named(body, "key"))
    return key


def _troubles(fleet: Fleet) -> list[Trouble]:
    """What goes on comes first, and then the latest."""
    return sorted(Host(fleet).troubles(), key=lambda t: (not t.is_ongoing, URGENCY.index(t.kind), -t.ids[-1]))
