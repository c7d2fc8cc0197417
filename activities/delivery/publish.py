"""A run's one commit, and putting it on the forge before the run has ended."""

import posixpath

from towpath.activities.delivery.forge.protocol import Forge
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import lfs, refs, trees
from towpath.activities.workspace.git.command import Git
from towpath.activities.workspace.git.deliverable import Deliverable, deliverable
from towpath.activities.workspace.git.filters import LFS
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.names import RUN_TRAILER, branch_of
from towpath.contracts.run.workspace import Member, Workspace, snapshot_of
from towpath.contracts.state import Delivery
from towpath.contracts.text import clip, preview, printable
from towpath.language import templates


async def commit_of(run: RunContext, tree: str, parent: str) -> str:
    """Commit a tree as the run would deliver it. The same tree always gives the same commit."""
    message = commit_message(run.public_task, run.id)
    return await run.snapshots.deliver_commit(tree, parent, run.definition.author, message)


async def delivery_of(run: RunContext, member: Member, tree: str) -> Delivery | None:
    """Commit the tree on the member's base, or give None if nothing changed."""
    diffstat = await run.snapshots.git.text("diff-tree", "-r", "-M", "--shortstat", member.base, tree)
    if not diffstat:
        return None
    return Delivery(
        repo=member.repo,
        branch=run.definition.follows or branch_of(run.id),
        commit=await commit_of(run, tree, member.base),
        diffstat=diffstat,
        base=member.base,
        into=member.branch,
    )


async def refuse_secrets(run: RunContext, change: Deliverable) -> None:
    """Writes are screened as they are made. This is for a secret that the worker did not know at the time."""
    written = [item for item in change.kept if item.mode != trees.ABSENT]
    found = await run.secret_scan.in_blobs({item.path: b"" for item in written})
    async for blobs in trees.blobs(run.snapshots.git, (item.blob for item in written), limits.EDITABLE_FILE):
        found |= await run.secret_scan.in_blobs(
            {item.path: blobs[item.blob] for item in written if item.blob in blobs}
        )
    for path, kind in found.items():
        raise Refused(
            f"nothing was pushed, because {run.secret_scan.masked(path)} holds {kind}", "secret_in_change"
        )


async def push(run: RunContext, git: Git, repo: str, delivery: Delivery, old: str | None) -> None:
    """Move the delivery's branch from `old` to its commit, with the content of its LFS files."""
    if LFS in run.definition.source.filters:
        await lfs.push(git, run.snapshots.mirror, repo, delivery.base, delivery.commit)
    await refs.move(git, repo, f"refs/heads/{delivery.branch}", old, delivery.commit)


def pusher(run: RunContext) -> Git:
    return run.snapshots.mirror.remote.using(GIT_OBJECT_DIRECTORY=run.snapshots.path / "objects")


async def _so_far(run: RunContext, workspace: Workspace) -> Delivery | None:
    change = await deliverable(run.snapshots, snapshot_of(workspace), await archive_of(run))
    await refuse_secrets(run, change)
    return await delivery_of(run, run.definition.source.parts[0], change.tree)


async def final_change(run: RunContext, workspace: Workspace) -> str | None:
    """The commit that the run would deliver if it ended now."""
    delivery = await _so_far(run, workspace)
    return delivery.commit if delivery else None


def refuse_if_published(run: RunContext) -> None:
    """Refuse to end with no change while a pull request still holds an earlier one."""
    earlier = run.published()
    if earlier and earlier.pull_request:
        message = f"all of the change was taken back, but {earlier.pull_request.url} still has it; close that"
        raise InvalidInput(message, "change_withdrawn")


async def publish(run: RunContext, forge: Forge, workspace: Workspace) -> Delivery | None:
    """Push the work so far and open its pull request. A push replaces only this run's own previous push."""
    earlier = run.published()
    delivery = await _so_far(run, workspace)
    if delivery is None:
        refuse_if_published(run)
        return None
    if earlier:
        old = earlier.commit
    elif run.definition.follows:
        old = delivery.base
    else:
        old = None
    await push(run, forge.authenticated(pusher(run)), forge.remote, delivery, old)
    pull = await forge.open_pull_request(delivery, run.public_task, run.id)
    return delivery.but(state="pr_open", pull_request=pull)


def commit_message(task: str, run: str) -> str:
    """Write the commit message. The trailer has a paragraph to itself, so no line of the task passes for a trailer."""
    task = printable(task).strip()
    subject = preview(task.split("\n")[0], 72)
    body = task.removeprefix(subject).strip() if task.split("\n")[0].strip() == subject else task
    return "\n\n".join(filter(None, (subject, clip(body, 4000), f"{RUN_TRAILER}: {run}"))) + "\n"


async def archive_of(run: RunContext) -> str:
    template = run.definition.pipeline.archive or ""
    folder = (await run.template(templates.render, template, await run.values("", ()))).strip()
    parts = posixpath.normpath(folder).split("/")
    if folder and (parts[0] in ("", ".", "..") or ".git" in map(str.lower, parts) or "\0" in folder):
        raise InvalidInput(
            f'the spec cannot be archived at "{preview(folder)}": that is no folder of the repository'
        )
    return posixpath.join(run.definition.source.parts[0].folder, *parts) if folder else ""
