"""The last tests before a run is called a success: people were heard, nothing was lost, and the commit was checked."""

from towpath.activities.checks.of_run import run_checks
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.deliverable import Deliverable, deliverable
from towpath.contracts.delivery import SCORE_STEP
from towpath.contracts.errors import Error, error_for
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.journal import AgentReturned, Reopened
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import clip, listing
from towpath.store.facts import Facts


def unread_by_writers(run: RunContext) -> int:
    """Count the steering messages that came too late for every agent that changes the source."""
    steering = run.position.steering
    writers = run.definition.writers
    read = [
        entry.cursor.steered
        for entry in run.journal.entries
        if isinstance(entry, AgentReturned) and path_of(entry.attempt) in writers
    ]
    return steering.accepted - max(read, default=steering.consumed)


def reopening(run: RunContext) -> Reopened | None:
    """Send the run back to the last top-level agent that wrote, if a steering message came too late for it.

    A step that never ran is no place to go back to: the way there may lead through an approval.
    """
    accepted = run.position.steering.accepted
    writers = run.definition.writers
    wrote = [
        attempt.step
        for attempt in run.position.attempts
        if not attempt.scope and attempt.step in writers and attempt.turns
    ]
    # The step may have been skipped when the run went back, and going back a second time would not help.
    tried = any(isinstance(entry, Reopened) and entry.messages == accepted for entry in run.journal.entries)
    if unread_by_writers(run) <= 0 or not wrote or tried:
        return None
    scored = any(step.id == SCORE_STEP for step in run.definition.pipeline.steps)
    return Reopened(step=wrote[-1], messages=accepted, revisit=SCORE_STEP if scored else None)


async def losses_of(run: RunContext, change: Deliverable) -> list[str]:
    """Describe all that was written and is not delivered."""
    dropped: dict[str, None] = {}
    for entry in run.journal.results_on_this_base():
        dropped |= dict.fromkeys((await run.scopes.detail(entry.result.detail)).dropped)
    # The agent may have put it right since.
    delivered = {item.path for item in change.kept}
    lost = [path for path in dropped if path not in delivered]
    if not lost:
        return change.notices
    return [*change.notices, f"not delivered, because they are ignored or were undone: {listing(lost)}"]


async def why_not_a_success(
    run: RunContext, change: Deliverable, archive: str, losses: list[str]
) -> Error | None:
    work = [item for item in change.kept if not (archive and trees.is_under(item.path, archive))]
    if losses and not work:
        return error_for("nothing_delivered", f"none of the changes can be delivered: {'; '.join(losses)}")
    return await _check_again(run, change, archive)


async def _check_again(run: RunContext, change: Deliverable, archive: str) -> Error | None:
    """Run the checks that passed before it was known where the spec goes, now that it is in the commit."""
    workspace = run.position.frames[""].workspace
    current = {evidence.attempt for evidence in run.evidence(workspace)}
    for entry in run.journal.results():
        checks = (await run.scopes.detail(entry.result.detail)).checks if entry.attempt in current else None
        if checks is None or checks.archive == archive:
            continue
        if (await deliverable(run.snapshots, snapshot_of(workspace), checks.archive)).tree == change.tree:
            continue
        facts = Facts(run.definition.source.family)
        done = await run_checks(run, entry.attempt, workspace, checks.but(archive=archive), facts)
        if not done.passed or done.edited:
            return error_for(
                "check_failed",
                f"{entry.attempt} fails once the spec is in {archive}/: {clip(str(done), 2000)}",
            )
    return None
