"""Noticing what no run can say of itself: that it was terminated, or that it has stalled. This drives no run."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import get_args

import structlog
from temporalio.client import Client
from temporalio.runtime import Runtime
from temporalio.service import RPCError

from towpath.activities.context import WorkerContext
from towpath.activities.run.webhooks import start_webhook
from towpath.client.client import find
from towpath.client.selection import Selector, select
from towpath.client.stalls import stall_of
from towpath.client.transport import Transport
from towpath.contracts import names
from towpath.contracts.errors import InvalidInput, NotFound, Refused, TowpathError
from towpath.contracts.events import Notification
from towpath.contracts.state import Stall
from towpath.contracts.text import preview
from towpath.store import Store
from towpath.workers.settings import Settings

log = structlog.get_logger()

_TERMINATIONS_EVERY = 5
_GAUGES_EVERY = 30
_LOOK_BACK = timedelta(days=3)
_INDEX_LAG = timedelta(minutes=2)
_STILL = timedelta(seconds=30)


async def keep_watch(settings: Settings, worker: WorkerContext, client: Client) -> None:
    transport = Transport(client, worker.shared_queue, None, worker.store)
    looks = []
    if settings.webhook_url:
        looks.append(_every(_TERMINATIONS_EVERY, _Terminations(transport).announce))
    if settings.metrics_address:
        looks.append(_every(_GAUGES_EVERY, _Gauges(transport, worker.store).measure))
    await asyncio.gather(*looks)


async def _every(seconds: float, look: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await look()
        except (TowpathError, RPCError, TimeoutError) as error:
            log.warning("the look at the runs failed", reason=preview(str(error)))
        await asyncio.sleep(seconds)


class _Terminations:
    """Every worker looks. A webhook's workflow id is its event's, so only one is sent."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._since = datetime.now(UTC) - _LOOK_BACK
        self._seen: set[str] = set()

    async def announce(self) -> None:
        began = datetime.now(UTC)
        query = (
            f"WorkflowType IN {names.RUN_WORKFLOWS} AND ExecutionStatus IN ('Terminated', 'TimedOut')"
            f" AND TaskQueue = '{self._transport.task_queue}' AND CloseTime > '{self._since.isoformat()}'"
        )
        found = {one.run_id: one.id async for one in self._transport.temporal.list_workflows(query)}
        for execution in found.keys() - self._seen:
            # An id that no run may have, or a key that is gone, must not keep the others from being told.
            with contextlib.suppress(InvalidInput, Refused, NotFound):
                await asyncio.wait_for(self._announce(found[execution], execution), 60)
            self._seen.add(execution)
        self._seen &= found.keys()
        self._since = began - _INDEX_LAG

    async def _announce(self, run_id: str, execution: str) -> None:
        description = await self._transport.describe(run_id)
        # A reset terminates an execution too, and then the run has not ended.
        if description is None or description.last_execution != execution:
            return
        events = [event async for event in (await find(self._transport, run_id)).events()]
        endings = [event for event in events if event.type == "ended" and event.run == run_id]
        state = description.state
        if endings:
            notification = Notification(
                event=endings[-1].but(cursor=0), labels=state.labels, tenant=state.tenant
            )
            await start_webhook(self._transport.temporal, self._transport.task_queue, notification)


class _Gauges:
    def __init__(self, transport: Transport, store: Store) -> None:
        self._transport = transport
        self._store = store
        meter = Runtime.default().metric_meter.with_additional_attributes(
            {"task_queue": transport.task_queue}
        )
        self._stalled = meter.create_gauge("towpath_stalled_runs")
        self._cap_used = meter.create_gauge_float("towpath_tenant_cap_used")
        self._capped: set[str] = set()

    async def measure(self) -> None:
        now = datetime.now(UTC)
        selector = Selector(status="running", task_queue=self._transport.task_queue)
        stalled = dict.fromkeys(get_args(Stall.model_fields["reason"].annotation), 0)
        for state in await select(self._transport, selector, None, None):
            moved = state.moved_at or state.started_at
            if state.kind != "chain" and (moved is None or now - moved > _STILL):
                stall = await stall_of(self._transport.temporal, state.id)
                if stall:
                    stalled[stall.reason] += 1
        for reason, number in stalled.items():
            self._stalled.set(number, {"reason": reason})
        # Last, since this waits for as long as Postgres is down.
        async with asyncio.timeout(_GAUGES_EVERY):
            used = {
                one.name: one.spent / one.max_cost if one.max_cost else 1
                for one in await self._store.tenants.capped()
            }
        self._capped |= used.keys()
        for name in self._capped:
            self._cap_used.set(used.get(name, 0.0), {"tenant": name})
