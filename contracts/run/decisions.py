"""What a person's request adds to the journal, or why it is refused. A repeat adds nothing."""

from towpath.contracts import limits
from towpath.contracts.chains import Control
from towpath.contracts.choices import EVERY
from towpath.contracts.errors import Conflict, InvalidInput, Refused
from towpath.contracts.requests import Decision, ResumeRequest, SteerRequest
from towpath.contracts.run.fold import request_key
from towpath.contracts.run.journal import Decided, Entry, RequestRef, Resumed, Steered
from towpath.contracts.run.position import Position
from towpath.contracts.state import Wait
from towpath.contracts.text import listing, preview

PersonRequest = Decision | ResumeRequest | SteerRequest


def asked_by(request: PersonRequest) -> RequestRef:
    return RequestRef(id=request.request_id, fingerprint=request.fingerprint())


def is_repeat(requests: dict[str, str], request: PersonRequest | Control) -> bool:
    before = requests.get(request_key(request.request_id))
    if before is not None and before != request.fingerprint():
        raise Conflict(f'request id "{preview(request.request_id)}" was already used for a different request')
    return before is not None


def entries_for(position: Position, request: PersonRequest, consumed: int) -> list[Entry]:
    """Give the entries for a request, or raise its refusal. `consumed` counts the steering that agents have read."""
    if is_repeat(position.requests, request):
        return []
    if position.ended:
        raise Refused(f"run {position.run} has ended ({position.ended.status})", "run_ended")
    if len(position.requests) >= limits.REQUESTS:
        raise Refused(
            f"it has taken its limit of {limits.REQUESTS:,} requests; `towpath fork {position.run} --start` goes on"
        )
    match request:
        case Decision():
            return [_decide(position, request)]
        case ResumeRequest() if request.edits:
            if not position.waits:
                raise Refused(f"run {position.run} is at work; edits are taken once it waits or has failed")
            # The entries come from an activity, since the edits must first be made into a snapshot.
            return []
        case ResumeRequest():
            return _resume(position, request)
        case SteerRequest():
            if position.steering.accepted - consumed >= limits.PENDING_STEERS:
                raise Refused(
                    f"{limits.PENDING_STEERS} messages are already waiting for the agent's next turn"
                )
            if len(position.steers) >= limits.WAITING_STEERS:
                raise Refused(
                    f"{limits.WAITING_STEERS:,} messages are kept for an agent that waits; let it go on first"
                )
            return [Steered(text=request.text, by=request.by, asked=asked_by(request))]


def _decide(position: Position, decision: Decision) -> Decided:
    wait = next((wait for wait in position.waits if wait.id == decision.wait_id), None)
    if wait is None:
        now = f"open now: {listing(wait.id for wait in position.waits)}" if position.waits else "none is"
        raise Refused(f'wait "{preview(decision.wait_id)}" is not open; {now}', "stale_wait")
    if decision.action not in wait.actions or decision.action == "resume":
        allowed = " or ".join(wait.actions)
        raise Refused(f"the {wait.kind} wait at {wait.step} takes {allowed}", "wrong_action")
    if decision.action in ("answer", "request-changes") and not decision.text.strip():
        raise InvalidInput(f"{decision.action} needs some text")
    if decision.action == "answer" and wait.only_options and decision.text not in wait.options:
        raise InvalidInput(f"the answer must be one of: {listing(wait.options, 20)}")
    _check_person(wait, decision)
    picks = wait.choice.resolve(decision.picks) if wait.choice else []
    named = {pick.item for pick in decision.picks}
    defaulted = [pick.item for pick in picks if pick.item not in named and EVERY not in named]
    return Decided(
        attempt=wait.attempt,
        wait=wait.id,
        action=decision.action,
        by=decision.by,
        text=decision.text,
        picks=picks,
        attachments=decision.attachments,
        defaulted=defaulted if wait.abridged else [],
        commit_message=decision.commit_message if decision.action == "approve" else None,
        asked=asked_by(decision),
    )


def _check_person(wait: Wait, decision: Decision) -> None:
    if wait.approvers and decision.by not in wait.approvers:
        raise Refused(
            f"only {listing(wait.approvers)} may decide at {wait.step}; say who does, with --by",
            "not_approver",
        )
    if wait.quorum > 1 and decision.action == "approve":
        if decision.by is None:
            raise InvalidInput(f"{wait.step} needs {wait.quorum} distinct people, so say who approves")
        if decision.by in wait.approved_by:
            raise Refused(f"{preview(decision.by)} has already approved", "already_approved")


def _resume(position: Position, request: ResumeRequest) -> list[Entry]:
    if request.from_step:
        raise Refused(f"run {position.run} has not failed, so no step can be redone; fork it instead")
    interrupted = [wait.attempt for wait in position.waits if wait.kind == "interrupted"]
    if request.attempt and request.attempt not in interrupted:
        now = f"these do: {listing(interrupted)}" if interrupted else "none does"
        raise Refused(f'attempt "{preview(request.attempt)}" does not wait to be released; {now}')
    budget = request.budget.over(position.budget)
    released = [
        wait
        for wait in position.waits
        if "resume" in wait.actions and (wait.kind != "interrupted" or wait.attempt == request.attempt)
    ]
    if position.waits and not released and budget == position.budget:
        wait = position.waits[0]
        how = f"resume --attempt {wait.attempt}" if wait.kind == "interrupted" else " or ".join(wait.actions)
        raise Refused(f"the {wait.kind} wait at {wait.step} takes {how}", "wrong_action")
    closed = [
        Decided(attempt=wait.attempt, wait=wait.id, action="resume", by=request.by) for wait in released
    ]
    return [Resumed(asked=asked_by(request), budget=budget, **request.signature), *closed]
