"""Work that outlives the activity that began it.

Temporal gives up on a healthy activity after its own outage, and then sends the same work again. Ending
the first would pay for a model call twice or cut a command short, so the second joins it instead.
"""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from temporalio import activity

T = TypeVar("T")

_GRACE = 20.0


@dataclass
class _Flight:
    run: str
    task: asyncio.Task[Any]
    waiters: int = 0
    expiry: asyncio.TimerHandle | None = None


class Flights:
    def __init__(self) -> None:
        self._flights: dict[str, _Flight] = {}

    def __len__(self) -> int:
        return len(self._flights)

    async def join(self, key: str, run: str, work: Callable[[], Coroutine[Any, Any, T]], paid: bool) -> T:
        """Left alone, paid work runs to its end; other work has a short while to be claimed."""
        flight = self._launch(key, run, work)
        if flight.expiry:
            flight.expiry.cancel()
        flight.waiters += 1
        try:
            result: T = await asyncio.shield(flight.task)
            return result
        except asyncio.CancelledError:
            why = activity.cancellation_details()
            if flight.waiters == 1 and (why is None or why.cancel_requested or why.worker_shutdown):
                await _end([flight])
                if not flight.task.cancelled():
                    return cast(T, flight.task.result())
            elif flight.waiters == 1 and not paid:
                flight.expiry = asyncio.get_running_loop().call_later(_GRACE, flight.task.cancel)
            raise
        finally:
            flight.waiters -= 1

    def aside(self, key: str, work: Callable[[], Coroutine[Any, Any, None]]) -> asyncio.Task[Any]:
        """Work that belongs to no run, and that nobody need wait for."""
        return self._launch(key, "", work).task

    def _launch(self, key: str, run: str, work: Callable[[], Coroutine[Any, Any, Any]]) -> _Flight:
        flight = self._flights.get(key)
        if flight is None or flight.task.cancelling():
            flight = self._flights[key] = _Flight(run, asyncio.create_task(work()))
            flight.task.add_done_callback(lambda task: self._land(key, task))
        return flight

    async def end_unclaimed(self, run: str | None = None) -> None:
        await _end([one for one in self._flights.values() if not one.waiters and run in (None, one.run)])

    def _land(self, key: str, task: asyncio.Task[Any]) -> None:
        if (flight := self._flights.get(key)) and flight.task is task:
            del self._flights[key]
        if not task.cancelled():
            task.exception()


async def _end(flights: list[_Flight]) -> None:
    for flight in flights:
        flight.task.cancel()
    if flights:
        await asyncio.wait([flight.task for flight in flights])
