"""Asking questions of a run's record, and moving it between installations."""

import asyncio
import os
import uuid
from pathlib import Path

from towpath.client import arguments
from towpath.client.attachments import store_blob
from towpath.client.transport import Transport, translated
from towpath.contracts import limits, names
from towpath.contracts.base import digest_bytes
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.outline import AttemptRecord, Outline
from towpath.contracts.reading import (
    AnyQuery,
    AttemptQuery,
    BlameQuery,
    DocumentQuery,
    ExportQuery,
    FileQuery,
    OutlineQuery,
)
from towpath.contracts.record import Bisection, BisectRequest, Blame, Imported, ImportRequest
from towpath.contracts.run import memos
from towpath.contracts.state import State
from towpath.contracts.text import preview

_PART = 1_000_000


async def blame(transport: Transport, run: str, path: str) -> Blame:
    with translated():
        query = BlameQuery(run=run, head=await _head(transport, run), path=path)
    return Blame.model_validate_json(await _from_a_worker(transport, query))


async def outline(transport: Transport, state: State) -> Outline:
    if state.kind == "chain":
        request = OutlineQuery(run=state.id, state=memos.bounded(state))
    else:
        request = OutlineQuery(run=state.id, head=await _head(transport, state.id))
    return Outline.model_validate_json(await _stored_document(transport, request))


async def attempt(transport: Transport, run: str, id: str, first_turn: int) -> AttemptRecord:
    with translated():
        request = AttemptQuery(run=run, head=await _head(transport, run), attempt=id, first_turn=first_turn)
    return AttemptRecord.model_validate_json(await _stored_document(transport, request))


async def stored_file(transport: Transport, run: str, sha256: str) -> bytes:
    with translated():
        query = FileQuery(run=run, head=await _head(transport, run), sha256=sha256)
    return await _from_a_worker(transport, query)


async def bisect(transport: Transport, run: str, check: str, exhaustive: bool) -> Bisection:
    with translated():
        request = BisectRequest(run=run, head=await _head(transport, run), check=check, exhaustive=exhaustive)
    queue = await transport.any_queue_for(run)
    doing = "the check to be tried on the run's earlier files"
    return await transport.execute(
        names.BISECT_WORKFLOW, request, f"{run}/bisect/{uuid.uuid4().hex}", Bisection, doing, queue
    )


async def export(transport: Transport, run: str, file: str | os.PathLike[str], format: str) -> Path:
    if format not in ("towpath", "atif"):
        raise InvalidInput("the format is towpath or atif")
    query = ExportQuery(
        what="atif" if format == "atif" else "export", run=run, head=await _head(transport, run)
    )
    body = await _from_a_worker(transport, query)
    path = Path(file).expanduser().absolute()
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        # It has the whole transcript, and half a file must not replace a whole one.
        draft.touch(0o600)
        draft.write_bytes(body)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InvalidInput(f"cannot write {preview(str(file), 300)}: {error.strerror}") from None
    return path


async def import_run(transport: Transport, file: str | os.PathLike[str], repo: str | os.PathLike[str]) -> str:
    from towpath.language import export_file

    data = read_export(file)
    await asyncio.to_thread(export_file.unpack, preview(str(file), 300), data)
    parts = [data[start : start + _PART] for start in range(0, len(data), _PART)]
    with translated():
        request = ImportRequest(
            upload=f"import-{uuid.uuid4().hex}",
            parts=list(map(digest_bytes, parts)),
            repo=arguments.repo(repo),
        )
    await transport.await_worker()
    for part in parts:
        await store_blob(transport, request.upload, part)
    imported = await transport.execute(
        names.IMPORT_WORKFLOW,
        request,
        f"/{request.upload}",
        Imported,
        "a worker to import it",
        transport.task_queue,
    )
    return imported.run


def read_export(file: str | os.PathLike[str]) -> bytes:
    from towpath.language import export_file

    path = Path(file).expanduser()
    try:
        if path.stat().st_size > limits.EXPORT_BYTES:
            raise export_file.too_large(preview(str(file), 300))
        with path.open("rb") as stream:
            return stream.read(limits.EXPORT_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"cannot read {preview(str(file), 300)}: {error.strerror}") from None


async def _head(transport: Transport, run: str) -> str | None:
    state = await transport.state(run)
    if state.kind == "chain":
        raise Refused("a chain has no record of its own; name the run of one of its specs")
    if not state.base:
        raise Refused(f"run {run} was never admitted, so nothing of it is kept")
    return await transport.head_of(run)


async def _stored_document(transport: Transport, request: OutlineQuery | AttemptQuery) -> bytes:
    store = await transport.store()
    if store is None:
        return await _from_a_worker(transport, request)
    from towpath.report.contents import read_contents

    return (await read_contents(store, request)).model_dump_json().encode()


async def _from_a_worker(transport: Transport, request: AnyQuery) -> bytes:
    saved = await transport.read(request)
    return await transport.read_whole(DocumentQuery(run=request.run, document=saved.document))
