"""A rerun's agent: its replies come from a recording, and its tools' results are compared with the recorded ones."""

import re
from dataclasses import dataclass
from typing import Self

from cachetools import LRUCache

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.provider import messages
from towpath.activities.agent.provider.reply import ModelReply
from towpath.activities.agent.tools.ask_user import AskUser
from towpath.activities.agent.tools.delegate import Delegate
from towpath.activities.agent.tools.dispatch import ToolCall
from towpath.activities.agent.turn import apply_reply, take_turn
from towpath.contracts.requests import Rerun
from towpath.contracts.run.agent import AgentResult, Stop
from towpath.contracts.run.failure_signatures import without_times
from towpath.contracts.run.workspace import snapshot_of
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

    async def take_turn(self) -> AgentResult:
        turn = await self._next_turn()
        if isinstance(turn, RecordedTurn):
            return await self._play(turn)
        if self.asked.live:
            return await take_turn(self.effect)
        return self.effect.hand_back(Stop(kind="failed", code="diverged", text=str(turn)))

    async def use_tool(self, call: ToolCall) -> AgentResult:
        if not call.cursor.played:
            return await call.make()
        results = self.turns[call.cursor.turn - 1].results
        recorded = results[call.index] if call.index < len(results) else None
        if not self._is_repeated(call, recorded):
            return await call.go_on(await self._as_recorded(call, recorded))
        result = await call.result()
        if isinstance(result, AgentResult):
            return result
        difference = recorded and first_difference(_text(recorded.message), _text(result))
        if difference:
            await self._diverge(f"the result of {call.call['name']} differs", *difference)
        return await call.go_on(result)

    async def _next_turn(self) -> RecordedTurn | Divergence:
        ticket, done = self.effect.input.ticket, self.effect.input.cursor.turn
        divergences = self.effect.worker.store.divergences
        if done >= len(self.turns):
            ended = Divergence(attempt=ticket.attempt, turn=done + 1, what="the recording has no reply")
            return await divergences.add(ticket.run, ended)
        return await divergences.of(ticket.run) or self.turns[done]

    async def _play(self, turn: RecordedTurn) -> AgentResult:
        effect = self.effect
        for message in turn.heard:
            effect.say(message)
        cursor = await effect.add_steering(effect.input.cursor)
        cursor = cursor.but(turn=cursor.turn + 1, paused=False, awaits_panel=False, played=True)
        cursor, stop = apply_reply(effect, cursor, reply_of(turn))
        # If there are more turns, a person had the agent go on.
        return await effect.commit(cursor, stop if turn is self.turns[-1] else None)

    def _is_repeated(self, call: ToolCall, recorded: RecordedResult | None) -> bool:
        """A rerun pays no helper, asks nobody twice, and acts outside only if it was asked to."""
        if call.outside:
            return self.asked.effects or (call.outside.read_only and not call.outside.approval)
        tool = call.tools.get(call.call["name"])
        if tool and tool.uses_sandbox:
            return self.asked.effects or call.agent.permissions.network is not True
        if tool is AskUser:
            return recorded is None
        return tool is not Delegate

    async def _as_recorded(self, call: ToolCall, recorded: RecordedResult | None) -> Message:
        if recorded and recorded.before == recorded.after:
            return recorded.message
        if recorded and snapshot_of(recorded.before).tree == snapshot_of(call.cursor.workspace).tree:
            call.cursor = call.cursor.but(workspace=recorded.after)
            return recorded.message
        await self._diverge(
            f"{call.call['name']} was not repeated, and the recording has no result for these files"
        )
        return messages.tool_result(call.call, catalog.note("not_repeated"), True)

    async def _diverge(self, what: str, recorded: str = "", now: str = "") -> None:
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
