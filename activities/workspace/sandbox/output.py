"""A command's output, of which only the head and the tail are kept."""

import asyncio
import re
from collections.abc import Callable

from towpath.contracts import limits

_HALF = limits.STORED_OUTPUT // 2
_SHORTEST_SECRET = 6
_TO_THE_START = re.compile(r"\x1b\[[01]?G")
_CONTROL = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Output:
    def __init__(self, on_flood: Callable[[], object]) -> None:
        self._on_flood = on_flood
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0

    async def drain(
        self, stream: asyncio.StreamReader, touch: Callable[[], None], pass_on: Callable[[bytes], None]
    ) -> None:
        while chunk := await stream.read(1 << 18):
            touch()
            pass_on(chunk)
            self._total += len(chunk)
            room = _HALF - len(self._head)
            self._head += chunk[:room]
            self._tail += chunk[room:]
            del self._tail[:-_HALF]
            if self._total > limits.COMMAND_OUTPUT:
                self._on_flood()

    def take(self, secrets: dict[str, str]) -> str:
        """Give what has come since the last take."""
        lost = self._total - len(self._head) - len(self._tail)
        gap = f"\n[... {lost:,} bytes were not kept ...]\n".encode() if lost else b""
        text = redact(as_on_a_terminal(as_text(bytes(self._head + gap + self._tail))), secrets)
        self._head, self._tail, self._total = bytearray(), bytearray(), 0
        return text


def as_text(data: bytes) -> str:
    """Colours are taken out here, since NO_COLOR in a command's environment would fail projects' tests of theirs."""
    return _COLOUR.sub("", data.decode(errors="replace")).replace("\0", "␀")


def as_on_a_terminal(text: str) -> str:
    """Drop the control sequences, and of a line that is drawn again and again keep only its last state."""
    text = _CONTROL.sub("", _TO_THE_START.sub("\r", text))
    if "\r" not in text:
        return text
    lines = []
    for line in text.split("\n"):
        drawn = line.rstrip("\r")
        last = next((state for state in reversed(drawn.split("\r")) if state.strip()), "")
        # A file's own CRLF is worth seeing.
        lines.append(last if "\r" in drawn else line)
    return "\n".join(lines)


def redact(text: str, secrets: dict[str, str]) -> str:
    for name, value in secrets.items():
        if is_masked(value):
            text = text.replace(value, f"[${name}]")
    return text


def is_masked(value: str) -> bool:
    """A value such as `postgres` or `production` protects nothing, and its mask would garble ordinary text."""
    return len(value) >= _SHORTEST_SECRET and not re.fullmatch("[a-z]{1,11}", value)
