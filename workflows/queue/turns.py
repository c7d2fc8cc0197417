"""The side of a workflow that asks for turns."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from temporalio import workflow

from towpath.contracts import names
from towpath.contracts.queues import Joining, Standing, TurnTicket
from towpath.contracts.temporal import visibility
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT
from towpath.workflows.activity_calls import signal_if_open


@dataclass
class Turn:
    ticket: TurnTicket
    standing: Standing | None = None
    """The queue's latest word while the holder waits."""
    has_come: bool = False
    is_void: bool = False
    """The ticket has ended without being asked to, as after a reset, so the holder must ask again."""


class Turns:
    """The workflow must pass its `standing` signals to `hear`."""

    def __init__(self) -> None:
        self._open: dict[str, Turn] = {}

    async def ask(self, queue: str, tenant: str | None = None, holds: bool = False) -> Turn:
        info = workflow.info()
        ticket = TurnTicket(
            queue=queue, holder=info.workflow_id, id=workflow.uuid4().hex[:12], task_queue=info.task_queue
        )
        turn = self._open[ticket.id] = Turn(ticket, has_come=holds)
        child = await workflow.start_child_workflow(
            names.TICKET_WORKFLOW,
            Joining(ticket=ticket, tenant=tenant, holds=holds),
            id=_workflow_id(ticket),
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            task_timeout=TASK_TIMEOUT,
            static_summary=visibility.code(queue),
        )

        def note_end(_: object) -> None:
            turn.is_void = True
            if not child.cancelled():
                child.exception()

        child.add_done_callback(note_end)
        return turn

    async def release(self, turn: Turn) -> None:
        del self._open[turn.ticket.id]
        if not await signal_if_open(_workflow_id(turn.ticket), names.RELEASE_SIGNAL):
            await signal_if_open(turn.ticket.queue, names.LEAVE_SIGNAL, turn.ticket)

    async def hand_over(self, turn: Turn) -> None:
        """Keep the position through continue-as-new, at which Temporal cancels the ticket."""
        await signal_if_open(_workflow_id(turn.ticket), names.HAND_OVER_SIGNAL)

    @contextlib.asynccontextmanager
    async def holding(self, queue: str, on_wait: Callable[[Standing], None]) -> AsyncIterator[None]:
        """Wait for a turn, and have it for as long as the block lasts."""
        while True:
            turn = await self.ask(queue)
            try:
                await wait_for(turn, on_wait, lambda: False)
                if turn.has_come:
                    yield
                    return
            finally:
                await self.release(turn)

    async def hear(self, standing: Standing) -> None:
        turn = self._open.get(standing.ticket.id)
        if turn:
            turn.standing = standing
            turn.has_come = turn.has_come or standing.behind is None
        elif standing.ticket.id and standing.behind is None:
            # A frozen worker may send a join long after its ticket has left. Nobody else would free that place.
            await signal_if_open(standing.ticket.queue, names.LEAVE_SIGNAL, standing.ticket)


async def wait_for(turn: Turn, on_wait: Callable[[Standing], None], giving_up: Callable[[], bool]) -> None:
    """Wait until the turn has come or is void. Meanwhile `on_wait` is told who is ahead."""

    def is_over() -> bool:
        return turn.has_come or turn.is_void or giving_up()

    while not is_over():
        if turn.standing:
            on_wait(turn.standing)
            turn.standing = None
        await workflow.wait_condition(lambda: is_over() or turn.standing is not None)


def _workflow_id(ticket: TurnTicket) -> str:
    return f"{ticket.holder}/ticket/{ticket.id}"
