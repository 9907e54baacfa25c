"""InfluxDB's CSV: one table after another, each under its own header."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from online_lvq._ingest.tables.delimited import Record, split
from online_lvq._ingest.tables.table import Table

BOOKKEEPING = {"", "result", "table", "_start", "_stop", "_measurement"}
Row = tuple[int, dict[str, Any]]


def is_influx(meant: list[str]) -> bool:
    return meant[0].replace('"', "").startswith(",result,table,")


def read_influx(lines: Iterable[str], lines_before: int) -> Table:
    return Table(_rows(split(lines, ",", lines_before)))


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
