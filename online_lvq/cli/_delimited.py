"""CSV and TSV. DuckDB finds the dialect, Python's reader splits the lines, and we check the layout."""

import csv
import itertools
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from online_lvq._extras import require
from online_lvq.cli._cells import is_blank, is_moment, looks_numeric, to_category
from online_lvq.cli._output import notice

HEAD = 500  # lines from which the layout is judged
Record = tuple[int, list[str]]  # with its line number


def read_delimited(
    lines: Iterator[str], options: Namespace, expected: Collection[str]
) -> tuple[list[str], Iterator[tuple[int, dict[str, str]]]]:
    """The column names, and each row with its line number. `expected` names help to spot the header."""
    head = list(itertools.islice(lines, HEAD))
    if any("\0" in line for line in head):
        raise ValueError("the file is not text in this encoding; try --encoding utf-16")
    records = _split(itertools.chain(head, lines), options.delimiter or _find_delimiter(head), options.skip)
    first = list(itertools.islice(records, HEAD))
    if not first:
        raise ValueError("the file has no rows")
    width = Counter(len(cells) for _, cells in reversed(first)).most_common(1)[0][0]
    header, start = _find_header([cells for _, cells in first], width, options.header, expected)
    if ignored := [str(line) for i, (line, _) in enumerate(first[:start]) if i != header]:
        notice(f"left out as titles or units: line {', '.join(ignored)}")
    body = [cells for _, cells in first[start:] if len(cells) == width]
    if header is None:
        names = [f"column{j + 1}" for j in range(max(map(_filled_width, body), default=width))]
        notice(f"found no header, so the columns are column1 to {names[-1]}; if there is one, pass --header")
    else:
        names = _name_columns(first[header][1], body)
    return names, _as_rows(itertools.chain(first[start:], records), names)


def _find_delimiter(head: list[str]) -> str:
    duckdb = require("duckdb", "cli")
    lines = [line.rstrip("\r\n") for line in head if line.strip(",;| \t\r\n")]
    sample = lines[len(lines) // 2 :]  # clear of any titles
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        path = Path(folder, "sample.csv")
        path.write_text("\n".join([*sample, ""]), encoding="utf-8")
        try:
            query = "SELECT Delimiter FROM sniff_csv(?, ignore_errors = true, all_varchar = true)"
            delimiter: str = connection.execute(query, [str(path)]).fetchone()[0]
        except duckdb.Error as error:
            raise ValueError("cannot tell how the columns are separated; pass --delimiter") from error
    # Decimal commas can pass for delimiters. A tab or a semicolon in every line is the likelier one.
    for rival in "\t;" if delimiter == "," else "":
        widths = {len(cells) for cells in csv.reader(sample, delimiter=rival)}
        if widths and min(widths) > 2:
            return rival
    return delimiter


def _split(lines: Iterable[str], delimiter: str, lines_before: int) -> Iterator[Record]:
    trimmed = (line.rstrip(" \r\n") + "\n" for line in lines)  # or a space after the last quote is an error
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = lines_before + 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield line, cells
            line = lines_before + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}; check its quotes, or pass --delimiter or --skip") from error


def _filled_width(cells: list[str]) -> int:
    return max((j + 1 for j, cell in enumerate(cells) if cell), default=0)


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or is_moment(cell)


def _find_header(
    rows: list[list[str]], width: int, stated: bool | None, expected: Collection[str]
) -> tuple[int | None, int]:
    """The index of the header, if there is one, and of the first row of data."""
    body = [cells for cells in rows[len(rows) // 2 :] if len(cells) == width]
    typed = [
        j for j, column in enumerate(zip(*body, strict=True)) if 2 * sum(map(_is_value, column)) > len(body)
    ]
    filled = max(map(_filled_width, body), default=width)

    def count(cells: list[str]) -> tuple[int, int]:
        """Values and words, in the columns that hold numbers or dates."""
        present = [cells[j] for j in typed if j < len(cells) and not is_blank(cells[j])]
        values = sum(map(_is_value, present))
        return values, len(present) - values

    def is_data(cells: list[str]) -> bool:
        values, words = count(cells)
        return len(cells) == width and values > words and 2 * values >= len(typed)

    def is_wide(cells: list[str]) -> bool:
        return 2 * sum(map(bool, cells)) > filled

    start = next((i for i, cells in enumerate(rows) if is_data(cells)), None)
    above = range(len(rows) if start is None else start + 1)
    wide = [i for i in above if is_wide(rows[i])]
    header = None
    if stated is not False:
        named = [i for i in wide if any(cell in expected for cell in rows[i])]
        worded = [i for i in wide if i != start and (count(rows[i])[1] or not typed)]
        whole = [i for i in worded if filled - 1 <= _filled_width(rows[i]) <= filled]
        candidates = [i for i in named if i in whole] or named or whole or worded or (wide if stated else [])
        header = candidates[0] if candidates else None
    if header is None:
        fitting = (i for i in above if len(rows[i]) == width and (count(rows[i])[0] or is_wide(rows[i])))
        return None, next(fitting, 0)

    def is_remark(cells: list[str]) -> bool:
        """Units or a note, between the header and the data."""
        values, words = count(cells)
        return bool(typed) and values == 0 and (words > 1 or _filled_width(cells) == 1 < filled - 1)

    return header, next((i for i in range(header + 1, len(rows)) if not is_remark(rows[i])), len(rows))


def _name_columns(header: list[str], body: list[list[str]]) -> list[str]:
    names, filled = header[: _filled_width(header)], max(map(_filled_width, body), default=0)
    firsts = [to_category(cells[0], ",") for cells in body]
    numbered = all(type(first) is int for first in firsts) and all(
        a < b for a, b in itertools.pairwise(firsts)
    )
    if len(names) == filled - 1 and numbered:  # as R writes its row names
        names = ["", *names]
    if len(names) < filled or (body and len(names) > len(body[0])):
        raise ValueError(
            f"the header names {len(names)} columns, but the rows have {filled}; "
            "name every column, or pass --delimiter, --skip or --no-header"
        )
    if repeated := [name for name, times in Counter(names).items() if name and times > 1]:
        raise ValueError(f"more than one column is named {repeated[0]!r}; rename one, or pass --no-header")
    if not names[0]:
        notice("left out the first column, which has no name and is taken for row numbers")
    return [name or (f"column{j + 1}" if j else "") for j, name in enumerate(names)]


def _as_rows(records: Iterable[Record], names: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    for line, cells in records:
        if len(cells) != len(names) and (len(cells) < len(names) or any(cells[len(names) :])):
            raise ValueError(
                f"line {line} has {len(cells)} fields where {len(names)} were expected; "
                "mend or remove that line, or pass --delimiter"
            )
        yield line, dict(zip(names, cells, strict=False))
