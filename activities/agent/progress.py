"""Reporting progress from inside a long activity, so that the run's state shows what the agent is doing."""

import contextlib
from datetime import datetime, timedelta

from temporalio import activity
from temporalio.service import RPCError

from towpath.activities.runtime.context import WorkerContext
from towpath.contracts import names
from towpath.contracts.run.agent import AgentInput, ProgressReport
from towpath.contracts.text import preview


async def report_progress(
    worker: WorkerContext, request: AgentInput, doing: str, next_try: datetime | None = None
) -> None:
    if request.ticket.parent:
        # The run knows only its own children, and takes any other for one that a reset left behind.
        return
    report = ProgressReport(
        child=activity.info().workflow_id or "",
        attempt=request.ticket.attempt,
        cursor=request.cursor,
        usage=await worker.store.spending.usage(request.ticket.run),
        doing=preview(doing, 200),
        next_try=next_try,
    )
    with contextlib.suppress(RPCError):
        run = activity.client().get_workflow_handle(request.ticket.run)
        await run.signal(names.PROGRESS_SIGNAL, report, rpc_timeout=timedelta(seconds=2))
