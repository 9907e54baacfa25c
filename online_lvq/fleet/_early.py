"""Labels that have overtaken their readings, as they can behind a broker."""

import json
from typing import Any

from online_lvq._inputs import times
from online_lvq.fleet._labels import HOW_TO_REPLACE, Labels, latest_reading
from online_lvq.fleet._machine import Machine
from online_lvq.fleet._messages import Receipt, Reply, Stretch
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.keys import Early
from online_lvq.fleet._store.text import from_text, identifier, to_text

LONGEST_WAIT, MOST_WAITING = 3600.0, 100_000  # in seconds, and in labels
MOST_STRETCHES = 100  # for one key, since each of its readings is held against them all


class EarlyLabels:
    """Each that stops waiting gets a last receipt."""

    def __init__(self, store: Store, labels: Labels) -> None:
        self._store, self._table, self._labels = store, store.keys, labels
        self._find_keys()
        store.on_rollback.append(self._find_keys)

    def give(self, machine: Machine, where: Any, y: Any, replace: bool, now: float) -> list[Receipt]:
        """As `Labels.give`, but it waits for what has not come. One that replaces ends those that wait."""
        ended = self.replace(machine, where) if replace else []
        if isinstance(where, Stretch):
            id, receipt = self._give_stretch(machine, where, y, replace, now)
        else:
            id, receipt = self._give_reading(machine, where, y, replace, now)
        if receipt.is_waiting:
            label = Early(machine.name, id, to_text(y, "a label"), receipt.n_changed)
            earlier = self._table.early_label(machine.name, id)
            if earlier is not None and earlier.y == label.y:  # the very same label, which keeps its count
                label = label._replace(taught=label.taught + earlier.taught)
            self.keys.add(machine.name)
            self._table.put_early(label, now)
        return [*ended, receipt]

    def replace(self, machine: Machine, where: Any) -> list[Receipt]:
        """End those that wait there, or the next readings would learn them again."""
        if isinstance(where, Stretch):
            span, rivals = machine.clock.spans(*where)[0], []
            for other in self._table.early_stretches(machine.name):
                own = machine.clock.spans(*_where(other))[0]
                if own.first <= span.last and span.first <= own.last:
                    rivals.append(other)
        else:
            rival = self._table.early_label(machine.name, identifier(where, "an id"))
            rivals = [rival] if rival else []
        return [self._end(rival, "It was replaced.") for rival in rivals]

    def deliver(self, machine: Machine, id: str | None, replies: list[Reply], now: float) -> list[Receipt]:
        """To the samples that have just come. One that is refused costs neither them nor the other labels."""
        own = None if id is None or machine.is_signal else self._table.early_label(machine.name, id)
        receipts = []
        for label in ([own] if own else []) + self._table.early_stretches(machine.name):
            try:
                if receipt := self._deliver(machine, label, replies, now):
                    receipts.append(receipt)
            except (TypeError, ValueError) as error:
                receipts.append(self._end(label, f"It was refused: {error}"))
        return receipts

    def expire(self, now: float, most: int = MOST_WAITING) -> list[Receipt]:
        self._find_keys()
        reason = "It has waited as long as it may for readings that did not come."
        return [self._end(label, reason) for label in self._table.overdue_labels(now - LONGEST_WAIT, most)]

    def _give_reading(
        self, machine: Machine, where: Any, y: Any, replace: bool, now: float
    ) -> tuple[str, Receipt]:
        id = identifier(where, "an id")
        has_come, old = self._labels.label_of(machine, id)
        if has_come and (replace or old is None or old in {y}):
            receipt = self._labels.give(machine, where, y, now, replace)
        else:
            reason = "No reading with this id has come, so it waits for one."
            if has_come:
                reason = f"This reading has the label {old!r}, so it waits in case the id comes again. "
                reason += HOW_TO_REPLACE
            receipt = _unplaced(machine, where, y, reason)
        return id, receipt

    def _give_stretch(
        self, machine: Machine, where: Stretch, y: Any, replace: bool, now: float
    ) -> tuple[str, Receipt]:
        id = json.dumps([*map(times.as_json, where)])
        span = machine.clock.spans(*where)[0]
        others = self._table.early_stretches(machine.name)
        waits = y is not None and not machine.clock.has_reached(span.era, span.last)
        if waits and sum(other.id != id for other in others) >= MOST_STRETCHES:
            raise ValueError(f"{MOST_STRETCHES} stretches of this key already wait for their readings")
        if self._store.samples.has_any(machine.name, span) or not (waits or replace):
            receipt = self._labels.give(machine, where, y, now, replace)
        else:
            reason = None if waits else f"No whole sample lies in this stretch. {latest_reading(machine)}"
            receipt = _unplaced(machine, where, y, reason)
        if waits:
            reason = f"{receipt.reason or ''} It waits for later readings. {latest_reading(machine)}"
            receipt = receipt._replace(reason=reason.strip())
        return id, receipt._replace(is_waiting=waits)

    def _deliver(self, machine: Machine, label: Early, replies: list[Reply], now: float) -> Receipt | None:
        where, y = _where(label), from_text(label.y)
        if not isinstance(where, Stretch):
            n = self._labels.give(machine, where, y, now).n_changed
            return self._end(label._replace(taught=n), None) if n else None
        span = machine.clock.spans(*where)[0]
        if replies and max(span.first, replies[0].start) <= span.last:
            new = span._replace(first=max(span.first, replies[0].start))
            label = label._replace(taught=label.taught + self._labels.give_span(machine, new, y, now)[0])
            self._table.count_taught(label)
        if not machine.clock.has_reached(span.era, span.last):
            return None
        return self._end(label, None if label.taught else "No unlabelled sample lay wholly in this stretch.")

    def _end(self, label: Early, reason: str | None) -> Receipt:
        self._table.drop_early(label)
        return Receipt(from_text(label.key), _where(label), from_text(label.y), label.taught, reason=reason)

    def _find_keys(self) -> None:
        self.keys = set(self._table.keys_with_early_labels())  # or more. It spares most readings a query.


def _where(label: Early) -> Any:
    return Stretch(*json.loads(label.id)) if label.id.startswith("[") else from_text(label.id)


def _unplaced(machine: Machine, where: Any, y: Any, reason: str | None) -> Receipt:
    """For a label that has found no sample."""
    if y is None:
        return Receipt(from_text(machine.name), where, y, reason="No sample here has a label to take back.")
    return Receipt(from_text(machine.name), where, y, is_waiting=True, reason=reason)
