"""The workflow that changes a tenant's caps."""

from temporalio import workflow

from towpath.contracts import names
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.tenants import Tenant, TenantChange
from towpath.workflows.activity_calls import UNDECODABLE, call, failing_as_refused


@workflow.defn(name=names.TENANT_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class TenantWorkflow:
    @workflow.run
    async def run(self, change: TenantChange) -> Tenant:
        with failing_as_refused():
            return await call(activity_stubs.change_tenant, change)
