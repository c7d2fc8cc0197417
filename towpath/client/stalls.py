"""Whether a running run is getting nowhere, from what Temporal says of its pending work."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client
from temporalio.service import RPCError

from towpath.contracts import names
from towpath.contracts.state import Stall
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.text import preview

UNCLAIMED = 5
"""The seconds after which a task that no worker has taken counts as a stall."""
_CHILDREN = 8
_NO_WORKER = Stall(
    reason="no_worker", detail="no worker has taken its next task; it goes on as soon as one is free"
)


async def stall_of(temporal: Client, workflow: str) -> Stall | None:
    with contextlib.suppress(RPCError):
        described = (await temporal.get_workflow_handle(workflow).describe()).raw_description
        task = described.pending_workflow_task
        if task.attempt > 1 and (failure := await _failed_task(temporal, workflow)):
            advice = "roll the workers back, or see `towpath replay`; Temporal keeps trying"
            return Stall(
                reason="replay_failure", detail=f"the workers' code fails on {workflow} ({failure}); {advice}"
            )
        unclaimed = task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
        if unclaimed and time.time() - task.original_scheduled_time.seconds > UNCLAIMED:
            return _NO_WORKER
        found = [await _held_up(temporal, pending) for pending in described.pending_activities]
        children = [
            child
            for child in described.pending_children
            if child.workflow_type_name != names.MILESTONE_WORKFLOW
        ]
        found += await asyncio.gather(
            *(stall_of(temporal, child.workflow_id) for child in children[:_CHILDREN])
        )
        return next(filter(None, found), None)
    return None


async def _held_up(temporal: Client, pending: PendingActivityInfo) -> Stall | None:
    due = pending.next_attempt_schedule_time.seconds or pending.scheduled_time.seconds
    started = pending.state != PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
    if not started and time.time() - due > UNCLAIMED:
        return _NO_WORKER
    details = await temporal.data_converter.decode(pending.heartbeat_details.payloads)
    if started and activity_stubs.DATABASE_DOWN in details:
        return Stall(
            reason="database", detail="Postgres does not answer its worker; it goes on as soon as that does"
        )
    # A retry that has been under way for a while is being answered.
    answered = started and time.time() - pending.last_started_time.seconds > UNCLAIMED
    if pending.activity_type.name != activity_stubs.call_model.name or answered:
        return None
    # Waiting for a resting key, or for a tenant's other calls, is no fault of this run's provider.
    if pending.last_failure.application_failure_info.type in ("", "key_rests", "tenant_reserved"):
        return None
    failure = await temporal.data_converter.decode_failure(pending.last_failure)
    detail = f"the provider has failed, and try {pending.attempt} is next: {preview(str(failure), 300)}"
    return Stall(reason="provider_retries", detail=detail, next_try=datetime.fromtimestamp(due, UTC))


async def _failed_task(temporal: Client, workflow: str) -> str | None:
    """Find why the workflow task is failing. Temporal records only the first of a row of failures."""
    execution = WorkflowExecution(workflow_id=workflow)
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=temporal.namespace, execution=execution, maximum_page_size=20
    )
    for event in (
        await temporal.workflow_service.get_workflow_execution_history_reverse(request)
    ).history.events:
        if event.HasField("workflow_task_completed_event_attributes"):
            break
        if event.workflow_task_failed_event_attributes.HasField("failure"):
            failure = await temporal.data_converter.decode_failure(
                event.workflow_task_failed_event_attributes.failure
            )
            return preview(str(failure), 300)
    return None
