"""The workflows through which a run's steps call the service's own activities."""

from temporalio import activity

from towpath.activities.run.commands import effect_key
from towpath.activities.run.context import RunContext, StepContext
from towpath.client.cluster import unless_missing
from towpath.contracts.pipeline.steps import ActivityStep


def call_id(context: StepContext) -> str:
    return f"{context.run.id}/call/{effect_key(context)}"


async def cancel_open_calls(run: RunContext) -> None:
    """Cancel the calls of a run that has ended. A step that is cut off cancels nothing: it may be a worker draining."""
    attempts = [frame.open.id for frame in run.position.frames.values() if frame.open]
    for context in (StepContext(run, attempt) for attempt in attempts):
        if isinstance(context.step, ActivityStep):
            with unless_missing():
                await activity.client().get_workflow_handle(call_id(context)).cancel()
