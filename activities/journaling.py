"""Stores a workflow's journal entries, and frees what they show to be finished."""

from towpath.activities.host import Host
from towpath.contracts.calls import Append, Appended
from towpath.contracts.journal import Ended, Finished, Leave
from towpath.contracts.names import scope_of


async def append_journal(host: Host, append: Append) -> Appended:
    for entry in append.entries:
        if isinstance(entry, Ended):
            await host.flights.end_unclaimed(append.run)
            host.directories.drop(append.run)
        elif (
            isinstance(entry, Finished)
            and isinstance(entry.route, Leave)
            and scope_of(entry.attempt).endswith("]")
        ):
            host.directories.drop(append.run, entry.attempt)
    head = await host.store.journals.append(append.run, append.head, append.entries)
    return Appended(head=head, usage=await host.store.spending.usage(append.run))
