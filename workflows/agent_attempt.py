"""The agent loop."""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import FailureError

from towpath.contracts import names
from towpath.contracts.money import Usage
from towpath.contracts.run.agent import Cursor, Move, Report, Steer, Stop, Turn, guard
from towpath.contracts.temporal import activity_stubs, visibility
from towpath.workflows.activity_calls import (
    UNDECODABLE,
    call,
    cancelling,
    despite_cancel,
    error_of,
    history_is_long,
)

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
    async def run(self, request: Turn) -> Move:
        self.steers |= {steer.number: steer for steer in request.steers}
        guards, began, elapsed = request.guards, workflow.now(), request.cursor.elapsed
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
        move = await despite_cancel(looping)
        if self.expired and move.stop is None:
            move = move.but(
                stop=Stop(kind="failed", code="timeout", text=f"it ran past its {guards.deadline:g} s")
            )
        return move.but(cursor=move.cursor.but(elapsed=elapsed + (workflow.now() - began).total_seconds()))

    async def loop(self, request: Turn) -> Move:
        move = Move(cursor=request.cursor)
        try:
            while move.stop is None and not (
                self.yielding or self.expired or history_is_long() or cancelling()
            ):
                if stop := guard(request.guards, move.cursor):
                    return move.but(stop=stop)
                await self.report(request, move.cursor)
                move = await self.advance(request.but(cursor=move.cursor, steers=[], mark=move.mark))
                self.usage = move.usage or self.usage
        except (FailureError, asyncio.CancelledError) as failure:
            return move if self.expired or cancelling() else move.but(stop=Stop.failed(error_of(failure)))
        return move

    async def advance(self, turn: Turn) -> Move:
        cursor, label = turn.cursor, visibility.label(turn.ticket.attempt, turn.cursor)
        if cursor.pending:
            return await call(activity_stubs.use_tool, turn, summary=label, near=cursor.place.queue)
        unheard = [self.steers[number] for number in sorted(self.steers) if number > cursor.steered]
        return await call(activity_stubs.call_model, turn.but(steers=unheard), summary=label)

    async def report(self, turn: Turn, cursor: Cursor) -> None:
        info, (when, steered) = workflow.info(), self.reported
        workflow.set_current_details(
            f"{visibility.code(visibility.label(turn.ticket.attempt, cursor))} · the run so far: {self.usage}"
        )
        due = workflow.now() - when >= _REPORT_EVERY or cursor.steered > steered
        if info.parent and (due or cursor.pending.startswith("bash")):
            self.reported = (workflow.now(), cursor.steered)
            report = Report(
                child=info.workflow_id, attempt=turn.ticket.attempt, cursor=cursor, usage=self.usage
            )
            await workflow.get_external_workflow_handle(info.parent.workflow_id).signal(
                names.PROGRESS_SIGNAL, report
            )

    @workflow.signal(name=names.STEER_SIGNAL)
    def steer(self, steer: Steer) -> None:
        self.steers[steer.number] = steer

    @workflow.signal(name=names.YIELD_SIGNAL)
    def hand_back(self) -> None:
        self.yielding = True
