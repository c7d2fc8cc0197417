"""Turning a file's bytes into text."""

import chardet

# Among all encodings, a short Western text is often mistaken for a Central European or Vietnamese one.
_CANDIDATES = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def encoding_of(data: bytes) -> str:
    """Name the codec for these bytes. ASCII and binary data count as UTF-8."""
    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=_CANDIDATES,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    return "utf-8" if found is None or found == "ascii" else found


def text_of(data: bytes) -> str:
    """Give a file's text, with no byte order mark and with plain line endings."""
    return data.decode(encoding_of(data), errors="replace").replace("\r\n", "\n")
