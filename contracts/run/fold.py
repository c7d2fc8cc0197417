"""The fold from a journal to a position."""

from typing import Any

from towpath.contracts.base import digest
from towpath.contracts.run import resources
from towpath.contracts.run.agent import Steer
from towpath.contracts.run.attempt_ids import is_within, path_of, scope_of
from towpath.contracts.run.journal import (
    Acquiring,
    Admitted,
    Asked,
    Begun,
    Branched,
    Decided,
    Detoured,
    Ended,
    Entry,
    Finished,
    Forked,
    Goto,
    Noticed,
    Paused,
    Prepared,
    Raised,
    Released,
    Resumed,
    Steered,
)
from towpath.contracts.run.position import Frame, Open, Position
from towpath.contracts.state import Attempt

_KEPT_EVIDENCE = 50
_KEPT_NOTICES = 20
_AFTER_THE_WORK = ("max_visits", "max_transitions", "template_error")
"""Errors that doing the step's work again would only pay for twice."""


def admit(entry: Admitted) -> Position:
    top = Frame(step=entry.step, workspace=entry.workspace, revisit=entry.last)
    return Position(
        run=entry.run, origin=entry.origin, started_at=entry.at, budget=entry.budget, frames={"": top}
    )


def fold(at: Position, entry: Entry) -> Position:
    match entry:
        case Admitted():
            return admit(entry)
        case Noticed(text=text):
            return at if text in at.notices else at.but(notices=[*at.notices, text][-_KEPT_NOTICES:])
        case Begun():
            return _begin(at, entry.attempt)
        case Prepared():
            ready = {"agent": entry, "cursor": entry.cursor, "stop": None, "wait": None, "decision": None}
            return _change_open(at, entry.attempt, **ready)
        case Paused():
            return _pause(at, entry)
        case Branched():
            start = Frame(step=entry.step, workspace=at.frames[scope_of(entry.attempt)].workspace)
            at = at.but(frames=at.frames | dict.fromkeys(entry.scopes, start))
            return _change_open(at, entry.attempt, branches=entry, wait=None, decision=None)
        case Released():
            return _release(at, entry)
        case Acquiring():
            scope = scope_of(entry.attempt)
            return _with_frame(at, scope, resources.acquire(at.frames[scope], entry))
        case Detoured(scope=scope):
            return _with_frame(at, scope, resources.turn_aside(at.frames[scope], entry))
        case Raised():
            waits = at.opened(entry.attempt).waits + 1
            return _change_open(
                at, entry.attempt, wait=entry.wait, held=entry.held, decision=None, waits=waits
            )
        case Decided():
            return _decide(_remember(at, entry.asked), entry)
        case Finished():
            return _finish(at, entry)
        case Steered():
            steer = Steer(number=at.steering.accepted + 1, text=entry.text)
            at = at.but(steers=[*at.steers, steer], steering=at.steering.but(accepted=steer.number))
            return _remember(at, entry.asked)
        case Forked():
            return _fork(at, entry)
        case Resumed():
            return _resume(_remember(at, entry.asked).but(budget=entry.budget), entry)
        case Ended():
            return at.but(ended=entry)


def request_key(request_id: str) -> str:
    return digest(request_id)[:16]


def _remember(at: Position, asked: Asked | None) -> Position:
    return at.but(requests=at.requests | {request_key(asked.id): asked.fingerprint}) if asked else at


def _change_frame(at: Position, scope: str, **changes: Any) -> Position:
    return _with_frame(at, scope, at.frames[scope].but(**changes))


def _with_frame(at: Position, scope: str, frame: Frame) -> Position:
    return at.but(frames=at.frames | {scope: frame})


def _without(at: Position, attempt: str) -> Position:
    """With none of the scopes that the attempt opened."""
    return at.but(frames={name: one for name, one in at.frames.items() if not is_within(name, attempt)})


def _change_open(at: Position, attempt: str, **changes: Any) -> Position:
    return _change_frame(at, scope_of(attempt), open=at.opened(attempt).but(**changes))


def _change_attempt(at: Position, attempt: str, **changes: Any) -> Position:
    return at.but(attempts=[one.but(**changes) if one.id == attempt else one for one in at.attempts])


def _begin(at: Position, attempt: str) -> Position:
    scope, _, name = attempt.rpartition("/")
    step, _, visit = name.partition("@")
    visits, revisit = at.frames[scope].visits | {step: int(visit)}, at.frames[scope].revisit
    at = _change_frame(
        at,
        scope,
        step=step,
        visits=visits,
        open=Open(id=attempt),
        revisit=None if revisit == step else revisit,
    )
    begun = Attempt(id=attempt, step=path_of(attempt), scope=scope, visit=int(visit))
    return at.but(attempts=[*at.attempts, begun])


def _pause(at: Position, entry: Paused) -> Position:
    at = _change_open(at, entry.attempt, cursor=entry.cursor, stop=entry.stop, wait=None, decision=None)
    at = _change_attempt(at, entry.attempt, turns=entry.cursor.turn - bool(entry.cursor.pending))
    consumed = max(at.steering.consumed, entry.cursor.steered)
    cursors = [frame.open.cursor for frame in at.frames.values() if frame.open and frame.open.cursor]
    heard_by_all = min(cursor.steered for cursor in cursors)
    steers = [steer for steer in at.steers if steer.number > heard_by_all]
    return at.but(steers=steers, steering=at.steering.but(consumed=consumed))


