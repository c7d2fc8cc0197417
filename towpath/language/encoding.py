"""Finding the encoding of a text file."""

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


def likeliest_encoding(data: bytes) -> str:
    """Guess among all encodings. For a short text that is often wrong, so it must never decide alone."""
    lines = (line for line in data.splitlines(keepends=True) if not line.isascii())
    return chardet.detect(b"".join(lines), compat_names=False)["encoding"] or "cp1252"
