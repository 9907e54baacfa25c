"""The checkpoint format, which docs/formats.md describes."""

import contextlib
import hashlib
import io
import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from online_lvq import _values
from online_lvq._kernels.budget import MOST_WINS
from online_lvq._kernels.model import LARGEST
from online_lvq._schema import check_label
from online_lvq._settings import Settings
from online_lvq._state import LEARNED_NUMBERS, LEARNED_TABLES, Snapshot, axis_lengths

FORMAT, VERSION = "online_lvq", 1
_MANIFEST, _TABLES, _SUMS = "model.json", "tables.bin", "SHA256SUMS"
_LARGEST_COUNT = 1 << 62


class CheckpointError(ValueError):
    """Stored data is damaged, foreign, inconsistent or from a newer version of online_lvq."""


class Contents(NamedTuple):
    kind: str
    settings: Settings
    snapshot: Snapshot


def pack(contents: Contents, objects: list[Any] | None = None) -> bytes:
    kind, settings, snapshot = contents
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "classifier": kind,
        "settings": {name: _values.encode(v, f"the setting {name}", objects) for name, v in settings.items()},
        "features": [_values.encode(name, "a feature name", objects) for name in snapshot.names],
        "labels": [_values.encode(label, "a label", objects) for label in snapshot.labels],
        "counts": snapshot.numbers,
    }
    members = {
        _MANIFEST: json.dumps(manifest).encode(),
        _TABLES: b"".join(table.tobytes() for table in snapshot.tables.values()),
    }
    members[_SUMS] = _checksums(members)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)  # undated, so equal models give equal bytes
    return buffer.getvalue()


def unpack(file: IO[bytes], objects: list[Any] | None = None) -> Contents:
    with refusing("not an online_lvq checkpoint, or a damaged one"):
        members = _read_members(file)
        manifest = json.loads(members[_MANIFEST])
        _require(manifest["format"] == FORMAT, "it has another format's name")
        if manifest["version"] > VERSION:
            raise CheckpointError(
                f"the checkpoint has format version {manifest['version']}, newer than this "
                f"online_lvq's {VERSION}; upgrade online_lvq"
            )
        _require(manifest["version"] == VERSION, "its version is unknown")
        _require(members.pop(_SUMS) == _checksums(members), "its checksum does not match")
        settings = {name: _values.decode(value, objects) for name, value in manifest["settings"].items()}
        names = [_values.decode(name, objects) for name in manifest["features"]]
        labels = [_values.decode(label, objects) for label in manifest["labels"]]
        numbers = {name: manifest["counts"][name] for name in LEARNED_NUMBERS}
        _require(
            all(type(n) is int and 0 <= n < _LARGEST_COUNT for n in numbers.values()), "a count is wrong"
        )
        lengths = axis_lengths(settings, len(names), len(labels), numbers["n_prototypes"])
        snapshot = Snapshot(names, labels, numbers, _split_tables(members[_TABLES], lengths))
        _check_consistency(settings, snapshot)
        return Contents(manifest["classifier"], settings, snapshot)


@contextlib.contextmanager
def refusing(problem: str) -> Iterator[None]:
    """Damage can trip a reader in any way. Callers get one kind of error."""
    try:
        yield
    except CheckpointError:
        raise
    except Exception as error:
        raise CheckpointError(f"{problem}: {error}") from error


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
    if os.name == "posix":  # the rename survives a power cut only once its folder is synced
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _checksums(members: dict[str, bytes]) -> bytes:
    return "".join(f"{hashlib.sha256(members[n]).hexdigest()}  {n}\n" for n in (_MANIFEST, _TABLES)).encode()


def _read_members(file: IO[bytes]) -> dict[str, bytes]:
    # A ZIP reader would also find the archive inside a pickle, and load it without the pickle's objects.
    _require(file.read(2) == b"PK", "it is no ZIP archive (read a pickle with pickle.load)")
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = {}
        for name in (_MANIFEST, _TABLES, _SUMS):
            info = archive.getinfo(name)
            # Uncompressed members cannot claim more memory than the file's own size.
            _require(info.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
            _require(info.file_size == info.compress_size <= size, f"{name} is larger than the file")
            members[name] = archive.read(info)
        return members


def _split_tables(data: bytes, lengths: dict[str, int]) -> dict[str, Any]:
    tables, offset = {}, 0
    for name, table in LEARNED_TABLES.items():
        shape = [lengths[axis] for axis in table.axes]
        size = math.prod(shape) * table.dtype.itemsize
        _require(0 <= size <= len(data) - offset, f"it claims more {name} than it holds")
        tables[name] = np.frombuffer(data, table.dtype, math.prod(shape), offset).reshape(shape)
        offset += size
    _require(offset == len(data), "it holds more than it claims")
    return tables


def _check_consistency(settings: Settings, snapshot: Snapshot) -> None:
    """Kernels do not check their indices, so nothing that they rely on is taken on trust."""
    names, labels, numbers, tables = snapshot
    for label in labels:
        check_label(label)
    _require(len(set(names)) == len(names) and len(set(labels)) == len(labels), "a name or label repeats")
    declared = settings["classes"] or []
    _require(labels[: len(declared)] == declared, "a declared class is lacking")
    for name, table in tables.items():
        for column in [table[field] for field in table.dtype.names or ()] or [table]:
            low, high = (0, _LARGEST_COUNT) if column.dtype.kind == "i" else (-2 * LARGEST, 2 * LARGEST)
            in_range = not column.size or (low <= column.min().item() and column.max().item() <= high)
            _require(in_range, f"the table {name} has an impossible value")
    classes, histories = tables["classes"], tables["histories"]
    _require((tables["labels"] < len(labels)).all(), "a prototype has an unknown class")
    counts = np.bincount(tables["labels"], minlength=len(labels))
    _require((counts == classes["prototypes"]).all(), "the classes' prototype counts are wrong")
    _require((classes["mean_weight"][counts > 0] > 0).all(), "a class has no weight")
    _require(sum(classes["samples"].tolist()) == numbers["clock"], "the classes' sample counts are wrong")
    sound = (
        (histories["wins"] >= 1)
        & (histories["wins"] <= MOST_WINS)
        & (histories["last_used"] <= numbers["clock"])
    )
    _require((sound & (histories["error"] >= 0) & (histories["error"] <= 1)).all(), "a history is impossible")
    _require(
        all((tables[name] >= 0).all() for name in ("scale", "width", "relevance", "typical", "error_rates")),
        "a size is negative",
    )
    _require((tables["ranges"]["low"] <= tables["ranges"]["high"]).all(), "a range is upside down")
