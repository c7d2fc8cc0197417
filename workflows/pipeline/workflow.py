"""The pipeline workflow: open a journal, interpret from its head, settle."""

import asyncio
import contextlib
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.exceptions import ActivityError, ChildWorkflowError, FailureError

from towpath.contracts import names
from towpath.contracts.delivery import DeliveryRequest
from towpath.contracts.error_codes import remedy_for
from towpath.contracts.errors import InvalidInput, Refused, TowpathError, error_for
from towpath.contracts.plans import PlanRunRequest
from towpath.contracts.queues import Standing
from towpath.contracts.requests import Decision, ResumeRequest, StartRequest, SteerRequest
from towpath.contracts.run import memos
from towpath.contracts.run.agent import ProgressReport
from towpath.contracts.run.decisions import PersonRequest, entries_for, is_repeat
from towpath.contracts.run.journal import Ended, Entry, Noticed, Reopened, WaitOpened
from towpath.contracts.state import Acknowledgement, State
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import OpenedRun, OpenRequest, Restart
from towpath.workflows import delivery
from towpath.workflows.activity_calls import (
    UNDECODABLE,
    call,
    cancelling,
    check_schedule,
    error_of,
    failure_of,
    finish_despite_cancel,
    holding_on_bugs,
    who_cancelled,
)
from towpath.workflows.pipeline.caches import keep_caches
from towpath.workflows.pipeline.interpreter import Interpreter
from towpath.workflows.pipeline.journal_writer import JournalWriter
from towpath.workflows.queue.turns import Turns
from towpath.workflows.refusals import announce_refusal


