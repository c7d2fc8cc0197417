"""The activities `change_tenant` and `await_room`."""

from temporalio import activity

from towpath.activities.context import WorkerContext
from towpath.client.cluster import unless_missing
from towpath.client.selection import Selector
from towpath.contracts import names
from towpath.contracts.tenants import RoomFound, RoomRequest, Tenant, TenantChange


async def change_tenant(worker: WorkerContext, change: TenantChange) -> Tenant:
    """Store the caps, and tell the tenant's queue and the runs that wait for money."""
    tenant = await worker.store.tenants.change(change)
    temporal = activity.client()
    capacity = await worker.store.tenants.capacity(tenant.name)
    with unless_missing():
        await temporal.get_workflow_handle(names.tenant_queue_id(tenant.name)).signal(
            names.RESIZE_SIGNAL, capacity
        )
    waiting = Selector(tenants=[tenant.name], wait_kind="budget")
    async for run in temporal.list_workflows(f"{waiting.query()} AND ExecutionStatus = 'Running'"):
        with unless_missing():
            await temporal.get_workflow_handle(run.id).signal(names.CAPS_CHANGED_SIGNAL)
    return tenant


async def await_room(worker: WorkerContext, request: RoomRequest) -> RoomFound:
    """Say at once whether the tenant's cap covers a cost. The name is in the histories of release 0.2.0."""
    if request.cost is None:
        return RoomFound(uses_queue=True)
    tenant = await worker.store.tenants.get(request.tenant)
    if tenant.room is None or tenant.room >= request.cost:
        return RoomFound()
    return RoomFound(lacking="the tenant is at its cap on spend")
