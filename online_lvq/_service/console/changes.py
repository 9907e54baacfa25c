"""What the page can change. Each runs inside `Desk.changing`, and returns what to tell the user."""

from typing import Any

from werkzeug.exceptions import Conflict, NotFound

from online_lvq._service.console import wire
from online_lvq._service.console.machine import axis_of, check_known
from online_lvq.fleet import Fleet, Question
from online_lvq.fleet._host import Host, Stretch

Body = dict[str, Any]


def label(fleet: Fleet, body: Body) -> str:
    """With no class, the labels there are taken back. `normal` also makes the class a normal one."""
    (key, stretch), y = _stretch(fleet, body), wire.new_name(body, "label", optional=True)
    if not (samples := fleet.history(key, **stretch, thin_to=1)):
        raise ValueError("no whole reading or window lies in this stretch; select a longer one")
    noun = "reading" if samples[0].start == samples[0].end else "window"
    n_others = sum(each.samples for each in fleet.labelled_stretches(key, **stretch) if each.label not in {y})
    if y is None:
        if not n_others:
            raise ValueError("this stretch has no label to take back")
        _ask(body, f"Take back the label of {_count(n_others, noun)}? The model will forget it.")
        return f"Took back the label of {_count(_give(fleet, key, stretch, None, True), noun)}."
    before = fleet.normal_classes
    normal = before + [y] * (body.get("normal") is True and y not in before)
    warnings = [f"This replaces another label on {_count(n_others, noun)}."] * bool(n_others)
    if y in normal and fleet.events(key, kind="anomaly", **stretch, limit=1):
        warnings.append(f"{wire.shown(key)} will stop raising any alarm that lies mostly in this stretch.")
    if warnings:
        _ask(body, f"Label this as {_quoted(y)}? {' '.join(warnings)}")
    fleet.normal_classes = normal
    try:
        n = _give(fleet, key, stretch, y, n_others > 0)
    except (ValueError, TypeError):
        fleet.normal_classes = before
        raise
    return f"Learned {_count(n, noun)} as {_quoted(y)}." if n else f"This stretch was {_quoted(y)} already."


def dismiss(fleet: Fleet, body: Body) -> str:
    key, stretch = _stretch(fleet, body)
    fleet.dismiss(Question(key=key, **stretch, reason=""))
    return "This stretch will not be asked about again."


def rename(fleet: Fleet, body: Body) -> str:
    old, new = wire.named(body, "old"), wire.new_name(body, "new")
    known = {each.label for each in fleet.class_stats()}
    if old not in known:
        raise NotFound(f"The fleet has no class {_quoted(old)}.")
    if new in {old}:
        raise ValueError("that is its name already")
    if merges := new in known:
        _ask(body, f"Merge {_quoted(old)} into {_quoted(new)}, in every group? That cannot be undone.")
    fleet.rename_class(old, new)
    return ("Merged {} into {}." if merges else "Renamed {} to {}.").format(_quoted(old), _quoted(new))


def normal(fleet: Fleet, body: Body) -> str:
    y = wire.new_name(body, "label")
    if not isinstance(is_normal := body.get("normal"), bool):
        raise ValueError("the request needs 'normal', as true or false")
    fleet.normal_classes = [each for each in fleet.normal_classes if each not in {y}] + [y] * is_normal
    return f"{_quoted(y)} is {'now' if is_normal else 'no longer'} a normal class."


def move(fleet: Fleet, body: Body) -> str:
    key, group = wire.named(body, "key"), wire.new_name(body, "group", optional=True)
    check_known(fleet, key)
    n, name = Host(fleet).set_group(key, group), "the default group" if group is None else _quoted(group)
    return f"Moved {wire.shown(key)} to {name}, with {_count(n, 'labelled sample')}."


def _give(fleet: Fleet, key: Any, stretch: dict[str, Any], y: Any, replace: bool) -> int:
    return Host(fleet).label(key, Stretch(**stretch), y, replace).receipts[-1].n_changed


def _stretch(fleet: Fleet, body: Body) -> tuple[Any, dict[str, Any]]:
    key = wire.named(body, "key")
    return key, axis_of(fleet, key).interval(wire.number(body, "start"), wire.number(body, "end"))


def _ask(body: Body, question: str) -> None:
    """The page shows the question, and on a yes sends the request again."""
    if body.get("confirmed") is not True:
        raise Conflict(question)


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def _quoted(name: Any) -> str:
    return f"“{wire.shown(name)}”"
