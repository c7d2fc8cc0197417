"""The `read` activity: reads for a client that has no database, and what only a worker can answer."""

import secrets
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from towpath.activities.context import WorkerContext
from towpath.activities.operations import doctor
from towpath.activities.record.atif import atif
from towpath.activities.record.blame import blame
from towpath.activities.record.export import export
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.file_stores import FileStore
from towpath.activities.workspace.git.deliverable import deliverable, patch
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput, NotFound, explain
from towpath.contracts.reading import (
    AnyQuery,
    AttemptQuery,
    BlameQuery,
    DiffQuery,
    ExportQuery,
    FileQuery,
    HealthQuery,
    OutlineQuery,
    Page,
    ReadRequest,
    ReportQuery,
)
from towpath.contracts.run.workspace import Snapshot, Source
from towpath.contracts.text import preview
from towpath.report.contents import read_contents, stored_files
from towpath.report.page import render_report
from towpath.report.stored_run import StoredRun
from towpath.store import reader

_QUERY: TypeAdapter[AnyQuery] = TypeAdapter(Annotated[AnyQuery, Field(discriminator="what")])


async def read(worker: WorkerContext, request: ReadRequest) -> Page:
    try:
        query = _QUERY.validate_python(request.model_dump())
    except ValidationError as invalid:
        raise InvalidInput(
            f"the client and the worker may be of different releases: {explain(invalid)}"
        ) from None
    stored = await reader.read(worker.store, query)
    if stored:
        return stored
    if isinstance(query, HealthQuery):
        return Page(health=await doctor.examine(worker, query.repo))
    if isinstance(query, DiffQuery):
        await worker.store.facts.save_patch(query.run, query.patch_name, await _diff(worker, query))
        return await reader.read(worker.store, query) or Page()
    return await _keep(worker, await _document(worker, query))


async def _document(worker: WorkerContext, query: AnyQuery) -> bytes:
    match query:
        case ReportQuery():
            return await _report(worker, query)
        case OutlineQuery() | AttemptQuery():
            return (await read_contents(worker.store, query)).model_dump_json().encode()
        case BlameQuery():
            return (await blame(worker, query)).model_dump_json().encode()
        case ExportQuery(what="atif"):
            return await atif(worker, query)
        case ExportQuery():
            return await export(worker, query)
        case FileQuery():
            return await _stored_file(worker, query)
    raise AssertionError(f"the database answers every {query.what} query")


async def _stored_file(worker: WorkerContext, request: FileQuery) -> bytes:
    run = await StoredRun.load(worker.store, request.run, request.head)
    file = next((one for one in await stored_files(run) if one.sha256 == request.sha256), None)
    if file is None:
        raise NotFound(f"no step of run {request.run} stored that file")
    if file.size > limits.FETCHED_FILE:
        raise InvalidInput(f"{preview(file.name)} is over 32 MiB; get it from {file.location}", "too_large")
    return await FileStore(worker.settings, file.store).fetch(file)


async def _report(worker: WorkerContext, request: ReportQuery) -> bytes:
    async def differ(source: Source, before: Snapshot, after: Snapshot) -> str:
        snapshots = worker.snapshots(source)
        await snapshots.ensure(before, after)
        return as_text(await patch(snapshots.git, before.tree, after.tree, binary=False))

    html = await render_report(worker.store, request.state, request.head, differ)
    return html.encode()


async def _keep(worker: WorkerContext, document: bytes) -> Page:
    """Keep a document until the client has read its pages."""
    name = secrets.token_hex(16)
    await worker.store.database.row(
        "with old as (delete from reports where at < now() - interval '10 minutes')"
        " insert into reports values ($1, $2) on conflict do nothing",
        *(name, document),
    )
    return Page(document=name)


async def _diff(worker: WorkerContext, request: DiffQuery) -> bytes:
    snapshots, tree = await _deliverable_tree(worker, request.run, request.snapshot)
    if request.other is None:
        return await patch(snapshots.git, snapshots.source.base, tree)
    others, other_tree = await _deliverable_tree(worker, request.other, request.other_snapshot)
    both = snapshots.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=others.path / "objects")
    return await patch(both, tree, other_tree)


async def _deliverable_tree(worker: WorkerContext, run: str, snapshot: str) -> tuple[Snapshots, str]:
    snapshots = (await RunContext.latest(worker, run)).snapshots
    return snapshots, (await deliverable(snapshots, Snapshot(commit=snapshot, tree=snapshot))).tree
