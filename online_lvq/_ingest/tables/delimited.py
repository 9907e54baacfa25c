"""Text with commas, semicolons, tabs, bars or spaces between its columns."""

import csv
import itertools
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from online_lvq._ingest.notices import notice
from online_lvq._ingest.tables.cells import is_blank, is_moment, looks_numeric, trimmed
from online_lvq._ingest.tables.table import Table

Record = tuple[int, list[str]]  # with its line number


def read_delimited(
    head: list[str], lines: Iterable[str], options: Namespace, expected: Collection[str]
) -> Table:
    delimiter = options.delimiter or _find_delimiter(head)
    lines = itertools.chain(head, lines)
    records = split(lines, delimiter, options.skip)
    first = list(itertools.islice((each for each in records if _width(each[1])), len(head)))
    if not first:
        raise ValueError("the file has no rows")
    rows = [[*map(trimmed, cells)] for _, cells in first]
    header, start = _find_header(rows, options.header, expected)
    if ignored := [str(line) for i, (line, _) in enumerate(first[:start]) if i != header]:
        notice(f"left out as titles or units: line {', '.join(ignored)}")
    usual = _commonest(map(len, rows))
    body = [cells for cells in rows[start:] if len(cells) == usual and not _is_comment(cells, usual)]
    width = max(map(_width, body), default=0)
    names = [f"column{j + 1}" for j in range(width)]
    if header is None:
        notice(
            f"found no header, so the columns are column1 to column{width}; if there is one, pass --header"
        )
    else:
        given = rows[header][: _width(rows[header])]
        if len(given) == width - 1 and all(cells[0].isdecimal() for cells in body):  # as R writes row names
            given = ["", *given]
        if len(given) < width or (body and len(given) > usual):
            problem = f"the header names {len(given)} columns, but the rows have {width}"
            raise ValueError(f"{problem}; name every column, or pass --delimiter, --skip or --no-header")
        given = _qualified(given, rows[header - 1]) if header and _repeats(given) else given
        if repeated := [name for name, times in Counter(given).items() if name and times > 1]:
            raise ValueError(
                f"more than one column is named {repeated[0]!r}; rename one, or pass --no-header"
            )
        names = [name or (f"column{j + 1}" if j else "") for j, name in enumerate(given)]
    data = _checked(
        itertools.chain(first[start:], records), len(names), [] if header is None else rows[header]
    )
    return Table(data, names, has_header=header is not None, delimiter=delimiter)


def _repeats(cells: list[str]) -> bool:
    return len(set(filter(None, cells))) < sum(map(bool, cells))


def _qualified(names: list[str], above: list[str]) -> list[str]:
    """By the row of devices above them, where a merged cell leaves blanks, and failing that by a number."""
    if not any(above[1:]):
        return names
    devices = [next(filter(None, above[j::-1]), "") for j in range(len(names))]
    if len(set(devices[1:])) > 1:
        names = [
            f"{device}.{name}" if device and name else name
            for device, name in zip(devices, names, strict=False)
        ]
    return [
        f"{name} {n + 1}" if name and (n := names[:j].count(name)) else name for j, name in enumerate(names)
    ]


def _commonest(values: Iterable[int]) -> int:
    return next((value for value, _ in Counter(reversed(list(values))).most_common(1)), 0)


def _width(cells: list[str]) -> int:
    return next((j + 1 for j in reversed(range(len(cells))) if cells[j].strip()), 0)


