"""Opening a table of any format as a stream of chunks."""

import contextlib
import glob
import gzip
import io
import itertools
import json
import re
import shutil
import tempfile
import zlib
from argparse import Namespace
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from river import stream

from online_lvq._extras import require
from online_lvq._inputs.readings import flattened
from online_lvq.cli._tables.delimited import read_delimited

LONGEST_LINE, HEAD, CHUNK_ROWS, CHUNK_CELLS = 1 << 22, 500, 8192, 1 << 18
Chunk = tuple[Sequence[int], dict[str, Sequence[Any]]]  # the rows' numbers, and the columns
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('(?:\\.|[^'])*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.I)
_FIRST_CATEGORY = re.compile(r"""\{\s*('[^']*'|[^,}]*)""")


@dataclass
class Table:
    names: list[str] = field(default_factory=list)
    chunks: Iterator[Chunk] = iter(())  # noqa: RUF009
    unit: str = "line"  # what the number of a row counts
    has_header: bool = True
    absent: float | None = None  # the value of a cell that a row leaves out
    codes: set[str] = field(default_factory=set)  # columns that the file declares to be categories
    indices: set[str] = field(default_factory=lambda: {""})  # and row numbers


@contextlib.contextmanager
def open_table(options: Namespace, expected: Collection[str]) -> Iterator[Table]:
    duckdb, path, table = require("duckdb", "cli"), options.file, Table()
    zipped = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if zipped else path.name).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".mat", ".npy", ".h5"):
        raise ValueError(f"{suffix} files are not read; save the table as CSV")
    with contextlib.ExitStack() as stack:
        source: Any = stack.enter_context((gzip.open if zipped else open)(path, "rb"))
        try:
            if suffix in (".parquet", ".pq"):
                rows = _parquet(table, _on_disk(source, stack) if zipped else path, stack)
            else:
                rows = _text(
                    table,
                    io.TextIOWrapper(source, options.encoding, newline=""),
                    suffix,
                    options,
                    expected,
                    stack,
                )
            chunks = _chunks(table, rows)
            if (first := next(chunks, None)) is None:
                raise ValueError("the file has no rows of data")
            table.names, table.chunks = list(first[1]), itertools.chain([first], chunks)
            yield table
        except UnicodeError as error:
            problem = f"the file is not {options.encoding.removesuffix('-sig')} text ({error})"
            raise ValueError(f"{problem}; name its encoding, such as --encoding cp1252 or utf-16") from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"the gzip file is damaged: {error}") from error
        except duckdb.Error as error:
            raise ValueError(
                f"not a sound Parquet file or JSON array: {str(error).splitlines()[0]}"
            ) from error


