"""The `read` activity: reads for a client that has no database, and what only a worker can answer."""

from towpath.activities.operations import doctor
from towpath.activities.operations.report.page import save_report
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.workspace.git.deliverable import deliverable, patch
from towpath.contracts.reading import Page, ReadRequest
from towpath.contracts.run.workspace import Snapshot
from towpath.contracts.state import State
from towpath.store import reader


async def read(worker: WorkerContext, request: ReadRequest) -> Page:
    if request.what == "health":
        return Page(health=await doctor.examine(worker, request.repo))
    page = await reader.read(worker.store, request)
    if page:
        return page
    if request.what == "report":
        return await save_report(worker, request.state or State(id=request.run))
    snapshots = (await RunContext.load(worker, await worker.store.journals.last_head(request.run))).snapshots
    change = await deliverable(snapshots, Snapshot(commit=request.snapshot, tree=request.snapshot))
    await worker.store.facts.save_patch(
        request.run, request.snapshot, await patch(snapshots, snapshots.source.base, change.tree)
    )
    return await reader.read(worker.store, request) or Page()
