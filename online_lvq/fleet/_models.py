"""Classifiers, detectors or cutters, by name. Each is a checkpoint and the changes after it.

So a model that a failed call has touched is simply dropped from RAM. It is rebuilt as it would be after a
kill, or after a correction.
"""

import contextlib
import hashlib
import itertools
import math
import operator
import time
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from online_lvq._model.storable import engine_of
from online_lvq._signals.clock import log as logger
from online_lvq._storage import archive
from online_lvq._storage.part import CheckpointError, refusing
from online_lvq.checkpoint import from_bytes
from online_lvq.fleet import _changes
from online_lvq.fleet._cache import Cache
from online_lvq.fleet._changes import Change
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.log import FIRST_PLACE

# In readings: what a model may have to replay, and what all together may hold back from the log.
LONGEST_TAIL, MOST_PENDING = 400, 20_000
Pending = list[tuple[int, int, Change]]  # what no log has yet, with the ids and weights


@dataclass(slots=True)
class Model:
    name: str
    engine: Any = None  # while it is in RAM
    pending: Pending = field(default_factory=list)
    is_stored: bool = False
    is_stale: bool = False  # a correction is not learned yet
    tail: int = 0  # the weight of the log's entries after its checkpoint
    gap: float = 0  # the size of those after the last checkpoint that is kept


