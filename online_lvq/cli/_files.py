"""Opening a table of any format as a stream of rows."""

import contextlib
import glob
import gzip
import io
import itertools
import json
import shutil
import tempfile
import zlib
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from online_lvq._extras import require
from online_lvq.cli._delimited import HEAD, read_delimited

LONGEST_LINE = 1 << 22
_PARQUET_BATCH = 2048
Row = tuple[int, dict[str, Any]]


class Table(NamedTuple):
    names: list[str]
    head: list[Row]
    rows: Iterator[Row]  # all of them, the head included
    unit: str  # what the number of a row counts


@contextlib.contextmanager
def open_table(options: Namespace, expected: Collection[str]) -> Iterator[Table]:
    progress_bar = require("tqdm", "cli").tqdm
    path: Path = options.file
    zipped = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if zipped else path.name).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".zip"):
        raise ValueError(f"{suffix} files are not read; save the table as CSV")
    with contextlib.ExitStack() as stack:
        raw = stack.enter_context(path.open("rb"))
        stream: Any = stack.enter_context(gzip.open(raw)) if zipped else raw
        size, position, unit = path.stat().st_size, raw.tell if raw.seekable() else int, "line"
        names: list[str] = []
        try:
            if suffix in (".parquet", ".pq"):
                unzipped = _copy_to_disk(stream, stack) if zipped else path
                size, rows = _read_parquet(unzipped, stack)
                unit = "row"
            elif suffix in (".jsonl", ".ndjson", ".json"):
                rows = _read_json_lines(_lines(stream, options, stack), options.skip)
            else:
                names, rows = read_delimited(_lines(stream, options, stack), options, expected)
            head = list(itertools.islice(rows, HEAD))
            if not head:
                raise ValueError("the file has no rows of data")
            names = names or list(dict.fromkeys(name for _, row in head for name in row))
            scale = {"unit": "row" if unit == "row" else "B", "unit_scale": True}
            bar = stack.enter_context(progress_bar(total=size, disable=None, leave=False, delay=0.5, **scale))
            tracked = _tracked(itertools.chain(head, rows), bar, None if unit == "row" else position)
            yield Table(names, head, tracked, unit)
        except UnicodeError as error:
            raise ValueError(
                f"the file is not {options.encoding.removesuffix('-sig')} text ({error}); "
                "name its encoding, such as --encoding cp1252 or --encoding utf-16"
            ) from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"the gzip file is damaged: {error}") from error


def _tracked(rows: Iterator[Row], bar: Any, position: Callable[[], int] | None) -> Iterator[Row]:
    for count, row in enumerate(rows):
        if count % 1024 == 0:
            bar.update((count if position is None else position()) - bar.n)
        yield row


def _lines(stream: IO[bytes], options: Namespace, stack: contextlib.ExitStack) -> Iterator[str]:
    text = stack.enter_context(io.TextIOWrapper(stream, options.encoding, newline=""))
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
        if len(line) > LONGEST_LINE:
            raise ValueError(f"line {number} is longer than the limit of {LONGEST_LINE:,} characters")
        if number > options.skip:
            yield line


def _read_json_lines(lines: Iterator[str], lines_before: int) -> Iterator[Row]:
    for number, line in enumerate(lines, lines_before + 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"line {number} is not JSON ({error}); each line must be one object") from error
        if not isinstance(row, dict):
            raise ValueError(f"line {number} is not a JSON object; each line must be one object")
        yield number, row


def _copy_to_disk(stream: IO[bytes], stack: contextlib.ExitStack) -> Path:
    """Parquet is read from its end, which a gzip stream does not allow."""
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table.parquet")
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path


def _read_parquet(path: Path, stack: contextlib.ExitStack) -> tuple[int, Iterator[Row]]:
    duckdb = require("duckdb", "cli")
    connection = stack.enter_context(
        duckdb.connect(config={"threads": 1, "enable_external_file_cache": False})
    )

    @contextlib.contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            raise ValueError(f"cannot read the Parquet file: {str(error).splitlines()[0]}") from error

    def rows() -> Iterator[Row]:
        numbers = itertools.count(1)
        with explained():
            while batch := table.fetchmany(_PARQUET_BATCH):
                yield from ((next(numbers), dict(zip(names, cells, strict=True))) for cells in batch)

    source, pattern = "read_parquet(?, hive_partitioning = false)", [glob.escape(str(path.resolve()))]
    with explained():
        (length,) = connection.execute(f"SELECT count(*) FROM {source}", pattern).fetchone()
        described = connection.execute(f"DESCRIBE SELECT * FROM {source}", pattern).fetchall()
        names = [name for name, *_ in described]
        # Python needs one more package for times with a zone, and we only leave them out.
        casts = ("::TIMESTAMP" if kind == "TIMESTAMP WITH TIME ZONE" else "" for _, kind, *_ in described)
        columns = ", ".join(f"#{j}{cast}" for j, cast in enumerate(casts, 1))
        table = connection.execute(f"SELECT {columns} FROM {source}", pattern)
    return length, rows()
