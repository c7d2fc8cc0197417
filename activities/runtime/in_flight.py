"""Work that outlives the activity that began it.

Temporal gives up on a healthy activity after its own outage, and then sends the same work again. Ending
the first would pay for a model call twice or cut a command short, so the second joins it instead.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import structlog
from temporalio import activity

from towpath.activities.runtime.ownership import CLAIMS, GRACE, Claims

log = structlog.get_logger()
T = TypeVar("T")
_LOOK_EVERY = 2


@dataclass
class _Work:
    claims: Claims
    task: asyncio.Task[Any]
    expiry: asyncio.TimerHandle | None = None


class InFlight:
    def __init__(self) -> None:
        self._work: dict[str, _Work] = {}

    def __len__(self) -> int:
        return len(self._work)

    async def join(
        self, key: str, claims: Claims, work: Callable[[], Coroutine[Any, Any, T]], paid: bool
    ) -> T:
        """Start the work, or wait for it if it is under way.

        Unclaimed `paid` work runs to its end; other work expires.
        """
        token = activity.info().task_token
        entry = self._launch(key, claims, work)
        if entry.expiry:
            entry.expiry.cancel()
        entry.claims.tokens.append(token)
        try:
            result: T = await asyncio.shield(entry.task)
            return result
        except asyncio.CancelledError:
            # Temporal also cancels an activity that it has timed out. Only a real cancellation or a
            # shutdown ends the work; otherwise the retry is expected to claim it.
            why = activity.cancellation_details()
            alone = entry.claims.tokens == [token]
            if alone and (why is None or why.cancel_requested or why.worker_shutdown):
                await _end([entry])
                # Work that finished all the same has been stored, so the workflow must hear of it.
                if not entry.task.cancelled():
                    return cast(T, entry.task.result())
            elif alone and not paid:
                entry.expiry = asyncio.get_running_loop().call_later(GRACE, entry.task.cancel)
            raise
        finally:
            entry.claims.tokens.remove(token)

    def aside(
        self, key: str, work: Callable[[], Coroutine[Any, Any, None]], run: str = ""
    ) -> asyncio.Task[Any]:
        """Start background work that nobody need wait for. If it is a run's, it ends when the run does."""
        return self._launch(key, Claims(run), work).task

    async def wait_for(self, key: str) -> None:
        """Wait until that background work is over, however it ends."""
        if key in self._work:
            await asyncio.wait([self._work[key].task])

    def _launch(self, key: str, claims: Claims, work: Callable[[], Coroutine[Any, Any, Any]]) -> _Work:
        entry = self._work.get(key)
        if entry is None or entry.task.cancelling():
            context = contextvars.copy_context()
            context.run(CLAIMS.set, claims)
            claims.task = asyncio.create_task(work(), context=context)
            entry = self._work[key] = _Work(claims, claims.task)
            entry.task.add_done_callback(lambda task: self._land(key, task))
        return entry

    async def end_unclaimed(self, run: str | None = None) -> None:
        unclaimed = [entry for entry in self._work.values() if not entry.claims.tokens]
        await _end([entry for entry in unclaimed if run in (None, entry.claims.run)])

    async def watch(self, position_of: Callable[[str], Awaitable[object]]) -> None:
        """End the background work of runs that have no position any more. Another worker may have seen their end."""
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            for run in {entry.claims.run for entry in self._work.values() if not entry.claims.tokens} - {""}:
                try:
                    if await position_of(run) is None:
                        await self.end_unclaimed(run)
                except Exception as error:
                    log.warning("could not look at a run that has background work", run=run, error=str(error))

    def _land(self, key: str, task: asyncio.Task[Any]) -> None:
        entry = self._work.get(key)
        if entry and entry.task is task:
            del self._work[key]
        if not task.cancelled():
            task.exception()


async def _end(in_flight: list[_Work]) -> None:
    for entry in in_flight:
        entry.task.cancel()
    if in_flight:
        await asyncio.wait([entry.task for entry in in_flight])
