"""The model's activity: one turn and the file tools that it calls, and more such turns while they are quick.

Each is still an effect of its own, behind the same guards, so a retry only walks over what is stored. What this
saves is the round trips through Temporal, which cost more than those tools do.
"""

import asyncio
import time

from temporalio import activity

from towpath.activities.agent.call_model import take_turn
from towpath.activities.agent.use_tool import use_tool
from towpath.activities.runtime.context import Host
from towpath.contracts.errors import TowpathError
from towpath.contracts.run.agent import Move, Turn, guard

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


async def call_model(host: Host, turn: Turn) -> Move:
    # Not the clock that stands still: a worker that was frozen must leave the next turn to whoever took over.
    began, quick = time.monotonic(), host.policy.batch_seconds
    asked = began
    move = await take_turn(host, turn)
    said = move.said
    try:
        while move.stop is None and guard(turn.guards, cursor := move.cursor) is None:
            onward = turn.but(
                cursor=cursor, steers=[one for one in turn.steers if one.number > cursor.steered]
            )
            if cursor.pending and cursor.tool in _QUICK and cursor.place.queue == host.queue:
                move = await use_tool(host, onward)
            # A journal that has grown may hold a person's word, which only the workflow can pass on.
            elif not cursor.pending and move.mark == turn.mark != 0 and not activity.is_cancelled():
                if (now := time.monotonic()) >= min(asked + quick, began + quick * _LONGEST):
                    break
                asked = now
                move = await take_turn(host, onward)
            else:
                break
            said = [*said, *move.said][-_PREVIEWS:]
    except (asyncio.CancelledError, TowpathError):
        # The turns so far stand. A cancel is the workflow's to act on, and an error will come again.
        return move
    return move.but(usage=await host.store.spending.usage(turn.ticket.run), said=said[-_PREVIEWS:])
