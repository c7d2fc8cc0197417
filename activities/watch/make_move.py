"""The `make_move` activity. Each move has a request id made from its cause, so a retry does nothing twice."""

from temporalio import activity
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError

from towpath.activities.context import WorkerContext
from towpath.activities.forge.connect import forge_for
from towpath.activities.forge.issue_task import fetch_images, task_of_issue
from towpath.activities.run.as_client import transport_of
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.activities.watch.tickets import CHANGED, text_hash
from towpath.client import deliveries
from towpath.client.run import Run
from towpath.client.transport import translated
from towpath.contracts.base import digest
from towpath.contracts.delivery import DeliveryRequest
from towpath.contracts.errors import ForgeUnavailable, Refused, TowpathError, Unavailable
from towpath.contracts.money import Budget
from towpath.contracts.temporal import visibility
from towpath.contracts.text import preview
from towpath.contracts.watch import Move, MoveCall, Ticket, WatchRequest
from towpath.store.facts import Facts

_CAUSE = "cause"


async def make_move(worker: WorkerContext, call: MoveCall) -> Ticket:
    move = call.move
    await confirm_ownership()
    try:
        if move.verb == "start":
            return await _start(worker, call.request, move)
        if move.verb in ("pr", "merge", "update"):
            return await _begin_decision(worker, move)
        return await _act_on_run(worker, call.request, move)
    except ForgeUnavailable:
        raise
    except Unavailable as error:
        raise ApplicationError(error.message, type=error.code) from None
    except TowpathError as refusal:
        if refusal.code in ("busy", "forge_unavailable") or (refusal.code, move.verb) == (
            "run_ended",
            "steer",
        ):
            # The ticket stays as it was, so the next look comes to the same event again.
            raise
        ticket = move.then.but(note=preview(f"Refused: {refusal.message}", 600))
        if move.verb == "continue":
            return ticket.but(threads=[])
        return ticket.but(stage="stopped") if move.verb == "start" else ticket


async def _start(worker: WorkerContext, request: WatchRequest, move: Move) -> Ticket:
    ticket = move.then
    run = ticket.first_run
    transport = transport_of(worker)
    earlier = await transport.describe(run)
    if earlier and (earlier.live or earlier.admitted):
        return ticket.but(run=run, stage="working")
    forge = await forge_for(worker.settings, request.repo)
    issue = await forge.tracker.issue(ticket.issue)
    if issue is None or (text_hash(issue) != ticket.text and not await forge.tracker.can_write(issue.author)):
        return ticket.but(stage="stopped", note=CHANGED)
    facts = Facts(run)
    task, attachments = await task_of_issue(forge, issue, ticket.labelled_at, facts, ticket.issue_comment)
    await worker.store.facts.save(facts)
    with translated():
        start = request.start_request(task).but(
            attachments=attachments, budget=Budget(max_cost=move.max_cost)
        )
    await confirm_ownership()
    await transport.admit(run, start, start.arguments(), visibility.summary(f"issue {ticket.issue}", task))
    return ticket.but(run=run, stage="working")


async def _act_on_run(worker: WorkerContext, request: WatchRequest, move: Move) -> Ticket:
    ticket = move.then.but(note="")
    assert move.run
    run = Run(transport_of(worker), move.run)
    request_id = digest(move.key)
    wait = ticket.wait or ""
    facts = Facts(ticket.first_run)
    images: list[bytes] = []
    if move.images and move.verb in ("answer", "request-changes"):
        _, missing = await fetch_images(await forge_for(worker.settings, request.repo), move.images, facts)
        move = move.but(text="\n\n".join(filter(None, (move.text, missing))))
        images = list(facts.blobs.values())
    match move.verb:
        case "continue":
            following = await run.continue_(
                move.text,
                by=move.by,
                max_cost=move.max_cost,
                request_id=request_id,
                credential=request.credential,
            )
            return ticket.but(run=following.id, stage="working")
        case "steer":
            await run.steer(move.text, by=move.by, request_id=request_id)
        case "answer":
            await run.answer(wait, move.text, by=move.by, request_id=request_id, attach=images)
        case "request-changes":
            await run.request_changes(wait, move.text, by=move.by, request_id=request_id, attach=images)
        case "approve":
            await run.approve(wait, move.text, by=move.by, request_id=request_id)
        case "reject":
            await run.reject(wait, move.text, by=move.by, request_id=request_id)
        case "choose":
            await run.choose(
                wait, *filter(str.strip, move.text.splitlines()), by=move.by, request_id=request_id
            )
        case "resume":
            await run.resume(
                max_cost=move.max_cost, attempt=move.text or None, by=move.by, request_id=request_id
            )
        case "cancel":
            await run.cancel(by=move.by)
    return ticket


async def _begin_decision(worker: WorkerContext, move: Move) -> Ticket:
    """Checks and conflicts take long, so the watch does not wait for the decision."""
    run = move.then.delivered
    assert run and move.verb in ("pr", "merge", "update")
    request = DeliveryRequest(
        run=run,
        action=move.verb,
        request_id=move.key,
        resolve=move.verb == "update",
        by=move.by,
        budget=Budget(max_cost=move.max_cost),
    )
    before = (await worker.store.deliveries.of([run]))[run]
    try:
        handle = await deliveries.start(
            activity.client(), request, worker.shared_queue, before, **{_CAUSE: move.key}
        )
        execution = handle.result_run_id
    except WorkflowAlreadyStartedError as started:
        other = (
            await activity.client().get_workflow_handle(started.workflow_id, run_id=started.run_id).describe()
        )
        if await other.memo_value(_CAUSE, None) != move.key:
            raise Refused(f"another decision on {run} is under way", "busy") from None
        execution = other.run_id
    return move.then.but(deciding=f"{run} {execution}", note="")
