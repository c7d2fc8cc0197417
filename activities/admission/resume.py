"""Going on with a run whose workflow has closed."""

from towpath.activities.admission.adopt_edits import entries_for_edits
from towpath.activities.context import WorkerContext
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.telemetry import trace_id
from towpath.contracts import limits
from towpath.contracts.errors import NotFound, Refused, TowpathError, error_for
from towpath.contracts.requests import ResumeRequest
from towpath.contracts.run.abridging import abridged_position
from towpath.contracts.run.decisions import asked_by, is_repeat
from towpath.contracts.run.fork_points import rewind_to
from towpath.contracts.run.journal import Ended, Entry, Noticed, Resumed
from towpath.contracts.run.resources import may_remain
from towpath.contracts.temporal.activity_stubs import OpenedRun
from towpath.store.journals import RunRow


async def resume_run(worker: WorkerContext, run: RunRow, request: ResumeRequest) -> OpenedRun:
    journals = worker.store.journals
    head = await journals.stored_head(run.id, request.head)
    journal = await journals.load(head)
    opened = await opened_at(worker, run, head)
    position = journal.position
    try:
        if position.run != run.id:
            raise NotFound(f"that journal is not the one of {run.id}")
        if is_repeat(position.requests, request) or (position.ended and position.ended.status == "succeeded"):
            return (await _still_ended(worker, run, opened)).but(repeat=True)
        if position.ended and position.ended.error and position.ended.error.code == "invalid_parent":
            raise Refused(f"run {run.id} has no parent plan to revise; start another")
        if position.ended and position.ended.status == "cancelled":
            raise Refused(
                f"run {run.id} was cancelled; `towpath continue {run.id} TEXT` goes on from its work",
                "run_ended",
            )
        rewind = rewind_to(journal, request.from_step) if request.from_step else None
        edits = await entries_for_edits(await RunContext.load(worker, head), request) if request.edits else []
    except TowpathError as refusal:
        return (await _still_ended(worker, run, opened)).but(refusal=refusal.error)
    resumed = Resumed(
        asked=asked_by(request),
        budget=request.budget.over(position.budget),
        rewind=rewind,
        trace=trace_id(),
        **request.signature,
    )
    return await opened_at(worker, run, await journals.append(run.id, head, [resumed, *edits]))


async def _still_ended(worker: WorkerContext, run: RunRow, opened: OpenedRun) -> OpenedRun:
    """Record the end of a run that was terminated in Temporal. With no `Ended` entry, the run would go on."""
    if opened.position.ended:
        return opened
    error = error_for("terminated", "its workflow was ended in Temporal")
    entries: list[Entry] = [Noticed(text=text) for text in may_remain(opened.position.unreleased)]
    entries.append(Ended(status="failed", error=error))
    return await opened_at(worker, run, await worker.store.journals.append(run.id, opened.head, entries))


async def opened_at(worker: WorkerContext, run: RunRow, head: str) -> OpenedRun:
    position = abridged_position((await worker.store.journals.load(head)).position, head)
    return OpenedRun(
        head=head,
        position=position,
        usage=await worker.store.spending.usage(run.id),
        arguments=run.arguments,
        history_events=limits.HISTORY_EVENTS,
    )
