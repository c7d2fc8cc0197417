"""Streaming what a program does into the log. Its last words are held back, since they may be its reply."""

from collections import deque
from typing import Literal

from towpath.activities.agent.programs.turns import ProgramTurns
from towpath.activities.agent.progress import report_progress
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.grants import secrets_of
from towpath.activities.workspace.sandbox.output import redact
from towpath.contracts.text import encodable, preview

_PULSE_EVERY = 5
_MOST_LINES = 20_000


class Narrator:
    def __init__(self, turns: ProgramTurns, timeouts: Timeouts) -> None:
        self.reply = ""
        self.recent: deque[str] = deque(maxlen=20)
        self._turns = turns
        self._timeouts = timeouts
        self._lines = 0
        self._pulsed = -float(_PULSE_EVERY)

    async def tell(self, kind: Literal["model", "call", "result", "event"], text: str) -> None:
        self._timeouts.touch()
        text = encodable(
            redact(
                text, secrets_of(self._turns.effect.worker.settings, self._turns.effect.config.environment)
            )
        )
        if kind == "model":
            self.reply = f"{self.reply}\n{text}".lstrip("\n")
        elif kind != "event":
            # While a command runs, the program says nothing, and keeps its own time.
            self._timeouts.patient = kind == "call"
            held = self.reply
            self.reply = ""
            await self._log("model", held)
        if kind != "model":
            await self._log(kind, text)
        if kind == "call" and self._timeouts.seconds - self._pulsed >= _PULSE_EVERY:
            self._pulsed = self._timeouts.seconds
            await report_progress(self._turns.effect.worker, self._turns.effect.input, text)

    async def _log(self, kind: str, text: str) -> None:
        request = self._turns.effect.input
        self._lines = self._lines + bool(text)
        if text and self._lines <= _MOST_LINES:
            self.recent.append(f"[{kind}] {preview(text, 300)}")
            await self._turns.effect.worker.store.notes.add(
                request.ticket.run, request.ticket.attempt, request.cursor.turn + 1, kind, text
            )
