"""The fold from a journal to a position."""

from typing import Any

from towpath.contracts.base import digest
from towpath.contracts.run import resources
from towpath.contracts.run.agent import Steer
from towpath.contracts.run.attempt_ids import is_within, path_of, scope_of, without_visit
from towpath.contracts.run.journal import (
    Acquiring,
    Admitted,
    AgentReady,
    AgentReturned,
    Begun,
    Branched,
    BranchesReleased,
    Decided,
    Detoured,
    Ended,
    Entry,
    FilesReplaced,
    Finished,
    Forked,
    Goto,
    Noticed,
    Reopened,
    RequestRef,
    Resumed,
    Steered,
    WaitOpened,
)
from towpath.contracts.run.position import Frame, OpenAttempt, Position
from towpath.contracts.state import Attempt

_KEPT_EVIDENCE = 50
_KEPT_NOTICES = 20
_AFTER_THE_WORK = ("max_visits", "max_transitions", "template_error")
"""Errors that come after a step's work is done, so that a resume must not pay for the work again."""


def admit(entry: Admitted) -> Position:
    top = Frame(step=entry.step, workspace=entry.workspace, revisit=entry.last)
    return Position(
        run=entry.run,
        origin=entry.origin,
        started_at=entry.at,
        budget=entry.budget,
        frames={"": top},
        parent=entry.parent,
    )


def fold(position: Position, entry: Entry) -> Position:
    match entry:
        case Admitted():
            return admit(entry)
        case Noticed(text=text):
            if entry.divergence:
                position = position.but(divergence=entry.divergence)
            if text in position.notices:
                return position
            return position.but(notices=[*position.notices, text][-_KEPT_NOTICES:])
        case Begun():
            return _begin(position, entry.attempt)
        case AgentReady():
            ready = {"agent": entry, "cursor": entry.cursor, "stop": None, "wait": None, "decision": None}
            return _change_open(position, entry.attempt, **ready)
        case AgentReturned():
            return _pause(position, entry)
        case Branched():
            start = Frame(step=entry.step, workspace=position.frames[scope_of(entry.attempt)].workspace)
            position = position.but(frames=position.frames | dict.fromkeys(entry.scopes, start))
            return _change_open(position, entry.attempt, branches=entry, wait=None, decision=None)
        case BranchesReleased():
            return _release(position, entry)
        case Acquiring():
            scope = scope_of(entry.attempt)
            return _with_frame(position, scope, resources.acquire(position.frames[scope], entry))
        case Detoured(scope=scope):
            return _with_frame(position, scope, resources.begin_detour(position.frames[scope], entry))
        case WaitOpened(attempt=""):
            return position.but(pause=entry.wait)
        case WaitOpened():
            waits = position.opened(entry.attempt).waits + 1
            return _change_open(
                position, entry.attempt, wait=entry.wait, held=entry.held, decision=None, waits=waits
            )
        case Decided():
            return _decide(_remember(position, entry.asked), entry)
        case Finished():
            return _finish(position, entry)
        case Steered():
            steer = Steer(number=position.steering.accepted + 1, text=entry.text)
            position = position.but(
                steers=[*position.steers, steer], steering=position.steering.but(accepted=steer.number)
            )
            return _remember(position, entry.asked)
        case Forked():
            return _fork(position, entry)
        case FilesReplaced():
            return _replace_files(_remember(position, entry.asked), entry)
        case Resumed():
            return _resume(_remember(position, entry.asked).but(budget=entry.budget), entry)
        case Reopened():
            return _change_frame(position, "", step=entry.step, left=None, revisit=entry.revisit)
        case Ended():
            return position.but(ended=entry)


def request_key(request_id: str) -> str:
    return digest(request_id)[:16]


def _remember(position: Position, asked: RequestRef | None) -> Position:
    if asked:
        return position.but(requests=position.requests | {request_key(asked.id): asked.fingerprint})
    return position


def _change_frame(position: Position, scope: str, **changes: Any) -> Position:
    return _with_frame(position, scope, position.frames[scope].but(**changes))


def _with_frame(position: Position, scope: str, frame: Frame) -> Position:
    return position.but(frames=position.frames | {scope: frame})


def _without(position: Position, attempt: str) -> Position:
    """Remove the scopes that the attempt opened."""
    return position.but(
        frames={name: one for name, one in position.frames.items() if not is_within(name, attempt)}
    )


def _change_open(position: Position, attempt: str, **changes: Any) -> Position:
    return _change_frame(position, scope_of(attempt), open=position.opened(attempt).but(**changes))


