"""The file that `export` writes: a zip of a manifest, rows as JSON lines, histories, and a git pack."""

import hashlib
import importlib.metadata
import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.text import preview

VERSION = 1
TABLES = ("runs", "journal", "blobs", "messages", "snapshots", "effects", "notes", "starts", "usage")
_ADDED_TABLES = ("savings",)
"""Files of earlier releases lack these."""
_FORMAT = "towpath-export"
_MANIFEST = "manifest.json"
_PACK = "bases.pack"

Row = dict[str, Any]


@dataclass(frozen=True)
class Export:
    run: str
    tables: dict[str, list[Row]]
    """Rows as Postgres writes them in JSON."""
    histories: list[tuple[str, str]]
    """Each workflow execution's id and its history's JSON."""
    bases: bytes
    """The commits that follow-ups started from, which another clone may lack."""


def pack(export: Export) -> bytes:
    members = {
        f"tables/{table}.jsonl": "".join(f"{json.dumps(row)}\n" for row in rows).encode()
        for table, rows in export.tables.items()
    }
    members |= {f"histories/{index}.json": text.encode() for index, (_, text) in enumerate(export.histories)}
    members[_PACK] = export.bases
    if sum(map(len, members.values())) > limits.EXPORT_BYTES:
        raise too_large(f"the record of {export.run}")
    manifest = {
        "format": _FORMAT,
        "version": VERSION,
        "towpath": importlib.metadata.version("towpath"),
        "run": export.run,
        "workflows": [name for name, _ in export.histories],
        "sha256": {name: hashlib.sha256(body).hexdigest() for name, body in members.items()},
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, body in {_MANIFEST: json.dumps(manifest, indent=1).encode(), **members}.items():
            archive.writestr(name, body)
    return file.getvalue()


def unpack(name: str, data: bytes) -> Export:
    """Read all of a file, or refuse all of it."""
    if len(data) > limits.EXPORT_BYTES:
        raise too_large(name)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if (
                sum(member.file_size for member in archive.infolist())
                > limits.EXPORT_BYTES + limits.FILE_BYTES
            ):
                raise too_large(name)
            return _read(name, archive)
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        RuntimeError,
    ) as error:
        raise damaged(name, str(error)) from None


def _read(name: str, archive: zipfile.ZipFile) -> Export:
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != _FORMAT:
        raise ValueError("its manifest is of another kind")
    if manifest["version"] != VERSION:
        version = preview(str(manifest["version"]), 20)
        raise InvalidInput(
            f"{name} has version {version} of the format; upgrade Towpath to open it", "invalid_export"
        )

    def member(path: str) -> bytes:
        body = archive.read(path)
        if hashlib.sha256(body).hexdigest() != manifest["sha256"][path]:
            raise ValueError(f"{path} has changed")
        return body

    added = [table for table in _ADDED_TABLES if f"tables/{table}.jsonl" in manifest["sha256"]]
    return Export(
        run=str(manifest["run"]),
        tables={table: [] for table in _ADDED_TABLES}
        | {
            table: [dict(json.loads(line)) for line in member(f"tables/{table}.jsonl").splitlines()]
            for table in (*TABLES, *added)
        },
        histories=[
            (str(workflow), member(f"histories/{index}.json").decode())
            for index, workflow in enumerate(manifest["workflows"])
        ],
        bases=member(_PACK),
    )


def damaged(name: str, why: str) -> InvalidInput:
    return InvalidInput(f"{name} is damaged, or is no export of Towpath's: {preview(why)}", "invalid_export")


def too_large(name: str) -> InvalidInput:
    return InvalidInput(f"{name} is over {limits.EXPORT_BYTES // limits.MIB} MiB unpacked", "invalid_export")
