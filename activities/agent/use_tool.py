"""The `use_tool` activity: one tool call, for whichever kind of agent makes it."""

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.helpers import DelegateCall
from towpath.activities.agent.playback import Player
from towpath.activities.run.kinds import RUN_KINDS
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.telemetry import describe_span, span
from towpath.contracts.run.agent import AgentInput, AgentResult


async def use_tool(worker: WorkerContext, request: AgentInput) -> AgentResult:
    effect = await EffectBuilder.load(worker, request)
    if isinstance(effect, AgentResult):
        return effect
    attempt = request.ticket
    cursor = request.cursor
    assert cursor.pending
    with span(f"tool {cursor.pending.tool}", run=attempt.run, attempt=attempt.attempt, turn=cursor.turn):
        describe_span({"operation.name": "execute_tool", "tool.name": cursor.pending.tool})
        if (
            cursor.pending.tool == "delegate"
            and effect.config.agent.delegates
            and not await _is_played(effect)
        ):
            return await DelegateCall(effect).make()
        return await RUN_KINDS[effect.config.run_kind].tool_call(effect).make()


async def _is_played(effect: EffectBuilder) -> bool:
    return effect.input.cursor.played and await Player.of(effect) is not None
