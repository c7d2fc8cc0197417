"""A run's one commit, and putting it on the forge before the run has ended."""

from towpath.activities.delivery.own_change import is_ancestor
from towpath.activities.delivery.pull_base import branch_beneath
from towpath.activities.delivery.pull_text import pull_text
from towpath.activities.delivery.signing import make_commit
from towpath.activities.forge.connect import is_on_a_forge
from towpath.activities.forge.protocol import Forge
from towpath.activities.run.commit_message import finished, message_of
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import checked_out, lfs, refs, trees
from towpath.activities.workspace.git.deliverable import Deliverable, deliverable
from towpath.activities.workspace.git.filters import LFS
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.run.workspace import Member, Workspace, snapshot_of
from towpath.contracts.state import Delivery
from towpath.git import Git


async def delivery_of(run: RunContext, member: Member, tree: str) -> Delivery | None:
    """Commit the tree on the member's base, or give None if nothing changed."""
    diffstat = await trees.diffstat(run.snapshots.git, member.base, tree)
    if not diffstat:
        return None
    return Delivery(
        repo=member.repo,
        branch=run.definition.branch_of(run.id),
        commit=await make_commit(
            run, run.snapshots.git, tree, [member.base], finished(run, await message_of(run))
        ),
        tree=tree,
        diffstat=diffstat,
        base=member.base,
        into=member.branch,
        has_forge=await is_on_a_forge(run.worker.settings, member.repo),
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
    if old == delivery.base and await checked_out.checkout_of(repo, delivery.branch):
        # A person who has added to the branch is often still on it.
        mirror = run.snapshots.mirror
        await refs.move(git, str(mirror.path), f"refs/bases/{delivery.commit}", None, delivery.commit)
        if await refs.tip_of(repo, delivery.branch) != delivery.commit:
            await checked_out.undo_cut_off_merge(repo, delivery.branch)
            await checked_out.advance(mirror, repo, delivery.branch, delivery.base, delivery.commit)
    else:
        await refs.move(git, repo, f"refs/heads/{delivery.branch}", old, delivery.commit)


def pusher(run: RunContext) -> Git:
    return run.snapshots.mirror.remote.using(GIT_OBJECT_DIRECTORY=run.snapshots.path / "objects")


async def _so_far(run: RunContext, workspace: Workspace) -> Delivery | None:
    change = await deliverable(run.snapshots, snapshot_of(workspace), await run.archive())
    await refuse_secrets(run, change)
    return await delivery_of(run, run.definition.source.parts[0], change.tree)


async def is_published(run: RunContext, workspace: Workspace) -> bool:
    """Tell whether the run's pull request has these very files."""
    published = run.published()
    delivery = await _so_far(run, workspace)
    return bool(published and delivery and has_same_files(published, delivery))


def has_same_files(one: Delivery, other: Delivery) -> bool:
    # Release 0.1.0 did not record the tree.
    return one.commit == other.commit or one.tree == other.tree != ""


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
    old: str | None
    if earlier:
        old = earlier.commit
    elif run.definition.follows:
        on_forge = await forge.branch_tip(delivery.branch)
        is_behind = on_forge is None or await is_ancestor(run.snapshots.git, on_forge, delivery.base)
        old = on_forge if is_behind else delivery.base
    else:
        old = None
    await push(run, forge.authenticated(pusher(run)), forge.remote, delivery, old)
    text = await pull_text(run, await message_of(run), workspace, draft=False)
    base = await branch_beneath(run, delivery, run.definition.commit.pull.upstream) or delivery.into
    assert base
    pull = await forge.open_pull_request(delivery, base, text, refresh=not run.definition.follows)
    return delivery.but(state="pr_open", pull_request=pull)
