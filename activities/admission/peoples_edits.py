"""Telling a follow-up's agent what people have done to the branch since it last saw it."""

from towpath.activities.delivery.own_change import apply_change, is_ancestor
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.deliverable import patch
from towpath.activities.workspace.git.user_repo import signed
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts import limits
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.run.statements import Statement
from towpath.contracts.state import Delivery
from towpath.contracts.text import clip, listing

_SHOWN = 8000


async def peoples_edits(
    run: RunContext, delivery: Delivery | None, tip: str, follow_up: Definition
) -> Statement | None:
    seen = delivery.commit if delivery else run.definition.source.base
    if follow_up.follows is None or seen == tip:
        return None
    await run.snapshots.ensure()
    git = signed(run.snapshots.git)
    fork_point = follow_up.diff_base
    if await is_ancestor(git, seen, tip):
        others = [f"^{fork_point}"] if fork_point else []
        log = await git.run(
            "log", "--patch", "--format=%n%an: %s", tip, f"^{seen}", *others, limit=limits.MIB
        )
        text = log.stdout
    else:
        # The branch was amended or rebased, so only its files show what a person did.
        seen = await _as_it_was(run, delivery, fork_point)
        text = await patch(git, seen, tip, binary=False)
    paths = [item.path for item in await trees.changes(git, seen, tip)]
    if not paths:
        return None
    return Statement(kind="edit", text=clip(as_text(text).strip(), _SHOWN), about=listing(paths, 50))


async def _as_it_was(run: RunContext, delivery: Delivery | None, fork_point: str | None) -> str:
    """Give the files that the agent last saw, moved to where the branch now leaves its target."""
    git = signed(run.snapshots.git)
    commit = run.definition.source.base
    if delivery:
        # The repository may no longer have the delivered commit, so it is made again.
        change = await run.commit_at(run.position.frames[""].workspace)
        commit = await git.text("commit-tree", "-p", commit, "-m", "delivered", change.tree)
    old_fork_point = run.definition.diff_base or run.definition.source.base
    if fork_point in (None, old_fork_point):
        return commit
    assert fork_point
    tree, conflicts = await apply_change(git, old_fork_point, commit, fork_point)
    return commit if conflicts else tree
