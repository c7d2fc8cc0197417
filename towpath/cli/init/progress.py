"""Telling what `init` is running, for how long it has, and the last line of its output."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from towpath.activities.workspace.sandbox.command import Ran
from towpath.cli.output import tell
from towpath.contracts.text import preview

_EVERY = 10


class Progress:
    def __init__(self, label: str) -> None:
        self._label = label
        self._awaited: list[str] = []
        self._command = ""
        self._last_line = ""
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def say(self, text: str) -> None:
        tell(f"[{self._label}] {text}")

    @contextlib.contextmanager
    def running(self, first: str, *later: str) -> Iterator[None]:
        self._awaited = list(later)
        self._begin(first)
        teller = asyncio.create_task(self._keep_telling())
        try:
            yield
        finally:
            teller.cancel()

    def on_output(self, text: str) -> None:
        # The log begins each command's output with the command.
        if self._awaited and text.startswith(f"$ {self._awaited[0]}"):
            self._begin(self._awaited.pop(0))
        self._last_line = text.removeprefix(f"$ {self._command}").rpartition("\n")[2] or self._last_line

    def ended(self, ran: Ran) -> None:
        result = "Passed" if ran.passed else f"Failed ({preview(ran.ending)})"
        self.say(f"  {result} after {duration(self.seconds)}.")

    def _begin(self, command: str) -> None:
        self._command, self._last_line, self._began = command, "", time.monotonic()
        self.say(preview(command, 200))

    async def _keep_telling(self) -> None:
        while True:
            await asyncio.sleep(_EVERY)
            self.say(f"  {duration(self.seconds)}: {preview(self._last_line, 100) or 'no output yet'}")


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"