class Models:
    def __init__(self, store: Store, template: Any, max_loaded: int, checkpoint_gap: float = 0) -> None:
        """With a gap, the log is kept for corrections, and so is a checkpoint after each so many bytes."""
        self._store, self._log, self._max_loaded, self._gap = store, store.log, max_loaded, checkpoint_gap
        self._cache = Cache(store.folder)
        self._known: dict[str, Model] = {}
        self._loaded: OrderedDict[str, Model] = OrderedDict()
        self._changed: dict[str, Model] = {}
        self._n_pending = 0
        self.use_template(template)
        store.on_rollback.append(self.forget_all)

    @property
    def keeps_log(self) -> bool:
        return self._gap > 0

    def use_template(self, template: Any) -> None:
        self.template, self._checkpoint = template, archive.pack(template.to_part()) if template else b""
        self._digest = hashlib.sha256(self._checkpoint).hexdigest()

    def get(self, name: str) -> Model:
        """With its engine, which is good only until another model is asked for."""
        model = self._loaded.get(name)
        if model is None:
            return self._load(name)
        self._loaded.move_to_end(name)
        return model

    def change(self, name: str, change: Change) -> Any:
        """Returns what the engine does. The change's id is then the log's `last_id`."""
        if self._n_pending > MOST_PENDING:
            self.write_all()
        model = self.get(name)
        if not model.is_stored:
            self.enrol(name)
        self._store.undo.append((self._take_back, (model, len(model.pending))))
        result = _changes.apply(model.engine, change)
        weight = _changes.weight(change)
        model.pending.append((self._log.new_id(), weight, change))
        self._changed[name] = model
        self._n_pending += weight
        return result

    def enrol(self, name: str) -> None:
        """From now on it keeps its template, whichever the fleet is opened with."""
        model = self.get(name)
        if not model.is_stored:
            self._protect(model)
            self._log.start_from(name, self._digest, self._checkpoint)
            model.is_stored = True

    def replace(self, name: str, engine: Any) -> None:
        """Or with None, delete it. The old one is never opened, so it may be damaged."""
        self._log.replace(name, engine and archive.pack(engine.to_part()))
        model = self._known.setdefault(name, Model(name))
        self._protect(model)
        model.pending = []
        self._drop_engine(model)

    def write_all(self) -> None:
        self._store.undo.append((self._changed.update, self._changed.copy()))
        for model in self._changed.values():
            self._write(model, LONGEST_TAIL)
        self._changed.clear()
        self._n_pending = 0

    def store_whole(self, name: str) -> None:
        """So that no later release has to learn anything again. A damaged model is left as it is."""
        with contextlib.suppress(CheckpointError):
            self._write(self.get(name), 0)

    def forget_all(self) -> None:
        """With whatever is pending."""
        self._store.undo.append((self._forget_all, None))  # what loads next may be from rows that are undone
        self._forget_all()

    # Corrections

    def outdate(self, name: str, place: int) -> None:
        """Its log is about to change from this place on. It goes on serving until it is learned again."""
        self.enrol(name)
        model = self.get(name)
        self._write(model, LONGEST_TAIL)
        self._protect(model)
        model.is_stale = True
        self._put_checkpoint(model, self._log.last_id)
        self._log.drop_checkpoints(name, max(place, FIRST_PLACE + 1))

    def relearn(self, name: str, seconds: float, *, strictly: bool = True) -> bool:
        """For about so long. The file holds how far it got. Says whether the model is done."""
        self.write_all()
        deadline = time.monotonic() + seconds
        fresh = Model(name)
        place = None
        for place in self._rebuild(fresh, stale_too=False, strictly=strictly):
            is_late = time.monotonic() > deadline
            if is_late or fresh.gap >= self._gap:
                self._put_checkpoint(fresh, place)
            if is_late:
                return False
        if place is not None and fresh.tail:
            self._put_checkpoint(fresh, place)
        self._log.drop_checkpoints(name, FIRST_PLACE, is_stale=True)
        model = self._known.setdefault(name, Model(name))
        self._protect(model)
        self._drop_engine(model)
        return True

    def oldest(self, name: str) -> Any:
        """Its engine as it was before the first change that the log holds."""
        model = Model(name)
        self._restore(model, self._log.checkpoint(name, stale_too=False, until=FIRST_PLACE))
        return model.engine

    # The file

    def _rebuild(self, model: Model, *, stale_too: bool, strictly: bool = True) -> Iterator[int]:
        """From its latest checkpoint. It pauses after each place in the log."""
        checkpoint = self._log.checkpoint(model.name, stale_too=stale_too)
        self._restore(model, checkpoint)
        entries = self._log.after(model.name, checkpoint.place) if checkpoint else ()
        for place, together in itertools.groupby(entries, operator.attrgetter("place")):
            for entry in together:
                with refusing("its log is unreadable"):
                    change = _changes.from_entry(entry, self._store.packer)
                try:
                    _changes.apply(model.engine, change)
                except (TypeError, ValueError) as error:
                    if strictly:
                        raise
                    logger.warning("the model %.300s cannot learn a label again: %.300s", model.name, error)
                model.tail, model.gap = model.tail + _changes.weight(change), model.gap + entry.size
            yield place

    def _restore(self, model: Model, checkpoint: Any) -> None:
        model.is_stored, model.is_stale = checkpoint is not None, bool(checkpoint and checkpoint.is_stale)
        model.tail, model.gap = 0, checkpoint.gap if checkpoint and checkpoint.gap < self._gap else 0
        if checkpoint is None or checkpoint.template == self._digest:
            if self.template is None:
                raise CheckpointError("the file has no checkpoint of it")
            model.engine = self._cache.copy_of(self.template)
        else:
            model.engine = engine_of(
                from_bytes(checkpoint.data or self._log.template(checkpoint.template) or b"")
            )
        if checkpoint:
            for old, new in checkpoint.renames:
                model.engine.rename_class(old, new)

    def _write(self, model: Model, longest_tail: int) -> None:
        """Where no correction will need them, changes that a checkpoint makes needless are never written."""
        self._protect(model)
        model.tail += sum([weight for _, weight, _ in model.pending])
        is_due = model.tail > longest_tail
        if self._gap or not is_due:
            for id, _, change in model.pending:
                entry = _changes.to_entry(change, id, model.name, self._store.packer)
                self._log.put(entry)
                model.gap += entry.size
            model.pending = []
        if is_due or (model.tail and model.gap >= (self._gap or math.inf)):
            self._put_checkpoint(self.get(model.name), self._log.last_id)
            model.pending = []

    def _put_checkpoint(self, model: Model, place: int) -> None:
        data = archive.pack(model.engine.to_part())
        if self._gap:
            self._log.add_checkpoint(model.name, place, model.is_stale, model.gap, data, self._gap)
        else:
            self._log.replace(model.name, data)
        model.tail, model.gap = 0, model.gap if model.gap < self._gap else 0

    # RAM

    def _load(self, name: str) -> Model:
        if len(self._loaded) >= self._max_loaded:
            self._unload(next(iter(self._loaded.values())))
        model = self._known.get(name) or Model(name)
        model.engine = self._cache.take(name)
        if model.engine is None:
            self._store.undo.append((self._drop_engine, model))  # it may be built from rows that are undone
            try:
                for _ in self._rebuild(model, stale_too=True):
                    pass
                for _, _, change in model.pending:
                    _changes.apply(model.engine, change)
            except (TypeError, ValueError) as error:
                raise CheckpointError(
                    f"the model of key {name} is damaged; replace or delete it: {error}"
                ) from error
        self._known[name] = self._loaded[name] = model
        return model

    def _unload(self, model: Model) -> None:
        del self._loaded[model.name]
        engine, model.engine = model.engine, None
        if model.is_stored:
            self._cache.put(model.name, engine)
        elif not model.pending:
            self._known.pop(model.name, None)

    def _protect(self, model: Model) -> None:
        self._store.undo.append((self._put_back, (model, model.pending)))

    def _put_back(self, before: tuple[Model, Pending]) -> None:
        model, pending = before
        model.pending = pending
        self._known[model.name] = model
        self._drop_engine(model)

    def _take_back(self, before: tuple[Model, int]) -> None:
        model, n_pending = before
        del model.pending[n_pending:]
        self._drop_engine(model)

    def _drop_engine(self, model: Model) -> None:
        self._loaded.pop(model.name, None)
        self._cache.discard(model.name)
        model.engine = None
        if not model.pending:
            self._known.pop(model.name, None)

    def _forget_all(self, _: None = None) -> None:
        for models in (self._loaded, self._known, self._changed):
            models.clear()
        self._cache.clear()
