"""Opening a table of any format. Libraries read the rows."""

import contextlib
import functools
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
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from river import stream

from online_lvq._extras import require
from online_lvq._inputs.readings import flattened
from online_lvq.cli._tables.delimited import read_delimited
from online_lvq.cli._tables.table import HEAD, Table

LONGEST_LINE = 1 << 22
Lines = Iterable[tuple[int, Any]]  # with their numbers
_LIBSVM_LINE = re.compile(r"[^\s,;]+(\s+\d+:[-+.\deE]+)+(\s*#.*)?")
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('(?:\\.|[^'])*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.I)
_FIRST_CATEGORY = re.compile(r"""\{\s*('[^']*'|[^,}]*)""")


@contextlib.contextmanager
def open_table(options: Namespace, expected: Collection[str]) -> Iterator[Table]:
    """`expected` names help to spot a header."""
    duckdb, path = require("duckdb", "cli"), options.file
    zipped = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if zipped else path.name).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".mat", ".npy", ".h5"):
        raise ValueError(f"{suffix} files are not read; save the table as CSV")
    with contextlib.ExitStack() as stack:
        source: Any = stack.enter_context((gzip.open if zipped else open)(path, "rb"))
        try:
            if suffix not in (".parquet", ".pq"):
                yield _text(io.TextIOWrapper(source, options.encoding, newline=""), suffix, options, expected)
                return
            if zipped:  # Parquet is read from its end
                path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
                with path.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            config = {"threads": 1, "enable_external_file_cache": False}
            yield _parquet(stack.enter_context(duckdb.connect(config=config)).execute, path)
        except UnicodeError as error:
            problem = f"the file is not {options.encoding.removesuffix('-sig')} text ({error})"
            raise ValueError(f"{problem}; name its encoding, such as --encoding cp1252 or utf-16") from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"the gzip file is damaged: {error}") from error
        except duckdb.Error as error:
            raise ValueError(f"cannot read the Parquet file: {str(error).splitlines()[0]}") from error


def _text(text: Any, suffix: str, options: Namespace, expected: Collection[str]) -> Table:
    is_json = suffix in (".jsonl", ".ndjson", ".json")
    lines = itertools.islice(
        text if suffix == ".json" else itertools.chain.from_iterable(_bounded(text)), options.skip, None
    )
    head = list(itertools.islice(lines, 24))
    head += itertools.islice(lines, min(HEAD, LONGEST_LINE // 4 // max(map(len, head), default=1)))
    if any("\0" in line for line in head):
        raise ValueError("the file has NUL characters; if it is not damaged, try --encoding utf-16")
    meant = [line.strip() for line in head if _is_meant(line)] or [""]
    numbered = enumerate(itertools.chain(head, lines), options.skip + 1)
    if suffix == ".arff" or meant[0].lower().startswith("@relation"):
        return _arff(numbered)
    if is_json and meant[0].startswith("["):
        ((_, array),) = _parsed(
            [(1, "".join([*head, *lines]))], json.loads, "the start of a whole JSON array"
        )
        return Table(enumerate(map(flattened, array), 1), unit="row")
    if is_json:
        return Table(_parsed(numbered, lambda line: flattened(json.loads(line)), "one whole JSON object"))
    if suffix != ".csv" and _LIBSVM_LINE.fullmatch(max(meant, key=len)):
        return Table(_parsed(numbered, _libsvm, "LIBSVM"), absent=0.0)
    return read_delimited(head, lines, options, expected)


def _bounded(text: Any) -> Iterator[list[str]]:
    lines = iter(functools.partial(text.readline, LONGEST_LINE + 1), "")
    while some := list(itertools.islice(lines, 32)):
        if max(map(len, some)) > LONGEST_LINE:
            raise ValueError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
        yield some


def _is_meant(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "%", "#")


def _parsed(lines: Lines, parse: Any, form: str) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        try:
            if _is_meant(line):
                yield number, parse(line)
        except (ValueError, TypeError, IndexError, RecursionError) as error:
            raise ValueError(f"line {number} is not {form}: {line.strip()[:60]!r} {error}") from error


def _libsvm(line: str) -> Any:
    label, *pairs = line.partition("#")[0].split()
    plain: Any = [" ".join(["0", *pairs])]  # River needs single spaces, and at least one pair
    return {"label": label.removeprefix("+")} | (next(stream.iter_libsvm(plain))[0] if pairs else {})


def _arff(lines: Iterator[tuple[int, str]]) -> Table:
    """River reads the rows. It gets a plainer header, because it refuses strings and many names."""
    top = itertools.takewhile(lambda numbered: not numbered[1].strip().lower().startswith("@data"), lines)
    found = [match for _, line in top if (match := _ATTRIBUTE.match(line))]
    names, types = [match[1].strip("'\"") for match in found], [match[2].strip() for match in found]
    if not names or len(set(names)) < len(names) or "relational" in map(str.lower, types):
        raise ValueError("an ARFF file needs @attribute lines with distinct names, and no relational one")
    # River passes a date through as text. In a sparse row, a category that is left out is the first declared.
    plain = ["numeric" if re.match("numeric|real|integer", each, re.I) else 'date "yyyy"' for each in types]
    firsts = {j: match[1] for j, each in enumerate(types) if (match := _FIRST_CATEGORY.match(each))}
    marks, readers = [f"c{j}" for j in range(len(names))], {}
    header = ["@relation r\n", *map("@attribute {} {}\n".format, marks, plain), "@data\n"]
    waiting: list[str] = []

    def parse(line: str) -> list[Any]:
        if (sparse := line.lstrip()[0] == "{") not in readers:
            source: Any = itertools.chain(header, iter(waiting.pop, None))
            readers[sparse] = stream.iter_arff(source, marks, sparse=sparse)
        waiting.append(line)
        return [firsts.get(j, v) if v == 0.0 else v for j, v in enumerate(next(readers[sparse])[1].values())]

    rows = _parsed(lines, parse, f"a row of the {len(names)} declared attributes")
    return Table(rows, names, codes=[names[j] for j in firsts])


def _parquet(run: Any, path: Path) -> Table:
    pattern, source = [glob.escape(str(path.resolve()))], "read_parquet(?, hive_partitioning = false)"
    notes = run("SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'", pattern).fetchall()
    indices = [name for (note,) in notes for name in json.loads(note).get("index_columns", ())]
    names, types, *_ = zip(*run(f"DESCRIBE SELECT * FROM {source}", pattern).fetchall(), strict=True)
    # Python needs one more package for times with a zone, and we only leave them out.
    casts = ("::TIMESTAMP" if each == "TIMESTAMP WITH TIME ZONE" else "" for each in types)
    result = run(
        f"SELECT {', '.join(f'#{j}{cast}' for j, cast in enumerate(casts, 1))} FROM {source}", pattern
    )
    rows = itertools.chain.from_iterable(iter(lambda: result.fetchmany(HEAD), []))
    return Table(enumerate(rows, 1), list(names), unit="row", indices=indices)
