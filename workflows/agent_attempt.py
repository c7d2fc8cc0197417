"""The attempt workflow, which is the agent loop."""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError

from towpath.contracts import names
from towpath.contracts.money import Usage
from towpath.contracts.run.agent import (
    AgentInput,
    AgentResult,
    Cursor,
    ProgressReport,
    Steer,
    Stop,
    limit_reached,
)
from towpath.contracts.temporal import activity_stubs, visibility
from towpath.workflows.activity_calls import (
    UNDECODABLE,
    call,
    cancelling,
    error_of,
    finish_despite_cancel,
    history_is_long,
    holding_on_bugs,
    require_input,
)
from towpath.workflows.helper_attempts import run_helpers

_REPORT_EVERY = timedelta(seconds=4)


@workflow.defn(name=names.ATTEMPT_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class AttemptWorkflow:
    """Calls the model and its tools in turn. It never waits for a person: it returns a cursor and a reason."""

    def __init__(self) -> None:
        self.steers: dict[int, Steer] = {}
        self.yielding = False
        self.expired = False
        self.usage = Usage()
        self.reported = (workflow.now(), 0)

    @workflow.run
    async def run(self, request: AgentInput) -> AgentResult:
        require_input(request, AgentInput)
        with holding_on_bugs():
            result = await self.within_deadline(request)
        stop = result.stop
        if stop and stop.kind in ("failed", "blocked") and workflow.patched("fail-visibly"):
            raise ApplicationError(stop.text, result, type=activity_stubs.ATTEMPT_FAILED, non_retryable=True)
        return result

    async def within_deadline(self, request: AgentInput) -> AgentResult:
        self.steers |= {steer.number: steer for steer in request.steers}
        guards = request.guards
        began = workflow.now()
        elapsed = request.cursor.elapsed
        looping = asyncio.create_task(self.loop(request))
        try:
            await workflow.wait_condition(
                lambda: looping.done() or cancelling(),
                timeout=max(guards.deadline - elapsed, 0.001) if guards.deadline else None,
            )
        except (TimeoutError, asyncio.CancelledError):
            self.expired = not cancelling()
        looping.cancel()
        # Even when cancelled it returns its cursor, so that the work can be diffed and forked.
        result = await finish_despite_cancel(looping)
        if self.expired and result.stop is None:
            result = result.but(
                stop=Stop(kind="failed", code="timeout", text=f"it ran past its {guards.deadline:g} s")
            )
        return result.but(
            cursor=result.cursor.but(elapsed=elapsed + (workflow.now() - began).total_seconds())
        )

    async def loop(self, request: AgentInput) -> AgentResult:
        result = AgentResult(cursor=request.cursor)
        try:
            while result.stop is None and not (
                self.yielding or self.expired or history_is_long(request.history_events) or cancelling()
            ):
                stop = limit_reached(request.guards, result.cursor)
                if stop:
                    return result.but(stop=stop)
                now = await self.with_report(request.but(cursor=result.cursor, steers=[]))
                request = request.but(carried=None)
                result = await self.advance(now)
                if result.helpers:
                    helped = await run_helpers(result.helpers)
                    if isinstance(helped, Stop):
                        return AgentResult(cursor=now.cursor, stop=helped)
                    result = await self.advance(now.but(helped=helped, report_due=False))
                self.usage = result.usage or self.usage
        except (FailureError, asyncio.CancelledError) as failure:
            result = result.but(helpers=[])
            if self.expired or cancelling():
                return result
            return result.but(stop=Stop.failed(error_of(failure)))
        return result

    async def advance(self, request: AgentInput) -> AgentResult:
        cursor = request.cursor
        label = visibility.label(request.ticket.attempt, request.cursor)
        if cursor.pending:
            return await call(activity_stubs.use_tool, request, summary=label, near=cursor.place.queue)
        unheard = [self.steers[number] for number in sorted(self.steers) if number > cursor.steered]
        return await call(activity_stubs.call_model, request.but(steers=unheard), summary=label)

    async def with_report(self, request: AgentInput) -> AgentInput:
        """Have the next call tell the run of its cursor, if that is due."""
        info = workflow.info()
        cursor = request.cursor
        (when, steered) = self.reported
        workflow.set_current_details(
            f"{visibility.code(visibility.label(request.ticket.attempt, cursor))} · the run so far: {self.usage}"
        )
        due = workflow.now() - when >= _REPORT_EVERY or cursor.steered > steered
        if not info.parent or request.ticket.parent or not (due or _may_take_long(request, cursor)):
            return request
        self.reported = (workflow.now(), cursor.steered)
        # A signal from here costs a workflow task, which the call would have to wait for.
        if workflow.patched("report-from-activities"):
            return request.but(report_due=True)
        report = ProgressReport(
            child=info.workflow_id, attempt=request.ticket.attempt, cursor=cursor, usage=self.usage
        )
        await workflow.get_external_workflow_handle(info.parent.workflow_id).signal(
            names.PROGRESS_SIGNAL, report
        )
        return request

    @workflow.signal(name=names.STEER_SIGNAL)
    def steer(self, steer: Steer) -> None:
        self.steers[steer.number] = steer

    @workflow.signal(name=names.YIELD_SIGNAL)
    def hand_back(self) -> None:
        self.yielding = True


def _may_take_long(request: AgentInput, cursor: Cursor) -> bool:
    """Tell whether the run must hear of the next call before it starts, since that may take minutes."""
    if cursor.pending is None:
        return False
    if request.reports_slow_tools:
        return cursor.pending.tool == "delegate"
    if cursor.pending.tool in ("bash", "browser", "delegate"):
        return True
    # Release 0.1.0 also signalled for any tool whose name began so, and its histories must replay.
    return cursor.pending.tool.startswith("bash") and not workflow.patched("report-only-commands")
