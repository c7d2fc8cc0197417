"""The ticket workflow, which keeps its parent in a queue for as long as the parent wants that and is open."""

import contextlib
from datetime import timedelta

from temporalio import workflow

from towpath.contracts import names
from towpath.contracts.queues import Joining
from towpath.contracts.temporal import activity_stubs
from towpath.workflows.activity_calls import call, cancelling, finish_despite_cancel, signal_if_open

_JOIN_AGAIN = timedelta(hours=1)
"""Joining again changes nothing, unless the queue was full or somebody has terminated it."""


@workflow.defn(name=names.TICKET_WORKFLOW)
class TicketWorkflow:
    def __init__(self) -> None:
        self.is_over = False
        self.is_handed_over = False

    @workflow.run
    async def run(self, joining: Joining) -> None:
        # The work is never interrupted, so the queue cannot hear of the leaving before the joining.
        await finish_despite_cancel(self.stay_in_line(joining))

    async def stay_in_line(self, joining: Joining) -> None:
        while True:
            await call(activity_stubs.join_queue, joining, summary=joining.ticket.queue[:150], cleanup=True)
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(lambda: self.is_over or cancelling(), timeout=_JOIN_AGAIN)
                break
        if not self.is_handed_over:
            await signal_if_open(joining.ticket.queue, names.LEAVE_SIGNAL, joining.ticket)

    @workflow.signal(name=names.RELEASE_SIGNAL)
    def release(self) -> None:
        self.is_over = True

    @workflow.signal(name=names.HAND_OVER_SIGNAL)
    def hand_over(self) -> None:
        """End without leaving. The parent continues as new, and its next ticket takes this one's position."""
        self.is_over = True
        self.is_handed_over = True
