"""Keeping a run within its tenant's caps."""

import asyncio
import contextlib
from collections.abc import Callable

from temporalio import workflow
from temporalio.exceptions import ActivityError

from towpath.contracts import names
from towpath.contracts.queues import Standing
from towpath.contracts.state import Progress
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.tenants import RoomFound, RoomRequest
from towpath.contracts.text import counted
from towpath.workflows.activity_calls import SECOND_RELEASE, call
from towpath.workflows.pipeline.journal_writer import JournalWriter
from towpath.workflows.queue.turns import Turn, Turns, wait_for

_FIRST_PAUSE = 5.0
_LONGEST_PAUSE = 3600.0


class TenantRoom:
    def __init__(self, journal: JournalWriter, turns: Turns) -> None:
        self.cap_changes = 0
        self._journal = journal
        self._turns = turns
        self._tenant = journal.position.origin.marks.tenant or ""
        self._turn: Turn | None = None
        self._asking = asyncio.Lock()

    @property
    def is_needed(self) -> bool:
        """Whether the run must take a place before it does anything more."""
        return bool(self._tenant) and not self._has_place and workflow.patched(SECOND_RELEASE)

    @property
    def _has_place(self) -> bool:
        return self._journal.has_place and not (self._turn and self._turn.is_void)

    async def take_place(self, attempt: str, halting: Callable[[], bool]) -> None:
        """Wait until the run has a place among its tenant's runs at once, or is `halting`."""
        journal = self._journal

        def show(standing: Standing) -> None:
            most = counted(standing.places or 0, "run")
            self._show(attempt, f"it waits for its turn: tenant {self._tenant} may have {most} at once")

        await journal.save()
        async with self._asking:
            if self._has_place or halting():
                return
            if not journal.uses_queue:
                await self._ask_as_0_2_0_did(attempt, halting)
                return
            await self._give_up_place()
            self._turn = await self._turns.ask(names.tenant_queue_id(self._tenant), self._tenant)
            await wait_for(self._turn, show, halting)
            journal.has_place = self._turn.has_come
            if journal.queued:
                self._show(attempt, "")

    async def tend(self) -> None:
        """For as long as the run goes on, give its place up whenever it is idle."""
        while self._tenant:
            await workflow.wait_condition(
                lambda: not self._asking.locked() and (self._lacks_ticket or self._is_idle)
            )
            # `close` must not find a ticket half started.
            await asyncio.shield(self._put_right())

    async def close(self, continuing: bool) -> None:
        """Leave the queue as the history closes, unless the run is `continuing` as new."""
        if not self._tenant:
            return
        await self._put_right()
        if continuing and self._turn:
            await self._turns.hand_over(self._turn)
        elif self._journal.uses_queue:
            await self._give_up_place()

    @property
    def _lacks_ticket(self) -> bool:
        """Whether the run's place is from an earlier history, or from release 0.2.0."""
        return self._journal.uses_queue and self._journal.has_place and self._turn is None

    @property
    def _is_idle(self) -> bool:
        return self._turn is not None and self._journal.position.is_idle

    async def _put_right(self) -> None:
        async with self._asking:
            if self._lacks_ticket:
                self._turn = await self._turns.ask(
                    names.tenant_queue_id(self._tenant), self._tenant, holds=True
                )
            if self._is_idle:
                await self._give_up_place()

    async def _give_up_place(self) -> None:
        turn = self._turn
        self._turn = None
        self._journal.has_place = False
        if turn:
            await self._turns.release(turn)

    async def await_money(self, cost: float, over: Callable[[], bool]) -> bool:
        """Wait until the tenant has room for that cost. False means that the wait was `over` first.

        Room comes with a new period, which begins at midnight, or with a higher cap, which is signalled to the runs
        that Temporal lists as waiting. That list lags, so a run also looks for itself, ever less often.
        """
        request = RoomRequest(run=self._journal.position.run, tenant=self._tenant, cost=cost)
        pause = _FIRST_PAUSE
        while True:
            seen = self.cap_changes
            room = await _ask(request, over)
            if room is None or not room.lacking:
                return room is not None
            until_midnight = 86_400 - workflow.now().timestamp() % 86_400
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda seen=seen: over() or self.cap_changes > seen,  # type: ignore[misc]
                    timeout=min(pause, until_midnight + _FIRST_PAUSE),
                )
            if over():
                return False
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _ask_as_0_2_0_did(self, attempt: str, halting: Callable[[], bool]) -> None:
        """Replay how that release asked for a place. Today's answer sends the run to the queue."""
        request = RoomRequest(run=self._journal.position.run, tenant=self._tenant)
        room = await _ask(request, halting)
        if room and room.lacking:
            self._show(attempt, room.lacking)
            room = await _ask(request, halting)
            self._show(attempt, "")
        if room and room.uses_queue:
            self._journal.uses_queue = True
        else:
            self._journal.has_place = room is not None

    def _show(self, attempt: str, doing: str) -> None:
        self._journal.queued = Progress(attempt=attempt, turn=0, doing=doing) if doing else None
        self._journal.mirror()


async def _ask(request: RoomRequest, over: Callable[[], bool]) -> RoomFound | None:
    asking = asyncio.create_task(
        call(activity_stubs.await_room, request, summary="look at the tenant's caps")
    )
    await workflow.wait_condition(lambda: asking.done() or over())
    if asking.done():
        return asking.result()
    asking.cancel()
    with contextlib.suppress(ActivityError, asyncio.CancelledError):
        await asking
    return None
