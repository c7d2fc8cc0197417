"""Reading on behalf of a client that has no database, and what only a worker can know."""

from towpath.activities.operations import doctor
from towpath.activities.operations.report.page import save_report
from towpath.activities.run.context import Sight
from towpath.activities.runtime.context import Host
from towpath.activities.workspace.git.deliverable import deliverable, patch
from towpath.contracts.reading import Page, ReadRequest
from towpath.contracts.run.workspace import Snapshot
from towpath.contracts.state import State
from towpath.store import reader


async def read(host: Host, request: ReadRequest) -> Page:
    if request.what == "health":
        return Page(health=await doctor.examine(host, request.repo))
    if page := await reader.read(host.store, request):
        return page
    if request.what == "report":
        return await save_report(host, request.state or State(id=request.run))
    snapshots = (await Sight.at(host, await host.store.journals.last_head(request.run))).snapshots
    change = await deliverable(snapshots, Snapshot(commit=request.snapshot, tree=request.snapshot))
    await host.store.facts.save_patch(
        request.run, request.snapshot, await patch(snapshots, snapshots.source.base, change.tree)
    )
    return await reader.read(host.store, request) or Page()
