"""The `call_model` activity: one model call, and the file tools that its reply asks for."""

import asyncio

from towpath.activities.agent.turn import take_turn
from towpath.activities.agent.use_tool import use_tool
from towpath.activities.runtime.context import WorkerContext
from towpath.contracts.errors import TowpathError
from towpath.contracts.run.agent import AgentInput, AgentResult, limit_reached

# These cost less than the round trip through Temporal that an activity of their own would take.
_QUICK_TOOLS = (
    "read_file", "list_files", "search", "write_file", "edit_file", "read_tool_output", "lookup", "submit",
)  # fmt: skip
_PREVIEWS = 4


async def call_model(worker: WorkerContext, request: AgentInput) -> AgentResult:
    """Call the model once. The reply and each tool result are separate effects, so a retry repeats none."""
    result = await take_turn(worker, request)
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


def _next_is_quick(worker: WorkerContext, request: AgentInput, result: AgentResult) -> bool:
    cursor = result.cursor
    if result.stop or cursor.pending is None or limit_reached(request.guards, cursor):
        return False
    has_directory = cursor.place.queue == worker.queue
    return has_directory and cursor.pending.tool in _QUICK_TOOLS
