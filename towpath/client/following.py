"""Following a run with a long poll on its history, which costs nothing while the run is idle."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Self

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client
from temporalio.service import RPCError

from towpath.client.transport import Transport
from towpath.contracts.errors import Unavailable
from towpath.contracts.events import Event, unrecorded_end
from towpath.contracts.money import Usage
from towpath.contracts.reading import EventQuery
from towpath.contracts.state import State

_QUIET = (EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED, EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED)
_BREATH = 0.02
_RECONNECT = 0.3
_REREAD = 1.0
_SLOWEST_PULL_POLL = 30.0


class Changes:
    """Tells when something has happened in a run's workflow, or in that of a chain's running spec."""

    def __init__(self, temporal: Client) -> None:
        self._temporal = temporal
        self._changed = asyncio.Event()
        self._polls: dict[str, asyncio.Task[None]] = {}
        self.activities = 0
        """This grows whenever an activity has ended, and so may have stored something."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for poll in self._polls.values():
            poll.cancel()

    async def next(self, state: State, timeout: float | None = None) -> None:
        """Return once the state may be another. A new poll reads its history from the start, so it misses nothing."""
        wanted = {
            state.id,
            *(spec.run_id for spec in state.specs if spec.run_id and spec.status == "running"),
        }
        for workflow in self._polls.keys() - wanted:
            self._polls.pop(workflow).cancel()
        for workflow in wanted:
            before = self._polls.get(workflow)
            if before is None or before.done():
                self._polls[workflow] = asyncio.create_task(self._poll(workflow, _RECONNECT if before else 0))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), timeout)
        await asyncio.sleep(_BREATH)
        self._changed.clear()

    def again(self) -> None:
        """Have the next call return soon, because the last change could not be read."""
        asyncio.get_running_loop().call_later(_RECONNECT, self._changed.set)

    async def _poll(self, workflow: str, delay: float) -> None:
        await asyncio.sleep(delay)
        with contextlib.suppress(RPCError):
            async for event in self._temporal.get_workflow_handle(workflow).fetch_history_events(
                wait_new_event=True
            ):
                self.activities += event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED
                if event.event_type not in _QUIET:
                    self._changed.set()
        self._changed.set()


async def event_stream(
    transport: Transport,
    run: str,
    state_now: Callable[[], Awaitable[State]],
    after: int,
    follow_pulls: bool,
    completed: Callable[[State], Awaitable[State]],
) -> AsyncGenerator[Event]:
    request = EventQuery(run=run, after=after)
    state = State(id=run)
    read: tuple[State, int] | None = None
    last: Event | None = None
    reread: float | None = None
    pull_poll = 2.0
    async with Changes(transport.temporal) as changes:
        while True:
            try:
                state = (await state_now()).but(progress=[], usage=Usage(), moved_at=None)
                if follow_pulls and state.ended:
                    state = await completed(state)
                now = (state, changes.activities)
                if now != read or (reread and time.monotonic() >= reread):
                    while (page := await transport.read(request)).next:
                        for event in page.events:
                            last = last if event.type == "delivery" else event
                            yield event
                        request = request.but(after=page.next)
                    # A live run's state can be a moment ahead of what is stored, so a new one is read twice.
                    reread = time.monotonic() + _REREAD if now != read else None
                    read = now
                told_the_end = last is not None and last.type == "ended" and last.run == run
                if state.ended and not told_the_end and (last or not after):
                    description = await transport.describe(run)
                    last = unrecorded_end(state, last, description.first_execution if description else run)
                    yield last
            except Unavailable:
                changes.again()
                await changes.next(state)
                continue
            if not state.ended:
                await changes.next(state, reread and max(reread - time.monotonic(), 0))
            elif follow_pulls and any(one.state == "pr_open" for one in state.deliveries):
                await asyncio.sleep(pull_poll)
                pull_poll = min(pull_poll * 1.2, _SLOWEST_PULL_POLL)
            else:
                return
