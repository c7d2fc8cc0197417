"""The `append_journal` activity: stores entries, announces them, and frees what they show to be finished."""

import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime
from typing import Any, TypeVar

from towpath.activities.context import WorkerContext
from towpath.activities.run.caches import free_caches
from towpath.activities.run.context import RunContext
from towpath.activities.run.open_calls import cancel_open_calls
from towpath.activities.run.webhooks import announce
from towpath.contracts.events import event_of
from towpath.contracts.run.agent import Redirectable
from towpath.contracts.run.attempt_ids import branch_index, scope_of
from towpath.contracts.run.journal import Ended, Entry, Finished, Leave, WaitOpened, linked
from towpath.contracts.temporal.activity_stubs import Append, Appended, Carrier, Out, StepCall

In = TypeVar("In", bound=Redirectable)


async def append_journal(worker: WorkerContext, append: Append) -> Appended:
    append = append.but(entries=[await _whole(worker, entry) for entry in append.entries])
    head = await worker.store.journals.append(append.run, append.head, append.entries)
    position = (await worker.store.journals.load(head)).position
    marks = position.origin.marks
    occupants = worker.directories.occupants
    if occupants.has(append.run):
        await occupants.end_finished(append.run, None if position.ended else position)
    for index, entry in enumerate(append.entries):
        if isinstance(entry, WaitOpened | Ended):
            name = linked(append.run, append.head, append.entries)[index].hash
            if isinstance(entry, Ended):
                name = (await worker.store.journals.event_ids(append.run)).get(name, name)
            await announce(worker, event_of(entry, name, append.run, 0, datetime.now(UTC)), marks)
        if isinstance(entry, Finished):
            with contextlib.suppress(OSError):
                worker.directories.drop_copies(append.run, entry.attempt)
        if isinstance(entry, Ended):
            await worker.in_flight.end_unclaimed(append.run)
            await worker.mcp.close(append.run)
            _free(worker, append.run, None)
            await free_caches(worker, position.origin.family)
            run = await RunContext.load(worker, head)
            await cancel_open_calls(run)
            await worker.kinds[run.definition.kind].on_end(worker, run.journal)
        elif (
            isinstance(entry, Finished)
            and isinstance(entry.route, Leave)
            and branch_index(scope_of(entry.attempt)) is not None
        ):
            _free(worker, append.run, entry.attempt)
    usage = await worker.store.spending.usage(append.run)
    return Appended(head=head, usage=usage, uses_queue=marks.tenant is not None)


def carrying(
    body: Callable[[WorkerContext, In], Awaitable[Out]],
) -> Callable[[WorkerContext, In], Coroutine[Any, Any, Out]]:
    """Have an activity store the entries that its call carries, and then do its work at the new head."""

    async def run(worker: WorkerContext, call: In) -> Out:
        if call.carried is None:
            return await body(worker, call)
        stored = await append_journal(worker, Append.model_validate(dict(call.carried)))
        call = call.but(carried=None)
        result = await body(worker, call.but(head=stored.head) if isinstance(call, StepCall) else call)
        return result.but(stored=stored) if isinstance(result, Carrier) else result

    return run


async def _whole(worker: WorkerContext, entry: Entry) -> Entry:
    if isinstance(entry, WaitOpened) and entry.whole:
        return await worker.store.facts.value(entry.whole, WaitOpened)
    return entry


def _free(worker: WorkerContext, run: str, attempt: str | None) -> None:
    # A cache that cannot be cleared is no reason to fail a run.
    with contextlib.suppress(OSError):
        worker.directories.drop(run, attempt)
