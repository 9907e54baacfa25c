"""The ZIP archive that holds a checkpoint, in every format version."""

import hashlib
import io
import json
import os
import zipfile
from typing import IO, Any

from online_lvq._storage import format1, format2
from online_lvq._storage.part import CheckpointError, Part, refusing, require

FORMAT, VERSION = "online_lvq", 3
_MANIFEST, _TABLES, _SUMS = "model.json", "tables.bin", "SHA256SUMS"


def pack(part: Part, objects: list[Any] | None = None) -> bytes:
    tables = bytearray()
    manifest = {"format": FORMAT, "version": VERSION, "model": format2.write(part, tables, objects)}
    members: dict[str, Any] = {_MANIFEST: json.dumps(manifest).encode(), _TABLES: tables}
    members[_SUMS] = _checksums(members)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)  # undated, so equal models give equal bytes
    return buffer.getvalue()


def unpack(file: IO[bytes], objects: list[Any] | None = None) -> Part:
    with refusing("not an online_lvq checkpoint, or a damaged one"):
        members = _read_members(file)
        manifest = json.loads(members[_MANIFEST])
        require(manifest["format"] == FORMAT, "it has another format's name")
        if manifest["version"] > VERSION:
            raise CheckpointError(
                f"the checkpoint has format version {manifest['version']}, newer than this "
                f"online_lvq's {VERSION}; upgrade online_lvq"
            )
        require(members.pop(_SUMS) == _checksums(members), "its checksum does not match")
        if manifest["version"] == 1:
            return format1.read(manifest, members[_TABLES], objects)
        # Between these two versions, only a detector's tables differ.
        require(manifest["version"] in (2, VERSION), "its version is unknown")
        return format2.read(manifest["model"], members[_TABLES], objects)


def _checksums(members: dict[str, bytes]) -> bytes:
    return "".join(f"{hashlib.sha256(members[n]).hexdigest()}  {n}\n" for n in (_MANIFEST, _TABLES)).encode()


def _read_members(file: IO[bytes]) -> dict[str, bytes]:
    # A ZIP reader would also find the archive inside a pickle, and load it without the pickle's objects.
    require(file.read(2) == b"PK", "it is no ZIP archive (read a pickle with pickle.load)")
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = {}
        for name in (_MANIFEST, _TABLES, _SUMS):
            info = archive.getinfo(name)
            # Uncompressed members cannot claim more memory than the file's own size.
            require(info.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
            require(info.file_size == info.compress_size <= size, f"{name} is larger than the file")
            members[name] = archive.read(info)
        return members
