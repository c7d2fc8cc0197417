"""The delivery workflow. A run's decisions share one workflow id, so Temporal admits one at a time."""

import asyncio
import contextlib
from typing import Any

from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, ChildWorkflowError, FailureError, WorkflowAlreadyStartedError

from towpath.contracts import names
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import error_for
from towpath.contracts.merges import (
    BeneathFirst,
    NeedsResolver,
    PullsChanged,
    ToDiscard,
    ToMerge,
    TryResult,
    WorthAnotherTry,
)
from towpath.contracts.queues import Standing
from towpath.contracts.run import memos
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT
from towpath.workflows.activity_calls import (
    UNDECODABLE,
    call,
    error_of,
    failure_of,
    history_is_long,
    holding_on_bugs,
    require_input,
)
from towpath.workflows.merge import Merge, show_stage
from towpath.workflows.queue.turns import Turns

_AT_ONCE = 8


async def decide(request: DeliveryRequest) -> DecisionResult:
    """Have a decision taken, from within another workflow, once its turn comes."""
    while True:
        with contextlib.suppress(WorkflowAlreadyStartedError):
            result: DecisionResult = await workflow.execute_child_workflow(
                names.DELIVERY_WORKFLOW,
                request,
                id=names.delivery_id(request.run),
                result_type=DecisionResult,
                **_INDEPENDENT,
            )
            return result
        await workflow.sleep(1)


async def _mark_merged(runs: list[str], into: str | None, landed: str | None) -> None:
    for start in range(0, len(runs), _AT_ONCE):
        looks = [
            decide(
                DeliveryRequest(
                    run=run, action="observe", into=into, landed=landed, request_id=workflow.uuid4().hex
                )
            )
            for run in runs[start : start + _AT_ONCE]
        ]
        await asyncio.gather(*looks, return_exceptions=True)


_INDEPENDENT: dict[str, Any] = {
    "parent_close_policy": workflow.ParentClosePolicy.ABANDON,
    "id_reuse_policy": WorkflowIDReusePolicy.ALLOW_DUPLICATE,
    "task_timeout": TASK_TIMEOUT,
}


@workflow.defn(
    name=names.DELIVERY_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError]
)
class DeliveryWorkflow:
    def __init__(self) -> None:
        self.turns = Turns()
        self.has_stages = False

    @workflow.signal(name=names.STANDING_SIGNAL, unfinished_policy=workflow.HandlerUnfinishedPolicy.ABANDON)
    async def standing(self, standing: Standing) -> None:
        await self.turns.hear(standing)

    @workflow.run
    async def run(self, request: DeliveryRequest) -> DecisionResult:
        require_input(request, DeliveryRequest)
        with holding_on_bugs():
            return await self.carry_out(request)

    async def carry_out(self, request: DeliveryRequest) -> DecisionResult:
        if request.action == "follow":
            return await self.follow(request)
        if workflow.info().workflow_id != names.delivery_id(request.run):
            raise failure_of(
                error_for("invalid_input", f"its workflow id must be {names.delivery_id(request.run)}")
            )
        try:
            result = await self.decide(request)
        except FailureError as failure:
            # Onlookers read the latest execution's memo, so a refusal too must say how things stand.
            with contextlib.suppress(ActivityError):
                standing = await call(activity_stubs.recall_delivery, request)
                self.mirror(standing)
                await self.have_followed(request, standing)
            raise failure_of(error_of(failure)) from None
        self.mirror(result)
        await _mark_merged(result.ancestors, result.deliveries[0].merged_into, result.deliveries[0].landed)
        await self.have_followed(request, result)
        return result

    async def decide(self, request: DeliveryRequest) -> DecisionResult:
        """No turn is held while another run works, so a slow resolver keeps no other merge waiting."""
        result = await self.try_once(request)
        while isinstance(result, BeneathFirst):
            self.show(f"waiting behind {result.run}")
            beneath = request.but(run=result.run, commit=None, commit_message=None, when_ready=False)
            done = await decide(beneath.but(request_id=workflow.uuid4().hex))
            if any(one.pull_request and one.pull_request.queue_place for one in done.deliveries):
                message = (
                    f"{result.run}, which it stands on, is {done.summary}; merge this once that has merged"
                )
                raise failure_of(error_for("merge_blocked", message))
            result = await self.try_once(request)
        if isinstance(result, NeedsResolver):
            resolver = result
            approval = ", and for a person to approve that run" if resolver.needs_approval else ""
            self.show(f"waiting for {resolver.run} to resolve a conflict{approval}")
            await self.resolve(resolver)
            result = await self.try_once(request.but(resolution=resolver.run))
            if isinstance(result, DecisionResult) and workflow.patched("mark-resolver"):
                # After an update of a pull request, the resolution is on the delivery's own branch.
                own = result.deliveries[0]
                await _mark_merged([resolver.run], own.merged_into or own.branch, own.landed or own.commit)
        if not isinstance(result, DecisionResult):
            raise failure_of(error_for("conflict_unresolved", "the stack has changed meanwhile; try again"))
        return result

    async def try_once(self, request: DeliveryRequest) -> TryResult:
        result = await call(activity_stubs.decide_delivery, request, summary=request.action)
        if isinstance(result, ToMerge):
            self.has_stages = True
            return await Merge(request, result, self.turns).run()
        if isinstance(result, ToDiscard):
            async with self.turns.holding(result.queue, lambda _: None):
                return await call(activity_stubs.discard_delivery, request)
        return result

    def show(self, doing: str) -> None:
        # Histories from before merges had stages have no such memo.
        if self.has_stages:
            show_stage(doing)

    async def have_followed(self, request: DeliveryRequest, result: DecisionResult) -> None:
        if result.poll:
            with contextlib.suppress(WorkflowAlreadyStartedError):
                follow = DeliveryRequest(run=request.run, action="follow", request_id="follow")
                await workflow.start_child_workflow(
                    names.DELIVERY_WORKFLOW, follow, id=f"{request.run}/pull", **_INDEPENDENT
                )

    def mirror(self, result: DecisionResult) -> None:
        workflow.upsert_memo({memos.DELIVERIES: result.deliveries})

    async def resolve(self, resolver: NeedsResolver) -> None:
        with contextlib.suppress(WorkflowAlreadyStartedError):
            await workflow.execute_child_workflow(
                names.PIPELINE_WORKFLOW, resolver.request, id=resolver.run, task_timeout=TASK_TIMEOUT
            )

    async def follow(self, request: DeliveryRequest) -> DecisionResult:
        """Look at the pull requests until none is open. A forge that fails is only looked at later."""
        pause = 60.0
        while not history_is_long():
            with contextlib.suppress(ActivityError, ChildWorkflowError):
                seen = await self.look(request)
                if not seen.poll:
                    return seen
                pause = seen.poll
            await workflow.sleep(pause)
        workflow.continue_as_new(request)

    async def look(self, request: DeliveryRequest) -> DecisionResult:
        """A follower only looks. What it finds is recorded by a decision of its own."""
        found = await call(activity_stubs.look_at_pulls, request)
        if isinstance(found, PullsChanged):
            return await decide(request.but(action="observe", request_id=workflow.uuid4().hex))
        if isinstance(found, WorthAnotherTry):
            return await decide(found.merge.but(request_id=workflow.uuid4().hex))
        return found.standing
