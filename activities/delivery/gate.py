"""The gate. Nothing is delivered unless it passes here, whatever kind of run made it and whichever release began it.

People were heard, something is left to deliver, the commit passes its checks on a clone, and it is what was approved.
"""

from datetime import UTC, datetime
from typing import Any

from towpath.activities.checks.of_run import run_checks
from towpath.activities.delivery.merge_checks import as_written
from towpath.activities.run.approvals import for_an_approver, last_ruling
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.deliverable import Deliverable, deliverable
from towpath.contracts.delivery import SCORE_STEP
from towpath.contracts.errors import error_for
from towpath.contracts.pipeline.steps import VerifyStep
from towpath.contracts.run.attempt_ids import path_of, top_level_attempt
from towpath.contracts.run.commands import CheckCommand, CheckSet
from towpath.contracts.run.journal import (
    AgentReturned,
    Ended,
    Reopened,
    WaitOpened,
)
from towpath.contracts.run.people import decisions_in
from towpath.contracts.run.wait_ids import person_wait_id
from towpath.contracts.run.ways_back import step_for_a_follow_up
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.state import Wait
from towpath.contracts.text import clip, counted, listing
from towpath.store.facts import Facts

Obstacle = Ended | Reopened | WaitOpened
"""The run fails, goes back to a step, or waits for a person."""

GATE = "(delivery)"
"""What a wait of the gate has for its step. No step can have this name."""
_ACCOUNT = 16_000


async def obstacle_to(run: RunContext, change: Deliverable, archive: str) -> Obstacle | None:
    return (
        _unheard(run, change)
        or await _nothing_left(run, change, archive)
        or await _unchecked(run, change, archive)
        or await _unapproved(run, change)
    )


def unread_by_writers(run: RunContext) -> int:
    """Count the steering messages that came too late for every agent whose work is delivered."""
    steering = run.position.steering
    writers = run.definition.writers
    if not writers:
        return steering.accepted - steering.consumed
    read = [
        entry.cursor.steered
        for entry in run.journal.entries
        if isinstance(entry, AgentReturned)
        and path_of(entry.attempt) in writers
        and not run.journal.has_lost(entry.attempt)
    ]
    return steering.accepted - max(read, default=0)


async def not_delivered(run: RunContext, change: Deliverable) -> list[str]:
    dropped: list[str] = []
    for entry in run.journal.results_on_this_base():
        dropped += (await run.scopes.detail(entry.result.detail)).dropped
    # A later attempt may have put it right.
    delivered = {item.path for item in change.kept}
    undone = [path for path in dict.fromkeys(dropped) if path not in delivered]
    if not undone:
        return change.notices
    return [*change.notices, f"not delivered, because they were undone or are private: {listing(undone)}"]


def _unheard(run: RunContext, change: Deliverable) -> Obstacle | None:
    unread = unread_by_writers(run)
    if unread <= 0:
        return None
    accepted = run.position.steering.accepted
    # The step may have been skipped when the run went back, and going back a second time would not help.
    tried = any(isinstance(entry, Reopened) and entry.messages == accepted for entry in run.journal.entries)
    back = None if tried else _back_to_the_writer(run, "a message came after the last agent that writes")
    if back:
        return back
    summary = (
        f"no agent that writes has heard the last {counted(unread, 'message')}, and none is left to hear it"
    )
    fresh = run.journal.fresh()
    for index, wait, decision in decisions_in(fresh):
        if wait.summary == summary and all(entry.kind != "steered" for entry in fresh[index:]):
            return None if decision.text == "proceed" else _failed("rejected", summary)
    choices = {"options": ["proceed", "stop"], "only_options": True}
    last = run.position.attempts[-1].id
    return _wait(run, change, last, kind="question", summary=summary, actions=["answer"], **choices)


async def _nothing_left(run: RunContext, change: Deliverable, archive: str) -> Obstacle | None:
    work = [item for item in change.kept if not (archive and trees.is_under(item.path, archive))]
    losses = [] if work else await not_delivered(run, change)
    if losses:
        return _failed("nothing_delivered", f"none of the changes can be delivered: {'; '.join(losses)}")
    return None


