"""The queue workflow. It has one place for a branch and several for a tenant, and it ends when it is empty."""

import asyncio
from datetime import timedelta

from temporalio import workflow

from towpath.contracts import limits, names
from towpath.contracts.queues import Capacity, Joining, Line, Standing, TurnTicket
from towpath.contracts.temporal import visibility
from towpath.contracts.text import listing
from towpath.workflows.activity_calls import history_is_long, signal_if_open

_SIGNALS_AT_ONCE = 100
_REMIND_EVERY = timedelta(minutes=5)


@workflow.defn(name=names.QUEUE_WORKFLOW)
class QueueWorkflow:
    @workflow.init
    def __init__(self, line: Line) -> None:
        self.line = line
        # It continues as new only once everybody has been told.
        self.told = line.ahead_of_each()
        self.changed = True

    @workflow.run
    async def run(self, line: Line) -> None:
        while True:
            while self.changed:
                self.changed = False
                await self.tell_changes()
            if not self.line.tickets:
                return
            self.show()
            task_queue = self.task_queue_to_use()
            if history_is_long(limits.HISTORY_EVENTS) or task_queue != self.line.task_queue:
                workflow.continue_as_new(self.line.but(task_queue=task_queue), task_queue=task_queue)
            await self.await_change()

    async def await_change(self) -> None:
        """Somebody may terminate a ticket together with its holder, and then nobody reports that the place is free.

        So the holders are told again from time to time while others wait. The signal fails for one that has closed.
        """
        try:
            await workflow.wait_condition(
                lambda: self.changed, timeout=_REMIND_EVERY if self.line.waiting else None
            )
        except TimeoutError:
            self.told = {ticket: ahead for ticket, ahead in self.told.items() if ahead is not None}
            self.changed = True

    async def tell_changes(self) -> None:
        before = self.told
        self.told = self.line.ahead_of_each()
        news = [(one, ahead) for one, ahead in self.told.items() if one not in before or before[one] != ahead]
        for start in range(0, len(news), _SIGNALS_AT_ONCE):
            await asyncio.gather(*(self.tell(*one) for one in news[start : start + _SIGNALS_AT_ONCE]))

    async def tell(self, ticket: TurnTicket, ahead: str | None) -> None:
        standing = Standing(ticket=ticket, behind=ahead, places=self.line.capacity.places)
        if not await signal_if_open(ticket.holder, names.STANDING_SIGNAL, standing):
            self.leave(ticket)

    def task_queue_to_use(self) -> str:
        """Stay with workers that somebody in line needs, so that the queue does not outlive its own workers."""
        own = self.line.task_queue
        needed = [ticket.task_queue for ticket in self.line.tickets if ticket.task_queue]
        return needed[0] if needed and own not in needed else own

    def show(self) -> None:
        counts = {"running": len(self.line.holding), "queued": len(self.line.waiting)}
        if counts != workflow.memo():
            workflow.upsert_memo(counts)
        holding, waiting = (
            visibility.code(listing(holders, 20), 3000) or "nobody" for holders in self.queue().values()
        )
        workflow.set_current_details(f"**Holding:** {holding}\n\n**Waiting:** {waiting}")

    @workflow.signal(name=names.JOIN_SIGNAL)
    def join(self, joining: Joining) -> None:
        self.line = self.line.joined(joining)
        self.changed = True

    @workflow.signal(name=names.LEAVE_SIGNAL)
    def leave(self, ticket: TurnTicket) -> None:
        self.line = self.line.without(ticket)
        self.changed = True

    @workflow.signal(name=names.RESIZE_SIGNAL)
    def resize(self, capacity: Capacity) -> None:
        self.line = self.line.resized(capacity)
        self.changed = True

    @workflow.query(name=names.QUEUE_QUERY)
    def queue(self) -> dict[str, list[str]]:
        """Give the ids of the workflows that hold and that wait, in order."""
        return {
            "holding": [ticket.holder for ticket in self.line.holding],
            "waiting": [ticket.holder for ticket in self.line.waiting],
        }
