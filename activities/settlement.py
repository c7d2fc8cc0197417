"""Settling a run: one reproducible commit, one branch, one receipt. Any part may be done twice."""

import asyncio
import posixpath

from towpath.activities.git.deliverable import deliverable
from towpath.activities.git.snapshots import Snapshots
from towpath.activities.host import Host
from towpath.activities.steps.visit import Sight
from towpath.contracts.calls import Advance, StepCall
from towpath.contracts.commands import Receipt
from towpath.contracts.errors import InvalidInput, Refused, TowpathError
from towpath.contracts.journal import Ended, Noticed
from towpath.contracts.names import RUN_TRAILER, branch_of
from towpath.contracts.state import Delivery
from towpath.contracts.text import clip, counted, preview, printable
from towpath.contracts.workspace import snapshot_of
from towpath.language import templates

_PUSH_PAUSES = (0.2, 1, 3, 0)


async def settle(host: Host, call: StepCall) -> Advance:
    sight = await Sight.at(host, call.head)
    definition, run, workspace = sight.definition, sight.position.run, sight.position.frames[""].workspace
    source = definition.source
    change = await deliverable(sight.snapshots, snapshot_of(workspace), await _archive(sight))
    await sight.publish(workspace, change, final=True)
    notices = [Noticed(text=text) for text in change.notices]
    if unheard := sight.position.steering.accepted - sight.position.steering.consumed:
        notices.append(
            Noticed(text=f"no agent ran after the last {counted(unheard, 'message')}, so none heard it")
        )
    receipt = await host.store.facts.receipt(run, source.repo, Receipt)
    if receipt and receipt.tree != change.tree:
        raise Refused(
            f"{receipt.delivery.branch} was already delivered with other files; fork the run to deliver these",
            "already_delivered",
        )
    if not change.diffstat:
        return Advance(
            entries=[*notices, Ended(status="succeeded", summary="no changes, so no branch was made")]
        )
    if receipt is None:
        commit = await sight.snapshots.deliver_commit(
            change.tree, definition.author, commit_message(definition.task, run)
        )
        await _push(sight.snapshots, commit, branch_of(run))
        receipt = Receipt(
            run=run,
            definition=definition.hash,
            base=source.base,
            tree=change.tree,
            delivery=Delivery(
                repo=source.repo, branch=branch_of(run), commit=commit, diffstat=change.diffstat
            ),
            evidence=sight.evidence(workspace),
            models=await host.store.spending.models(run),
            usage=await host.store.spending.usage(run),
        )
        receipt = await host.store.facts.save_receipt(run, source.repo, receipt)
    steps = f"{len(definition.execution.jobs)} steps on " if definition.execution else ""
    summary = f"{steps}{receipt.delivery.branch}: {change.diffstat}"
    return Advance(
        entries=[*notices, Ended(status="succeeded", summary=summary, deliveries=[receipt.delivery])]
    )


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
    return "/".join(parts) if folder else ""


async def _push(snapshots: Snapshots, commit: str, branch: str) -> None:
    """Make the branch only if there is none. One that is already at the commit is ours, from an earlier try."""
    mirror, ref = snapshots.mirror, f"refs/heads/{branch}"
    git = mirror.remote.using(GIT_OBJECT_DIRECTORY=snapshots.path / "objects")
    options = (
        "--quiet",
        "--no-verify",
        "--no-follow-tags",
        "--no-signed",
        "--recurse-submodules=no",
        f"--force-with-lease={ref}:",
    )
    for pause in _PUSH_PAUSES:
        reply = await git.attempt("push", *options, "--", mirror.repo, f"{commit}:{ref}")
        if reply.code == 0:
            return
        try:
            there = (await mirror.refs(ref)).get(ref)
        except TowpathError:
            there = None
        if there == commit:
            return
        if there:
            raise Refused(
                f"{branch} exists in {mirror.repo} with another commit; move it away, then resume",
                "branch_exists",
            )
        if "declined" in reply.complaint:
            break
        await asyncio.sleep(pause)
    raise Refused(
        f"{mirror.repo} did not take {branch}; the work is kept, so resume once that is fixed: {reply.complaint}",
        "push_rejected",
    )
