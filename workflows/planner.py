"""The planner workflow: a run of one agent attempt, which ends by saving a plan and not by settling."""

from typing import Any

from temporalio import workflow

from towpath.contracts import calls, names
from towpath.contracts.calls import Opening
from towpath.contracts.plans import PlanRequest
from towpath.contracts.state import State
from towpath.workflows.calling import UNDECODABLE
from towpath.workflows.pipeline import PipelineWorkflow


@workflow.defn(name=names.PLANNER_WORKFLOW, failure_exception_types=UNDECODABLE)
class PlannerWorkflow(PipelineWorkflow):
    finish = calls.save_plan

    @workflow.run
    async def run(self, *given: Any) -> State:
        """Takes one `PlanRequest`."""
        return await super().run(*given)

    def started(self, opening: Opening, request: dict[str, Any]) -> Opening:
        return opening.but(start=PlanRequest.model_validate(request))
