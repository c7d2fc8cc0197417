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
_MEDIA = ("image", "audio", "video", "font")
_NEVER_TEXT = (
    ".pdf",
    ".zip",
    ".gz",
    ".tar",
    ".docx",
    ".xlsx",
    ".pptx",
    ".webp",
    ".ogg",
    ".flac",
    ".glb",
    ".wasm",
)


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
    suffix = path.suffix.lower()
    family = named.partition("/")[0]
    if b"\0" not in head and suffix not in _NEVER_TEXT and (family not in _MEDIA or b"<svg" in head):
        return {"text", named, family, suffix}
    kinds = set() if named else {suffix}
    with contextlib.suppress(puremagic.PureError):
        matches = [match for match in puremagic.magic_file(str(path)) if match.byte_match]
        # Many formats begin alike, as WAV and WebP do, so only the longest match counts.
        longest = max((len(match.byte_match) for match in matches), default=0)
        for match in matches:
            if len(match.byte_match) == longest:
                kinds |= {match.mime_type, match.mime_type.partition("/")[0], match.extension}
    return kinds | {named, suffix} if named in kinds or suffix in kinds else kinds
