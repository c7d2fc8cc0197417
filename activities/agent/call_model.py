"""The `call_model` activity: one model call, and the file tools that its reply asks for."""

import asyncio
from datetime import UTC, datetime, timedelta

from temporalio import activity

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.performer import performer_for
from towpath.activities.agent.progress import report_progress, report_recovery
from towpath.activities.agent.provider.billing import NotYet
from towpath.activities.agent.tools.toolbox import TOOLS
from towpath.activities.agent.use_tool import use_tool
from towpath.activities.context import WorkerContext
from towpath.activities.run.interruption import defer_to_starter, invocation_key
from towpath.activities.runtime.outages import try_again_in
from towpath.contracts.errors import TowpathError
from towpath.contracts.run.agent import AgentInput, AgentResult, limit_reached

_QUICK_TOOLS = {"lookup", *(name for name, tool in TOOLS.items() if tool.is_quick)}
"""`lookup` is the planner's."""
_PREVIEWS = 4


async def call_model(worker: WorkerContext, request: AgentInput) -> AgentResult:
    """Call the model once. The reply and each tool result are separate effects, so a retry repeats none."""
    if activity.info().attempt > 1:
        await report_recovery(worker, request)
    try:
        result = await _take_turn(worker, request)
    except NotYet as wait:
        if wait.reason:
            await report_progress(
                worker, request, wait.reason, datetime.now(UTC) + timedelta(seconds=wait.seconds)
            )
        raise try_again_in(
            wait.seconds, wait.reason or "other calls have reserved the room", wait.code
        ) from None
    previews = result.said
    try:
        while _next_is_quick(worker, request, result):
            result = await use_tool(worker, request.but(cursor=result.cursor, steers=[]))
            previews = [*previews, *result.said]
    except (asyncio.CancelledError, TowpathError):
        # The reply is paid for and stored, so its cursor must reach the workflow. The workflow then acts
        # on the cancellation itself, or runs the tool as an activity and meets the error there.
        return result
    usage = await worker.store.spending.usage(request.ticket.run)
    return result.but(usage=usage, said=previews[-_PREVIEWS:])


async def _take_turn(worker: WorkerContext, request: AgentInput) -> AgentResult:
    effect = await EffectBuilder.load(worker, request)
    if isinstance(effect, EffectBuilder):
        return await (await performer_for(effect)).take_turn()
    if effect.cursor.session:
        # The program that stored this turn may have gone on to later ones, and still be running.
        await defer_to_starter(worker, invocation_key(request.cursor.key(request.ticket)))
    return effect


def _next_is_quick(worker: WorkerContext, request: AgentInput, result: AgentResult) -> bool:
    cursor = result.cursor
    if result.stop or cursor.pending is None or limit_reached(request.guards, cursor):
        return False
    has_directory = cursor.place.queue == worker.queue
    return has_directory and cursor.pending.tool in _QUICK_TOOLS
