"""The `use_tool` activity: one tool call, for whichever kind of agent makes it."""

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.performer import performer_for
from towpath.activities.context import WorkerContext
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
        call = worker.kinds[effect.config.run_kind].tool_call(effect)
        return await (await performer_for(effect)).use_tool(call)
