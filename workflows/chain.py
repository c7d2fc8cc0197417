"""The chain workflow: one spec at a time, as child pipelines."""

import asyncio
import contextlib
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, ChildWorkflowError, FailureError, WorkflowAlreadyStartedError

from towpath.contracts import names
from towpath.contracts.base import Model, digest
from towpath.contracts.chains import ChainRequest, Control
from towpath.contracts.delivery import DeliveryRequest
from towpath.contracts.errors import InvalidInput, Refused, TowpathError
from towpath.contracts.requests import ResumeRequest
from towpath.contracts.run import memos
from towpath.contracts.run.chain_position import (
    ChainMoment,
    ChainOpening,
    ChainPosition,
    ChainRestart,
    Reason,
    Revision,
    SpecStatus,
)
from towpath.contracts.run.decisions import is_repeat
from towpath.contracts.state import Acknowledgement, State
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import Restart
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT
from towpath.workflows.activity_calls import (
    UNDECODABLE,
    call,
    cancelling,
    check_schedule,
    error_of,
    failure_of,
    finish_despite_cancel,
    history_is_long,
    holding_on_bugs,
    who_cancelled,
)
from towpath.workflows.delivery import decide
from towpath.workflows.refusals import announce_refusal
from towpath.workflows.visibility import SMALL_MEMO, MemoMirror

_POLL = 5


