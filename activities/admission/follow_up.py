"""Forks that go on with their source's branch: by adding a commit to it, or by replacing its commit."""

from dataclasses import replace
from pathlib import Path

from towpath.activities.admission.draft import Draft
from towpath.activities.admission.peoples_edits import peoples_edits
from towpath.activities.delivery.own_change import apply_change, is_ancestor
from towpath.activities.forge.connect import fetch_tip, forge_for
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import checked_out, refs, trees
from towpath.activities.workspace.git.deliverable import deliverable
from towpath.activities.workspace.git.first_snapshot import first_snapshot
from towpath.activities.workspace.git.outside_changes import snapshot_with
from towpath.activities.workspace.git.user_repo import signed
from towpath.contracts.errors import Refused
from towpath.contracts.names import SPEC_FOLDER, is_url
from towpath.contracts.requests import ForkRequest
from towpath.contracts.run.journal import FilesReplaced
from towpath.contracts.run.statements import Statement
from towpath.contracts.run.ways_back import present_files, step_for_a_follow_up
from towpath.contracts.run.workspace import Workspace, snapshot_of, workspace_of
from towpath.contracts.state import Delivery
from towpath.contracts.text import listing
from towpath.git import Git


async def follow_up(run: RunContext, request: ForkRequest, draft: Draft) -> None:
    """Send the source's writer back to work, on the branch as it now stands."""
    assert request.follow_up
    _check_continuable(run)
    old = run.definition
    statements = [Statement(kind="follow-up", text=request.follow_up, by=request.by)]
    step = step_for_a_follow_up(run.journal, draft.definition)
    files = present_files(run.position)
    delivery = await _delivery_of(run)
    published = run.published()
    if run.position.origin.mode == "pr" or published or (delivery and delivery.state == "pr_open"):
        draft.mode = "pr"
    draft.definition = draft.definition.but(follows=old.follows, takes_over=None if delivery else published)
    base = old.source.base
    if delivery:
        base = await _after_delivery(run, delivery, draft)
    elif old.follows:
        base = await _after_failed_follow_up(run, old.follows, draft)
    elif published:
        await _refuse_if_added_to(run, published)
    if base != old.source.base:
        edit = await peoples_edits(run, delivery, base, draft.definition)
        statements = [*filter(None, [edit]), *statements]
        files = await _move_to(run, base, draft, delivered=delivery is not None)
    if delivery:
        draft.definition = draft.definition.but(commit=draft.definition.commit.but(message=None))
    draft.replaced = FilesReplaced(
        workspace=files, step=step, restart_agents=True, new_base=delivery is not None, statements=statements
    )


def _check_continuable(run: RunContext) -> None:
    if run.definition.planning:
        raise Refused(f"run {run.id} made a plan; `towpath plan new GOAL --parent PLAN` revises it")
    if not run.definition.agents:
        raise Refused(f"run {run.id} has no agent to go on with; `towpath retry {run.id}` runs it again")
    if any(status != "merged" for status in run.position.steps.values()):
        raise Refused(
            f"steps of the plan are still to be done; `towpath fork {run.id} --start` goes on with them"
        )


async def _delivery_of(run: RunContext) -> Delivery | None:
    deliveries = (await run.worker.store.deliveries.of([run.id])).get(run.id)
    if not deliveries:
        return None
    if run.definition.source.members:
        raise Refused("a run that has delivered to several repositories cannot be continued; start another")
    if deliveries[0].state == "discarded" or deliveries[0].replaced:
        raise Refused(
            f"the delivery of {run.id} was discarded or replaced; `towpath retry {run.id}` starts afresh",
            "stale_delivery",
        )
    return deliveries[0]


async def _refuse_if_added_to(run: RunContext, published: Delivery) -> None:
    """The follow-up's commit would replace the published one, and with it whatever people built on that."""
    forge = await forge_for(run.worker.settings, published.repo)
    if await forge.branch_tip(published.branch) not in (None, published.commit):
        raise Refused(
            f"people have added to the pull request of {run.id}, which never delivered; to keep their commits, "
            f"fetch {published.branch} and start a run from it with --base",
            "branch_moved",
        )


async def stay_on_branch(run: RunContext, draft: Draft) -> None:
    """Have the fork of a follow-up that has not delivered add to the same branch in its place."""
    if run.definition.follows and not await run.worker.store.deliveries.of([run.id]):
        draft.definition = draft.definition.but(follows=run.definition.follows)
        draft.mode = "pr" if run.position.origin.mode == "pr" else "manual"


async def _after_failed_follow_up(run: RunContext, branch: str, draft: Draft) -> str:
    """Give the commit to which the work is carried over. The branch that it was meant for may have merged since."""
    deliveries = run.worker.store.deliveries
    for earlier in (await deliveries.of((await deliveries.beneath(run.id))[:1])).values():
        merged = await _as_merged(run, earlier[0])
        if merged:
            return await _after_merge(run, merged, draft)
    return await _tip_of_branch(run, branch, draft)


async def _as_merged(run: RunContext, delivery: Delivery) -> Delivery | None:
    """Give the delivery if it has merged, whether Towpath or a person did that."""
    if delivery.state == "merged":
        return delivery
    target = delivery.into and await refs.tip_of(delivery.repo, delivery.into)
    if not target or await refs.tip_of(delivery.repo, delivery.branch):
        return None
    mirror = run.snapshots.mirror
    await mirror.fetch(target)
    has_landed = await is_ancestor(mirror.git, delivery.commit, target)
    return delivery.but(state="merged", merged_into=delivery.into) if has_landed else None


