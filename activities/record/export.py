"""Writing a run's whole record into one file."""

import asyncio

from temporalio import activity

from towpath.activities.context import WorkerContext
from towpath.activities.run.context import RunContext
from towpath.client.cluster import unless_missing
from towpath.client.selection import executions_of
from towpath.contracts import limits, names
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.reading import ExportQuery
from towpath.contracts.run.journal import Admitted, Forked
from towpath.language import export_file
from towpath.store import transfer, vetting

_WORKFLOWS = (*names.RUN_WORKFLOWS, names.ATTEMPT_WORKFLOW, names.DELIVERY_WORKFLOW)


async def export(worker: WorkerContext, request: ExportQuery) -> bytes:
    run = await RunContext.latest(worker, request.run, request.head)
    starts = [entry for entry in run.journal.entries if isinstance(entry, Admitted | Forked)]
    runs = [entry.run for entry in starts]
    # A fork from before its parent's own beginning has none of that parent's entries.
    row = await worker.store.journals.run(run.id)
    while (
        row
        and row.parent
        and (parent := await worker.store.journals.run(row.parent))
        and parent.family == row.family
    ):
        runs.append(parent.id)
        row = parent
    if await transfer.size_of(worker.store.database, runs) > limits.EXPORT_BYTES:
        raise export_file.too_large(f"the record of {run.id}")
    tables = await transfer.rows_of(worker.store.database, runs)
    whole = export_file.Export(run.id, tables, await _histories(run.id), await _later_bases(run, tables))
    return await asyncio.to_thread(export_file.pack, whole)


async def _histories(run: str) -> list[tuple[str, str]]:
    client = activity.client()
    histories = []
    for one in reversed([one async for one in executions_of(client, run, f"WorkflowType IN {_WORKFLOWS}")]):
        with unless_missing():
            history = await client.get_workflow_handle(one.id, run_id=one.run_id).fetch_history()
            histories.append((one.id, await asyncio.to_thread(history.to_json)))
    return histories


async def _later_bases(run: RunContext, tables: transfer.Tables) -> bytes:
    store = run.worker.store
    first, *later = [
        (await store.facts.value(name, Definition)).source.base for name in vetting.definitions_in(tables)
    ]
    later = sorted(set(later) - {first})
    if not later:
        return b""
    mirror = run.snapshots.mirror
    for commit in (first, *later):
        await mirror.fetch(commit)
    wanted = "".join(f"{commit}\n" for commit in (*later, f"^{first}"))
    return await mirror.git("pack-objects", "--quiet", "--revs", "--stdout", stdin=wanted.encode())
