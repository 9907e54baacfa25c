"""Opening a table of any format."""

import contextlib
import gc
import gzip
import io
import itertools
import json
import re
import shutil
import tempfile
import zlib
from argparse import Namespace
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from river import stream

from online_lvq._extras import require
from online_lvq._ingest.tables.arff import read_arff
from online_lvq._ingest.tables.delimited import read_delimited
from online_lvq._ingest.tables.influx import is_influx, read_influx
from online_lvq._ingest.tables.json_rows import read_json
from online_lvq._ingest.tables.labview import SIGNATURE, read_labview
from online_lvq._ingest.tables.lines import is_meant, parsed
from online_lvq._ingest.tables.parquet import SUFFIXES, read_parquet
from online_lvq._ingest.tables.table import HEAD, Table, find_column
from online_lvq._ingest.tables.tags import with_tags_as_columns

LONGEST_LINE = 1 << 22
_LIBSVM_LINE = re.compile(r"[^\s,;]+(\s+(\d+|qid):[-+.\deE]+)+(\s*#.*)?")


@contextlib.contextmanager
def open_table(options: Namespace, expected: Collection[str] = ()) -> Iterator[Table]:
    """The names that the flags give, and the `expected` ones, help to spot a header."""
    duckdb, path = require("duckdb", "cli"), options.file
    zipped = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if zipped else path.name).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".mat", ".npy", ".h5", ".tdms"):
        raise ValueError(f"{suffix} files are not read; save the table as CSV")
    named = [name for name in (options.target, options.key, *options.time) if name]
    expected = {*expected, *(name for name in named if not name.lstrip("-").isdecimal())}
    encoding = None
    with contextlib.ExitStack() as stack:
        gc.freeze()  # or the rows would set off collections that walk through all of Numba's objects
        stack.callback(gc.unfreeze)
        source: Any = path.is_dir() or stack.enter_context((gzip.open if zipped else open)(path, "rb"))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        config = {"threads": 1, "enable_external_file_cache": False, "temp_directory": str(folder / "spill")}
        database = stack.enter_context(duckdb.connect(config=config))
        try:
            if suffix not in SUFFIXES and not path.is_dir():
                encoding = options.encoding or json.detect_encoding(source.peek(4)[:4])
                table = _text(io.TextIOWrapper(source, encoding, newline=""), suffix, options, expected)
            else:
                if zipped:  # Parquet is read from its end
                    with (path := folder / "table").open("wb") as copy:
                        shutil.copyfileobj(source, copy)
                table = read_parquet(database.cursor().execute, path)
            claimed = _claimed(table, options, expected)
            yield with_tags_as_columns(table, options, claimed, database, folder)
        except UnicodeError as error:
            problem = f"{options.file.name} is not {str(encoding).removesuffix('-sig')} text ({error})"
            raise ValueError(f"{problem}; name its encoding, such as --encoding cp1252") from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"the gzip file is damaged: {error}") from error
        except duckdb.Error as error:
            what = options.file.name if encoding else "the Parquet file"
            raise ValueError(f"cannot read {what}: {str(error).splitlines()[0]}") from error


def _claimed(table: Table, options: Namespace, expected: Collection[str]) -> set[str]:
    """The columns that have a use as they are."""
    claimed = set(expected)
    for wanted in filter(None, [options.target, options.key, *options.categorical, *options.ignore]):
        with contextlib.suppress(ValueError):  # it may be a tag
            claimed.add(find_column(table, wanted, ""))
    return claimed


def _text(text: Any, suffix: str, options: Namespace, expected: Collection[str]) -> Table:
    lines = itertools.islice(
        text if suffix == ".json" else itertools.chain.from_iterable(_bounded(text)), options.skip, None
    )
    head = list(itertools.islice(lines, 24))
    head += itertools.islice(lines, min(HEAD, LONGEST_LINE // 4 // max(map(len, head), default=1)))
    if any("\0" in line for line in head):
        raise ValueError("the file has NUL characters; if it is not damaged, try --encoding utf-16")
    meant = [line.strip() for line in head if is_meant(line)] or [""]
    numbered = enumerate(itertools.chain(head, lines), options.skip + 1)
    if suffix == ".arff" or meant[0].lower().startswith("@relation"):
        return read_arff(numbered)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return read_json(meant, numbered, suffix)
    if meant[0].startswith(SIGNATURE):
        return read_labview(numbered, expected)
    if is_influx(meant):
        return read_influx(itertools.chain(head, lines), options.skip)
    if suffix != ".csv" and _LIBSVM_LINE.fullmatch(max(meant, key=len)):
        return Table(parsed(numbered, _libsvm, "LIBSVM"), absent=0.0, indices=["qid"])
    return read_delimited(head, lines, options, expected)


def _bounded(text: Any) -> Iterator[list[str]]:
    while block := text.read(1 << 16):
        some = io.StringIO(block + text.readline(LONGEST_LINE + 1), newline="").readlines()
        if len(some[-1]) > LONGEST_LINE:
            raise ValueError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
        yield some


def _libsvm(line: str) -> Any:
    label, *pairs = line.partition("#")[0].split()
    query = {"qid": pairs.pop(0)[4:]} if pairs and pairs[0].startswith("qid:") else {}
    plain: Any = [" ".join(["0", *pairs])]  # River needs single spaces, and at least one pair
    return {"label": label.removeprefix("+")} | query | (next(stream.iter_libsvm(plain))[0] if pairs else {})
