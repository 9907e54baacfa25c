"""The file of readings that `replay` plays."""

import pickle
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from online_lvq._ingest.batch import Batch, by_device
from online_lvq._ingest.logbook import Entry, Logbook
from online_lvq._ingest.notices import flag, notice
from online_lvq._ingest.tables.columns import Columns
from online_lvq._ingest.tables.formats import open_table
from online_lvq._ingest.tables.table import Table, find_column, names_a_key
from online_lvq._ingest.times.log import Log
from online_lvq._inputs.times import MICROSECONDS
from online_lvq._service.recording import LAST_DATE, UNSET, WHEN, Recording, from_local
from online_lvq._service.replay import check_key_count
from online_lvq._signals.clock import DAY


class ReplayFile:
    """The whole file, read and checked before the database is touched."""

    def __init__(self, options: Namespace, spool: IO[bytes]) -> None:
        self._spool, self._options, self.n, self._n_batches = spool, options, 0, 0
        self.spans: dict[str, tuple[float, float]] = {}  # each key's first and last time
        with open_table(options) as table:
            key, self.is_long = _key_column(table, options), table.is_long
            self.columns = Columns.chosen(table, options, None, key)
            log = Log(self.columns, windows=False, as_they_came=True)
            self.clock = log.clock
            self.recording = Recording(log.clock, key, log.step)
            if (options.labels or options.database) and (doubt := self._doubt()):
                raise ValueError(doubt)
            if log.clock and not log.clock.unit:
                notice(f"nothing says what {log.clock} counts; if it is seconds, pass --time-format seconds")
            for batch in log.as_written():
                if (batch := self._possible(batch)).n:
                    self._keep(self.recording.timed(batch))
        if not self.n:
            raise ValueError("all the dates lie in the future or in 1970; check --time and --time-format")

    def batches(self) -> Iterator[Batch]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._n_batches))

    def entries_of(self, logbook: Logbook) -> list[Entry]:
        """In the recording's times."""
        if not logbook.has_keys and len(self.spans) > 1:
            raise ValueError(
                f"{logbook.name} has no column for the key; add one, or name it with --label-columns"
            )
        if not self.recording.is_dated:
            return logbook.entries(None)
        times = np.array([*self.spans.values()]) / MICROSECONDS
        entries = logbook.entries((times.min(), times.max()))
        if self.clock and logbook.clock.is_local != self.clock.is_local:
            name = logbook.name if logbook.clock.is_local else self._options.file.name
            notice(
                f"the times in {name} name no zone, so this computer's is used; the variable TZ sets another"
            )
        ends: Any = np.array([(entry.start, entry.end) for entry in entries]).clip(0, LAST_DATE).ravel()
        ends = ((from_local(ends) if logbook.clock.is_local else ends) * MICROSECONDS).round().reshape(-1, 2)
        return [
            e._replace(start=start, end=max(start, end))
            for e, (start, end) in zip(entries, ends.tolist(), strict=True)
        ]

    def _doubt(self) -> str | None:
        if self.clock is None:
            return "--labels and --database need each reading's time; name its column with --time"
        return self.clock.doubt

    def _possible(self, batch: Batch) -> Batch:
        """One date in the future would make all that a database gets later count as old."""
        if not self.recording.is_dated:
            return batch
        seconds = self.recording.seconds(batch)
        fits = (seconds > UNSET) & (seconds < (time.time() + DAY if self._options.database else LAST_DATE))
        if not fits.all():
            self.columns.notice("left out the rows whose dates lie in the future, or before 1971")
        return batch.take(fits)

    def _keep(self, batch: Batch) -> None:
        if not self.n and self.clock and self.recording.key is None and not self.is_long:
            _check_one_machine(batch)
        for key, rows in by_device(batch.columns.get(self.recording.key)).items():
            key = self._options.machine if key is None else key
            own = batch.timing[WHEN][rows]
            self.spans[key] = self.spans.get(key, [own.item(0)])[0], own.item(-1)
        check_key_count(len(self.spans))
        pickle.dump(batch, self._spool)
        self.n, self._n_batches = self.n + batch.n, self._n_batches + 1


def _key_column(table: Table, options: Namespace) -> str | None:
    if options.key:
        return find_column(table, options.key, "--key")
    for name in table.names:
        if names_a_key(name) and name not in {*options.ignore, *options.keep, *options.categorical}:
            notice(f"took {name!r} for the machine of each row; --key or {flag('ignore', name)} overrules")
            return name
    return None


def _check_one_machine(batch: Batch) -> None:
    """Or several machines' readings would be watched as one's."""
    times = batch.timing[WHEN].tolist()
    if len(set(times)) < 0.6 * batch.n:
        for name, column in batch.columns.items():
            pairs = set(zip(times, column.tolist(), strict=True))
            if len(pairs) == batch.n and (
                column.dtype == object or len(set(column.tolist())) < 0.1 * batch.n
            ):
                raise ValueError(
                    f"{name!r} tells apart rows of one time; pass {flag('key', name)}, or --ignore it"
                )