def _release(at: Position, entry: Released) -> Position:
    attempt = at.opened(entry.attempt)
    assert attempt.branches
    opened = {scope: Frame(step=step, workspace=entry.workspace) for scope, step in entry.opened.items()}
    at = at.but(frames=at.frames | opened, steps=at.steps | entry.statuses)
    branches = attempt.branches.but(scopes=[*attempt.branches.scopes, *opened])
    attempt = attempt.but(branches=branches, going=entry.going, joined=attempt.joined | entry.joined)
    return _change_frame(at, scope_of(entry.attempt), open=attempt, workspace=entry.workspace)


def _decide(at: Position, entry: Decided) -> Position:
    if at.pause and at.pause.id == entry.wait:
        return at.but(pause=None)
    wait = at.opened(entry.attempt).wait
    if wait and entry.action == "approve":
        wait = wait.but(approved_by=[*wait.approved_by, entry.by or "someone"])
        closed = len(wait.approved_by) >= wait.quorum
        return _change_open(at, entry.attempt, wait=wait, decision=entry if closed else None)
    return _change_open(at, entry.attempt, decision=entry)


def _finish(at: Position, entry: Finished) -> Position:
    scope, result, route = scope_of(entry.attempt), entry.result, entry.route
    attempt = at.opened(entry.attempt)
    at = _change_attempt(at, entry.attempt, outcome=result.outcome, summary=result.summary)
    if result.evidence:
        same_step = entry.attempt.rpartition("@")[0] + "@"
        others = [
            one
            for one in at.evidence
            if scope_of(one.attempt) != scope or not one.attempt.startswith(same_step)
        ]
        at = at.but(evidence=[*others, result.evidence][-_KEPT_EVIDENCE:])
    at = _with_frame(at, scope, resources.settle(at.frames[scope], entry))
    if entry.detour:
        return _with_frame(_without(at, entry.attempt), scope, resources.turn_back(at.frames[scope], entry))
    if not isinstance(route, Goto) and route.error:
        return _change_frame(
            at, scope, open=None, left=route, failed=attempt, workspace=at.frames[scope].latest
        )
    at = _without(at, entry.attempt)
    at = _change_frame(at, scope, open=None, workspace=result.workspace)
    if isinstance(route, Goto):
        return _change_frame(at, scope, step=route.step)
    revisit = at.frames[scope].revisit
    return _change_frame(at, scope, step=revisit) if revisit else _change_frame(at, scope, left=route)


def _fork(at: Position, entry: Forked) -> Position:
    for scope, frame in list(at.frames.items()):
        at = _change_frame(at, scope, holds=resources.lapsed(frame.holds))
        if frame.open and frame.open.waiting:
            # A wait id names its run, so the fork raises its own.
            at = _change_open(at, frame.open.id, wait=None, held=None)
    if entry.revisit:
        at = _change_frame(
            at, "", revisit=entry.revisit, **({"step": entry.revisit} if entry.at_once else {})
        )
    # Kept cursors may have heard messages that the fork's journal does not have.
    return at.but(
        steering=at.steering.but(accepted=max(at.steering.accepted, at.steering.consumed)),
        run=entry.run,
        # An experiment must not merge itself, or push to its source's pull request.
        origin=at.origin.but(
            definition=entry.definition, mode="manual", credential=entry.credential, marks=entry.marks
        ),
        parent=entry.parent,
        budget=entry.budget,
        started_at=entry.at,
        pause=entry.pause,
        evidence=[one.but(void=True) if one.attempt in entry.voided else one for one in at.evidence],
        requests={},
        ended=None,
    )


def _resume(at: Position, entry: Resumed) -> Position:
    if entry.rewind:
        step, workspace = path_of(entry.rewind.attempt), entry.rewind.workspace
        was, held = at.frames[""], resources.lapsed(entry.rewind.holds)
        top = Frame(step=step, workspace=workspace, visits=was.visits, revisit=was.revisit, holds=held)
        order = [one.id for one in at.attempts]
        earlier = order[: order.index(entry.rewind.attempt)]
        evidence = [one for one in at.evidence if one.attempt in earlier]
        attempts = [one if one.outcome else one.but(outcome="abandoned") for one in at.attempts]
        return at.but(frames={"": top}, evidence=evidence, attempts=attempts, pause=None, ended=None)
    for frame in list(at.frames.values()):
        if frame.open and frame.open.stop and frame.open.stop.kind == "budget" and not frame.open.wait:
            at = _change_open(at, frame.open.id, stop=None)
    return _reopen(at, "").but(ended=None) if at.ended else at


def _reopen(at: Position, scope: str) -> Position:
    """Go on with what failed part-way. A step that ran to its end and failed is visited again."""
    attempt, left = at.frames[scope].failed, at.frames[scope].left
    if left is None or left.error is None:
        return at
    at = _change_frame(at, scope, left=None, failed=None)
    if attempt is None:
        return at
    attempt = attempt.but(wait=None, decision=None, held=None)
    inner = attempt.branches.scopes if attempt.branches else []
    if attempt.cursor and attempt.stop and attempt.stop.kind != "done":
        attempt = attempt.but(cursor=attempt.cursor.afresh(), stop=None)
    elif any(at.frames[one].has_failed for one in inner) or (attempt.branches and attempt.branches.staged):
        for one in inner:
            at = _reopen(at, one)
    elif left.error.code not in _AFTER_THE_WORK:
        return _without(at, attempt.id)
    return _change_frame(_change_attempt(at, attempt.id, outcome="", summary=""), scope, open=attempt)