@workflow.defn(name=names.CHAIN_WORKFLOW, failure_exception_types=UNDECODABLE)
class ChainWorkflow:
    position: ChainPosition

    def __init__(self) -> None:
        self.open = False
        self.busy = False
        self.shown = MemoMirror()
        self.recorded = ""
        self.said = ""

    @workflow.run
    async def run(self, *given: Any) -> State:
        """Takes one `ChainRequest`."""
        with holding_on_bugs():
            try:
                claim = await finish_despite_cancel(self.begin(given))
            except (TowpathError, ValidationError, FailureError) as failure:
                error = error_of(failure)
                marks = await announce_refusal(given, error)
                workflow.upsert_memo(memos.refusal_memo(error) | {"kind": "chain"} | marks)
                raise failure_of(error) from None
            await finish_despite_cancel(self.go())
            self.open = False
            claim.cancel()
            with contextlib.suppress(ChildWorkflowError):
                await finish_despite_cancel(claim)
            await finish_despite_cancel(workflow.wait_condition(workflow.all_handlers_finished))
            if self.position.done == len(self.position.specs):
                return self.position.state()
            if cancelling():
                raise asyncio.CancelledError
            workflow.continue_as_new(ChainRestart(position=self.position), memo=self.shown.memo)

    async def begin(self, given: tuple[Any, ...]) -> workflow.ChildWorkflowHandle[Any, None]:
        info = workflow.info()
        if len(given) != 1 or not isinstance(given[0], dict) or not names.is_chain_id(info.workflow_id):
            raise InvalidInput(
                "a chain takes one JSON object, and an id of at most 120 letters, digits, '-' and '_'"
            )
        check_schedule()
        restart = ChainRestart.model_validate(given[0]) if "position" in given[0] else None
        if restart:
            self.position = restart.position
        else:
            request = ChainRequest.model_validate(given[0])
            self.position = await call(
                activity_stubs.open_chain,
                ChainOpening(id=info.workflow_id, at=workflow.now(), request=request),
            )
        claim = await self.claim(patient=info.continued_run_id is not None)
        self.open = True
        if restart and restart.control:
            await self.obey(restart.control)
        self.move(self.position)
        return claim

    async def claim(self, patient: bool) -> workflow.ChildWorkflowHandle[Any, None]:
        while True:
            try:
                return await workflow.start_child_workflow(
                    names.MILESTONE_WORKFLOW,
                    id=f"milestone/{digest(self.position.repo, self.position.milestone)[:16]}",
                    id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE,
                )
            except WorkflowAlreadyStartedError:
                if not patient:
                    raise Refused(
                        f"another chain of {self.position.milestone} is live in {self.position.repo}; "
                        "see `towpath list`",
                        "milestone_taken",
                    ) from None
            await workflow.sleep(_POLL)

    async def go(self) -> None:
        while self.position.done < len(self.position.specs) and not (cancelling() or history_is_long()):
            await self.save_position()
            if self.position.pause:
                await workflow.wait_condition(
                    lambda: not self.position.pause or cancelling() or history_is_long()
                )
                continue
            self.busy = True
            try:
                await self.advance()
            except FailureError as failure:
                self.pause("launch_refused", error_of(failure).message)
            self.busy = False
        await self.save_position()

    async def advance(self) -> None:
        """Start the current spec, or go on with it from where it failed, and see how it ends."""
        launch = await self.examine()
        run = self.position.run
        if launch.status == "cancelled":
            # A cancelled run cannot be resumed, so the spec gets a new one.
            return self.move(self.position.redone(self.position.specs[self.position.done]))
        if launch.status != "succeeded":
            if launch.obstacle:
                return self.pause(*launch.obstacle)
            again = Restart(resume=ResumeRequest(request_id=workflow.uuid4().hex, budget=launch.budget))
            self.move(self.position.but(runs=[*self.position.runs[: self.position.done], run]))
            refusal = await self.child(run, launch.request or again)
            launch = await self.examine()
            if launch.status == "new":
                self.position = self.position.but(runs=self.position.runs[: self.position.done])
                return self.pause("launch_refused", refusal or f"the id {run} is taken")
            if launch.status == "running" and refusal is None:
                # A person resumed it themselves, so it is no child of ours.
                return await workflow.sleep(_POLL)
            if launch.status != "succeeded":
                return self.pause("spec_failed", f"{run}: {launch.error or refusal or launch.status}")
        if launch.obstacle and launch.obstacle[0] == "head_discarded":
            return self.pause(*launch.obstacle)
        if self.position.mode == "integrate" and launch.delivery:
            await decide(
                DeliveryRequest(
                    run=run,
                    action="merge",
                    into=self.position.integration,
                    create=True,
                    request_id="integrate",
                )
            )
        self.move(
            self.position.but(
                runs=[*self.position.runs[: self.position.done], run], done=self.position.done + 1
            )
        )
        if self.position.checkpoints and self.position.done < len(self.position.specs):
            self.pause("checkpoint", f"{run} succeeded")
        return None

    async def examine(self) -> SpecStatus:
        launch = await call(
            activity_stubs.examine_spec,
            self.position.but(requests={}),
            summary=self.position.specs[self.position.done],
        )
        self.position = self.position.but(usage=launch.usage, spent_before=launch.spent_before)
        return launch

    async def child(self, run: str, request: Model) -> str | None:
        """Run a spec as a child, and give its failure if it fails. Cancelling the chain lets the child finish."""
        try:
            await workflow.execute_child_workflow(
                names.PIPELINE_WORKFLOW,
                request,
                id=run,
                id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                task_timeout=TASK_TIMEOUT,
                static_summary=f"spec {self.position.specs[self.position.done]}",
            )
        except ChildWorkflowError as failure:
            return error_of(failure).message.partition("\n\nRemedy: ")[0]
        except WorkflowAlreadyStartedError:
            pass
        return None

    def pause(self, reason: Reason, text: str) -> None:
        self.move(self.position.with_pause(reason, text, workflow.now()))

    def move(self, to: ChainPosition) -> None:
        self.position = to
        arguments = self.shown.memo.get(memos.ARGUMENTS, {})
        memo = memos.chain_memo(to)
        if memo.get("abridged") and not workflow.patched(SMALL_MEMO):
            memo = memos.whole_chain_memo(to)
        self.shown.show(to.state(), memo | {memos.ARGUMENTS: arguments})

    @workflow.query(name=names.POSITION_QUERY)
    def whole_position(self) -> ChainPosition:
        return self.position

    async def save_position(self) -> None:
        moment = ChainMoment(
            position=self.position, cancelled=cancelling() and self.position.done < len(self.position.specs)
        )
        if moment.id != self.recorded:
            self.recorded = moment.id
            moment = moment.but(said=who_cancelled() if moment.cancelled else self.said)
            self.said = ""
            await call(activity_stubs.record_chain, moment, summary="record where it stands")

    @workflow.update(name=names.CONTROL_UPDATE)
    async def control(self, control: Control) -> Acknowledgement:
        with holding_on_bugs():
            return await self.obey(control)

    async def obey(self, control: Control) -> Acknowledgement:
        self.check(control)
        repeat = is_repeat(self.position.requests, control)
        if repeat:
            return Acknowledgement(run=self.position.id, request_id=control.request_id, repeat=repeat)
        if control.redo:
            if not workflow.patched("redo-taken-once-done"):
                self.position = self.position.having_taken(control)
            self.open = False
            try:
                self.position = await call(
                    activity_stubs.revise_chain, Revision(position=self.position, redo=control.redo)
                )
            except ActivityError as failure:
                raise failure_of(error_of(failure)) from None
            finally:
                self.open = True
        # Only now, so that a redo which failed is done when it is sent again.
        self.position = self.position.having_taken(control)
        if control.resume and control.by:
            self.said = f"resumed by {control.by}: {control.budget.in_words}".removesuffix(": ")
        checkpoints = self.position.checkpoints if control.checkpoints is None else control.checkpoints
        waived = (
            self.position.pause is not None and self.position.pause.reason == "checkpoint" and not checkpoints
        )
        pause = None if control.resume or waived else self.position.pause
        self.move(
            self.position.but(
                budget=control.budget.over(self.position.budget), checkpoints=checkpoints, pause=pause
            )
        )
        return Acknowledgement(run=self.position.id, request_id=control.request_id)

    @control.validator
    def check(self, control: Control) -> None:
        try:
            if not self.open:
                raise Refused("the chain is opening or closing its history; try again", "busy")
            if is_repeat(self.position.requests, control) or not control.redo:
                return
            self.position.check_redo(control.redo.spec)
            if self.busy:
                raise Refused("a spec is running; redo once the chain has paused or ended")
        except TowpathError as refusal:
            raise failure_of(refusal.error) from None
