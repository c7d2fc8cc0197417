"""Queueing activities for something that only one may have at a time, such as a branch.

Postgres gives the order. A turn ends when Temporal no longer has its activity pending, so nothing is ever
released or left to expire, and the retry of an activity that crashed keeps its place.
"""

import asyncio

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus

from towpath.activities.runtime.context import WorkerContext
from towpath.client.cluster import unless_missing
from towpath.store.queueing import Asker

_POLL = 0.2


async def await_turn(worker: WorkerContext, run: str, subjects: list[str]) -> None:
    """Wait until every activity that asked earlier for one of the subjects has ended."""
    info = activity.info()
    own = Asker(run, info.workflow_id or "", info.workflow_run_id or "", info.activity_id)
    for earlier in await worker.store.queueing.ask(own, subjects):
        while await _is_pending(earlier):
            await asyncio.sleep(_POLL)
        await worker.store.queueing.forget(earlier)


async def _is_pending(asker: Asker) -> bool:
    with unless_missing():
        described = (
            await activity.client().get_workflow_handle(asker.workflow, run_id=asker.execution).describe()
        )
        pending = [one.activity_id for one in described.raw_description.pending_activities]
        return described.status == WorkflowExecutionStatus.RUNNING and asker.activity in pending
    return False
