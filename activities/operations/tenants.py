"""The activities `change_tenant` and `await_room`."""

from collections.abc import Iterable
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
    await _drop_the_dead(worker, await worker.store.tenants.in_line(change.name))
    return await worker.store.tenants.change(change)


async def await_room(worker: WorkerContext, request: RoomRequest) -> RoomFound:
    """A patient request fails until there is room. Temporal's retries hold no slot, and add nothing to history."""
    tenant = await worker.store.tenants.get(request.tenant)
    if request.cost is not None:
        if tenant.room is None or tenant.room >= request.cost:
            return RoomFound()
        raise _try_again(f"tenant {tenant.name} is at its cap on spend", _SLOWEST)
    queued = await _queued_before(worker, tenant, request)
    if queued is None:
        return RoomFound()
    lacking = (
        f"it waits for its turn: tenant {tenant.name} may have {counted(tenant.max_runs or 0, 'run')} at once"
    )
    if request.patient:
        raise _try_again(lacking, min(_FIRST_IN_LINE * (queued + 1), _SLOWEST))
    return RoomFound(lacking=lacking)


async def _queued_before(worker: WorkerContext, tenant: Tenant, request: RoomRequest) -> int | None:
    """Count the runs that wait before this one. None means that it has a place."""
    before = await worker.store.tenants.ask_for_place(tenant.name, request.run)
    if tenant.max_runs is None or len(before) < tenant.max_runs:
        return None
    # A newcomer and the first in line look at the runs that have places. Each looks at the one before it.
    is_next = len(before) == tenant.max_runs or not request.patient
    suspects = {*(before[: tenant.max_runs] if is_next else ()), *before[-1:]}
    queued = len(before) - await _drop_the_dead(worker, suspects) - tenant.max_runs
    return queued if queued >= 0 else None


async def _drop_the_dead(worker: WorkerContext, runs: Iterable[str]) -> int:
    """A run that was terminated in Temporal gave nothing up. Give how many of these were."""
    dropped = 0
    for run in runs:
        description = await transport_of(worker).describe(run)
        if not (description and description.live):
            await worker.store.tenants.give_up_place(run)
            dropped += 1
    return dropped


def _try_again(why: str, longest: float) -> ApplicationError:
    delay = timedelta(seconds=min(activity.info().attempt / 2, longest))
    return ApplicationError(
        why, type=_NO_ROOM, next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN
    )
