"""The milestone workflow, through which Temporal admits one live chain for each milestone."""

from temporalio import workflow

from towpath.contracts import names
from towpath.workflows.activity_calls import (
    UNDECODABLE,
)


@workflow.defn(name=names.MILESTONE_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError])
class MilestoneWorkflow:
    """Does nothing but hold a milestone's workflow id for as long as its chain lives."""

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: workflow.info().parent is None)