def _find_delimiter(head: list[str]) -> str:
    """By the later lines, which are no titles. A comma comes last, since it may be a decimal mark."""
    unquoted = re.sub(r'"[^"]*"|[\'"]', "x", "".join(line for line in head if line[0] != "#"))
    lines = [line.rstrip(" ") for line in unquoted.splitlines() if line.strip(",;| \t")]
    lines = [line.removesuffix(";") if line.count(";") == 1 and "," in line else line for line in lines]
    sniffer = csv.Sniffer()
    sniffer.preferred = [*"\t;|,"]
    try:
        return sniffer.sniff("\n".join(lines[len(lines) // 2 :][:40]), "\t;|,").delimiter
    except csv.Error:
        return " "


def split(lines: Iterable[str], delimiter: str, lines_before: int) -> Iterator[Record]:
    ending = " \r\n" if delimiter == ";" else " ;\r\n"  # or a space after the last quote would be an error
    lines = (line.expandtabs(1) for line in lines) if delimiter == " " else lines
    trimmed_lines = (line.rstrip(ending) + "\n" for line in lines)
    reader = csv.reader(trimmed_lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield lines_before + line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {lines_before + line}: {error}; check its quotes, or pass --delimiter"
        ) from error


def _find_header(
    rows: list[list[str]], stated: bool | None, expected: Collection[str]
) -> tuple[int | None, int]:
    """The index of the header, if there is one, and of the first row of data."""
    length = _commonest(map(len, rows))
    body = [cells for cells in rows[len(rows) // 2 :] if len(cells) == length][:20]
    filled = max(map(_width, body), default=length)
    typed = [
        j for j, column in enumerate(zip(*body, strict=True)) if 2 * sum(map(_is_value, column)) > len(body)
    ]

    def count(cells: list[str]) -> tuple[int, int]:
        """Values and words, in the columns that hold numbers or dates."""
        present = [_is_value(cells[j]) for j in typed if j < len(cells) and not is_blank(cells[j])]
        return sum(present), len(present) - sum(present)

    def is_data(cells: list[str]) -> bool:
        values, words = count(cells)
        return len(cells) == length and values > words and 2 * values >= len(typed)

    def is_named(cells: list[str]) -> bool:
        found = set(cells).intersection(expected)
        return bool(found) and (len(found) == len(expected) or not all(map(_is_value, found)))

    start = next((i for i, cells in enumerate(rows) if is_data(cells)), len(rows))
    wide = [i for i, cells in enumerate(rows[: start + 1]) if 2 * sum(map(bool, cells)) > filled]
    worded = [i for i in wide if i != start and count(rows[i])[1]]
    if wide and not typed:  # among text alone, a header is a row whose cells do not come again
        worded = (
            [] if any(any(map(str.__eq__, rows[wide[0]], row)) for row in rows[wide[0] + 1 :]) else wide[:1]
        )
    named = [i for i in wide if is_named(rows[i])]
    whole = [i for i in worded if 0 <= filled - _width(rows[i]) <= 1]
    candidates = [i for i in named if i in whole] or named or whole or worded or (wide if stated else [])
    if stated is False or not candidates:
        return None, next((i for i in wide if len(rows[i]) == length), 0)
    if not (typed or named or stated):
        notice("took the first row for the header; if it is data, pass --no-header")
    header = candidates[0]
    while header + 1 in worded and _repeats(rows[header]) and not _are_units(rows[header + 1]):
        header += 1  # a device's name stood above each of its columns
    units = itertools.takewhile(
        lambda cells: not count(cells)[0] and (count(cells)[1] > 1 or _width(cells) == 1 < filled - 1),
        rows[header + 1 :] if typed else (),
    )
    return header, header + 1 + len(list(units))


def _are_units(cells: list[str]) -> bool:
    return 2 * sum(cell[:1] in "[(°%" for cell in cells[1:]) >= len(cells)


def _is_comment(cells: list[str], width: int) -> bool:
    """A whole row that starts with "#N/A" or "#7" is data."""
    return cells[0].startswith("# " if len(cells) == width else "#")


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or is_moment(cell)


def _checked(records: Iterable[Record], width: int, header: list[str]) -> Iterator[Record]:
    """Without empty rows, comments and repeats of the header."""
    doubtful = {"", "#", "\ufeff", "'", "".join(header[:1])[:1]}
    for line, cells in records:
        if len(cells) != width or cells[0][:1] in doubtful:
            repeat = [trimmed(cell.lstrip("\ufeff")) for cell in cells] == header
            if repeat or not _width(cells) or _is_comment(cells, width):
                continue
            if not _width(cells) <= width <= len(cells):
                problem = f"line {line} has {len(cells)} fields where {width} were expected"
                raise ValueError(f"{problem}; mend or remove that line, or pass --delimiter")
        yield line, cells
