"""Cancelling a run once for each request id."""

import contextlib

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from towpath.client.cluster import unless_missing
from towpath.client.transport import Transport, translated
from towpath.contracts import limits, names
from towpath.contracts.base import digest
from towpath.contracts.state import Acknowledgement
from towpath.contracts.text import preview

_MEANT_FOR = "meant_for"


async def cancel(transport: Transport, run: str, request_id: str, by: str | None) -> Acknowledgement:
    reason = names.CANCELLED_BY + preview(by, limits.NAME) if by else request_id[:200]
    description = await transport.describe(run)
    if description is None:
        await transport.state(run)
    live = description.first_execution if description and description.live else ""
    with translated():
        meant_for = await _execution_meant(transport, run, request_id, live)
        if description and live and meant_for == live and not description.cancelling:
            with unless_missing():
                await transport.temporal.get_workflow_handle(run).cancel(reason=reason)
                return Acknowledgement(run=run, request_id=request_id)
    return Acknowledgement(run=run, request_id=request_id, repeat=True)


async def _execution_meant(transport: Transport, run: str, request_id: str, live: str) -> str:
    """Give the execution that was live when the request was first sent, which a later `resume` does not change.

    A closed run has no history to record the request in, so Temporal keeps it as a workflow of its own.
    """
    record = f"{run}/cancel/{digest(request_id)[:16]}"
    with contextlib.suppress(WorkflowAlreadyStartedError):
        await transport.temporal.start_workflow(
            names.REQUEST_WORKFLOW,
            id=record,
            task_queue=transport.queue_of(run),
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            memo={_MEANT_FOR: live},
        )
        return live
    described = await transport.temporal.get_workflow_handle(record).describe()
    return str(await described.memo_value(_MEANT_FOR))