def _change_attempt(position: Position, attempt: str, **changes: Any) -> Position:
    attempts = position.attempts.copy()
    # An attempt that changes is nearly always a recent one, so a long run's are searched from the end.
    for index in reversed(range(len(attempts))):
        if attempts[index].id == attempt:
            attempts[index] = attempts[index].but(**changes)
            break
    return position.but(attempts=attempts)


def _begin(position: Position, attempt: str) -> Position:
    scope, _, name = attempt.rpartition("/")
    step, _, visit = name.partition("@")
    visits = position.frames[scope].visits | {step: int(visit)}
    revisit = position.frames[scope].revisit
    position = _change_frame(
        position,
        scope,
        step=step,
        visits=visits,
        open=OpenAttempt(id=attempt),
        revisit=None if revisit == step else revisit,
    )
    begun = Attempt(id=attempt, step=path_of(attempt), scope=scope, visit=int(visit))
    return position.but(attempts=[*position.attempts, begun])


def _pause(position: Position, entry: AgentReturned) -> Position:
    position = _change_open(
        position, entry.attempt, cursor=entry.cursor, stop=entry.stop, wait=None, decision=None
    )
    position = _change_attempt(position, entry.attempt, turns=entry.cursor.finished_turns)
    consumed = max(position.steering.consumed, entry.cursor.steered)
    cursors = [frame.open.cursor for frame in position.frames.values() if frame.open and frame.open.cursor]
    heard_by_all = min(cursor.steered for cursor in cursors)
    steers = [steer for steer in position.steers if steer.number > heard_by_all]
    return position.but(steers=steers, steering=position.steering.but(consumed=consumed))


def _release(position: Position, entry: BranchesReleased) -> Position:
    attempt = position.opened(entry.attempt)
    assert attempt.branches
    opened = {scope: Frame(step=step, workspace=entry.workspace) for scope, step in entry.opened.items()}
    position = position.but(frames=position.frames | opened, steps=position.steps | entry.statuses)
    branches = attempt.branches.but(scopes=[*attempt.branches.scopes, *opened])
    attempt = attempt.but(branches=branches, going=entry.going, joined=attempt.joined | entry.joined)
    return _change_frame(position, scope_of(entry.attempt), open=attempt, workspace=entry.workspace)


def _decide(position: Position, entry: Decided) -> Position:
    pause = position.pause
    if pause and pause.id == entry.wait:
        pause = pause.but(approved_by=[*pause.approved_by, entry.by or "someone"])
        lacks_quorum = entry.action == "approve" and len(pause.approved_by) < pause.quorum
        return position.but(pause=pause if lacks_quorum else None)
    wait = position.opened(entry.attempt).wait
    if wait and entry.action == "approve":
        wait = wait.but(approved_by=[*wait.approved_by, entry.by or "someone"])
        closed = len(wait.approved_by) >= wait.quorum
        return _change_open(position, entry.attempt, wait=wait, decision=entry if closed else None)
    return _change_open(position, entry.attempt, decision=entry.completed_from(wait))


def _finish(position: Position, entry: Finished) -> Position:
    scope = scope_of(entry.attempt)
    result = entry.result
    route = entry.route
    attempt = position.opened(entry.attempt)
    position = _change_attempt(position, entry.attempt, outcome=result.outcome, summary=result.summary)
    if result.evidence:
        same_step = without_visit(entry.attempt)
        others = [evidence for evidence in position.evidence if without_visit(evidence.attempt) != same_step]
        position = position.but(evidence=[*others, result.evidence][-_KEPT_EVIDENCE:])
    position = _with_frame(position, scope, resources.after_step(position.frames[scope], entry))
    if entry.detour:
        return _with_frame(
            _without(position, entry.attempt), scope, resources.end_detour(position.frames[scope], entry)
        )
    if not isinstance(route, Goto) and route.error:
        return _change_frame(
            position, scope, open=None, left=route, failed=attempt, workspace=position.frames[scope].latest
        )
    position = _without(position, entry.attempt)
    position = _change_frame(position, scope, open=None, workspace=result.workspace)
    if isinstance(route, Goto):
        return _change_frame(position, scope, step=route.step)
    revisit = position.frames[scope].revisit
    if revisit:
        return _change_frame(position, scope, step=revisit)
    return _change_frame(position, scope, left=route)


