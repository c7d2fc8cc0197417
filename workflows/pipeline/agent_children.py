"""Starting, signalling and cancelling the child workflows of a run's agents."""

import contextlib
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, FailureError

from towpath.contracts import limits, names
from towpath.contracts.run.agent import AgentInput, AgentResult, AttemptRef, Carried, ProgressReport, Stop
from towpath.contracts.run.journal import AgentReturned
from towpath.contracts.run.position import OpenAttempt
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT
from towpath.workflows.activity_calls import (
    cancelling,
    error_of,
    finish_despite_cancel,
    result_in,
)
from towpath.workflows.pipeline.journal_writer import JournalWriter


class AgentChildren:
    def __init__(self, journal: JournalWriter) -> None:
        self.journal = journal
        self.yielding = False
        self._children: dict[str, workflow.ChildWorkflowHandle[Any, AgentResult] | None] = {}
        self._started = 0
        self._crowded: set[str] = set()

    async def run(self, attempt: OpenAttempt, carried: Carried | None) -> None:
        """Let the agent go on from its cursor, and note where it gets to."""
        journal = self.journal
        while attempt.id in self._crowded and self._children:
            await workflow.wait_condition(lambda: not self._children)
        if self.yielding or cancelling():
            return
        self._crowded.discard(attempt.id)
        budget = journal.position.budget
        others = len(self._children)
        started = self._started
        move = await self._child(attempt, carried)
        stop = move.stop
        steered = stop and stop.kind == "done" and journal.position.steers_after(move.cursor)
        if steered or (stop and stop.kind == "budget" and budget != journal.position.budget):
            stop = None
        elif stop and stop.kind == "budget" and (others or self._started > started + 1):
            # Siblings may hold reservations that they will not use up, so it tries again when it is alone.
            self._crowded.add(attempt.id)
            stop = None
        journal.add(AgentReturned(attempt=attempt.id, cursor=move.cursor, stop=stop))

    async def _child(self, attempt: OpenAttempt, carried: Carried | None) -> AgentResult:
        assert attempt.agent and attempt.cursor
        position = self.journal.position
        request = AgentInput(
            ticket=AttemptRef(
                run=position.run,
                attempt=attempt.id,
                brief=attempt.agent.brief,
                credential=position.origin.credential,
            ),
            cursor=attempt.cursor,
            budget=position.budget,
            history_events=self.journal.history_events,
            budget_at=workflow.now(),
            guards=attempt.agent.guards,
            steers=position.steers_after(attempt.cursor),
            carried=carried,
            reports_slow_tools=True,
        )
        child = child_id(position.run, attempt.id)
        self._children[child] = None
        self._started += 1
        self.take_report(
            ProgressReport(child=child, attempt=attempt.id, cursor=attempt.cursor, usage=self.journal.usage)
        )
        try:
            handle = await finish_despite_cancel(
                workflow.start_child_workflow(
                    names.ATTEMPT_WORKFLOW,
                    request,
                    id=child,
                    result_type=AgentResult,
                    task_timeout=TASK_TIMEOUT,
                    static_summary=f"{attempt.id[-150:]} · agent",
                )
            )
            self._children[child] = handle
            # A cancellation that came while the child was starting found no handle to cancel.
            if cancelling():
                handle.cancel()
            await finish_despite_cancel(self._catch_up(handle, position.steering.accepted))
            move: AgentResult = await finish_despite_cancel(handle)
        except ChildWorkflowError as failure:
            stop = None if cancelling() else Stop.failed(error_of(failure))
            move = result_in(failure, AgentResult) or AgentResult(
                cursor=self.journal.reports[child].cursor, stop=stop
            )
        finally:
            del self._children[child], self.journal.reports[child]
        return move

    async def _catch_up(self, handle: workflow.ChildWorkflowHandle[Any, AgentResult], heard: int) -> None:
        """Send a child the signals that it missed while it was starting."""
        with contextlib.suppress(FailureError):
            for steer in self.journal.position.steers:
                if steer.number > heard:
                    await handle.signal(names.STEER_SIGNAL, steer)
            if self.yielding:
                await handle.signal(names.YIELD_SIGNAL)

    def take_report(self, report: ProgressReport) -> bool:
        """Take a child's report. False means that the child is not this run's: a reset left it behind."""
        if report.child not in self._children:
            return False
        self.journal.reports[report.child] = report
        self.journal.moved_at = self.journal.moved_at if report.next_try else workflow.now()
        self.journal.usage = self.journal.usage.latest(report.usage)
        self.journal.mirror()
        return True

    async def hand_back(self) -> None:
        """Have every agent return after its current call, and start no other."""
        self.yielding = True
        await self.signal(names.YIELD_SIGNAL)

    async def steer(self) -> None:
        """Send the agents the message that was just added."""
        steer = self.journal.position.steers[-1]
        if workflow.patched("steer-by-reference"):
            # Once it is stored, a long message travels as a reference.
            await self.journal.save()
            unread = [one for one in self.journal.position.steers if one.number == steer.number]
            if not unread:
                return
            (steer,) = unread
        await self.signal(names.STEER_SIGNAL, steer)

    async def signal(self, name: str, *args: object) -> None:
        for handle in list(self._children.values()):
            # A child that has just returned is continued, if need be, from the position.
            with contextlib.suppress(FailureError):
                if handle:
                    await handle.signal(name, args=args)

    def cancel(self) -> None:
        for handle in self._children.values():
            if handle:
                handle.cancel()


def child_id(run: str, attempt: str) -> str:
    # A reset draws other random numbers, so it never collides with a child that it left behind.
    unique = workflow.uuid4().hex[:12]
    room = limits.WORKFLOW_ID - len(f"{run}//{unique}")
    if len(attempt) <= room or not workflow.patched("short-child-ids"):
        room = 300
    return f"{run}/{attempt[-room:]}/{unique}"
