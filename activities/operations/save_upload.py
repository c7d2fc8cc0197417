"""The `save_upload` activity."""

import base64

from towpath.activities.context import WorkerContext
from towpath.contracts.files import Upload
from towpath.contracts.temporal.activity_stubs import Done


async def save_upload(worker: WorkerContext, upload: Upload) -> Done:
    await worker.store.facts.save_upload(upload.run, base64.b64decode(upload.data))
    return Done()