async def _after_merge(run: RunContext, delivery: Delivery, draft: Draft) -> str:
    assert delivery.merged_into
    draft.notices.append(
        f"{delivery.branch} has merged, so this starts from {delivery.merged_into}, on a new branch"
    )
    draft.definition = draft.definition.but(follows=None, diff_base=None)
    draft.beneath = None
    own = await run.snapshots.mirror.pin(delivery.merged_into)
    on_forge = (
        await _fetch_from_forge(run, delivery.merged_into, delivery.pull_request.upstream)
        if delivery.pull_request
        else None
    )
    return on_forge if on_forge and await is_ancestor(run.snapshots.mirror.git, own, on_forge) else own


async def _after_delivery(run: RunContext, delivery: Delivery, draft: Draft) -> str:
    """Give the commit that the follow-up starts from."""
    merged = await _as_merged(run, delivery)
    if merged:
        return await _after_merge(run, merged, draft)
    tip = await _tip_of_branch(run, delivery.branch, draft)
    mirror = run.snapshots.mirror
    target = delivery.into and await refs.tip_of(delivery.repo, delivery.into)
    since = run.definition.diff_base or delivery.base
    await mirror.fetch(since)
    if target:
        await mirror.fetch(target)
    # A person may have rebased the branch, or merged its target into it.
    fork_point = await mirror.git.run("merge-base", tip, since, *filter(None, [target]))
    draft.definition = draft.definition.but(
        follows=delivery.branch, diff_base=fork_point.stdout.decode().strip() or None
    )
    draft.beneath = run.id
    return tip


async def _tip_of_branch(run: RunContext, branch: str, draft: Draft) -> str:
    """Give the branch's newest commit, wherever a person has added to it."""
    mirror = run.snapshots.mirror
    tip = await refs.tip_of(mirror.repo, branch)
    if tip is None:
        raise Refused(
            f"{mirror.repo} no longer has {branch}; `towpath retry {run.id}` starts afresh", "stale_delivery"
        )
    await mirror.fetch(tip)
    on_forge = await _fetch_from_forge(run, branch) if draft.mode == "pr" else None
    if on_forge is None or await is_ancestor(mirror.git, on_forge, tip):
        return tip
    if not await is_ancestor(mirror.git, tip, on_forge):
        raise Refused(
            f"{branch} has other commits in {mirror.repo} than on its pull request; make the two agree, and try again",
            "branch_moved",
        )
    await checked_out.advance(mirror, mirror.repo, branch, tip, on_forge)
    draft.notices.append(f"{branch} was brought up to date with its pull request")
    return on_forge


async def _fetch_from_forge(run: RunContext, branch: str, upstream: bool = False) -> str | None:
    repo = run.definition.source.repo
    settings = run.worker.settings
    tip = await fetch_tip(settings, await forge_for(settings, repo, upstream), repo, branch)
    if tip and not is_url(repo) and not await Git.as_user(Path(repo)).has(tip):
        # Other workers fetch a base from the run's repository.
        await refs.move(run.snapshots.mirror.remote, repo, f"refs/towpath/pulls/{tip}", None, tip)
    return tip


async def _move_to(run: RunContext, base: str, draft: Draft, delivered: bool) -> Workspace:
    """Put the fork on another base. It keeps the spec, and any work that was not delivered."""
    source = draft.definition.source
    is_merged = draft.definition.follows is None
    source = source.but(
        base=base,
        trusted_base=None if is_merged else source.environment_base,
        by_strangers=source.by_strangers and not is_merged,
    )
    source = source.but(origin=await first_snapshot(run.worker.snapshots(source), draft.facts, draft.notices))
    snapshots = run.worker.snapshots(source)
    work = snapshot_of(present_files(run.position))
    change = await deliverable(run.snapshots, work)
    tree = base
    if not delivered:
        old_base = run.definition.source.base
        git = signed(snapshots.git)
        commit = await git.text("commit-tree", "-p", old_base, "-m", "work", change.tree)
        tree, conflicts = await apply_change(git, old_base, commit, base)
        if conflicts:
            raise Refused(
                f"the branch has since changed {listing(conflicts)} too; continue the run that delivered it instead",
                "merge_conflict",
            )
    spec = [
        item for item in await trees.items(snapshots.git, work.tree) if trees.is_under(item.path, SPEC_FOLDER)
    ]
    archive = await run.archive()
    if archive and (delivered or run.definition.commit.archive):
        # The spec stays where it was delivered, as people have left it.
        archived = [
            item for item in await trees.items(snapshots.git, base) if trees.is_under(item.path, archive)
        ]
        spec = [
            replace(item, path=SPEC_FOLDER + item.path.removeprefix(archive)) for item in archived
        ] or spec
        draft.definition = draft.definition.but(
            commit=draft.definition.commit.but(archive=archive if archived else "")
        )
    draft.definition = draft.definition.but(source=source)
    return workspace_of(await snapshot_with(snapshots, source.origin, base, tree, draft.facts, spec))


async def take_over(run: RunContext, draft: Draft) -> None:
    """Have the fork deliver to its source's pull request."""
    delivery = await _delivery_of(run) or run.published()
    if delivery is None or delivery.pull_request is None or delivery.state != "pr_open":
        raise Refused(f"run {run.id} has no open pull request to take over", "no_delivery")
    forge = await forge_for(run.worker.settings, delivery.repo)
    if delivery.amended or await forge.branch_tip(delivery.branch) != delivery.commit:
        raise Refused(
            f"the pull request has commits that a fork would drop; `towpath continue {run.id} TEXT` keeps them",
            "stale_delivery",
        )
    draft.definition = draft.definition.but(takes_over=delivery)
    draft.mode = "pr"
