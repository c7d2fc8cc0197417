"""A rerun's agent: its replies come from a recording, and its tools' results are compared with the recorded ones."""

import re
from dataclasses import dataclass
from typing import Self

from cachetools import LRUCache

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.provider.reply import ModelReply
from towpath.contracts.requests import Rerun
from towpath.contracts.run.failure_signatures import without_times
from towpath.contracts.state import Divergence
from towpath.contracts.text import preview
from towpath.store.facts import Message, result_text
from towpath.store.recording import RecordedResult, RecordedTurn, turns_of

_VARYING = re.compile(r"\b0x[0-9a-f]{6,}|\b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{12,}\b|/tmp/[\w.-]+")
_SHOWN = 300
_recordings: LRUCache[tuple[str, str], list[RecordedTurn]] = LRUCache(32)


@dataclass(frozen=True)
class Player:
    effect: EffectBuilder
    asked: Rerun
    turns: list[RecordedTurn]

    @classmethod
    async def of(cls, effect: EffectBuilder) -> Self | None:
        playback, ticket = effect.config.playback, effect.input.ticket
        if playback is None or playback.by != ticket.run or ticket.parent:
            return None
        key = (playback.head, ticket.attempt)
        if key not in _recordings:
            store = effect.worker.store
            _recordings[key] = await turns_of(store, await store.journals.load(playback.head), ticket.attempt)
        return cls(effect, playback.asked, _recordings[key])

    async def next_turn(self) -> RecordedTurn | Divergence:
        ticket, done = self.effect.input.ticket, self.effect.input.cursor.turn
        divergences = self.effect.worker.store.divergences
        if done >= len(self.turns):
            ended = Divergence(attempt=ticket.attempt, turn=done + 1, what="the recording has no reply")
            return await divergences.add(ticket.run, ended)
        return await divergences.of(ticket.run) or self.turns[done]

    def result(self, index: int) -> RecordedResult | None:
        """Give the recorded result of a call in the reply that was just played."""
        results = self.turns[self.effect.input.cursor.turn - 1].results
        return results[index] if index < len(results) else None

    async def compare(self, index: int, tool: str, message: Message) -> None:
        recorded = self.result(index)
        difference = recorded and first_difference(_text(recorded.message), _text(message))
        if difference:
            await self.diverge(f"the result of {tool} differs", *difference)

    async def diverge(self, what: str, recorded: str = "", now: str = "") -> None:
        ticket, turn = self.effect.input.ticket, self.effect.input.cursor.turn
        divergence = Divergence(attempt=ticket.attempt, turn=turn, what=what, recorded=recorded, now=now)
        await self.effect.worker.store.divergences.add(ticket.run, divergence)


def reply_of(turn: RecordedTurn) -> ModelReply:
    """Why the model stopped was not stored, but what came of it was."""
    cursor, stop = turn.came_to.cursor, turn.came_to.stop
    reason = "end_turn"
    if stop and stop.code == "model_refusal":
        reason = "refusal"
    elif cursor.lapses and turn.reply:
        reason = "max_tokens"
    elif cursor.paused:
        reason = "pause_turn"
    return ModelReply(
        dict(enumerate(turn.reply["content"] if turn.reply else [])), stop_reason=reason, complete=True
    )


def first_difference(recorded: str, now: str) -> tuple[str, str] | None:
    """Give both texts from the first line that differs. Times, addresses and temporary names are no difference."""
    old, new = recorded.splitlines(), now.splitlines()
    for index in range(max(len(old), len(new))):
        if _steady(old[index : index + 1]) != _steady(new[index : index + 1]):
            return preview("\n".join(old[index:]), _SHOWN), preview("\n".join(new[index:]), _SHOWN)
    return None


def _steady(lines: list[str]) -> list[str]:
    return [
        " ".join(re.sub(r"([=-])\1+", r"\1", _VARYING.sub("", without_times(line))).split()) for line in lines
    ]


def _text(message: Message) -> str:
    """Leave out what Towpath says of the directory, which depends on crashes and not on the call."""
    text = result_text(message["content"][0]).replace(catalog.note("rebuilt"), "")
    return "\n".join(line for line in text.splitlines() if line.strip())
