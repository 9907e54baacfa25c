"""The files that the page offers. A table is read a little at a time, so that the service can go on."""

import csv
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from online_lvq._inputs import times
from online_lvq._service.console.desk import Desk
from online_lvq._signals import clock
from online_lvq._text import as_text_cell

PAGE, CHUNK = 200, 1 << 18  # events, and bytes


def labels(desk: Desk) -> Iterator[bytes]:
    keys = _keys(desk)
    yield _heading("key", "group", "start", "end", "label", "samples")
    for key, group in keys:
        with desk.reading() as fleet:
            found = fleet.labelled_stretches(key)
        yield _csv([(key, group, _time(s.start), _time(s.end), s.label, s.samples) for s in found])


def events(desk: Desk) -> Iterator[bytes]:
    keys = _keys(desk)
    columns = ("key", "group", "start", "end", "kind", "ongoing", "prediction", "confidence", "label", "name")
    yield _heading(*columns, "acknowledged", "note")
    for key, group in keys:
        last = None
        while True:
            with desk.reading() as fleet:
                page = fleet.events(key, after=last, limit=PAGE)
            rows = []
            for e in page:
                answer = e.acknowledged and _time(e.acknowledged), e.note
                rows.append(
                    (key, group, _time(e.start), _time(e.end), *map(vars(e).get, columns[4:]), *answer)
                )
            yield _csv(rows)
            if len(page) < PAGE:
                break
            last = page[-1]


def backup(desk: Desk) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory(prefix="backup-", dir=desk.folder) as folder:
        with desk.reading() as fleet:
            fleet.backup(path := Path(folder, "fleet.db"))
        with path.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK), b"")


def _keys(desk: Desk) -> list[tuple[Any, Any]]:
    with desk.reading() as fleet:
        return [(each.key, each.group) for each in fleet.conditions()]


def _time(t: Any) -> Any:
    if hasattr(t, "isoformat"):
        return t.isoformat()
    if clock.date_unit(times.NUMBER, t):
        return times.as_time(times.AWARE, clock.in_microseconds(times.NUMBER, t)).isoformat()
    return t


def _heading(*columns: str) -> bytes:
    return _csv([columns], "utf-8-sig")  # a spreadsheet needs that mark to read UTF-8


def _csv(rows: list[Any], encoding: str = "utf-8") -> bytes:
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(as_text_cell, row) for row in rows)
    return text.getvalue().encode(encoding, "backslashreplace")
