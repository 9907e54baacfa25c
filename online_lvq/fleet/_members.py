"""Each key's model: in RAM while it is busy, and otherwise on the shelf or in the file.

A model is always its checkpoint, plus the changes in the file's journal, plus those still pending. So one
that an interrupt caught in the middle of a change is simply built again.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from online_lvq._native.atomic import Step, at_once
from online_lvq._storage.part import CheckpointError, refusing
from online_lvq.checkpoint import from_bytes
from online_lvq.fleet import _journal
from online_lvq.fleet._journal import Change
from online_lvq.fleet._monitor import Monitor
from online_lvq.fleet._shelf import Shelf
from online_lvq.fleet._store import Store

# In readings. A longer journal would take too long to replay, so a checkpoint takes its place.
LONGEST_JOURNAL, MOST_PENDING = 400, 2000


class Member:
    def __init__(self, name: str, model: Any, monitor: Monitor, enrolled: bool, journalled: int = 0) -> None:
        self.name, self.model, self.monitor = name, model, monitor  # the model is None while it changes
        self.enrolled = enrolled  # whether the file has its key
        self.journalled, self.pending_weight = journalled, 0
        self.pending: list[Change] = []
        self.touched = False  # its statistics have changed

    def summarise(self) -> None:
        if self.model is not None:
            self.monitor.summarise(self.model._summary())


class Members:
    def __init__(self, store: Store, template: bytes, max_loaded: int) -> None:
        self._store, self._max_loaded = store, max_loaded
        self._checkpoint, self._digest = template, hashlib.sha256(template).hexdigest()
        self.template = from_bytes(template)
        self.loaded: OrderedDict[str, Member] = OrderedDict()
        self._shelf = Shelf(None if store.database.path is None else store.database.path.parent)

    def get(self, name: str) -> Member:
        if (member := self.loaded.get(name)) is None:
            if len(self.loaded) >= self._max_loaded:
                self._unload(next(iter(self.loaded.values())))
            member = self.loaded[name] = self._load(name)
        self.loaded.move_to_end(name)
        if member.model is None:
            member.model = self._rebuild(name, member.pending)[0]
        return member

    def change(self, member: Member, change: Change, then: Callable[[], list[Step]] = list) -> Any:
        """Apply the change and the steps from `then`, all or none."""
        if member.pending_weight > MOST_PENDING:
            self.write(member)
        model, member.model = member.model, None
        try:
            result = _journal.apply(model, change)
        except (TypeError, ValueError):  # a refusal, which changes nothing
            member.model = model
            raise
        done = {"model": model, "pending_weight": member.pending_weight + _journal.weight(change)}
        at_once(
            *self.enrolling(member), *then(), (member.pending.append, change), (vars(member).update, done)
        )
        return result

    def enrolling(self, member: Member) -> list[Step]:
        """Give a new key its rows, so that the file alone says which keys exist."""
        member.touched = True
        if member.enrolled:
            return []
        rows = self._store.enrolling(member.name, self._digest, self._checkpoint)
        stats = self._store.putting_stats(member.name, member.monitor.to_row())
        return [*rows, stats, (setattr, member, "enrolled", True)]

    def write(self, member: Member, *, whole: bool = False) -> None:
        """Put what has changed into the open transaction."""
        length = member.journalled + member.pending_weight
        if not member.enrolled or not (member.touched or member.pending or (whole and length)):
            return
        member.summarise()
        steps = [self._store.putting_stats(member.name, member.monitor.to_row(), new=False)]
        if member.model is not None and length > (0 if whole else LONGEST_JOURNAL):
            steps += self._store.putting_model(member.name, member.model.to_bytes())
            length = 0
        elif member.pending:
            steps.append(self._store.noting(member.name, length, _journal.to_text(member.pending)))
        at_once(
            *steps,
            (
                vars(member).update,
                {"journalled": length, "pending": [], "pending_weight": 0, "touched": False},
            ),
        )

    def replace(self, name: str, checkpoint: bytes) -> None:
        stats = self._store.putting_stats(name, Monitor.of(from_bytes(checkpoint)._summary()).to_row())
        self._shelf.discard(name)
        at_once(stats, *self._store.putting_model(name, checkpoint), (self.loaded.pop, name, None))

    def delete(self, name: str) -> None:
        self._shelf.clear()  # which gives its disk space back too
        at_once(*self._store.deleting(name), (self.loaded.pop, name, None))

    def forget_all(self) -> None:
        self.loaded.clear()
        self._shelf.clear()

    def _unload(self, member: Member) -> None:
        self.write(member)
        del self.loaded[member.name]
        if member.enrolled and member.model is not None:
            self._shelf.put(
                member.name, member.model, (member.monitor.to_row(), member.monitor.codes, member.journalled)
            )

    def _load(self, name: str) -> Member:
        if (shelved := self._shelf.take(name)) is not None:
            model, (row, codes, journalled) = shelved
            return Member(name, model, Monitor(row, codes), True, journalled)
        row = self._store.stats(name)
        model, journalled = self._rebuild(name, []) if row else (self._shelf.copy_of(self.template), 0)
        monitor = Monitor.from_row(row) if row else Monitor.of(model._summary())
        return Member(name, model, monitor, bool(row), journalled)

    def _rebuild(self, name: str, pending: list[Change]) -> tuple[Any, int]:
        digest, checkpoint = self._store.model(name) or (self._digest, None)
        journal = self._store.journal(name)
        if digest not in (None, self._digest):
            checkpoint = self._store.template(digest)
        try:
            with refusing("its journal is unreadable"):
                model = (
                    self._shelf.copy_of(self.template)
                    if digest == self._digest
                    else from_bytes(checkpoint or b"")
                )
                for change in [*(each for _, text in journal for each in _journal.from_text(text)), *pending]:
                    _journal.apply(model, change)
        except CheckpointError as error:
            raise CheckpointError(
                f"the model of key {name} is damaged; replace or delete it: {error}"
            ) from error
        return model, journal[-1][0] if journal else 0
