"""Who plays an agent's turns and tool calls: its engine, or for a rerun its recording."""

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.playback import Player
from towpath.activities.agent.tools.dispatch import ToolCall
from towpath.activities.agent.turn import take_turn
from towpath.contracts.run.agent import AgentResult


class Live:
    def __init__(self, effect: EffectBuilder) -> None:
        self._effect = effect

    async def take_turn(self) -> AgentResult:
        return await take_turn(self._effect)

    async def use_tool(self, call: ToolCall) -> AgentResult:
        return await call.make()


async def performer_for(effect: EffectBuilder) -> Live | Player:
    return await Player.of(effect) or Live(effect)
