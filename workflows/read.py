"""Lets a client that has no database read through a worker."""

from temporalio import workflow

from towpath.contracts import names
from towpath.contracts.reading import Page, ReadRequest
from towpath.contracts.temporal import activity_stubs
from towpath.workflows.activity_calls import UNDECODABLE, call, failing_as_refused


@workflow.defn(name=names.READ_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class ReadWorkflow:
    @workflow.run
    async def run(self, request: ReadRequest) -> Page:
        with failing_as_refused():
            return await call(activity_stubs.read, request, summary=request.what)
