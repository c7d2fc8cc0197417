"""Taking up an issue, and finding out how its runs stand."""

import re
from datetime import timedelta

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus

from towpath.activities.context import WorkerContext
from towpath.activities.forge.markdown import mark_in
from towpath.activities.forge.protocol import Forge, Issue, IssueEvent
from towpath.activities.run.as_client import transport_of
from towpath.activities.watch.case import Case
from towpath.activities.watch.reviews import place_of
from towpath.client.cluster import unless_missing
from towpath.client.transport import translated
from towpath.contracts import names
from towpath.contracts.base import digest
from towpath.contracts.delivery import DeliveryResult
from towpath.contracts.errors import NotFound, TowpathError
from towpath.contracts.text import preview
from towpath.contracts.watch import Ticket, Watch, repository_key

CHANGED = "The issue has changed since it was labelled, and its author may not write to the repository."
_CLOCK_SKEW = timedelta(seconds=1)


def text_hash(issue: Issue) -> str:
    return digest(issue.title, issue.body, issue.files)[:16]


async def take_up(forge: Forge, watch: Watch, issue: Issue, known: Ticket | None) -> Ticket | None:
    """Give the ticket for the issue's latest labelling, or None if no writer labelled it."""
    events = await forge.tracker.events(issue.number)
    labelling = next((one for one in reversed(events) if one.added_label == watch.label.lower()), None)
    if labelling is None:
        return known
    first_run = f"issue-{issue.number}-{digest(repository_key(watch.repo), labelling.id)[:6]}"
    if (known and known.first_run == first_run) or not await forge.tracker.can_write(labelling.by):
        return known
    ticket = Ticket(
        issue=issue.number,
        url=issue.url,
        first_run=first_run,
        labelled_at=labelling.at,
        text=text_hash(issue),
    )
    return (
        ticket
        if await _was_seen_by_a_writer(forge, issue, events)
        else ticket.but(stage="stopped", note=CHANGED)
    )


async def _was_seen_by_a_writer(forge: Forge, issue: Issue, events: list[IssueEvent]) -> bool:
    """A stranger's text counts only if a writer has acted on the issue since that was last edited."""
    tracker = forge.tracker
    if await tracker.can_write(issue.author):
        return True
    edits = [await tracker.body_edited_at(issue), *(one.at for one in events if one.kind == "rename")]
    edited_at = max(filter(None, edits), default=None)
    if edited_at is None:
        return True
    acts = [(one.at, one.by) for one in events if one.kind == "triage"]
    comments = await tracker.comments(issue.number)
    acts += [(one.created_at, one.author) for one in comments if not mark_in(one.body)]
    return any([await tracker.can_write(by) for at, by in acts if at >= edited_at - _CLOCK_SKEW])


async def case_of(
    worker: WorkerContext, forge: Forge, watch: Watch, ticket: Ticket, issue: Issue | None
) -> Case:
    comments = await forge.tracker.comments(ticket.issue) if issue else []
    case = Case(worker, forge, watch.label, ticket, issue, comments, None, None)
    runs = await worker.store.journals.named_after(ticket.first_run)
    if runs:
        case.change(spent=round(await worker.store.spending.charged(runs), 6))
    # People may go on from a run by hand too.
    line = [run for run in runs if re.fullmatch(r"(-next-\w+)?", run.removeprefix(ticket.first_run))]
    case.change(run=line[-1] if line and ticket.run in (None, *line) else ticket.run)
    if case.ticket.run is None:
        return case
    try:
        case.state = await transport_of(worker).state(case.ticket.run)
    except NotFound:
        case.change(run=None, stage="stopped", note="Its runs have been removed.")
        return case
    if line and case.state.error and case.state.id not in line:
        case.change(run=line[-1], threads=[], note=preview(f"Refused: {case.state.error.message}", 600))
        case.state = await transport_of(worker).state(line[-1])
    deliveries = await worker.store.deliveries.of(line)
    delivered = next((run for run in reversed(line) if run in deliveries), None)
    if delivered:
        case.delivery = deliveries[delivered][0]
        pull = case.delivery.pull_request
        case.change(delivered=delivered, pull_url=pull.url if pull else None)
    if ticket.run is None:
        await _forget_the_past(case)
    if ticket.deciding:
        await _hear_decision(case)
    if case.ticket.deciding and "-resolve-" in runs[-1]:
        # A run that resolves a conflict may need people as any other does.
        resolver = await transport_of(worker).state(runs[-1])
        case.state = case.state if resolver.ended else resolver
    return case


async def _forget_the_past(case: Case) -> None:
    """The issue has runs that this watch no longer knows of. What was said so far was said to those."""
    tracker = case.forge.tracker
    case.change(issue_comment=max((one.id for one in case.comments), default=0), note="")
    if case.state and case.is_live:
        case.change(allowed=case.ticket.spent + (case.state.budget.cost_cap or 0))
    if case.delivery and case.delivery.state == "merged":
        case.change(stage="merged")
    if case.pull:
        case.change(
            pull_comment=max((one.id for one in await tracker.comments(case.pull)), default=0),
            review_note=max(map(place_of, await tracker.review_notes(case.pull)), default=(0, 0, 0)),
        )


async def _hear_decision(case: Case) -> None:
    assert case.ticket.deciding
    run, _, execution = case.ticket.deciding.partition(" ")
    handle = activity.client().get_workflow_handle(
        names.delivery_id(run), run_id=execution, result_type=DeliveryResult
    )
    note = ""
    with unless_missing():
        if (await handle.describe()).status == WorkflowExecutionStatus.RUNNING:
            return
        try:
            with translated():
                result: DeliveryResult = await handle.result()
            note = " ".join(
                [
                    f"The pull request is {result.summary}." if "://" not in result.summary else "",
                    *result.warnings,
                ]
            )
        except TowpathError as refusal:
            note = f"Refused: {refusal.message}"
    case.change(deciding=None, note=preview(note, 600))
