"""The commit that a run would deliver, and the folder in which that commit has the spec."""

import posixpath

from towpath.activities.run.commit_message import finished, message_of
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git.user_repo import signed
from towpath.contracts.errors import InvalidInput
from towpath.contracts.names import in_a_ref
from towpath.contracts.text import preview
from towpath.language import templates


async def trial_commit(run: RunContext, tree: str) -> str:
    """Commit a tree as the run would deliver it, but for a signature."""
    git = signed(run.snapshots.git, run.definition.author)
    message = finished(run, await message_of(run))
    return await git.text("commit-tree", "-p", run.definition.source.base, tree, stdin=message)


async def archive_of(run: RunContext) -> str:
    policy = run.definition.commit
    if policy.archive is not None:
        return policy.archive
    template = run.definition.pipeline.archive
    if not (template and policy.settings.spec):
        return ""
    folder = (await run.template(templates.render, template, await run.values("", ()))).strip()
    # Windows cannot check out a path that has a scheduled run's colons.
    parts = posixpath.normpath(in_a_ref(folder)).split("/")
    if folder and (parts[0] in ("", ".", "..") or ".git" in map(str.lower, parts) or "\0" in folder):
        raise InvalidInput(
            f'the spec cannot be archived at "{preview(folder)}": that is no folder of the repository'
        )
    return posixpath.join(run.definition.source.parts[0].folder, *parts) if folder else ""
