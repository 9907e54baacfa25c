"""A Parquet file, or a folder of them. DuckDB reads the rows."""

import glob
import itertools
import json
import re
from pathlib import Path
from typing import Any

from online_lvq._ingest.tables.table import HEAD, Table
from online_lvq._text import natural_order

SUFFIXES = ".parquet", ".pq"


def read_parquet(run: Any, path: Path) -> Table:
    """`run` executes a query."""
    files = _files_in(path) if path.is_dir() else [path]
    patterns = [[glob.escape(str(file.absolute())) for file in files]]
    is_parted = path.is_dir() and "=" in str(files[0].parent.relative_to(path))
    source = f"read_parquet(?, hive_partitioning = {is_parted}, union_by_name = {len(files) > 1})"
    notes = run("SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'", patterns).fetchall()
    indices = [name for (note,) in notes for name in json.loads(note).get("index_columns", ())]
    # DuckDB also makes a column of any folder above ours that is named like a partition.
    above = {part.partition("=")[0] for part in path.absolute().parts if "=" in part and is_parted}
    columns = {
        name: _selected(f"#{j}", kind)
        for j, (name, kind, *_) in enumerate(run(f"DESCRIBE SELECT * FROM {source}", patterns).fetchall(), 1)
        if name not in above
    }
    result = run(f"SELECT {', '.join(columns.values())} FROM {source}", patterns)
    rows = itertools.chain.from_iterable(iter(lambda: result.fetchmany(HEAD), []))
    return Table(enumerate(rows, 1), list(columns), unit="row", is_folder=len(files) > 1, indices=indices)


def _selected(column: str, kind: str) -> str:
    """Times come as text, which is read fastest if it is all of one length."""
    if kind == "TIMESTAMP WITH TIME ZONE":
        return f"strftime(make_timestamp(epoch_us({column})), '%Y-%m-%d %H:%M:%S.%fZ')"
    if re.fullmatch(r"TIMESTAMP\w*", kind):
        return f"strftime({column}::TIMESTAMP, '%Y-%m-%d %H:%M:%S.%f')"
    return f"{column}::VARCHAR" if re.fullmatch(r"TIME[ \w]*|DATE|INTERVAL", kind) else column


def _files_in(folder: Path) -> list[Path]:
    """With part 2 before part 10. Names that start with "." or "_" are the writer's own."""
    if (folder / "_delta_log").exists():
        raise ValueError(
            f"{folder} is a Delta table, whose files hold deleted rows too; export it as Parquet"
        )
    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES and path.is_file()
        if not any(part[0] in "._" and "=" not in part for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise ValueError(f"{folder} is a folder with no .parquet file; name a file")
    return sorted(files, key=natural_order)
