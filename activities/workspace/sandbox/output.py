"""A command's output, of which only the head and the tail are kept."""

import asyncio
from collections.abc import Callable

from towpath.contracts import limits

_HALF = limits.STORED_OUTPUT // 2
_SHORTEST_SECRET = 6


class Output:
    def __init__(self) -> None:
        self.on_flood: Callable[[], object] = lambda: None
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0

    @property
    def flooded(self) -> bool:
        return self._total > limits.COMMAND_OUTPUT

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
            if self.flooded:
                self.on_flood()

    def text(self, secrets: dict[str, str]) -> str:
        lost = self._total - len(self._head) - len(self._tail)
        gap = f"\n[... {lost:,} bytes were not kept ...]\n".encode() if lost else b""
        return redact(as_text(bytes(self._head + gap + self._tail)), secrets)


def as_text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "␀")


def redact(text: str, secrets: dict[str, str]) -> str:
    for name, value in secrets.items():
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"[${name}]")
    return text
