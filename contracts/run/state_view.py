"""From a position to the state document."""

from collections.abc import Sequence

from towpath.contracts.money import Usage
from towpath.contracts.run.agent import ProgressReport
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.journal import Ended
from towpath.contracts.run.position import Position
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.state import Evidence, Progress, State

_OUTCOMES = ("blocker", "no_outcome", "timeout", "invalid_parent", "save_failed", "partial", "rejected")


def evidence_at(position: Position, tree: str) -> list[Evidence]:
    return [evidence.but(void=evidence.void or evidence.tree != tree) for evidence in position.evidence]


def _decisive(reviews: list[Evidence]) -> Evidence | None:
    """Choose the review to show. Among parallel reviews, a rejection is never hidden by a pass."""
    return min(reversed(reviews), key=lambda one: (one.void, one.passed), default=None)


def outcome_of(position: Position) -> str | None:
    """Give `State.outcome`, which only planner runs and plan runs have."""
    if position.origin.kind == "planner":
        if position.ended:
            return _ended_as(position.ended, success="plan", failure="loop_error")
        if any(wait.kind == "question" for wait in position.waits):
            return "clarification"
    if position.origin.plan is not None and position.ended:
        return _ended_as(position.ended, success="complete", failure="failed")
    return None


def _ended_as(ended: Ended, success: str, failure: str) -> str:
    if ended.error:
        return ended.error.code if ended.error.code in _OUTCOMES else failure
    return "cancelled" if ended.status == "cancelled" else success


def state_of(position: Position, usage: Usage, reports: Sequence[ProgressReport] = ()) -> State:
    ended = position.ended
    origin = position.origin
    waits = position.waits
    main = position.main_scope()
    opened = position.frames[main].open
    agent = opened.agent if opened else None
    live = [
        report.cursor.workspace
        for report in reports
        if agent and report.attempt == agent.attempt and not agent.scratch
    ]
    snapshot = snapshot_of(live[0] if live else position.frames[main].latest)
    evidence = evidence_at(position, snapshot.tree)
    reviews = [one for one in evidence if path_of(one.attempt) == origin.review]
    consumed = max([position.steering.consumed, *(report.cursor.steered for report in reports)])
    attempts = position.attempts
    if ended:
        attempts = [attempt if attempt.outcome else attempt.but(outcome=ended.status) for attempt in attempts]
    return State(
        id=position.run,
        task_queue=origin.task_queue,
        abridged=position.abridged or any(wait.abridged for wait in waits),
        status=ended.status if ended else "waiting" if waits else "running",
        error=ended.error if ended else None,
        waiting=waits,
        attempts=attempts,
        usage=usage,
        deliveries=ended.deliveries if ended else [],
        summary=ended.summary if ended else "",
        pipeline=origin.pipeline,
        task=origin.task,
        repo=origin.repo,
        base=origin.base,
        snapshot=snapshot.commit,
        budget=position.budget,
        progress=[
            Progress(
                attempt=report.attempt,
                turn=report.cursor.turn,
                doing=report.doing or str(report.cursor.pending or "thinking"),
                next_try=report.next_try,
            )
            for report in reports
        ]
        + [Progress(attempt=timer.attempt, turn=0, doing=timer.summary) for timer in position.timers],
        skills=origin.skills,
        credential=origin.credential,
        **dict(origin.marks),
        evidence=evidence,
        review=_decisive(reviews),
        steering=position.steering.but(consumed=consumed),
        notices=position.notices,
        divergence=position.divergence,
        parent=position.parent,
        started_at=position.started_at,
        kind=origin.kind,
        deliver=origin.mode,
        outcome=outcome_of(position),
        plan_id=origin.plan or (ended.plan if ended else None),
        steps={
            step: "cancelled" if ended and status == "running" else status
            for step, status in position.steps.items()
        },
    )
