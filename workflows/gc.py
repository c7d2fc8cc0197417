"""Removes old runs, and then the idle directories of each worker's home."""

from temporalio import workflow

from towpath.contracts import names
from towpath.contracts.collection import Collected, GcRequest
from towpath.contracts.temporal import activity_stubs
from towpath.workflows.activity_calls import UNDECODABLE, call, failing_as_refused


@workflow.defn(name=names.GC_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class GcWorkflow:
    @workflow.run
    async def run(self, request: GcRequest) -> Collected:
        with failing_as_refused():
            collected = await call(activity_stubs.remove_runs, request)
            swept = [
                await call(activity_stubs.remove_directories, request, near=queue)
                for queue in collected.queues
            ]
        # A worker that is gone is stood in for by another, which must not count twice.
        return Collected(
            **collected.model_dump(exclude={"queues", "directories"}),
            directories=sum({one.queues[0]: one.directories for one in reversed(swept)}.values()),
        )