@workflow.defn(name=names.PIPELINE_WORKFLOW, failure_exception_types=UNDECODABLE)
class PipelineWorkflow:
    finish = activity_stubs.settle

    def __init__(self) -> None:
        self.interpreter: Interpreter | None = None
        self.turns = Turns()
        self.closing = False
        self.adopting = False
        self.stopped = False

    @workflow.run
    async def run(self, *given: Any) -> State:
        """Takes a `StartRequest` or a `PlanRunRequest`, parsed here so that bad input fails with a reason."""
        with holding_on_bugs():
            journal = await self.open(given)
            self.interpreter = Interpreter(journal, self.turns)
            tending = asyncio.create_task(self.interpreter.room.tend())
            keeping = asyncio.create_task(keep_caches(journal))
            await self.interpret(self.interpreter)
            keeping.cancel()
            # From here updates are refused as `busy`, so none is accepted and then lost when the history closes.
            self.closing = self.stopped = True
            await journal.save()
            await finish_despite_cancel(workflow.wait_condition(workflow.all_handlers_finished))
            stopped_for_history = journal.position.ended is None and journal.position.unreleased
            if stopped_for_history and cancelling() and workflow.patched("release-after-late-cancel"):
                await self.interpret(self.interpreter)
                await journal.save()
            tending.cancel()
            continuing = journal.position.ended is None and not cancelling()
            await finish_despite_cancel(self.interpreter.room.close(continuing))
            return await self.close(journal)

    async def interpret(self, interpreter: Interpreter) -> None:
        journal = interpreter.journal
        try:
            while journal.position.ended is None:
                await interpreter.run()
                if journal.position.frames[""].left is None or journal.position.waits_at_gate:
                    # The run was cancelled, or its history is long.
                    break
                await self.conclude(journal)
        except FailureError as failure:
            journal.end(Ended(status="failed", error=error_of(failure)))

    async def open(self, given: tuple[Any, ...]) -> JournalWriter:
        try:
            opening = _parse(given)
            opening = self.started(opening, given[0]) if opening.restart == Restart() else opening
            if opening.restart.carry:
                journal = JournalWriter(opening.restart.carry)
                journal.mirror()
                return journal
            opened: OpenedRun = await finish_despite_cancel(
                call(activity_stubs.open_run, opening, summary="admit the run")
            )
        except (TowpathError, ValidationError, FailureError) as failure:
            error = error_of(failure)
            marks = await announce_refusal(given, error)
            workflow.upsert_memo(memos.refusal_memo(error) | marks)
            raise failure_of(error) from None
        journal = JournalWriter(opened)
        journal.show_opening(opened.model_dump(mode="json", include={"refusal", "repeat"}))
        return journal

    def started(self, opening: OpenRequest, request: dict[str, Any]) -> OpenRequest:
        return opening.but(
            start=(PlanRunRequest if "plan" in request else StartRequest).model_validate(request)
        )

    async def conclude(self, journal: JournalWriter) -> None:
        left = journal.position.frames[""].left
        if left and left.error:
            journal.end(Ended(status="failed", error=left.error))
        elif left:
            self.closing = True
            request = await journal.next_call()
            settled = await finish_despite_cancel(call(self.finish, request, summary="hand in the result"))
            journal.confirm(request, settled)
            journal.add(*settled.notices)
            if isinstance(settled.ended, Reopened | WaitOpened):
                journal.add(settled.ended)
                self.closing = False
                if journal.position.waits_at_gate:
                    await journal.save()
            else:
                journal.end(
                    await finish_despite_cancel(self.follow_through(journal, settled.ended, settled.then))
                )

    async def follow_through(
        self, journal: JournalWriter, ended: Ended, then: DeliveryRequest | None
    ) -> Ended:
        """A merge or pull request that is refused leaves the run a success, with its branch on review."""
        if then is None:
            return ended
        try:
            verdict = await delivery.decide(then)
        except ChildWorkflowError as failure:
            journal.add(Noticed(text=f"its {then.action} was refused: {error_of(failure).message}"))
            return ended
        journal.add(*(Noticed(text=warning) for warning in verdict.warnings))
        return ended.but(
            deliveries=verdict.deliveries,
            summary=f"{ended.summary}; {verdict.summary}".removesuffix("; "),
        )

    async def close(self, journal: JournalWriter) -> State:
        if journal.position.ended is None and cancelling():
            journal.end(Ended(status="cancelled", summary=who_cancelled()))
            await journal.save()
        ended = journal.position.ended
        if ended is None:
            workflow.continue_as_new(Restart(carry=journal.for_new_history()), memo=journal.shown.memo)
        if ended.error:
            remedy = remedy_for(journal.position.run, ended.error.code)
            raise failure_of(ended.error.but(message=f"{ended.error.message}\n\nRemedy: {remedy}"))
        if ended.status == "cancelled" and cancelling():
            raise asyncio.CancelledError
        return memos.bounded(journal.state)

    @workflow.query(name=names.STATE_QUERY)
    def state(self) -> State:
        if self.interpreter:
            return memos.bounded(self.interpreter.journal.state)
        return State(id=workflow.info().workflow_id)

    @workflow.signal(name=names.PROGRESS_SIGNAL)
    async def progress(self, report: ProgressReport) -> None:
        with holding_on_bugs():
            is_ours = self.interpreter and self.interpreter.agents.take_report(report)
        if not is_ours:
            with contextlib.suppress(FailureError):
                await workflow.get_external_workflow_handle(report.child).cancel()

    @workflow.signal(name=names.STANDING_SIGNAL, unfinished_policy=workflow.HandlerUnfinishedPolicy.ABANDON)
    async def standing(self, standing: Standing) -> None:
        await self.turns.hear(standing)

    @workflow.signal(name=names.CAPS_CHANGED_SIGNAL)
    def caps_changed(self) -> None:
        if self.interpreter:
            self.interpreter.room.cap_changes += 1

    @workflow.update(name=names.DECIDE_UPDATE)
    async def decide(self, decision: Decision) -> Acknowledgement:
        return await self.act(decision)

    @workflow.update(name=names.RESUME_UPDATE)
    async def resume(self, request: ResumeRequest) -> Acknowledgement:
        if request.edits:
            with holding_on_bugs():
                return await self.adopt(request)
        return await self.act(request)

    @workflow.update(name=names.STEER_UPDATE)
    async def steer(self, request: SteerRequest) -> Acknowledgement:
        return await self.act(request)

    @decide.validator
    def check_decision(self, decision: Decision) -> None:
        self.entries_for(decision)

    @resume.validator
    def check_resume(self, request: ResumeRequest) -> None:
        self.entries_for(request)

    @steer.validator
    def check_steer(self, request: SteerRequest) -> None:
        self.entries_for(request)

    def entries_for(self, request: PersonRequest) -> list[Entry]:
        try:
            if self.interpreter is None or self.closing or self.adopting:
                raise Refused("the run is opening or closing its history; try again", "busy")
            if cancelling():
                raise Refused("the run is being cancelled", "run_ended")
            return entries_for(
                self.interpreter.journal.position, request, self.interpreter.journal.state.steering.consumed
            )
        except TowpathError as refusal:
            raise failure_of(refusal.error) from None

    async def act(self, request: PersonRequest) -> Acknowledgement:
        with holding_on_bugs():
            # Judged again here because a reset applies old updates without their validators.
            entries = self.entries_for(request)
            assert self.interpreter
            journal = self.interpreter.journal
            journal.add(*entries)
            if entries and isinstance(request, SteerRequest):
                await self.interpreter.agents.steer()
            await journal.save()
        return Acknowledgement(run=journal.position.run, request_id=request.request_id, repeat=not entries)

    async def adopt(self, request: ResumeRequest) -> Acknowledgement:
        """Take a person's edits. The run stops for that as it does for a long history, and goes on in a new one."""
        self.entries_for(request)
        assert self.interpreter
        journal = self.interpreter.journal
        if is_repeat(journal.position.requests, request):
            return Acknowledgement(run=journal.position.run, request_id=request.request_id, repeat=True)
        self.adopting = True
        await self.interpreter.agents.hand_back()
        await workflow.wait_condition(lambda: self.stopped)
        if journal.position.ended or cancelling():
            raise failure_of(error_for("run_ended", "the run has ended"))
        try:
            adopted = await call(activity_stubs.adopt_edits, request.but(head=await journal.save()))
        except ActivityError as failure:
            raise failure_of(error_of(failure)) from None
        journal.add(*adopted.entries)
        await journal.save()
        return Acknowledgement(run=journal.position.run, request_id=request.request_id)


def _parse(given: tuple[Any, ...]) -> OpenRequest:
    info = workflow.info()
    try:
        names.check_run_id(info.workflow_id)
    except ValueError as unsafe:
        raise InvalidInput(str(unsafe)) from None
    check_schedule()
    if len(given) != 1 or not isinstance(given[0], dict):
        raise InvalidInput("the input must be one JSON object, such as {pipeline, repo, task}")
    opening = OpenRequest(
        run=info.workflow_id, execution=info.first_execution_run_id, at=info.workflow_start_time
    )
    if any(given[0].get(key) for key in Restart.model_fields):
        return opening.but(restart=Restart.model_validate(given[0]))
    return opening