async def _unchecked(run: RunContext, change: Deliverable, archive: str) -> Obstacle | None:
    """Run whatever has not passed on a clone of this very commit: the steps' own checks, and the project's."""
    if not change.diffstat:
        return None
    workspace = run.position.frames[""].workspace
    evidence = {one.attempt for one in run.evidence(workspace)}
    wanted = run.definition.required_checks
    facts = Facts(run.definition.source.family)
    for entry in run.journal.results():
        step = run.definition.pipeline.step(path_of(entry.attempt))
        if not isinstance(step, VerifyStep):
            continue
        if entry.result.waived or (step.expect == "fail" and entry.attempt in evidence):
            # A person, or the pipeline, wants files that fail.
            wanted = []
        if entry.attempt not in evidence or entry.result.outcome != "ok" or step.expect == "fail":
            continue
        detail = await run.scopes.detail(entry.result.detail)
        checks = detail.checks or await as_written(run, entry.attempt, step)
        wanted = [command for command in wanted if command not in (one.command for one in checks.commands)]
        seen = await deliverable(run.snapshots, snapshot_of(workspace), checks.archive)
        # A check that needs a deployment cannot run once that is gone.
        if (detail.on_clone and seen.tree == change.tree) or step.needs:
            continue
        done = await run_checks(run, entry.attempt, workspace, checks.but(archive=archive), facts)
        if done.passed and not done.edited:
            continue
        if not detail.on_clone:
            # The step itself will fail now, and its route then gives the failure to an agent.
            return _back_to(run, path_of(top_level_attempt(entry.attempt)), "its check fails on a clone")
        return _failed(
            "check_failed", f"{entry.attempt} fails once the spec is in {archive}/: {clip(str(done), 2000)}"
        )
    return await _project_checks(run, wanted, archive, facts) if wanted else None


async def _project_checks(
    run: RunContext, commands: list[str], archive: str, facts: Facts
) -> Obstacle | None:
    steps = (step for _, step in run.definition.pipeline.walk() if isinstance(step, VerifyStep))
    network = next((step.network for step in steps if not step.commands), False)
    checks = CheckSet(
        commands=[CheckCommand(command=one) for one in commands], network=network, archive=archive
    )
    last = top_level_attempt(run.position.attempts[-1].id)
    done = await run_checks(run, last, run.position.frames[""].workspace, checks, facts)
    if done.passed and not done.edited:
        return None
    return _failed(
        "check_failed",
        f"no step ran the project's checks on the final files, which fail: {clip(str(done), 2000)}",
    )


async def _unapproved(run: RunContext, change: Deliverable) -> Obstacle | None:
    ruling = None if run.kind.why_no_branch else await last_ruling(run)
    if ruling is None or not change.diffstat:
        return None
    wait = ruling.wait
    decision = ruling.decision
    workspace = run.position.frames[""].workspace
    by = decision.by or "a person"
    if decision.action != "approve":
        if wait.step != GATE:
            # The pipeline has routed its own step's outcome.
            return None
        if not any(entry.kind in ("reopened", "ended", "forked", "replaced") for entry in ruling.later):
            back = (
                _back_to_the_writer(run, f"{by} asked for changes")
                if decision.action == "request-changes"
                else None
            )
            return back or _failed("rejected", f"rejected by {by}: {decision.text}".removesuffix(": "))
    elif snapshot_of(workspace).tree == wait.tree:
        if change.diffstat == wait.diffstat:
            return None
    elif (await run.commit_at(ruling.workspace)).tree == change.tree:
        return None
    shown = await for_an_approver(run, "", workspace)
    return _wait(
        run,
        change,
        wait.attempt,
        kind="approval",
        summary=f"The commit has changed since {by} saw it at {wait.attempt}. Deliver it as it is now?",
        actions=["approve", "request-changes", "reject"],
        approvers=wait.approvers,
        quorum=wait.quorum,
        **shown | {"account": clip(shown["account"], _ACCOUNT)},
    )


def _back_to_the_writer(run: RunContext, why: str) -> Reopened | None:
    """If none has run, there is no place to go back to: the way there may lead round a rejection."""
    writers = run.definition.writers or run.definition.agents
    if not any(attempt.turns and attempt.step in writers for attempt in run.position.attempts):
        return None
    step = step_for_a_follow_up(run.journal, run.definition)
    return _back_to(run, step, why) if step else None


def _back_to(run: RunContext, step: str, why: str) -> Reopened:
    scored = any(one.id == SCORE_STEP for one in run.definition.pipeline.steps)
    return Reopened(
        step=step, messages=run.position.steering.accepted, revisit=SCORE_STEP if scored else None, why=why
    )


def _failed(code: str, message: str) -> Ended:
    return Ended(status="failed", error=error_for(code, message))


def _wait(run: RunContext, change: Deliverable, about: str, **fields: Any) -> WaitOpened:
    """Make a wait of the run's own, which belongs to no step. `about` is the attempt with which people see it."""
    workspace = run.position.frames[""].workspace
    snapshot = snapshot_of(workspace)
    wait = Wait(
        id=person_wait_id(run.id, len(run.journal.entries), change.tree),
        step=GATE,
        attempt=about,
        tree=snapshot.tree,
        commit=snapshot.commit,
        since=datetime.now(UTC),
        diffstat=change.diffstat or "no changes",
        checks=run.evidence(workspace)[-10:],
        **fields,
    )
    return WaitOpened(attempt="", wait=wait)
