"""The activities `change_tenant` and `await_room`."""

from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from towpath.activities.runtime.as_client import transport_of
from towpath.activities.runtime.context import WorkerContext
from towpath.contracts.tenants import RoomFound, RoomRequest, Tenant, TenantChange
from towpath.contracts.text import counted

_NO_ROOM = "no_room"
_FIRST_IN_LINE, _SLOWEST = 3, 30
"""The most seconds between two tries, for the run whose turn is next and for any other."""


async def change_tenant(worker: WorkerContext, change: TenantChange) -> Tenant:
    return await worker.store.tenants.change(change)


async def await_room(worker: WorkerContext, request: RoomRequest) -> RoomFound:
    """A patient request fails until there is room. Temporal's retries hold no slot, and add nothing to history."""
    tenant = await worker.store.tenants.get(request.tenant)
    if request.cost is not None:
        if tenant.room is None or tenant.room >= request.cost:
            return RoomFound()
        raise _try_again(f"tenant {tenant.name} is at its cap on spend", _SLOWEST)
    queued = await _queued_before(worker, tenant, request.run)
    if queued is None:
        return RoomFound()
    lacking = (
        f"it waits for its turn: tenant {tenant.name} may have {counted(tenant.max_runs or 0, 'run')} at once"
    )
    if request.patient:
        raise _try_again(lacking, min(_FIRST_IN_LINE * (queued + 1), _SLOWEST))
    return RoomFound(lacking=lacking)


async def _queued_before(worker: WorkerContext, tenant: Tenant, run: str) -> int | None:
    """Count the runs that wait before this one. None means that it has a place."""
    before = await worker.store.tenants.ask_for_place(tenant.name, run)
    if tenant.max_runs is None or len(before) < tenant.max_runs:
        return None
    # A run that was terminated gave nothing up. The first in line looks at those with places, and each
    # other run at the one before it.
    transport = transport_of(worker)
    for other in list(before if len(before) == tenant.max_runs else before[-1:]):
        description = await transport.describe(other)
        if not (description and description.live):
            await worker.store.tenants.give_up_place(other)
            before.remove(other)
    return len(before) - tenant.max_runs if len(before) >= tenant.max_runs else None


def _try_again(why: str, longest: float) -> ApplicationError:
    delay = timedelta(seconds=min(activity.info().attempt / 2, longest))
    return ApplicationError(
        why, type=_NO_ROOM, next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN
    )
