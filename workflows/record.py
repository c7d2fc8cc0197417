"""The workflows that bisect a run, and that import one."""

from temporalio import workflow

from towpath.contracts import names
from towpath.contracts.record import Bisection, BisectRequest, Imported, ImportRequest
from towpath.contracts.temporal import activity_stubs
from towpath.workflows.activity_calls import UNDECODABLE, call, failing_as_refused


@workflow.defn(name=names.BISECT_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class BisectWorkflow:
    @workflow.run
    async def run(self, request: BisectRequest) -> Bisection:
        with failing_as_refused():
            return await call(activity_stubs.bisect, request)


@workflow.defn(name=names.IMPORT_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class ImportWorkflow:
    @workflow.run
    async def run(self, request: ImportRequest) -> Imported:
        try:
            with failing_as_refused():
                return await call(activity_stubs.import_run, request)
        finally:
            await call(activity_stubs.drop_upload, request, cleanup=True)
