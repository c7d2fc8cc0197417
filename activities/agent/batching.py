"""The model's activity: one turn and the file tools that it calls, and more such turns while they are quick.

Each is still an effect of its own, behind the same guards, so a retry only walks over what is stored. What this
saves is the round trips through Temporal, which cost more than those tools do.
"""

import asyncio
import time

from temporalio import activity

from towpath.activities.agent.call_model import take_turn
from towpath.activities.agent.use_tool import use_tool
from towpath.activities.runtime.context import WorkerContext
from towpath.contracts.errors import TowpathError
from towpath.contracts.run.agent import AgentInput, AgentResult, guard

_QUICK = (
    "read_file",
    "list_files",
    "search",
    "write_file",
    "edit_file",
    "read_tool_output",
    "lookup",
    "submit",
)
_PREVIEWS = 4
_LONGEST = 5


async def call_model(worker: WorkerContext, request: AgentInput) -> AgentResult:
    # Not the clock that stands still: a worker that was frozen must leave the next turn to whoever took over.
    began, quick = time.monotonic(), worker.settings.batch_seconds
    asked = began
    result = await take_turn(worker, request)
    said = result.said
    try:
        while result.stop is None and guard(request.guards, cursor := result.cursor) is None:
            onward = request.but(
                cursor=cursor, steers=[one for one in request.steers if one.number > cursor.steered]
            )
            if cursor.pending and cursor.tool in _QUICK and cursor.place.queue == worker.queue:
                result = await use_tool(worker, onward)
            # A journal that has grown may hold a person's word, which only the workflow can pass on.
            elif not cursor.pending and result.mark == request.mark != 0 and not activity.is_cancelled():
                if (now := time.monotonic()) >= min(asked + quick, began + quick * _LONGEST):
                    break
                asked = now
                result = await take_turn(worker, onward)
            else:
                break
            said = [*said, *result.said][-_PREVIEWS:]
    except (asyncio.CancelledError, TowpathError):
        # The turns so far stand. A cancel is the workflow's to act on, and an error will come again.
        return result
    return result.but(usage=await worker.store.spending.usage(request.ticket.run), said=said[-_PREVIEWS:])
