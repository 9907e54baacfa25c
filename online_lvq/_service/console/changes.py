"""Changes to labels, classes and groups. Each runs inside `Desk.changing`, and returns what to say."""

import re
from typing import Any

from werkzeug.exceptions import NotFound

from online_lvq._service.console import wire
from online_lvq._service.console.machine import axis_of, check_known
from online_lvq._service.console.wire import DEFAULT_GROUP, ask, quoted
from online_lvq._text import count
from online_lvq.fleet import Fleet, Question
from online_lvq.fleet._host import Host, Stretch

Body = dict[str, Any]


def label(fleet: Fleet, body: Body) -> str:
    """With no class, the labels there are taken back. `normal` also makes the class a normal one.

    A class that `isChosen` from the page's buttons must still exist.
    """
    key, stretch = _stretch(fleet, body)
    y = wire.new_name(body, "label", optional=True)
    if not (samples := fleet.history(key, **stretch, thin_to=1)):
        raise ValueError("no whole reading or window lies in this stretch; select a longer one")
    noun = "reading" if samples[0].start == samples[0].end else "window"
    n_others = sum(each.samples for each in fleet.labelled_stretches(key, **stretch) if each.label not in {y})
    if y is None:
        if not n_others:
            raise ValueError("this stretch has no label to take back")
        ask(body, f"Take back the label of {count(n_others, noun)}? The model will forget it.")
        return f"Took back the label of {count(_give(fleet, key, stretch, None, True), noun)}."
    before, known = fleet.normal_classes, _classes(fleet)
    if body.get("isChosen") is True and y not in known:
        raise NotFound(f"The class {quoted(y)} has been renamed or is gone, so nothing was labelled.")
    normal = [*before, y] if body.get("normal") is True and y not in before else before
    warnings = _lookalikes(y, known)
    if n_others:
        warnings.append(f"This replaces another label on {count(n_others, noun)}.")
    if y in known and normal != before:
        warnings.append(f"{quoted(y)} is a fault so far, and will be normal on every machine.")
    if y in normal and fleet.events(key, kind="anomaly", **stretch, limit=1):
        warnings.append(f"{wire.shown(key)} will stop raising any alarm that lies mostly in this stretch.")
    if warnings:
        ask(body, f"Label this as {quoted(y)}? {' '.join(warnings)}")
    fleet.normal_classes = normal
    try:
        n = _give(fleet, key, stretch, y, n_others > 0)
    except (ValueError, TypeError):
        fleet.normal_classes = before
        raise
    return f"Learned {count(n, noun)} as {quoted(y)}." if n else f"This stretch was {quoted(y)} already."


def dismiss(fleet: Fleet, body: Body) -> str:
    key, stretch = _stretch(fleet, body)
    fleet.dismiss(Question(key=key, **stretch, reason=""))
    return "This stretch will not be asked about again."


def rename(fleet: Fleet, body: Body) -> str:
    old, new = wire.named(body, "old"), wire.new_name(body, "new")
    normal = fleet.normal_classes
    known = {each.label for each in fleet.class_stats()} | set(normal)
    if old not in known:
        raise NotFound(f"The fleet has no class {quoted(old)}.")
    if new in {old}:
        raise ValueError("that is its name already")
    if merges := new in known:
        question = f"Merge {quoted(old)} into {quoted(new)}, in every group? That cannot be undone."
        if (old in normal) != (new in normal):
            was, becomes = ("normal", "a fault") if old in normal else ("a fault", "normal")
            question += f" {quoted(old)} is {was}, and what has its label will then be {becomes}."
        ask(body, question)
    elif warnings := _lookalikes(new, known - {old}):
        ask(body, f"Rename it to {quoted(new)}? {warnings[0]}")
    fleet.rename_class(old, new)
    return ("Merged {} into {}." if merges else "Renamed {} to {}.").format(quoted(old), quoted(new))


def normal(fleet: Fleet, body: Body) -> str:
    y = wire.new_name(body, "label")
    if not isinstance(is_normal := body.get("normal"), bool):
        raise ValueError("the request needs 'normal', as true or false")
    others = [each for each in fleet.normal_classes if each not in {y}]
    fleet.normal_classes = [*others, y] if is_normal else others
    return f"{quoted(y)} is {'now' if is_normal else 'no longer'} a normal class."


def move(fleet: Fleet, body: Body) -> str:
    key = wire.named(body, "key")
    group = wire.new_name(body, "group", optional=True)
    check_known(fleet, key)
    groups = {each.group for each in fleet.conditions()}
    if group not in groups and _spelling(group) == DEFAULT_GROUP:
        group = None
    if warnings := _lookalikes(group, groups):
        ask(body, f"Start the group {quoted(group)}? {warnings[0]}")
    n = Host(fleet).set_group(key, group)
    name = f"the {DEFAULT_GROUP}" if group is None else quoted(group)
    return f"Moved {wire.shown(key)} to {name}, with {count(n, 'labelled sample')}."


def _classes(fleet: Fleet) -> set[Any]:
    return {y for _, y in Host(fleet).classes()} | set(fleet.normal_classes)


def _spelling(name: Any) -> Any:
    return " ".join(re.split(r"[\s_-]+", name.casefold().strip())) if isinstance(name, str) else name


def _lookalikes(name: Any, known: set[Any]) -> list[str]:
    """Warnings, if a new name is only another spelling of one in use."""
    alike = [] if name in known else [each for each in known if _spelling(each) == _spelling(name)]
    return [f"There is {quoted(each)} already, and this would be a second one." for each in alike[:1]]


def _give(fleet: Fleet, key: Any, stretch: dict[str, Any], y: Any, replace: bool) -> int:
    return Host(fleet).label(key, Stretch(**stretch), y, replace).receipts[-1].n_changed


def _stretch(fleet: Fleet, body: Body) -> tuple[Any, dict[str, Any]]:
    key = wire.named(body, "key")
    return key, axis_of(fleet, key).interval(wire.number(body, "start"), wire.number(body, "end"))
