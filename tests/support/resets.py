"""Resetting a workflow."""

import uuid

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest


async def reset(world, run, before, **options):
    """As Temporal's UI does it: to the workflow task that made the first event that `before` picks."""
    history = await world.client.temporal.get_workflow_handle(run.id).fetch_history()
    index = next(index for index, event in enumerate(history.events) if before(event))
    task = next(
        e for e in reversed(history.events[:index]) if e.HasField("workflow_task_completed_event_attributes")
    )
    await world.client.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=run.id, run_id=history.run_id),
            workflow_task_finish_event_id=task.event_id,
            request_id=str(uuid.uuid4()),
            **options,
        )
    )
