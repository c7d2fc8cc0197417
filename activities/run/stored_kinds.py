"""Telling whether a step left the kinds of file that it must."""

import asyncio
import contextlib
import mimetypes
from pathlib import Path

import puremagic

from towpath.activities.runtime.file_stores import files_in
from towpath.contracts.names import OUT_FOLDER
from towpath.contracts.text import listing

_TYPES = mimetypes.MimeTypes()
"""Python's own table, so that the answer is the same on every worker."""


async def missing_kinds(workspace: Path, wanted: list[str]) -> list[str]:
    if not wanted:
        return []
    files = await asyncio.to_thread(files_in, workspace / OUT_FOLDER)
    found = set().union(*[await asyncio.to_thread(_kinds_of, path) for _, path in files])
    has = listing(name for name, _ in files) or "nothing"
    return [
        f"{OUT_FOLDER}/ has no {kind} file (it has {has})" for kind in wanted if kind.lower() not in found
    ]


def _kinds_of(path: Path) -> set[str]:
    """A file that is not text is judged by its content, so that an error message saved as `logo.png` is no image."""
    with path.open("rb") as file:
        head = file.read(4096)
    named = _TYPES.guess_type(path.name)[0] or ""
    if not head:
        return set()
    is_text = b"\0" not in head
    if is_text and (not named or named.startswith("text/") or named.endswith(("xml", "json", "javascript"))):
        return {"text", named, named.partition("/")[0], path.suffix.lower()}
    kinds = set() if named else {path.suffix.lower()}
    with contextlib.suppress(puremagic.PureError):
        for match in puremagic.magic_file(str(path)):
            if match.byte_match:
                kinds |= {match.mime_type, match.mime_type.partition("/")[0], match.extension}
    return kinds | {named, path.suffix.lower()} if named in kinds or path.suffix.lower() in kinds else kinds
