"""One tool call, for whichever kind of agent makes it."""

from towpath.activities.agent.effect import Mover
from towpath.activities.agent.tools.dispatch import Call
from towpath.activities.planning.tools import PlannerCall
from towpath.activities.runtime.context import Host
from towpath.activities.runtime.telemetry import span
from towpath.contracts.planner.rules import Search
from towpath.contracts.run.agent import Move, Turn


async def use_tool(host: Host, turn: Turn) -> Move:
    mover = await Mover.at(host, turn)
    if isinstance(mover, Move):
        return mover
    with span(
        f"tool {turn.cursor.tool}", run=turn.ticket.run, attempt=turn.ticket.attempt, turn=turn.cursor.turn
    ):
        if turn.cursor.memory:
            return await PlannerCall(mover, await host.store.facts.value(turn.cursor.memory, Search)).make()
        return await Call(mover).make()
