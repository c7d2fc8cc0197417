"""The `remove_runs` activity of `towpath gc`."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionStatus

from towpath.activities.context import WorkerContext
from towpath.activities.operations.disk import live_runs
from towpath.activities.runtime.file_stores import FileStore
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.client.cluster import namespace_id, pollers_of, unless_missing
from towpath.client.selection import executions_of
from towpath.contracts.collection import GcPass, GcRequest, spread
from towpath.store import removal

_AT_ONCE = 2000
_OURS = "WorkflowType STARTS_WITH 'towpath.'"
_RECENT = ""
"""The reason recorded for a recent run. It is empty because such runs are not reported."""


async def remove_runs(worker: WorkerContext, request: GcRequest) -> GcPass:
    database = worker.store.database
    client = activity.client()
    # Another namespace may have taken the database over since this worker started.
    await worker.store.owner.claim(client.namespace, await namespace_id(client))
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
    reasons |= dict.fromkeys(await live_runs(client) & set(old), "it is live")
    kept = spread(reasons, needs)
    doomed = [name for name in old if name not in kept and (name in families or name in chains)]
    # A store that fails must do so before any row goes, or its files would stay for good.
    stores = [FileStore(worker.settings, name) for name in {"default", *worker.settings.stores}]
    for store in stores:
        await store.check()
    if request.apply:
        removed = await _finish_removals(worker, stores)
    else:
        removed = list(await removal.unfinished(database))
    while doomed and len(removed) < _AT_ONCE:
        name = doomed.pop(0)
        if not request.apply:
            removed += [run.id for run in families.get(name, [])] or [name]
        elif await _remove_rows(worker, name, families.get(name)):
            removed += await _finish_removals(worker, stores)
    told = {name: kept[name] for name in [name for name in old if name in kept][:_AT_ONCE]}
    return GcPass(removed=removed, kept=told, more=bool(doomed), queues=await _homes(worker))


async def _remove_rows(worker: WorkerContext, name: str, family: list[removal.StoredRun] | None) -> bool:
    """Delete a family's or a chain's rows, unless it has come to life."""
    # Temporal's index may lag, and its description of a run does not.
    for member in [run.id for run in family] if family else [name]:
        with unless_missing():
            described = await activity.client().get_workflow_handle(member).describe()
            if described.status == WorkflowExecutionStatus.RUNNING:
                return False
    await confirm_ownership()
    if family:
        return await removal.remove_family(worker.store.database, name, family)
    await removal.remove_chain(worker.store.database, name)
    return True


async def _finish_removals(worker: WorkerContext, stores: list[FileStore]) -> list[str]:
    """Delete the files and histories of runs whose rows are gone, also after a `gc` that was killed."""
    client = activity.client()
    unfinished = await removal.unfinished(worker.store.database)
    for run, removed_at in unfinished.items():
        await confirm_ownership()
        # A new run may have been given the id meanwhile.
        reused = await worker.store.journals.run(run) or await worker.store.chains.latest(run)
        for store in [] if reused else stores:
            await store.forget(run)
        async for one in executions_of(client, run, f"{_OURS} AND ExecutionStatus != 'Running'"):
            if reused and one.start_time > removed_at:
                continue
            execution = WorkflowExecution(workflow_id=one.id, run_id=one.run_id)
            with unless_missing():
                await client.workflow_service.delete_workflow_execution(
                    DeleteWorkflowExecutionRequest(namespace=client.namespace, workflow_execution=execution),
                    retry=True,
                )
        await removal.finish(worker.store.database, run)
    return list(unfinished)


async def _homes(worker: WorkerContext) -> list[str]:
    """List the task queue of each worker home. A worker's identity ends in that queue's name."""
    shared = worker.shared_queue
    pollers = await pollers_of(activity.client(), shared, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY)
    return sorted(
        {
            worker.queue,
            *(poller.identity.rpartition(" ")[2] for poller in pollers if f" {shared}@" in poller.identity),
        }
    )