def _fork(position: Position, entry: Forked) -> Position:
    for scope, frame in list(position.frames.items()):
        position = _change_frame(position, scope, holds=resources.lapsed(frame.holds))
        if frame.open and frame.open.waiting:
            # A wait id names its run, so the fork raises its own.
            position = _change_open(position, frame.open.id, wait=None, held=None)
    if entry.revisit:
        position = _change_frame(
            position, "", revisit=entry.revisit, **({"step": entry.revisit} if entry.at_once else {})
        )
    # Kept cursors may have heard messages that the fork's journal does not have.
    return position.but(
        steering=position.steering.but(accepted=max(position.steering.accepted, position.steering.consumed)),
        run=entry.run,
        origin=position.origin.but(
            definition=entry.definition,
            mode=entry.mode,
            base=entry.base or position.origin.base,
            repo=entry.repo or position.origin.repo,
            credential=entry.credential,
            marks=entry.marks,
        ),
        parent=entry.parent,
        budget=entry.budget,
        started_at=entry.at,
        pause=entry.pause,
        evidence=[
            evidence.but(void=True) if evidence.attempt in entry.voided else evidence
            for evidence in position.evidence
        ],
        requests={},
        divergence=None,
        ended=None,
    )


def _start_over(position: Position, top: Frame) -> Position:
    attempts = [
        attempt if attempt.outcome else attempt.but(outcome="abandoned") for attempt in position.attempts
    ]
    return position.but(frames={"": top}, attempts=attempts)


def _replace_files(position: Position, entry: FilesReplaced) -> Position:
    was = position.frames[""]
    revisit = was.revisit or entry.revisit
    if position.waits_at_gate:
        position = position.but(pause=None)
    position = position.but(evidence=[evidence.but(void=True) for evidence in position.evidence], ended=None)
    if entry.step:
        top = Frame(
            step=entry.step, workspace=entry.workspace, visits=was.visits, revisit=revisit, holds=was.holds
        )
        return _start_over(position, top)
    position = _change_frame(reopen(position, ""), "", revisit=entry.revisit or revisit)
    for scope, frame in position.frames.items():
        if entry.restart_agents and frame.open and frame.open.agent:
            position = _change_attempt(position, frame.open.id, outcome="abandoned")
            position = _change_frame(position, scope, open=None, workspace=frame.latest)
    scope = position.main_scope()
    attempt = position.frames[scope].open
    if attempt:
        # A wait was about the old files, so its step raises another.
        cursor = attempt.cursor and attempt.cursor.but(workspace=entry.workspace)
        attempt = attempt.but(cursor=cursor, wait=None, decision=None, held=None)
    return _change_frame(position, scope, open=attempt, workspace=entry.workspace)


def _resume(position: Position, entry: Resumed) -> Position:
    if entry.rewind:
        step = path_of(entry.rewind.attempt)
        workspace = entry.rewind.workspace
        was = position.frames[""]
        held = resources.lapsed(entry.rewind.holds)
        top = Frame(step=step, workspace=workspace, visits=was.visits, revisit=was.revisit, holds=held)
        order = [attempt.id for attempt in position.attempts]
        earlier = order[: order.index(entry.rewind.attempt)]
        evidence = [evidence for evidence in position.evidence if evidence.attempt in earlier]
        return _start_over(position, top).but(evidence=evidence, pause=None, ended=None)
    for frame in list(position.frames.values()):
        if frame.open and frame.open.stop and frame.open.stop.kind == "budget" and not frame.open.wait:
            position = _change_open(position, frame.open.id, stop=None)
    return reopen(position, "").but(ended=None) if position.ended else position


def reopen(position: Position, scope: str) -> Position:
    """Go on with what failed part-way. A step that ran to its end and failed is visited again."""
    attempt = position.frames[scope].failed
    left = position.frames[scope].left
    if left is None or left.error is None:
        return position
    position = _change_frame(position, scope, left=None, failed=None)
    if attempt is None:
        return position
    attempt = attempt.but(wait=None, decision=None, held=None)
    inner = attempt.branches.scopes if attempt.branches else []
    if attempt.cursor and attempt.stop and attempt.stop.kind != "done":
        attempt = attempt.but(cursor=attempt.cursor.with_limits_reset(), stop=None)
    elif any(position.frames[one].has_failed for one in inner) or (
        attempt.branches and attempt.branches.staged
    ):
        for one in inner:
            position = reopen(position, one)
    elif left.error.code not in _AFTER_THE_WORK:
        return _without(position, attempt.id)
    return _change_frame(_change_attempt(position, attempt.id, outcome="", summary=""), scope, open=attempt)
