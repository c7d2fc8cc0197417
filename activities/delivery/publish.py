"""A run's one commit, and putting it on the forge before the run has ended."""

import asyncio
import posixpath

from towpath.activities.delivery.forge.github import Forge
from towpath.activities.run.context import Sight
from towpath.activities.workspace.git import refs
from towpath.activities.workspace.git.command import Git
from towpath.activities.workspace.git.deliverable import deliverable
from towpath.contracts.errors import InvalidInput
from towpath.contracts.names import RUN_TRAILER, branch_of
from towpath.contracts.run.workspace import Member, Workspace, snapshot_of
from towpath.contracts.state import Delivery
from towpath.contracts.text import clip, preview, printable
from towpath.language import templates


async def delivery_of(sight: Sight, member: Member, tree: str) -> Delivery | None:
    """The same files always give the same commit. None if they are the base's."""
    definition, run = sight.definition, sight.position.run
    if not (
        diffstat := await sight.snapshots.git.text("diff-tree", "-r", "-M", "--shortstat", member.base, tree)
    ):
        return None
    message = commit_message(definition.task, run)
    return Delivery(
        repo=member.repo,
        branch=definition.follows or branch_of(run),
        commit=await sight.snapshots.deliver_commit(tree, member.base, definition.author, message),
        diffstat=diffstat,
        base=member.base,
        into=member.branch,
    )


def pusher(sight: Sight) -> Git:
    return sight.snapshots.mirror.remote.using(GIT_OBJECT_DIRECTORY=sight.snapshots.path / "objects")


async def _so_far(sight: Sight, workspace: Workspace) -> Delivery | None:
    change = await deliverable(sight.snapshots, snapshot_of(workspace), await archive_of(sight))
    return await delivery_of(sight, sight.definition.source.parts[0], change.tree)


async def final_change(sight: Sight, workspace: Workspace) -> str | None:
    """The commit that the run would deliver if it ended now."""
    return delivery.commit if (delivery := await _so_far(sight, workspace)) else None


def refuse_if_published(sight: Sight) -> None:
    """For a run whose files are the base's again."""
    if (earlier := sight.published()) and earlier.pull_request:
        message = f"all of the change was taken back, but {earlier.pull_request.url} still has it; close that"
        raise InvalidInput(message, "change_withdrawn")


async def publish(sight: Sight, forge: Forge, workspace: Workspace) -> Delivery | None:
    """Each push replaces the run's own last one, and nobody else's."""
    earlier = sight.published()
    if (delivery := await _so_far(sight, workspace)) is None:
        refuse_if_published(sight)
        return None
    old = earlier.commit if earlier else delivery.base if sight.definition.follows else None
    await refs.move(
        forge.lend(pusher(sight)), forge.remote, f"refs/heads/{delivery.branch}", old, delivery.commit
    )
    pull = await forge.open(delivery, sight.definition.task, sight.position.run)
    return delivery.but(state="pr_open", pull_request=pull)


def commit_message(task: str, run: str) -> str:
    """The trailer has the last paragraph to itself, so no line of the task can pass for one."""
    task = printable(task).strip()
    subject = preview(task.split("\n")[0], 72)
    body = task.removeprefix(subject).strip() if task.split("\n")[0].strip() == subject else task
    return "\n\n".join(filter(None, (subject, clip(body, 4000), f"{RUN_TRAILER}: {run}"))) + "\n"


async def archive_of(sight: Sight) -> str:
    template = sight.definition.pipeline.archive or ""
    folder = (await asyncio.to_thread(templates.render, template, await sight.values("", ()))).strip()
    parts = posixpath.normpath(folder).split("/")
    if folder and (parts[0] in ("", ".", "..") or ".git" in map(str.lower, parts) or "\0" in folder):
        raise InvalidInput(
            f'the spec cannot be archived at "{preview(folder)}": that is no folder of the repository'
        )
    return posixpath.join(sight.definition.source.parts[0].folder, *parts) if folder else ""
