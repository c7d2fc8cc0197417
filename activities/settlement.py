"""Settling a run: for each repository one reproducible commit, one branch, one receipt. Any part may be redone."""

import asyncio
import posixpath
import re

from towpath import catalog
from towpath.activities.git import refs, trees
from towpath.activities.git.deliverable import Deliverable, deliverable
from towpath.activities.git.sources import EMPTY_TREE
from towpath.activities.host import Host
from towpath.activities.steps.visit import Sight
from towpath.contracts.calls import Settled, StepCall
from towpath.contracts.commands import Receipt
from towpath.contracts.delivery import SCORE_STEP, DeliveryRequest, Verdict, why_held
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.journal import Ended, Noticed
from towpath.contracts.names import RUN_TRAILER, branch_of
from towpath.contracts.state import Delivery
from towpath.contracts.text import clip, counted, preview, printable
from towpath.contracts.workspace import Member, snapshot_of
from towpath.language import templates


async def settle(host: Host, call: StepCall) -> Settled:
    sight = await Sight.at(host, call.head)
    definition, run, workspace = sight.definition, sight.position.run, sight.position.frames[""].workspace
    change = await deliverable(sight.snapshots, snapshot_of(workspace), await _archive(sight))
    await sight.publish(workspace, change, final=True)
    notices = list(change.notices)
    if unheard := sight.position.steering.accepted - sight.position.steering.consumed:
        notices.append(f"no agent ran after the last {counted(unheard, 'message')}, so none heard it")
    deliveries = [
        one for member in definition.source.parts if (one := await _deliver(sight, member, change.tree))
    ]
    ended, then = Ended(status="succeeded", summary="no changes, so no branch was made"), None
    if deliveries:
        await host.store.deliveries.record(run, "settled", "", Verdict(deliveries=deliveries))
        steps = f"{len(definition.execution.jobs)} steps on " if definition.execution else ""
        ended = Ended(
            status="succeeded",
            summary=f"{steps}{deliveries[0].branch}: {change.diffstat}",
            deliveries=deliveries,
        )
        mode = sight.position.origin.mode
        if held := await _held(sight, change) if mode in ("auto", "dry-run") else None:
            notices.append(f"the merge policy holds it for a person: {held}")
        elif mode != "manual":
            then = DeliveryRequest(
                run=run,
                action="pr" if mode == "pr" else "merge",
                request_id="policy",
                dry_run=mode == "dry-run",
            )
    return Settled(notices=[Noticed(text=text) for text in notices], ended=ended, then=then)


async def _deliver(sight: Sight, member: Member, whole: str) -> Delivery | None:
    host, definition, run, git = sight.host, sight.definition, sight.position.run, sight.snapshots.git
    part = await git.attempt("rev-parse", "--verify", "--quiet", f"{whole}:{member.folder}")
    tree = part.out.decode().strip() or EMPTY_TREE
    if receipt := await host.store.facts.receipt(run, member.repo, Receipt):
        if receipt.tree != tree:
            raise Refused(
                f"{receipt.delivery.branch} was already delivered with other files; fork the run to deliver these",
                "already_delivered",
            )
        return receipt.delivery
    if not (diffstat := await git.text("diff-tree", "-r", "-M", "--shortstat", member.base, tree)):
        return None
    commit = await sight.snapshots.deliver_commit(
        tree, member.base, definition.author, commit_message(definition.task, run)
    )
    branch, pusher = (
        definition.follows or branch_of(run),
        sight.snapshots.mirror.remote.using(GIT_OBJECT_DIRECTORY=sight.snapshots.path / "objects"),
    )
    await refs.move(
        pusher, member.repo, f"refs/heads/{branch}", member.base if definition.follows else None, commit
    )
    receipt = Receipt(
        run=run,
        definition=definition.hash,
        base=member.base,
        tree=tree,
        delivery=Delivery(
            repo=member.repo,
            branch=branch,
            commit=commit,
            diffstat=diffstat,
            base=member.base,
            into=member.branch,
        ),
        evidence=sight.evidence(sight.position.frames[""].workspace),
        models=await host.store.spending.models(run),
        usage=await host.store.spending.usage(run),
    )
    return (await host.store.facts.save_receipt(run, member.repo, receipt)).delivery


async def _held(sight: Sight, change: Deliverable) -> str | None:
    """The model only scores. This decides."""
    policy, patterns = sight.definition.merge, catalog.table("delivery")["classes"]
    paths = [
        item.path
        for item in await trees.changes(sight.snapshots.git, sight.definition.source.base, change.tree)
    ]
    classes = [
        next((name for name, pattern in patterns.items() if re.search(pattern, path)), "source")
        for path in paths
    ]
    if change.notices:
        return "some changes were left out, so the checks saw other files than these"
    if any(entry.result.waived for entry in sight.record.results()):
        return "it went past a loop's cap"
    if not any(
        one.kind == "check" and one.passed for one in sight.evidence(sight.position.frames[""].workspace)
    ):
        return "no check has passed on these files"
    scores = (await sight.scopes.names(""))["steps"][SCORE_STEP]["output"]
    return why_held(scores, policy.ceilings, classes, policy.rules.model_dump())


def commit_message(task: str, run: str) -> str:
    """The trailer has the last paragraph to itself, so no line of the task can pass for one."""
    task = printable(task).strip()
    subject = preview(task.split("\n")[0], 72)
    body = task.removeprefix(subject).strip() if task.split("\n")[0].strip() == subject else task
    return "\n\n".join(filter(None, (subject, clip(body, 4000), f"{RUN_TRAILER}: {run}"))) + "\n"


async def _archive(sight: Sight) -> str:
    template = sight.definition.pipeline.archive or ""
    folder = (await asyncio.to_thread(templates.render, template, await sight.values("", ()))).strip()
    parts = posixpath.normpath(folder).split("/")
    if folder and (parts[0] in ("", ".", "..") or ".git" in map(str.lower, parts) or "\0" in folder):
        raise InvalidInput(
            f'the spec cannot be archived at "{preview(folder)}": that is no folder of the repository'
        )
    return posixpath.join(sight.definition.source.parts[0].folder, *parts) if folder else ""
