"""The `read` activity: reads for a client that has no database, and what only a worker can answer."""

import secrets

from towpath.activities.operations import doctor
from towpath.activities.record.atif import atif
from towpath.activities.record.blame import blame
from towpath.activities.record.export import export
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.file_stores import FileStore
from towpath.activities.workspace.git.deliverable import deliverable, patch
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput, NotFound
from towpath.contracts.reading import Page, ReadRequest
from towpath.contracts.run.workspace import Snapshot, Source
from towpath.contracts.state import State
from towpath.contracts.text import preview
from towpath.report.contents import read_contents, stored_files
from towpath.report.page import render_report
from towpath.report.stored_run import StoredRun
from towpath.store import reader


async def read(worker: WorkerContext, request: ReadRequest) -> Page:
    if request.what == "health":
        return Page(health=await doctor.examine(worker, request.repo))
    if request.what == "blame":
        return await _keep(worker, (await blame(worker, request)).model_dump_json().encode())
    if request.what in ("export", "atif"):
        return await _keep(worker, await (export if request.what == "export" else atif)(worker, request))
    if request.what in ("outline", "attempt"):
        return await _keep(worker, (await read_contents(worker.store, request)).model_dump_json().encode())
    if request.what == "file":
        return await _keep(worker, await _stored_file(worker, request))
    page = await reader.read(worker.store, request)
    if page:
        return page
    if request.what == "report":
        return await _save_report(worker, request)
    await worker.store.facts.save_patch(request.run, request.patch_name, await _diff(worker, request))
    return await reader.read(worker.store, request) or Page()


async def _stored_file(worker: WorkerContext, request: ReadRequest) -> bytes:
    run = await StoredRun.load(worker.store, request.run, request.head)
    file = next((one for one in await stored_files(run) if one.sha256 == request.at), None)
    if file is None:
        raise NotFound(f"no step of run {request.run} stored that file")
    if file.size > limits.FETCHED_FILE:
        raise InvalidInput(f"{preview(file.name)} is over 32 MiB; get it from {file.location}", "too_large")
    return await FileStore(worker.settings, file.store).fetch(file)


async def _save_report(worker: WorkerContext, request: ReadRequest) -> Page:
    async def differ(source: Source, before: Snapshot, after: Snapshot) -> str:
        snapshots = worker.snapshots(source)
        await snapshots.ensure(before, after)
        return as_text(await patch(snapshots.git, before.tree, after.tree, binary=False))

    html = await render_report(worker.store, request.state or State(id=request.run), request.head, differ)
    return await _keep(worker, html.encode())


async def _keep(worker: WorkerContext, document: bytes) -> Page:
    """Keep a document until the client has read its pages."""
    name = secrets.token_hex(16)
    await worker.store.database.row(
        "with old as (delete from reports where at < now() - interval '10 minutes')"
        " insert into reports values ($1, $2) on conflict do nothing",
        *(name, document),
    )
    return Page(report=name)


async def _diff(worker: WorkerContext, request: ReadRequest) -> bytes:
    snapshots, tree = await _deliverable_tree(worker, request.run, request.snapshot)
    if request.other is None:
        return await patch(snapshots.git, snapshots.source.base, tree)
    others, other_tree = await _deliverable_tree(worker, request.other, request.other_snapshot)
    both = snapshots.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=others.path / "objects")
    return await patch(both, tree, other_tree)


async def _deliverable_tree(worker: WorkerContext, run: str, snapshot: str) -> tuple[Snapshots, str]:
    snapshots = (await RunContext.latest(worker, run)).snapshots
    return snapshots, (await deliverable(snapshots, Snapshot(commit=snapshot, tree=snapshot))).tree
