"""Lets a client that has no database read through a worker."""

from temporalio import workflow
from temporalio.exceptions import ActivityError

from towpath.contracts import names
from towpath.contracts.reading import Page, ReadRequest
from towpath.contracts.temporal import activity_stubs
from towpath.workflows.activity_calls import UNDECODABLE, call, error_of, failure_of


@workflow.defn(name=names.READ_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class ReadWorkflow:
    @workflow.run
    async def run(self, request: ReadRequest) -> Page:
        try:
            return await call(activity_stubs.read, request, summary=request.what)
        except ActivityError as failure:
            raise failure_of(error_of(failure)) from None
