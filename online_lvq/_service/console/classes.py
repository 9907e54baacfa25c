"""What the page of classes shows, and the classes that a stretch can be given."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from online_lvq._service.console import wire
from online_lvq._service.console.desk import Desk
from online_lvq._service.console.overview import rows
from online_lvq.fleet import ClassStats, Fleet
from online_lvq.fleet._host import Host


def groups(desk: Desk, _: Mapping[str, str]) -> dict[str, Any]:
    sizes = Counter(row.condition.group for row in desk.lately(rows))
    stats = desk.lately(Fleet.class_stats)
    with desk.reading() as fleet:
        shared, normal = fleet.shared, fleet.normal_classes
    found: dict[Any, Any] = {
        group: {"group": wire.tag(group), "keys": sizes[group], "classes": []}
        for group in sorted(sizes, key=wire.shown)
    }
    unused = set(normal) - {each.label for each in stats}  # they are listed so that they can be unmarked
    stats = stats + [
        ClassStats(group=g, label=y, labels=0, samples=0, answers={}) for g in found for y in unused
    ]
    for each in sorted(stats, key=lambda each: wire.shown(each.label)):
        if each.group in found:
            found[each.group]["classes"].append(_class(each, normal))
    return {"shared": shared, "groups": list(found.values())}


def choices(desk: Desk, query: Mapping[str, str]) -> dict[str, Any]:
    """The classes with which a key is likely to be labelled."""
    key, classes = wire.named(query, "key"), desk.lately(_classes)
    with desk.reading() as fleet:
        group = next((each.group for each in fleet.conditions(key)), None)
        labels = [y for own, y in classes if own == group] + fleet.normal_classes
    return {
        "group": wire.tag(group),
        "classes": [*map(wire.tag, sorted(dict.fromkeys(labels), key=wire.shown))],
    }


def _classes(fleet: Fleet) -> list[tuple[Any, Any]]:
    return Host(fleet).classes()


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
