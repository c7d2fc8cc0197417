"""The `remove_runs` and `remove_directories` activities of `towpath gc`."""

import asyncio
import contextlib
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest, DescribeTaskQueueRequest
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.file_stores import FileStore
from towpath.activities.workspace.git.worktree import remove_tree
from towpath.client.selection import executions_of
from towpath.contracts.base import digest
from towpath.contracts.collection import GcPass, GcRequest, spread
from towpath.store import removal

_AT_ONCE = 2000
_OURS = "WorkflowType STARTS_WITH 'towpath.'"
_IDLE = 3600
_RECENT = ""
"""The reason recorded for a recent run. It is empty because such runs are not reported."""


async def remove_runs(worker: WorkerContext, request: GcRequest) -> GcPass:
    database = worker.store.database
    cutoff = datetime.now(UTC) - timedelta(seconds=request.older_than)
    runs = await removal.runs(database)
    chains = await removal.chains(database)
    families = defaultdict[str, list[removal.StoredRun]](list)
    moved = {run.id: run.at for run in runs} | chains
    needs = defaultdict[str, list[str]](list)
    for run in runs:
        families[run.family].append(run)
        needs[run.id] += [run.family, *filter(None, [run.beneath])]
        needs[run.family].append(run.id)
    for chain in chains:
        moment = await worker.store.chains.latest(chain)
        assert moment
        for spec in filter(
            None, (*moment.position.earlier, *moment.position.runs, moment.position.run_or_none)
        ):
            needs[chain].append(spec)
            needs[spec].append(chain)
    old = [name for name, at in moved.items() if at < cutoff]
    reasons = dict.fromkeys(moved.keys() - set(old), _RECENT)
    for name, deliveries in (await worker.store.deliveries.of(old)).items():
        if any(
            delivery.state in ("on_review", "pr_open") and not delivery.replaced for delivery in deliveries
        ):
            reasons[name] = "its delivery is open"
    reasons |= dict.fromkeys(await _live() & set(old), "it is live")
    kept = spread(reasons, needs)
    doomed = [name for name in old if name not in kept and (name in families or name in chains)]
    # A store that fails must do so before any row goes, or its files would stay for good.
    stores = [FileStore(worker.settings, name) for name in {"default", *worker.settings.stores}]
    for store in stores:
        await store.check()
    removed = []
    for name in doomed[:_AT_ONCE]:
        members = [run.id for run in families.get(name, [])] or [name]
        if not request.apply or await _remove(worker, stores, name, members, families.get(name)):
            removed += members
    told = {name: kept[name] for name in [name for name in old if name in kept][:_AT_ONCE]}
    return GcPass(removed=removed, kept=told, more=len(doomed) > _AT_ONCE, queues=await _homes(worker))


async def _live() -> set[str]:
    """List the runs that have a running workflow, which may be only a merge or a webhook."""
    query = f"{_OURS} AND ExecutionStatus = 'Running'"
    return {one.id.partition("/")[0] async for one in activity.client().list_workflows(query)}


async def _remove(
    worker: WorkerContext,
    stores: list[FileStore],
    name: str,
    members: list[str],
    family: list[removal.StoredRun] | None,
) -> bool:
    client = activity.client()
    # Temporal's index may lag, and its description of a run does not.
    for member in members:
        try:
            if (
                await client.get_workflow_handle(member).describe()
            ).status == WorkflowExecutionStatus.RUNNING:
                return False
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
    if family is None:
        await removal.remove_chain(worker.store.database, name)
    elif not await removal.remove_family(worker.store.database, name, family):
        return False
    for member in members:
        for store in stores:
            await store.forget(member)
        async for one in executions_of(client, member, _OURS):
            execution = WorkflowExecution(workflow_id=one.id, run_id=one.run_id)
            with contextlib.suppress(RPCError):
                await client.workflow_service.delete_workflow_execution(
                    DeleteWorkflowExecutionRequest(namespace=client.namespace, workflow_execution=execution)
                )
    return True


async def _homes(worker: WorkerContext) -> list[str]:
    """List the task queue of each worker home. A worker's identity ends in that queue's name."""
    client = activity.client()
    shared = worker.shared_queue
    kind = TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY
    request = DescribeTaskQueueRequest(
        namespace=client.namespace, task_queue=TaskQueue(name=shared), task_queue_type=kind
    )
    pollers = (await client.workflow_service.describe_task_queue(request)).pollers
    return sorted(
        {
            worker.queue,
            *(poller.identity.rpartition(" ")[2] for poller in pollers if f" {shared}@" in poller.identity),
        }
    )


async def remove_directories(worker: WorkerContext, request: GcRequest) -> GcPass:
    """Remove the cached directories of runs that are not live. A recently used one may be serving a diff or report."""
    live = await _live()
    home = worker.settings.home
    query = "select distinct family from runs where id = any($1)"
    families = live | {row["family"] for row in await worker.store.database.rows(query, list(live))}
    needed = {digest(name)[:16] for name in families}
    cutoff = time.time() - min(request.older_than, _IDLE)
    folders = [*home.glob("workspaces/" + "?" * 16), *home.glob("caches/*"), *home.glob("snapshots/*.git")]
    idle = [
        folder for folder in folders if folder.name[:16] not in needed and folder.stat().st_mtime < cutoff
    ]
    idle = [folder for folder in idle if not worker.directories.in_use(folder)]
    for folder in idle if request.apply else ():
        # Renamed first, so that nobody finds half of it.
        trash = home / "workspaces/trash"
        trash.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(OSError):
            await asyncio.to_thread(remove_tree, folder.rename(trash / f"{folder.parent.name}-{folder.name}"))
    return GcPass(directories=len(idle), queues=[worker.queue])
