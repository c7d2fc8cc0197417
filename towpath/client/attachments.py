"""Sending people's images to the database, so that a request need only name them."""

import asyncio
import base64
import os
import uuid
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from towpath.client.transport import PATIENCE, Transport, translated
from towpath.contracts import limits, names
from towpath.contracts.base import digest_bytes
from towpath.contracts.errors import InvalidInput
from towpath.contracts.files import Attachment, Upload
from towpath.contracts.text import encodable, preview

Attach = Sequence[str | os.PathLike[str] | bytes]
"""Images, each as a path or as its file's bytes."""


async def upload(transport: Transport, run: str, given: Attach) -> list[Attachment]:
    if isinstance(given, str | bytes):
        raise InvalidInput("`attach` takes a list of images")
    if len(given) > limits.IMAGES_AT_ONCE:
        raise InvalidInput(f"at most {limits.IMAGES_AT_ONCE} images can be attached at once")
    images = [await asyncio.to_thread(_read, number, one) for number, one in enumerate(given, 1)]
    for _, image in images:
        await store_blob(transport, run, image)
    return [Attachment(name=name, blob=digest_bytes(image)) for name, image in images]


def _read(number: int, given: str | os.PathLike[str] | bytes) -> tuple[str, bytes]:
    from towpath.language.pictures import scaled

    if isinstance(given, bytes):
        return f"image {number}", scaled(f"image {number}", given)[0]
    name = preview(encodable(Path(given).name), 50)
    try:
        with Path(given).expanduser().open("rb") as file:
            return name, scaled(name, file.read(limits.IMAGE_FILE + 1))[0]
    except OSError as error:
        raise InvalidInput(f"cannot read {preview(os.fspath(given), 300)}: {error.strerror}") from None


async def store_blob(transport: Transport, run: str, body: bytes) -> None:
    store = await transport.store()
    if store:
        return await store.facts.save_upload(run, body)
    queue = await transport.any_queue_for(run)
    await transport.await_worker(queue)
    with translated():
        handle = await transport.temporal.start_workflow(
            names.UPLOAD_WORKFLOW,
            Upload(run=run, data=base64.b64encode(body).decode()),
            id=f"{run}/upload/{uuid.uuid4().hex}",
            task_queue=queue,
            execution_timeout=timedelta(seconds=PATIENCE * 2),
        )
    await transport.result_of(handle, "a worker to store a file", queue)
