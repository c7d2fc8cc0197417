"""Lets a client that has no database store an image through a worker, so that no run's history holds it."""

from temporalio import workflow

from towpath.contracts import names
from towpath.contracts.files import Upload
from towpath.contracts.temporal import activity_stubs
from towpath.workflows.activity_calls import UNDECODABLE, call


@workflow.defn(name=names.UPLOAD_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class UploadWorkflow:
    @workflow.run
    async def run(self, upload: Upload) -> None:
        await call(activity_stubs.save_upload, upload)
