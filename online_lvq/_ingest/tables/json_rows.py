"""JSON: an object on each line, or one document that holds the rows."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import Any

from online_lvq._ingest.notices import notice
from online_lvq._ingest.tables.cells import is_moment
from online_lvq._ingest.tables.lines import Lines, parsed
from online_lvq._ingest.tables.table import Table
from online_lvq._inputs.readings import flattened

CURE = "save them as a JSON array of objects, or as JSON Lines"
DEEPEST = 8  # objects within objects, in which rows are looked for


def read_json(meant: list[str], lines: Lines, suffix: str) -> Table:
    """`meant` has the first lines that are neither empty nor comments."""
    is_document = suffix == ".json" and not (len(meant) > 1 and _is_object(meant[0]))
    if not meant[0] or not (is_document or meant[0].startswith("[")):
        return Table(parsed(lines, _row, "one whole JSON object", comments="%#/"))
    try:
        document = json.loads("".join(line for _, line in lines))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the file is not JSON Lines, nor a whole JSON array or object: {error}") from error
    return Table(_numbered(document if isinstance(document, list) else _rows_within(document)), unit="row")


def _row(line: str) -> dict[Any, Any]:
    return flattened(json.loads(line.rstrip(", \r\n")))


def _is_object(line: str) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return isinstance(json.loads(line.rstrip(",")), dict)
    return False


def _numbered(rows: Any) -> Iterator[tuple[int, Any]]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise ValueError(f"row {number} has no names for its values; {CURE}")
        yield number, flattened(row)


def _rows_within(document: Any) -> Any:
    if not isinstance(document, dict):
        return [document]
    # pandas writes these with orient="split", "table", "columns" and "index".
    if isinstance(document.get("columns"), list) and isinstance(rows := document.get("data"), list):
        names = [*map(str, document["columns"])]
        if all(isinstance(row, list) and len(row) == len(names) for row in rows):
            return (dict(zip(names, row, strict=True)) for row in rows)
    if document.keys() == {"schema", "data"} and isinstance(document["data"], list):
        return document["data"]
    if len(tables := dict(_tables(document, "", DEEPEST))) > 1:
        raise ValueError(f"the file has rows under each of {list(tables)[:5]}; pick one list, and {CURE}")
    for name, rows in tables.items():
        notice(f"read the rows under {name!r:.200}, and nothing beside them")
        return rows
    columns = list(document.values())
    if columns and all(isinstance(each, list) and len(each) == len(columns[0]) > 1 for each in columns):
        return (dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True))
    if columns and all(isinstance(each, dict) and each.keys() == columns[0].keys() for each in columns):
        if all(place.isdecimal() for place in columns[0]):
            return ({name: column[place] for name, column in document.items()} for place in columns[0])
        if all(place.isdecimal() for place in document):
            return columns
        if any(map(is_moment, [*document, *columns[0]])):
            raise ValueError(f"the file's rows are named by their times; make those a column, and {CURE}")
    return [document]


def _tables(document: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
    for name, value in document.items():
        if isinstance(value, dict) and depth:
            yield from _tables(value, f"{prefix}{name[:100]}.", depth - 1)
        elif isinstance(value, list) and any(isinstance(row, dict) for row in itertools.islice(value, 1)):
            yield prefix + name, value
