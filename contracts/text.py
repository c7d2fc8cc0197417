"""Text from users, models and commands, made short and safe to show."""

import contextlib
import difflib
import json
import re
from collections.abc import Iterable
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def encodable(text: str) -> str:
    """Replace lone surrogates, which neither UTF-8 nor a provider takes."""
    return _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Spell out whatever could move a terminal's cursor or reorder its text."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def preview(text: str, length: int = 160) -> str:
    """One printable line."""
    line = printable(" ".join(text[: length * 8].split()))
    return line if len(line) <= length else line[: length - 1] + "…"


def clip(text: str, length: int) -> str:
    """Keep the head and the tail, where errors and conclusions are."""
    if len(text) <= length:
        return encodable(text)
    half = length // 2
    return encodable(f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[-half:]}")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: Iterable[str], most: int = 12) -> str:
    shown = [preview(name, 120) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def suggest(name: str, known: Iterable[str]) -> str:
    choices = list(known)
    close = difflib.get_close_matches(name[:200], choices, n=1)
    if close:
        return f'did you mean "{close[0]}"?'
    return f"choose from: {listing(choices)}" if choices else "none is defined"


def unfenced(text: str) -> Any:
    """The JSON that the text is, or holds in its last fence; else the text."""
    fenced = [part.partition("\n")[2] for part in re.split(r"(?m)^[ \t]*```", text)[1::2]]
    for candidate in (text, *reversed(fenced)):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(candidate, parse_constant=str)
    return text
