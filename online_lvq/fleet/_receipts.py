"""Labels from a sender who cannot be given an error: each is learned, kept or declined, with a receipt."""

from typing import Any, NamedTuple

from online_lvq._signals import clock, times
from online_lvq.fleet._early import interval_id
from online_lvq.fleet._engine import FleetEngine
from online_lvq.fleet._members import Member
from online_lvq.fleet._text import check_storable_label, from_text, identifier, plain_time

HOW_TO_REPLACE = 'To change a label, send it with "replace": true.'


class Receipt(NamedTuple):
    outcome: str  # "learned", "repeated" or "early"
    taught: int = 0  # samples
    reason: str | None = None


def label_reading(engine: FleetEngine, key: Any, id: Any, y: Any, *, replace: bool = False) -> Receipt:
    """Each function here runs inside `FleetEngine.run`. Only a label that replaces may be None."""
    name, ticket = identifier(key, "a key"), identifier(id, "an id")
    if y is not None:
        check_storable_label(y)
    if replace:
        engine.require_history("a label can be replaced")
        withdrawn = engine.early.withdraw(name, ticket)
        if engine.traffic.has_seen(name, ticket):
            return _replaced(int(engine.relabel_one(key, id, y)), y, withdrawn)
        if y is None:
            return _replaced(0, y, withdrawn)
    if engine.traffic.label(name, ticket, y):
        return Receipt("learned", 1)
    reason = "No reading with this id has come, so it waits for one."
    if engine.traffic.has_seen(name, ticket):
        if (old := engine.traffic.label_of(name, ticket)) is None or from_text(old) in {y}:
            return Receipt("repeated", 0, "This reading has been learned already.")
        reason = f"This reading has the label {from_text(old)!r}, so it waits in case the id comes again. "
        reason += HOW_TO_REPLACE
    engine.early.keep(name, ticket, y)
    return Receipt("early", 0, reason)


def label_interval(
    engine: FleetEngine, key: Any, start: Any, end: Any, y: Any, *, replace: bool = False
) -> Receipt:
    """One that reaches past the key's latest reading is also kept for those still to come."""
    member = engine.member(key)
    if replace or not member.is_signal:
        engine.require_history("a label can be replaced" if replace else "readings can be labelled by time")
    if y is not None:
        check_storable_label(y)
    first, last = engine.traffic.interval(member, start, end)
    _check_unit(member, first)
    if waits := y is not None and not member.has_passed(last):
        engine.early.check_room(member.name, interval_id(start, end))
    samples = engine.history.samples
    if replace:
        withdrawn = engine.early.withdraw_between(member, start, end)
        found = samples.has_any(member.name, first, last)
        receipt = _replaced(engine.relabel_between(key, start, end, y) if found else 0, y, withdrawn)
        reason = receipt.reason if found or y is None else None
    else:
        clashes = samples.has_any(member.name, first, last, labelled=True)
        taught = engine.traffic.label_between(member, start, end, y)
        receipt = Receipt("learned" if taught else "repeated", taught)
        reason = f"Samples that have a label already keep it. {HOW_TO_REPLACE}" if clashes else None
        if not (engine.history.bound or taught) and member.has_passed(first):
            reason = (
                "No window here awaits a label: the interval is too short or too old, or has one already. "
            )
            reason += f"{HOW_TO_REPLACE} That needs the history."
    if waits:
        engine.early.keep(member.name, interval_id(start, end), y, receipt.taught)
        waiting = f"It waits for later readings. {_latest(member)}"
        return Receipt("early", receipt.taught, f"{reason} {waiting}" if reason else waiting)
    if not (reason or receipt.taught):
        reason = f"No whole sample lies in this interval. {_latest(member)}"
    return receipt._replace(reason=reason)


def _replaced(changed: int, y: Any, withdrawn: int) -> Receipt:
    if y is not None:
        return (
            Receipt("learned", changed) if changed else Receipt("repeated", 0, "It has this label already.")
        )
    if changed or withdrawn:
        return Receipt("learned", 0, f"The label was taken back from {changed:,} samples.")
    return Receipt("repeated", 0, "There is no label to take back.")


def _check_unit(member: Member, first: float) -> None:
    ours, theirs = (clock.date_unit(member.time_kind, t) for t in (member.last_time or 0, first))
    if ours and theirs and ours != theirs:
        raise ValueError(
            f"its times are in {clock.UNITS[theirs]}, but the readings' are in {clock.UNITS[ours]}"
        )


def _latest(member: Member) -> str:
    if member.last_time is None:
        return "This key has sent no reading."
    return f"The latest reading is at {plain_time(times.as_time(member.time_kind, member.last_time))}."
