"""Running a pipeline, a chain or a plan from a workflow of your own. This is workflow code: it runs in yours."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar, cast

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import Priority, RetryPolicy, WorkflowIDReusePolicy
from temporalio.workflow import ParentClosePolicy

from towpath.contracts import names
from towpath.contracts.base import Model
from towpath.contracts.chains import ChainRequest
from towpath.contracts.choices import Pick
from towpath.contracts.money import Budget
from towpath.contracts.plans import PlanRequest, PlanRunRequest
from towpath.contracts.requests import Action, Decision, ResumeRequest, StartRequest, SteerRequest
from towpath.contracts.run import memos
from towpath.contracts.state import Acknowledgement, State
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import Act, StopRequest, Stub
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT
from towpath.workflows.activity_calls import error_of, failure_of

M = TypeVar("M", bound=Model)

_WORKFLOWS = {PlanRequest: names.PLANNER_WORKFLOW, ChainRequest: names.CHAIN_WORKFLOW}
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5))


async def start_child_run(
    request: StartRequest | ChainRequest | PlanRequest | PlanRunRequest,
    *,
    id: str,
    task_queue: str = names.TASK_QUEUE,
    parent_close_policy: ParentClosePolicy = ParentClosePolicy.REQUEST_CANCEL,
) -> "ChildRun":
    """Start the run as a child workflow. By default it is cancelled if your workflow closes first."""
    handle = await workflow.start_child_workflow(
        _WORKFLOWS.get(type(request), names.PIPELINE_WORKFLOW),
        request.model_dump(mode="json", exclude_defaults=True),
        id=id,
        task_queue=task_queue,
        memo={memos.ARGUMENTS: request.arguments()},
        id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
        parent_close_policy=parent_close_policy,
        task_timeout=TASK_TIMEOUT,
        priority=Priority(priority_key=request.priority, fairness_key=request.tenant),
    )
    # A run that fails is told of by `wait`, so the child's own failure is only marked as seen.
    handle.add_done_callback(lambda done: done.cancelled() or done.exception())
    return ChildRun(id, task_queue=task_queue)


class ChildRun:
    """A run as a workflow sees it. It may be any run, whoever started it.

    Towpath's workers do the work. A request that they refuse raises `ActivityError`, whose cause has the
    error's code as its `type`.
    """

    def __init__(self, id: str, *, task_queue: str = names.TASK_QUEUE) -> None:
        self.id = id
        self._queue = names.urgent_queue(task_queue)
        self._heard: list[str] = []

    async def wait(self) -> State:
        """Wait until the run has ended, or has a wait that no earlier call gave."""
        state = await self._call(activity_stubs.await_stop, StopRequest(run=self.id, heard=self._heard))
        self._heard = [wait.id for wait in state.waiting]
        return state

    async def approve(self, wait_id: str, text: str = "", *, by: str | None = None) -> Acknowledgement:
        return await self._decide("approve", wait_id, text, by)

    async def request_changes(self, wait_id: str, text: str, *, by: str | None = None) -> Acknowledgement:
        return await self._decide("request-changes", wait_id, text, by)

    async def reject(self, wait_id: str, text: str = "", *, by: str | None = None) -> Acknowledgement:
        return await self._decide("reject", wait_id, text, by)

    async def answer(self, wait_id: str, text: str, *, by: str | None = None) -> Acknowledgement:
        return await self._decide("answer", wait_id, text, by)

    async def choose(self, wait_id: str, *picks: Pick, by: str | None = None) -> Acknowledgement:
        return await self._decide("choose", wait_id, "", by, picks)

    async def steer(self, text: str, *, by: str | None = None) -> Acknowledgement:
        with _checked():
            request = SteerRequest(request_id=workflow.uuid4().hex, text=text, by=by)
        return await self._call(activity_stubs.act_on_run, Act(run=self.id, request=request))

    async def resume(self, budget: Budget | None = None, *, attempt: str | None = None) -> Acknowledgement:
        with _checked():
            request = ResumeRequest(
                request_id=workflow.uuid4().hex, budget=budget or Budget(), attempt=attempt
            )
        taken = await self._call(activity_stubs.act_on_run, Act(run=self.id, request=request))
        # A chain that pauses again for the same reason may do so under the same id.
        self._heard = []
        return taken

    async def cancel(self) -> None:
        await workflow.get_external_workflow_handle(self.id).cancel()

    async def _decide(
        self, action: Action, wait_id: str, text: str, by: str | None, picks: Sequence[Pick] = ()
    ) -> Acknowledgement:
        with _checked():
            decision = Decision(
                request_id=workflow.uuid4().hex,
                wait_id=wait_id,
                action=action,
                text=text,
                by=by,
                picks=list(picks),
            )
        return await self._call(activity_stubs.act_on_run, Act(run=self.id, request=decision))

    async def _call(self, stub: Stub[Any, M], request: Model) -> M:
        # As plain JSON, so that your workflow needs no particular data converter.
        result = await workflow.execute_activity(
            stub.name,
            request.model_dump(mode="json"),
            task_queue=self._queue,
            start_to_close_timeout=timedelta(seconds=60),
            retry_policy=_RETRIES,
            summary=self.id,
        )
        return cast(type[M], stub.gives).model_validate(result)


@contextlib.contextmanager
def _checked() -> Iterator[None]:
    """Any exception but Temporal's own would leave your workflow running for ever."""
    try:
        yield
    except ValidationError as invalid:
        raise failure_of(error_of(invalid)) from None
