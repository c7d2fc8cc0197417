"""Settling a run: for each repository one reproducible commit, one branch, one receipt. Any part may be redone."""

import re

from towpath import catalog
from towpath.activities.delivery.forge.github import Forge
from towpath.activities.delivery.publish import archive_of, delivery_of, publish, pusher, refuse_if_published
from towpath.activities.run.context import Sight
from towpath.activities.runtime.context import Host
from towpath.activities.workspace.git import refs, trees
from towpath.activities.workspace.git.deliverable import Deliverable, deliverable
from towpath.activities.workspace.git.user_repo import EMPTY_TREE
from towpath.contracts.delivery import SCORE_STEP, DeliveryRequest, Ruling, why_held
from towpath.contracts.errors import Refused
from towpath.contracts.money import Usage
from towpath.contracts.run.commands import Receipt
from towpath.contracts.run.journal import Ended, Noticed
from towpath.contracts.run.state_view import state_of
from towpath.contracts.run.workspace import Member, snapshot_of
from towpath.contracts.state import Delivery
from towpath.contracts.temporal.activity_stubs import Settled, StepCall
from towpath.contracts.text import counted


async def settle(host: Host, call: StepCall) -> Settled:
    sight = await Sight.at(host, call.head)
    definition, run, workspace = sight.definition, sight.position.run, sight.position.frames[""].workspace
    change = await deliverable(sight.snapshots, snapshot_of(workspace), await archive_of(sight))
    await sight.save_diff(workspace, change, final=True)
    notices = list(change.notices)
    if unheard := sight.position.steering.accepted - sight.position.steering.consumed:
        notices.append(f"no agent ran after the last {counted(unheard, 'message')}, so none heard it")
    deliveries = [
        one for member in definition.source.parts if (one := await _deliver(sight, member, change.tree))
    ]
    ended, then = Ended(status="succeeded", summary="no changes, so no branch was made"), None
    if deliveries:
        await host.store.deliveries.record(run, "settled", "", Ruling(deliveries=deliveries))
        steps = f"{len(definition.execution.jobs)} steps on " if definition.execution else ""
        ended = Ended(
            status="succeeded",
            summary=f"{steps}{deliveries[0].branch}: {change.diffstat}",
            deliveries=deliveries,
        )
        mode = sight.position.origin.mode
        published = sight.published()
        if late := published is not None and published.commit != deliveries[0].commit:
            notices.append(
                "the files changed after they were published, so the forge's checks saw other ones"
            )
        if published:
            then = DeliveryRequest(run=run, action="observe", request_id="policy")
        if held := await _held(sight, change, late) if mode in ("auto", "dry-run") else None:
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
    if (delivery := await delivery_of(sight, member, tree)) is None:
        refuse_if_published(sight)
        return None
    if sight.published():
        forge = await Forge.of(host.policy, member.repo)
        delivery = await publish(sight, forge, sight.position.frames[""].workspace) or delivery
    old = member.base if definition.follows else None
    await refs.move(pusher(sight), member.repo, f"refs/heads/{delivery.branch}", old, delivery.commit)
    receipt = Receipt(
        run=run,
        definition=definition.hash,
        base=member.base,
        tree=tree,
        delivery=delivery,
        skills=definition.skills,
        evidence=sight.evidence(sight.position.frames[""].workspace),
        models=await host.store.spending.models(run),
        usage=await host.store.spending.usage(run),
    )
    return (await host.store.facts.save_receipt(run, member.repo, receipt)).delivery


async def _held(sight: Sight, change: Deliverable, late: bool) -> str | None:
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
    if late:
        return "the forge has not checked these files"
    if (review := state_of(sight.position, Usage()).review) and review.void:
        return "the files changed after their review"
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
