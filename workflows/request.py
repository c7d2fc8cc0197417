"""The request workflow, which records a request that its run cannot record."""

from temporalio import workflow

from towpath.contracts import names


@workflow.defn(name=names.REQUEST_WORKFLOW, failure_exception_types=[TypeError])
class RequestWorkflow:
    """Does nothing. Its id and its memo are the record."""

    @workflow.run
    async def run(self) -> None:
        return None
