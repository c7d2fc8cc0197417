"""Setting a tenant's caps, and reading them."""

import uuid
from typing import Literal

from towpath.client import arguments
from towpath.client.transport import Transport, translated
from towpath.contracts import names
from towpath.contracts.reading import TenantQuery
from towpath.contracts.tenants import Period, Tenant, TenantChange


class Tenants:
    """`Client.tenants`. A tenant exists as soon as a run names it, and has no caps until it is given some."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def set(
        self,
        name: str,
        *,
        max_cost: arguments.Cost = None,
        per: Period | None = None,
        max_runs: int | Literal["unlimited"] | None = None,
        request_id: str | None = None,
    ) -> Tenant:
        """Change the caps that are given. They hold from each run's next model call, or its next start."""
        with translated():
            change = TenantChange(
                name=name,
                request_id=arguments.request_id(request_id),
                max_cost=max_cost,
                per=per,
                max_runs=max_runs,
            )
        workflow_id = f"/tenant/{uuid.uuid4().hex}"
        queue = self._transport.task_queue
        tenant = await self._transport.execute(
            names.TENANT_WORKFLOW, change, workflow_id, Tenant, "a worker to set the caps", queue
        )
        return await self._with_counts(tenant)

    async def get(self, name: str) -> Tenant:
        with translated():
            request = TenantQuery(tenant=name)
        return await self._with_counts(Tenant.model_validate_json(await self._transport.read_whole(request)))

    async def _with_counts(self, tenant: Tenant) -> Tenant:
        """Add how many runs are at work and queued. The queue's memo has that, so it needs no worker."""
        return tenant.but(**await self._transport.memo_if_open(names.tenant_queue_id(tenant.name)))
