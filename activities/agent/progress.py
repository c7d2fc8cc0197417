"""A word to the run from inside a long activity, so that onlookers see more than that it has begun."""

import contextlib
from datetime import datetime, timedelta

from temporalio import activity
from temporalio.service import RPCError

from towpath.activities.runtime.context import Host
from towpath.contracts import names
from towpath.contracts.run.agent import Report, Turn
from towpath.contracts.text import preview


async def pulse(host: Host, turn: Turn, doing: str, next_try: datetime | None = None) -> None:
    report = Report(
        child=activity.info().workflow_id or "",
        attempt=turn.ticket.attempt,
        cursor=turn.cursor,
        usage=await host.store.spending.usage(turn.ticket.run),
        doing=preview(doing, 200),
        next_try=next_try,
    )
    with contextlib.suppress(RPCError):
        run = activity.client().get_workflow_handle(turn.ticket.run)
        await run.signal(names.PROGRESS_SIGNAL, report, rpc_timeout=timedelta(seconds=2))
