"""The commit that a run would deliver."""

from towpath.activities.run.commit_message import finished, message_of
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git.user_repo import signed


async def trial_commit(run: RunContext, tree: str) -> str:
    """Commit a tree as the run would deliver it, but for a signature."""
    git = signed(run.snapshots.git, run.definition.author)
    message = finished(run, await message_of(run))
    return await git.text("commit-tree", "-p", run.definition.source.base, tree, stdin=message)
