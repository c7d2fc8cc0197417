"""Reporting progress from inside an activity, so that the run's state shows what the agent is doing."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from weakref import WeakValueDictionary

from temporalio import activity
from temporalio.service import RPCError

from towpath.activities.context import WorkerContext
from towpath.contracts import names
from towpath.contracts.run.agent import AgentInput, AgentResult, ProgressReport
from towpath.contracts.text import preview

AgentCall = Callable[[WorkerContext, AgentInput], Awaitable[AgentResult]]

_A_MOMENT = 0.3
_IN_ORDER: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
"""A lock for each attempt's workflow, since its run shows whichever report came last."""


def reporting(call: AgentCall, if_slow: bool = False) -> AgentCall:
    """Have a call send the report that is due while it works. With `if_slow`, any slow call sends one."""

    async def report_soon(worker: WorkerContext, request: AgentInput) -> None:
        await asyncio.sleep(_A_MOMENT)
        await report_progress(worker, request, "")

    async def run(worker: WorkerContext, request: AgentInput) -> AgentResult:
        is_due = request.report_due and not await _has_reported_trouble(worker, request)
        if not (is_due or if_slow):
            return await call(worker, request)
        report = asyncio.create_task(
            report_progress(worker, request, "") if is_due else report_soon(worker, request)
        )
        try:
            result = await call(worker, request)
            if is_due:
                # The result is stored, so it goes to the workflow even if a cancellation comes now.
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([report])
            return result
        finally:
            report.cancel()

    return run


async def report_recovery(worker: WorkerContext, request: AgentInput) -> None:
    """Take back what an earlier try said of a resting key."""
    if not await _has_reported_trouble(worker, request):
        await report_progress(worker, request, "")


async def _has_reported_trouble(worker: WorkerContext, request: AgentInput) -> bool:
    """A later try must not hide what an earlier one said of a failing provider."""
    info = activity.info()
    key = request.cursor.key(request.ticket)
    return info.attempt > 1 and await worker.store.spending.failures(key, info.workflow_id or "") > 0


async def report_progress(
    worker: WorkerContext, request: AgentInput, doing: str, next_try: datetime | None = None
) -> None:
    if request.ticket.parent:
        # The run knows only its own children, and takes any other for one that a reset left behind.
        return
    child = activity.info().workflow_id or ""
    async with _IN_ORDER.setdefault(child, asyncio.Lock()):
        report = ProgressReport(
            child=child,
            attempt=request.ticket.attempt,
            cursor=request.cursor,
            usage=await worker.store.spending.usage(request.ticket.run),
            doing=preview(doing, 200),
            next_try=next_try,
        )
        with contextlib.suppress(RPCError):
            run = activity.client().get_workflow_handle(request.ticket.run)
            await run.signal(names.PROGRESS_SIGNAL, report, rpc_timeout=timedelta(seconds=2))
