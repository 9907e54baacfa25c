"""Historians export a row for each tag and time. This gives each tag a column."""

import csv
import itertools
import operator
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from online_lvq._ingest.notices import flag, notice
from online_lvq._ingest.tables import cells
from online_lvq._ingest.tables.table import HEAD, Table, find_column, names_a_key
from online_lvq._ingest.times.roles import names_time
from online_lvq._inputs.roles import MOST_FIELDS

# For names in lower case, with nothing between their words.
_TAG = re.compile(
    "entityid|field|(tag|sensor|signal|channel|point|metric|item|variable|parameter)(name|id|path)?"
    "|name|measurement|datapoint|topic"
)
_SURE_TAGS = ["entity_id", "_field"]  # of Home Assistant and of InfluxDB
_VALUE = re.compile("(v|raw|float|numeric)?value|val|state|reading|wert")
_QUALITY = re.compile("(data|opc)?quality(code)?|status(code)?")
_ASIDE = re.compile(
    "(eng|engineering)?units?(ofmeasure(ment)?)?|uom|description|domain|friendlyname|(row)?id|"
)
_BAD = re.compile("bad|invalid", re.I)
MEMORY_MB = 128  # past which the values are sorted on disk
MOST_CLASHES = 0.1  # for each time. The hour that repeats when summer time ends makes a few.


class Shape(NamedTuple):
    tags: list[str]  # together they name a channel
    value: str
    quality: str | None
    shared: list[str]  # the time, and whatever else tells one reading from another


def with_tags_as_columns(
    table: Table, options: Namespace, claimed: Collection[str], database: Any, folder: Path
) -> Table:
    """Any other table is returned as it is. The user has `claimed` some columns for other uses."""
    head = list(itertools.islice(table.rows, HEAD))
    table.rows = itertools.chain(head, table.rows)
    if not (shape := _shape_of(table, _columns(table, head), options, claimed)):
        return table
    cure = flag("ignore", shape.tags[0])
    notice(f"took each {' and '.join(map(repr, shape.tags))} for a channel of its own; {cure} overrules")
    names = _spool(table, shape, path := folder / "values.csv")
    rows = _readings(shape, database, path)
    return Table(rows, [*shape.shared, *names], table.unit, is_long=True)


def _columns(table: Table, rows: list[tuple[int, Any]]) -> dict[str, list[Any]]:
    return {
        name: [*map(cells.trimmed, each)] for name, each in table.columns_of([r for _, r in rows]).items()
    }


def _shape_of(
    table: Table, head: dict[str, list[Any]], options: Namespace, claimed: Collection[str]
) -> Shape | None:
    given = {name: [cell for cell in column if not cells.is_outage(cell)] for name, column in head.items()}
    times = [n for n in head if n in options.time or names_time(n) or any(map(cells.is_moment, given[n][:5]))]
    free = [name for name in head if name not in times and name not in claimed]
    numeric = [name for name in free if any(map(cells.looks_numeric, given[name][:50]))]
    aside = _named(_ASIDE, free) + _named(_QUALITY, free)
    tags = [find_column(table, options.tag, "--tag")] if options.tag else _named(_TAG, free)
    measured = [name for name in numeric if name not in {*tags, *aside} and not names_a_key(name)]
    values = _named(_VALUE, free)[:1]
    if sure := [name for name in _SURE_TAGS if name in free and not options.tag]:
        tags, aside = sure, aside if "entity_id" in sure else []  # InfluxDB's own tags tell readings apart
    if options.tag or sure:
        values = measured if len(measured) == 1 and not sure else values
    elif tags and values and values != measured and times and values[0] in measured:
        notice(f"if each {tags[0]!r} is a channel of its own, pass {flag('tag', tags[0])}")
        return None
    elif not (tags and values == measured):
        values = measured if len(measured) == 1 else []
        texts = [name for name in free if name not in {*numeric, *aside} and not names_a_key(name)]
        tags = _telling_apart(head, texts, [*times, *(name for name in head if name in claimed)])
    if not (times and tags and values):
        if options.tag:
            raise ValueError("--tag needs a column of times, and just one of values; --ignore the others")
        return None
    shared = [name for name in head if name not in {*tags, *values, *aside, *options.ignore}]
    return Shape(tags, values[0], next(iter(_named(_QUALITY, aside)), None), shared)