def _chunks(table: Table, rows: Iterator[tuple[int, Any]]) -> Iterator[Chunk]:
    while chunk := list(
        itertools.islice(
            rows, min(max(CHUNK_CELLS // len(table.names), 20), CHUNK_ROWS) if table.names else HEAD
        )
    ):
        numbers, cells = zip(*chunk, strict=True)
        if isinstance(cells[0], dict):
            table.names = list(dict.fromkeys(itertools.chain(table.names, *cells)))
            yield numbers, {name: [row.get(name, table.absent) for row in cells] for name in table.names}
        else:
            yield numbers, dict(zip(table.names, zip(*cells, strict=False), strict=False))


def _text(
    table: Table, text: Any, suffix: str, options: Namespace, expected: Collection[str], stack: Any
) -> Iterator[Any]:
    lines = itertools.islice(_bounded(text), options.skip, None)
    head = list(itertools.islice(lines, 12))
    head += itertools.islice(lines, min(HEAD, LONGEST_LINE // 4 // max(map(len, head), default=1)))
    meant = [line.strip() for line in head if line.strip()[:1] not in ("", "%", "#")]
    if not meant or any("\0" in line for line in head):
        raise ValueError(
            "the file is not text in this encoding; try --encoding utf-16"
            if meant
            else "the file has no rows"
        )
    numbered = enumerate(itertools.chain(head, lines), options.skip + 1)
    if suffix == ".arff" or meant[0].lower().startswith("@relation"):
        return _arff(table, numbered)
    if suffix in (".jsonl", ".ndjson", ".json") and meant[0][0] == "[":
        table.unit, query = "row", "SELECT json FROM read_json_objects(?, format = 'array')"
        copy, last = _on_disk(io.BytesIO(), stack), ""
        with copy.open("w", encoding="utf-8") as file:
            for _, line in numbered:
                file.write(line)
                last = line.rstrip()[-1:] or last
        if last != "]":
            raise ValueError("the JSON array has no end, so the file was cut short")
        return _json(
            table, ((number, row[0]) for number, row in _fetched(_duckdb(stack).execute(query, [str(copy)])))
        )
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json(table, numbered)
    if re.fullmatch(r"[^\s,;]+(\s+\d+:[-+.\deE]+)+(\s*#.*)?", max(meant, key=len)) and suffix != ".csv":
        table.absent = 0.0
        return _parsed(numbered, _libsvm, "LIBSVM")
    table.names, table.has_header, rows = read_delimited(head, lines, options, expected)
    return rows


def _bounded(text: Any) -> Iterator[str]:
    for line in iter(lambda: text.readline(1 << 30), ""):
        if len(line) > LONGEST_LINE and line.lstrip()[:1] != "[":  # a JSON array may be one long line
            raise ValueError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
        yield line


def _parsed(
    lines: Iterable[tuple[int, str]], parse: Any, form: str, unit: str = "line"
) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        try:
            if line.strip()[:1] not in ("", "%", "#"):
                yield number, parse(line)
        except (ValueError, TypeError, IndexError, RecursionError) as error:
            raise ValueError(f"{unit} {number} is not {form}: {line.strip()!r:.60} {error}") from error


def _json(table: Table, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    return _parsed(lines, lambda line: flattened(json.loads(line)), "one whole JSON object", table.unit)


def _libsvm(line: str) -> Any:
    label, *pairs = line.partition("#")[0].split()
    x, _ = next(stream.iter_libsvm([" ".join(["0", *pairs])])) if pairs else ({}, None)  # type: ignore[arg-type]
    return {"label": label.removeprefix("+")} | x


def _arff(table: Table, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    """River reads the rows. It gets a plainer header, because it refuses text, dates and many names."""
    top = itertools.takewhile(
        lambda line: not line.strip().lower().startswith("@data"), (line for _, line in lines)
    )
    declared = [(found[1].strip("'\""), found[2].strip()) for found in map(_ATTRIBUTE.match, top) if found]
    table.names, table.codes = (
        [name for name, _ in declared],
        {name for name, kind in declared if kind[:1] == "{"},
    )
    if (
        not declared
        or len(set(table.names)) < len(declared)
        or any(k.lower() == "relational" for _, k in declared)
    ):
        raise ValueError(
            "an ARFF file needs @attribute lines with distinct names, and none may be relational"
        )
    marks, readers = [f"c{j}" for j in range(len(declared))], {}
    waiting: list[str] = []
    # River passes a date through as text. In a sparse row, a category that is left out is the first declared.
    kinds = [
        "numeric" if re.match("numeric|real|integer", kind, re.I) else 'date "yyyy"' for _, kind in declared
    ]
    firsts = {j: found[1] for j, (_, kind) in enumerate(declared) if (found := _FIRST_CATEGORY.match(kind))}
    header = ["@relation r\n", *map("@attribute {} {}\n".format, marks, kinds), "@data\n"]

    def parse(line: str) -> list[Any]:
        if (sparse := line.lstrip()[0] == "{") not in readers:
            source: Any = itertools.chain(header, iter(waiting.pop, None))
            readers[sparse] = stream.iter_arff(source, marks, sparse=sparse)
        waiting.append(line)
        return [firsts.get(j, v) if v == 0.0 else v for j, v in enumerate(next(readers[sparse])[1].values())]

    return _parsed(lines, parse, f"a row of the {len(declared)} declared attributes")


def _on_disk(source: Any, stack: contextlib.ExitStack) -> Path:
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
    with path.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return path


def _duckdb(stack: contextlib.ExitStack) -> Any:
    config = {"threads": 1, "enable_external_file_cache": False}
    return stack.enter_context(require("duckdb", "cli").connect(config=config))


def _fetched(result: Any) -> Iterator[tuple[int, Any]]:
    return enumerate(itertools.chain.from_iterable(iter(lambda: result.fetchmany(HEAD), [])), 1)


def _parquet(table: Table, path: Path, stack: contextlib.ExitStack) -> Iterator[tuple[int, Any]]:
    run, pattern, source = (
        _duckdb(stack).execute,
        [glob.escape(str(path.resolve()))],
        "read_parquet(?, hive_partitioning = false)",
    )
    for (about,) in run("SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'", pattern).fetchall():
        table.indices |= {
            name for name in json.loads(about).get("index_columns", ()) if isinstance(name, str)
        }
    described = run(f"DESCRIBE SELECT * FROM {source}", pattern).fetchall()
    table.names, table.unit = [name for name, *_ in described], "row"
    # Python needs one more package for times with a zone, and we only leave them out.
    columns = (
        f"#{j}{'::TIMESTAMP' * (kind == 'TIMESTAMP WITH TIME ZONE')}"
        for j, (_, kind, *_) in enumerate(described, 1)
    )
    return _fetched(run(f"SELECT {', '.join(columns)} FROM {source}", pattern))
