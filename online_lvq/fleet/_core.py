"""An open fleet: sole use of it, calls that take effect wholly or not at all, and commits."""

import contextlib
import os
import sqlite3
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from online_lvq._signals.clock import log
from online_lvq._storage.part import CheckpointError
from online_lvq.fleet import _merging, _upkeep
from online_lvq.fleet._events import as_event
from online_lvq.fleet._history import DEFAULT_MEGABYTES
from online_lvq.fleet._knowledge import write_knowledge
from online_lvq.fleet._pipeline import Pipeline
from online_lvq.fleet._records import Event
from online_lvq.fleet._store import Store, recovery
from online_lvq.fleet._store.files import OwnedFile
from online_lvq.fleet._templates import Templates

T = TypeVar("T")
_MODELS_IN_A_COMMIT = 256


class RepairedError(OSError):
    """Damaged history has been cut out of the file, which is back at its last commit."""


class Core:
    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        templates: Templates,
        max_loaded: int,
        max_waiting: int,
        shared: bool,
        megabytes: float | None,
        history: bool,
    ) -> None:
        self._lock, self._file = threading.RLock(), OwnedFile(path)
        self._listener: Callable[[Event], Any] | None = None
        self._listening_thread: threading.Thread | None = None
        self._is_closed = self._is_busy = self._is_telling = False
        self._is_overtaken = self._is_retrying = False  # see `_commit_in_mid_call`
        try:
            self.store = store = Store(self._file.connection, self._file.path and self._file.path.parent)
            report = self._switch_on(templates, shared, megabytes, history)
            self.pipeline = Pipeline(store, templates, max_loaded, max_waiting)
            if report:
                warnings.warn(report, stacklevel=3)  # before the commit, since a warning may be set to raise
            store.commit()
        except BaseException as error:
            self._file.close()
            if recovery.is_damage(error):
                raise CheckpointError(
                    f"{path} is damaged ({error}); {recovery.advice(self._file.path)}"
                ) from error
            if isinstance(error, sqlite3.DatabaseError):
                raise OSError(f"cannot open {path}: {error}") from error
            raise

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """With sole use of the fleet. If it raises, even for Ctrl-C, it has changed nothing."""
        if self._file.is_inherited:
            raise ValueError(
                "the fleet belongs to the parent process; open a Fleet in the process that uses it"
            )
        store = self.store
        try:
            self._lock.acquire()  # with `with`, an interrupt could strike just after this and leave it held
            if self._is_closed:
                raise ValueError("the fleet is closed")
            if self._is_busy:  # a signal handler has called
                return work(*arguments)
            try:
                self._is_busy = True
                store.begin_call()
                result = work(*arguments)
                if not self._is_overtaken:
                    store.in_call = False
            except BaseException as error:
                if not (self._is_overtaken and isinstance(error, Exception)):
                    self._undo(error)
                    raise
            finally:
                self._is_busy = False
            if self._is_overtaken:
                return self._retry(work, arguments)
            if self.pipeline.events.has_news and self._file.path is None:  # nothing there awaits a commit
                self._tell()
            return result
        finally:
            try:  # noqa: SIM105, since `suppress` costs as much as a prediction
                self._lock.release()
            except RuntimeError:  # the wait for it was interrupted
                pass

    def listen(self, listener: Callable[[Event], Any] | None, thread: threading.Thread | None = None) -> None:
        """Given a thread, the news waits for a commit of that one."""
        self._listening_thread = thread
        self._listener, self.pipeline.events.has_listener = listener, listener is not None

    def commit(self) -> None:
        with self._lock:
            if self._is_busy:
                self._commit_in_mid_call()
                return
            self.run(self._commit, _upkeep.sweep, self.pipeline)
            if self.store.samples.next_id >= self.pipeline.history.due_at:
                with contextlib.suppress(RepairedError):
                    self.run(self._commit, self.pipeline.trim)
            if self._listener is not None:
                self._tell()
            self.relearn()

    def relearn(self) -> bool:
        return self.run(_upkeep.relearn, self.pipeline)

    def finish_relearning(self) -> None:
        while self.relearn():
            time.sleep(0.001)  # a lock is not fair, so other threads need this to get their turn

    def backup(self, path: str | os.PathLike[str], history: bool) -> None:
        if not (history or self.pipeline.groups.are_shared):
            raise ValueError("only a fleet that was opened with shared=True knows anything without its keys")
        with self._lock:
            self.commit()
            try:
                if history:
                    self._store_every_model()
                    self._file.copy_to(path)
                else:
                    self.finish_relearning()
                    self.run(write_knowledge, self.pipeline, path)
            except sqlite3.Error as error:
                raise OSError(f"cannot write the backup {path}: {error}") from error

    def close(self, *, commit: bool) -> None:
        if self._file.is_inherited:
            return
        with self._lock:
            if commit and not self._is_closed:
                self.commit()
                with contextlib.suppress(OSError):  # the log is safe too
                    if self._file.path and not self._is_busy:
                        self._store_every_model()
            self._is_closed = True
            self._file.close()
            for models in self.pipeline.models:
                models.forget_all()

    def _commit(self, first: Callable[..., None] | None = None, *arguments: Any) -> None:
        if first is not None:
            first(*arguments)
        _upkeep.write_all(self.pipeline)
        self.store.commit()

    def _commit_in_mid_call(self) -> None:
        """For a signal handler. The call that it broke into is left out, and starts again when it resumes."""
        if not (self._is_overtaken or self._is_retrying):  # or all before that call is committed already
            self._is_overtaken = True
            self.store.begin_call()
            self._commit()
            self.store.begin()  # so that whatever it writes when it resumes can be rolled back

    def _retry(self, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        if not self._is_closed:
            self.store.rollback()
        try:
            self._is_overtaken, self._is_retrying = False, True
            return self.run(work, *arguments)
        finally:
            self._is_retrying = False

    def _undo(self, error: BaseException) -> None:
        if self._is_closed:
            return
        if not (self._is_overtaken or isinstance(error, sqlite3.DatabaseError)):
            self.store.undo_call()
            return
        self._is_overtaken = False
        self.store.rollback()  # SQLite may have dropped the transaction
        if recovery.is_damage(error):
            self._cut_out_damage(error)
        if isinstance(error, sqlite3.DatabaseError):
            raise OSError(f"the fleet's file failed ({error}); it is back at its last commit") from error

    def _cut_out_damage(self, error: BaseException) -> None:
        """If it lies only in the history. To lose more than that is the user's decision."""
        path, connection = self._file.path, self.store.connection
        problem = f"the fleet's file is damaged ({error}), and is back at its last commit"
        with (
            contextlib.suppress(sqlite3.DatabaseError),
            recovery.salvaged(connection, self.store.folder) as (copy, losses),
        ):
            if losses <= recovery.HISTORY:
                copy.backup(connection)
                self.store.rollback()
                log.error("%s was damaged; what could not be read of its history is gone", path)
                raise RepairedError(
                    f"{problem}; the damaged history is gone, so the fleet can go on"
                ) from error
        raise OSError(f"{problem}; {recovery.advice(path)}") from error

    def _tell(self) -> None:
        """The listener may use the fleet. Any events that it causes wait for their turn."""
        events, table = self.pipeline.events, self.store.events
        is_its_thread = self._listening_thread in (None, threading.current_thread())
        if self._is_telling or self._listener is None or not is_its_thread:
            return
        try:
            self._is_telling = True
            while news := self.run(table.news):
                for _, row in news:
                    try:
                        self._listener(as_event(row))
                    except Exception:
                        log.exception("on_event failed for the event %d", row.id)
                if self._is_closed:
                    return
                self.run(self._commit, table.drop_news, news[-1][0])
            events.has_news = False
        finally:
            self._is_telling = False

    def _store_every_model(self) -> None:
        for count, name in enumerate(self.run(self.store.log.models_with_tails), 1):
            self.run(_upkeep.models_of(self.pipeline, name).store_whole, name)
            if count % _MODELS_IN_A_COMMIT == 0:
                self.run(self._commit)
        self.run(self._commit)

    def _switch_on(
        self, templates: Templates, shared: bool, megabytes: float | None, history: bool
    ) -> str | None:
        """The file remembers both, since a fleet opened without them would leave its history incomplete."""
        store, report = self.store, None
        megabytes = megabytes or store.setting("history_mb") or DEFAULT_MEGABYTES * history
        if shared and not store.setting("shared"):
            if store.keys.count():
                backup = f"{self._file.path}.unshared"
                self._file.copy_to(backup)
                report = f"{_merging.start_sharing(store, templates, bool(megabytes))}, but {backup} has them"
            store.put_setting("shared", True)
        if megabytes and megabytes != store.setting("history_mb"):
            store.put_setting("history_mb", megabytes)
        return report
