"""The planner workflow: a run of one agent attempt, which ends by saving a plan and not by settling."""

from typing import Any

from temporalio import workflow

from towpath.contracts import names
from towpath.contracts.plans import PlanRequest
from towpath.contracts.state import State
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import OpenRequest
from towpath.workflows.activity_calls import UNDECODABLE
from towpath.workflows.pipeline.workflow import PipelineWorkflow


@workflow.defn(name=names.PLANNER_WORKFLOW, failure_exception_types=UNDECODABLE)
class PlannerWorkflow(PipelineWorkflow):
    finish = activity_stubs.save_plan

    @workflow.run
    async def run(self, *given: Any) -> State:
        """Takes one `PlanRequest`."""
        return await super().run(*given)

    def started(self, opening: OpenRequest, request: dict[str, Any]) -> OpenRequest:
        return opening.but(start=PlanRequest.model_validate(request))
