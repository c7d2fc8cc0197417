"""Keeping a run within its tenant's caps."""

import asyncio
import contextlib
from collections.abc import Callable

from temporalio import workflow
from temporalio.exceptions import ActivityError

from towpath.contracts.state import Progress
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.tenants import RoomFound, RoomRequest
from towpath.workflows.activity_calls import SECOND_RELEASE, call
from towpath.workflows.pipeline.journal_writer import JournalWriter


class TenantRoom:
    def __init__(self, journal: JournalWriter) -> None:
        self._journal = journal
        self._asking = asyncio.Lock()

    @property
    def is_needed(self) -> bool:
        """Whether the run must take a place before it does anything more."""
        has_tenant = self._journal.position.origin.marks.tenant is not None
        return has_tenant and not self._journal.has_place and workflow.patched(SECOND_RELEASE)

    async def take_place(self, attempt: str, halting: Callable[[], bool]) -> None:
        """Wait until the run has a place among its tenant's runs at once, or is `halting`."""
        journal = self._journal
        tenant = journal.position.origin.marks.tenant or ""
        await journal.save()
        async with self._asking:
            if journal.has_place or halting():
                return
            request = RoomRequest(run=journal.position.run, tenant=tenant, patient=False)
            room = await _ask(request, halting)
            if room and room.lacking:
                journal.queued = Progress(attempt=attempt, turn=0, doing=room.lacking)
                journal.mirror()
                room = await _ask(request.but(patient=True), halting)
                journal.queued = None
                journal.mirror()
            journal.has_place = room is not None

    async def await_money(self, cost: float, over: Callable[[], bool]) -> bool:
        """Wait until the tenant has room for that cost. False means that the wait was `over` first."""
        position = self._journal.position
        request = RoomRequest(run=position.run, tenant=position.origin.marks.tenant or "", cost=cost)
        return await _ask(request, over) is not None


async def _ask(request: RoomRequest, over: Callable[[], bool]) -> RoomFound | None:
    asking = asyncio.create_task(
        call(activity_stubs.await_room, request, summary="wait for the tenant's caps")
    )
    await workflow.wait_condition(lambda: asking.done() or over())
    if asking.done():
        return asking.result()
    asking.cancel()
    with contextlib.suppress(ActivityError, asyncio.CancelledError):
        await asking
    return None
