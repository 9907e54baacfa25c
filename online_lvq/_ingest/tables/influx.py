"""InfluxDB's CSV: one table after another, each under its own header."""

import contextlib
import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from online_lvq._ingest.tables.delimited import Record, split
from online_lvq._ingest.tables.table import Table

BOOKKEEPING = {"", "result", "table", "_start", "_stop", "_measurement"}
Row = tuple[int, dict[str, Any]]


def is_influx(meant: list[str]) -> bool:
    return meant[0].replace('"', "").startswith(",result,table,")


def read_influx(lines: Iterable[str], lines_before: int) -> Table:
    first = next(rows := _rows(split(lines, ",", lines_before)), None)
    rows = itertools.chain([first] if first else [], rows)
    return Table(_pivoted(rows) if first and {"_time", "_field", "_value"} <= first[1].keys() else rows)


def _rows(records: Iterable[Record]) -> Iterator[Row]:
    names: list[str] = []
    defaults: list[str] = []
    for line, cells in records:
        if cells[:1] == ["#default"]:
            defaults = cells
        elif not any(cells) or cells[0].startswith("#"):
            continue
        elif cells[1:3] in (["result", "table"], ["error", "reference"]):
            names = cells
        elif names[1] == "error":
            raise ValueError(f"line {line}: the query failed, so the export is not whole: {cells[1:]!r:.200}")
        elif len(cells) != len(names):
            raise ValueError(f"line {line} has {len(cells)} fields where {len(names)} were expected; mend it")
        else:
            values = zip(names, cells, itertools.chain(defaults, itertools.repeat("")), strict=False)
            yield line, {name: cell or usual for name, cell, usual in values if name not in BOOKKEEPING}


def _pivoted(rows: Iterable[Row]) -> Iterator[Row]:
    """A query gives a row for each value. Those with one time and the same tags belong together."""

    def values() -> Iterator[tuple[Any, ...]]:
        for line, row in rows:
            if not {"_time", "_field", "_value"} <= row.keys():
                raise ValueError(f"line {line} lacks _time, _field or _value; export one query at a time")
            time, field, value = (row.pop(name) for name in ("_time", "_field", "_value"))
            yield line, json.dumps(row), time, field, value

    with contextlib.closing(sqlite3.connect("")) as database:  # a temporary file
        database.execute("CREATE TABLE t (line, tags, time, field, value)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", values())
        every = dict(database.execute("SELECT field, NULL FROM t GROUP BY field ORDER BY min(line)"))
        query = """SELECT min(line), time, tags, json_group_object(field, value), count(*) FROM t
            GROUP BY time, tags ORDER BY rtrim(time, 'Z'), min(line)"""
        for line, time, tags, fields, n in database.execute(query):
            if len(fields := json.loads(fields)) < n:
                raise ValueError(
                    f"line {line}: a field has two values at {time!r:.60}; export one measurement"
                )
            yield line, {"_time": time} | every | fields | json.loads(tags)
