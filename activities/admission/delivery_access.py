"""Refusing at admission a run whose delivery the repository or its forge would not take."""

import contextlib

from towpath.activities.context import WorkerContext
from towpath.activities.delivery.pull_base import refuse_unpushed
from towpath.activities.forge.connect import forge_for
from towpath.activities.forge.protocol import Forge
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.git import refs
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts.errors import ForgeUnavailable, Refused
from towpath.contracts.names import is_url
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.pipeline.steps import ActionStep
from towpath.contracts.requests import DeliveryMode
from towpath.contracts.run.workspace import Member
from towpath.git import Git


async def check_delivery(
    worker: WorkerContext, run: str, definition: Definition, mode: DeliveryMode
) -> list[str]:
    """Refuse, or give notices. A forge that is down does not keep a run from starting."""
    if worker.kinds[definition.kind].why_no_branch:
        return []
    steps = [step for _, step in definition.pipeline.walk() if step.enabled]
    publishes = any(isinstance(step, ActionStep) and step.do == "publish" for step in steps)
    # Somebody's pull request may be reviewed with no right to push.
    writes = mode != "manual" or (bool(definition.writers) and not definition.pull)
    is_stacked = bool(definition.follows or definition.pull or await worker.store.deliveries.beneath(run))
    branch = definition.branch_of(run)
    notices = []
    for member in definition.source.parts:
        try:
            if mode == "pr" or (mode == "auto" and publishes):
                upstream = definition.commit.pull.upstream
                notices += await check_pull_request(worker.settings, member, branch, upstream, is_stacked)
            elif writes and is_url(member.repo):
                await _check_own_push(worker.settings, member, branch)
        except ForgeUnavailable as outage:
            notices.append(f"the delivery could not be tried beforehand: {outage.message}")
        except Refused as refusal:
            if refusal.code != "no_forge" or mode == "pr":
                raise
    return notices


async def check_pull_request(
    settings: WorkerSettings, member: Member, branch: str, upstream: bool, is_stacked: bool = False
) -> list[str]:
    forge = await forge_for(settings, member.repo, upstream)
    if member.branch is None:
        raise Refused(
            "a pull request is for a branch, and the base is none; give one, such as --base origin/main",
        )
    git = forge.authenticated(Mirror(settings.home, member.repo).remote)
    await _check_push(git, forge, forge.remote, member, branch)
    if is_stacked:
        return []
    if await forge.branch_tip(branch):
        raise Refused(f"the forge has a branch {branch}; delete it, or choose another id", "branch_exists")
    await refuse_unpushed(settings, forge, member.repo, member.base, member.branch)
    await forge.check_takes_pulls(branch, member.branch)
    parent = None if upstream else await forge.parent()
    return [f"the pull request goes to this fork; --upstream would send it to {parent}"] if parent else []


async def _check_own_push(settings: WorkerSettings, member: Member, branch: str) -> None:
    forge = None
    # Over ssh it is a key that pushes, whatever the token may do.
    if member.repo.startswith("http"):
        with contextlib.suppress(Refused):
            forge = await forge_for(settings, member.repo)
    await _check_push(Mirror(settings.home, member.repo).remote, forge, member.repo, member, branch)


async def _check_push(git: Git, forge: Forge | None, remote: str, member: Member, branch: str) -> None:
    reason = await refs.try_push(git, remote, f"refs/heads/{branch}", member.base)
    if forge and not reason and await forge.is_read_only():
        reason = "its token's user may only read"
    if reason:
        raise Refused(
            f"the worker cannot push the result of a run on {member.repo}; give it a token or a key that may: {reason}",
            "push_rejected",
        )