def _telling_apart(head: dict[str, list[Any]], texts: list[str], times: list[str]) -> list[str]:
    """Whatever their names, rows that share their time and differ in one text are of different channels."""
    moments = [*zip(*map(head.__getitem__, times), strict=True)]
    if not moments or 2 * len(set(moments)) > len(moments):
        return []
    return [name for name in texts if len({*zip(moments, head[name], strict=True)}) == len(moments)][:1]


def _named(pattern: re.Pattern[str], names: list[str]) -> list[str]:
    return [name for name in names if pattern.fullmatch(re.sub(r"[\W_]", "", name).lower())]


def _spool(table: Table, shape: Shape, path: Path) -> list[str]:
    """Returns the channels' names."""
    names: dict[tuple[Any, ...], str] = {}
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for numbers, chunk in table.chunks():
            tags = [*zip(*map(chunk.__getitem__, shape.tags), strict=True)]
            values = chunk[shape.value]
            for parts in dict.fromkeys(tags).keys() - names.keys():
                if not (name := _channel(parts)) or name in shape.shared:
                    place = f"{table.unit} {numbers[tags.index(parts)]}"
                    raise ValueError(f"{place}: its {shape.tags[0]!r} is empty, or is also a column's name")
                names[parts] = name
            if len(names) > MOST_FIELDS:
                raise ValueError(f"{shape.tags[0]!r} has over {MOST_FIELDS:,} values; export fewer")
            if shape.quality:
                values = [
                    None if _BAD.match(str(q)) else v
                    for v, q in zip(values, chunk[shape.quality], strict=True)
                ]
            others = (chunk[name] for name in shape.shared)
            writer.writerows(zip(numbers, map(names.get, tags), values, *others, strict=True))
    return sorted(set(names.values()))


def _channel(parts: tuple[Any, ...]) -> str:
    """Home Assistant calls each entity's own field "value"."""
    texts = [str(cells.trimmed(part)) for part in parts if part is not None]
    return ".".join([text for text in texts if text not in ("", "value")] or texts[:1])


def _readings(shape: Shape, database: Any, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """In the order in which they begin in the file."""
    shared = [f"shared{j}" for j in range(len(shape.shared))]
    columns = {"line": "BIGINT"} | dict.fromkeys(["tag", "value", *shared], "VARCHAR")
    database.execute(f"SET memory_limit = '{MEMORY_MB}MB'")
    result = database.execute(
        f"""SELECT min(line) OVER (PARTITION BY {", ".join(shared)}) head, *
        FROM read_csv(?, columns = ?, auto_detect = false, buffer_size = 4194304) ORDER BY head, line""",
        [str(path), columns],
    )
    n_times, clashes = 0, Counter[str]()
    rows = itertools.chain.from_iterable(iter(lambda: result.fetchmany(HEAD), []))
    for number, together in itertools.groupby(rows, operator.itemgetter(0)):
        n_times, reading = n_times + 1, dict[str, Any]()
        for _, _, tag, value, *others in together:
            if is_clash := reading.get(tag, value) != value:
                clashes[tag] += 1
                yield number, reading
            reading = dict(zip(shape.shared, others, strict=True)) if is_clash or not reading else reading
            reading[tag] = value
        yield number, reading
    if clashes.total() > MOST_CLASHES * n_times:
        raise ValueError(
            f"{clashes.most_common(1)[0][0]!r:.60} often has two values at one time; "
            "export each machine's tags under names of their own, and the times with their seconds"
        )
