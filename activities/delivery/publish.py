"""A run's one commit, and putting it on the forge before the run has ended."""

import asyncio
import posixpath

from towpath.activities.delivery.forge.protocol import Forge
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import refs
from towpath.activities.workspace.git.command import Git
from towpath.activities.workspace.git.deliverable import deliverable
from towpath.contracts.errors import InvalidInput
from towpath.contracts.names import RUN_TRAILER, branch_of
from towpath.contracts.run.workspace import Member, Workspace, snapshot_of
from towpath.contracts.state import Delivery
from towpath.contracts.text import clip, preview, printable
from towpath.language import templates


async def delivery_of(run: RunContext, member: Member, tree: str) -> Delivery | None:
    """The same files always give the same commit. None if they are the base's."""
    definition, run_id = run.definition, run.id
    if not (
        diffstat := await run.snapshots.git.text("diff-tree", "-r", "-M", "--shortstat", member.base, tree)
    ):
        return None
    message = commit_message(definition.task, run_id)
    return Delivery(
        repo=member.repo,
        branch=definition.follows or branch_of(run_id),
        commit=await run.snapshots.deliver_commit(tree, member.base, definition.author, message),
        diffstat=diffstat,
        base=member.base,
        into=member.branch,
    )


def pusher(run: RunContext) -> Git:
    return run.snapshots.mirror.remote.using(GIT_OBJECT_DIRECTORY=run.snapshots.path / "objects")


async def _so_far(run: RunContext, workspace: Workspace) -> Delivery | None:
    change = await deliverable(run.snapshots, snapshot_of(workspace), await archive_of(run))
    return await delivery_of(run, run.definition.source.parts[0], change.tree)


async def final_change(run: RunContext, workspace: Workspace) -> str | None:
    """The commit that the run would deliver if it ended now."""
    return delivery.commit if (delivery := await _so_far(run, workspace)) else None


def refuse_if_published(run: RunContext) -> None:
    """For a run whose files are the base's again."""
    if (earlier := run.published()) and earlier.pull_request:
        message = f"all of the change was taken back, but {earlier.pull_request.url} still has it; close that"
        raise InvalidInput(message, "change_withdrawn")


async def publish(run: RunContext, forge: Forge, workspace: Workspace) -> Delivery | None:
    """Each push replaces the run's own last one, and nobody else's."""
    earlier = run.published()
    if (delivery := await _so_far(run, workspace)) is None:
        refuse_if_published(run)
        return None
    old = earlier.commit if earlier else delivery.base if run.definition.follows else None
    await refs.move(
        forge.authenticated(pusher(run)), forge.remote, f"refs/heads/{delivery.branch}", old, delivery.commit
    )
    pull = await forge.open_pull_request(delivery, run.definition.task, run.id)
    return delivery.but(state="pr_open", pull_request=pull)


def commit_message(task: str, run: str) -> str:
    """The trailer has the last paragraph to itself, so no line of the task can pass for one."""
    task = printable(task).strip()
    subject = preview(task.split("\n")[0], 72)
    body = task.removeprefix(subject).strip() if task.split("\n")[0].strip() == subject else task
    return "\n\n".join(filter(None, (subject, clip(body, 4000), f"{RUN_TRAILER}: {run}"))) + "\n"


async def archive_of(run: RunContext) -> str:
    template = run.definition.pipeline.archive or ""
    folder = (await asyncio.to_thread(templates.render, template, await run.values("", ()))).strip()
    parts = posixpath.normpath(folder).split("/")
    if folder and (parts[0] in ("", ".", "..") or ".git" in map(str.lower, parts) or "\0" in folder):
        raise InvalidInput(
            f'the spec cannot be archived at "{preview(folder)}": that is no folder of the repository'
        )
    return posixpath.join(run.definition.source.parts[0].folder, *parts) if folder else ""
