"""Stores a workflow's journal entries, and frees what they show to be finished."""

import contextlib
from datetime import UTC, datetime

from towpath.activities.operations.webhooks import announce
from towpath.activities.planning.planner_step import log_finish
from towpath.activities.runtime.context import Host
from towpath.contracts.events import event_of
from towpath.contracts.run.attempt_ids import scope_of
from towpath.contracts.run.journal import Ended, Finished, Leave, Raised
from towpath.contracts.temporal.activity_stubs import Append, Appended
from towpath.store.journals import hashes


async def append_journal(host: Host, append: Append) -> Appended:
    head = await host.store.journals.append(append.run, append.head, append.entries)
    for index, entry in enumerate(append.entries):
        if isinstance(entry, Raised | Ended):
            name = hashes(append.run, append.head, append.entries)[index]
            labels = (await host.store.journals.record(head)).position.origin.marks.labels
            await announce(host, event_of(entry, name, append.run, 0, datetime.now(UTC)), labels)
        if isinstance(entry, Ended):
            await host.flights.end_unclaimed(append.run)
            await host.servers.close(append.run)
            _free(host, append.run, None)
            if (record := await host.store.journals.record(head)).position.origin.kind == "planner":
                await log_finish(host, record)
        elif (
            isinstance(entry, Finished)
            and isinstance(entry.route, Leave)
            and scope_of(entry.attempt).endswith("]")
        ):
            _free(host, append.run, entry.attempt)
    return Appended(head=head, usage=await host.store.spending.usage(append.run))


def _free(host: Host, run: str, attempt: str | None) -> None:
    # A cache that cannot be cleared is no reason to fail a run.
    with contextlib.suppress(OSError):
        host.directories.drop(run, attempt)
