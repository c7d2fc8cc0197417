"""One tool call, for whichever kind of agent makes it."""

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.tools.dispatch import ToolCall
from towpath.activities.planning.tools import PlannerToolCall
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.telemetry import span
from towpath.contracts.planner.rules import Search
from towpath.contracts.run.agent import AgentInput, AgentResult


async def use_tool(worker: WorkerContext, request: AgentInput) -> AgentResult:
    effect = await EffectBuilder.load(worker, request)
    if isinstance(effect, AgentResult):
        return effect
    assert request.cursor.pending
    with span(
        f"tool {request.cursor.pending.tool}",
        run=request.ticket.run,
        attempt=request.ticket.attempt,
        turn=request.cursor.turn,
    ):
        if request.cursor.memory:
            return await PlannerToolCall(
                effect, await worker.store.facts.value(request.cursor.memory, Search)
            ).make()
        return await ToolCall(effect).make()
