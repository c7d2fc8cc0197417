"""Whether a run that asked for `auto` may merge by itself."""

import re

from towpath import catalog
from towpath.activities.delivery.gate import not_delivered, unread_by_writers
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.deliverable import Deliverable
from towpath.contracts.delivery import SCORE_STEP, why_not_auto_merged
from towpath.contracts.money import Usage
from towpath.contracts.run.state_view import state_of


async def why_held(run: RunContext, change: Deliverable, late: bool, warnings: list[str]) -> str | None:
    """Say why the merge policy holds the change for a person, if it does. The model only supplies scores."""
    merge_policy = run.definition.merge
    patterns = catalog.table("delivery")["classes"]
    paths = [
        item.path for item in await trees.changes(run.snapshots.git, run.definition.source.base, change.tree)
    ]
    classes = [
        next((name for name, pattern in patterns.items() if re.search(pattern, path)), "source")
        for path in paths
    ]
    if late:
        return "the forge has not checked these files"
    review = state_of(run.position, Usage()).review
    if review and review.void:
        return "the files changed after their review"
    if await not_delivered(run, change):
        return "some changes were left out"
    if unread_by_writers(run) > 0:
        return "a message came after the last agent that writes"
    if warnings:
        return "it changes tests, or how the checks run"
    if any(entry.result.waived for entry in run.journal.results()):
        return "it went past a loop's cap"
    if not any(one.kind == "check" and one.passed for one in run.evidence(run.position.frames[""].workspace)):
        return "no check has passed on these files"
    scores = (await run.scopes.names(""))["steps"][SCORE_STEP]["output"]
    return why_not_auto_merged(scores, merge_policy.ceilings, classes, merge_policy.rules.model_dump())
