"""The `append_journal` activity: stores entries, announces them, and frees what they show to be finished."""

import contextlib
from datetime import UTC, datetime

from towpath.activities.operations.webhooks import announce
from towpath.activities.run.context import RunContext
from towpath.activities.run.kinds import RUN_KINDS
from towpath.activities.runtime.context import WorkerContext
from towpath.contracts.events import event_of
from towpath.contracts.run.attempt_ids import branch_index, scope_of
from towpath.contracts.run.journal import Ended, Entry, Finished, Leave, WaitOpened
from towpath.contracts.temporal.activity_stubs import Append, Appended
from towpath.store.journals import hashes


async def append_journal(worker: WorkerContext, append: Append) -> Appended:
    append = append.but(entries=[await _whole(worker, entry) for entry in append.entries])
    head = await worker.store.journals.append(append.run, append.head, append.entries)
    occupants = worker.directories.occupants
    if occupants.has(append.run):
        ended = any(isinstance(entry, Ended) for entry in append.entries)
        await occupants.end_finished(
            append.run, None if ended else (await worker.store.journals.load(head)).position
        )
    for index, entry in enumerate(append.entries):
        if isinstance(entry, WaitOpened | Ended):
            name = hashes(append.run, append.head, append.entries)[index]
            labels = (await worker.store.journals.load(head)).position.origin.marks.labels
            await announce(worker, event_of(entry, name, append.run, 0, datetime.now(UTC)), labels)
        if isinstance(entry, Finished):
            with contextlib.suppress(OSError):
                worker.directories.drop_copies(append.run, entry.attempt)
        if isinstance(entry, Ended):
            await worker.in_flight.end_unclaimed(append.run)
            await worker.mcp.close(append.run)
            _free(worker, append.run, None)
            run = await RunContext.load(worker, head)
            await RUN_KINDS[run.definition.kind].on_end(worker, run.journal)
        elif (
            isinstance(entry, Finished)
            and isinstance(entry.route, Leave)
            and branch_index(scope_of(entry.attempt)) is not None
        ):
            _free(worker, append.run, entry.attempt)
    return Appended(head=head, usage=await worker.store.spending.usage(append.run))


async def _whole(worker: WorkerContext, entry: Entry) -> Entry:
    if isinstance(entry, WaitOpened) and entry.whole:
        return await worker.store.facts.value(entry.whole, WaitOpened)
    return entry


def _free(worker: WorkerContext, run: str, attempt: str | None) -> None:
    # A cache that cannot be cleared is no reason to fail a run.
    with contextlib.suppress(OSError):
        worker.directories.drop(run, attempt)
