"""Writing a command's output to the run's log while the command runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from towpath.activities.workspace.sandbox.output import as_on_a_terminal, as_text, redact

Log = Callable[[str], Awaitable[None]]

_EVERY = 1.5
_PART = 3500
_PARTS = 2000


class LiveLog:
    def __init__(self, log: Log, command: str, secrets: dict[str, str]) -> None:
        self._log = log
        self._heading = f"$ {command}\n"
        self._secrets = secrets
        self._unwritten = bytearray()
        self._parts = 0

    def add(self, chunk: bytes) -> None:
        self._unwritten += chunk
        if len(self._unwritten) > 16 * _PART:
            # Whole lines only, so that no half of a secret is left.
            self._unwritten = self._unwritten[-8 * _PART :].partition(b"\n")[2]

    @contextlib.asynccontextmanager
    async def writing(self, to_the_end: bool) -> AsyncIterator[None]:
        """Write what has come every so often. The rest is written only `to_the_end`, as for setup, which has no
        result in the log.
        """
        writer = asyncio.create_task(self._keep_writing())
        try:
            yield
        finally:
            writer.cancel()
        if to_the_end:
            self._unwritten += b"\n"
            await self._write()

    async def _keep_writing(self) -> None:
        while self._parts < _PARTS:
            await asyncio.sleep(_EVERY)
            await self._write()

    async def _write(self) -> None:
        lines, _, self._unwritten = self._unwritten.rpartition(b"\n")
        text = as_on_a_terminal(as_text(bytes(lines)))
        for name, value in self._secrets.items():
            # A secret of several lines may lie across two parts.
            for line in value.splitlines():
                text = redact(text, {name: line})
        text = (self._heading + text[-_PART:]).strip()
        self._heading = ""
        if text:
            self._parts += 1
            await self._log(text)
