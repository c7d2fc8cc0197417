"""The `settle` activity: one reproducible commit, branch and receipt for each repository. It is safe to repeat."""

import re

from towpath import catalog
from towpath.activities.delivery.forge.connect import forge_for
from towpath.activities.delivery.publish import archive_of, delivery_of, publish, pusher, refuse_if_published
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.workspace.git import refs, trees
from towpath.activities.workspace.git.deliverable import Deliverable, deliverable
from towpath.activities.workspace.git.user_repo import EMPTY_TREE
from towpath.contracts.delivery import SCORE_STEP, DecisionResult, DeliveryRequest, why_not_auto_merged
from towpath.contracts.errors import Refused
from towpath.contracts.money import Usage
from towpath.contracts.run.commands import Receipt
from towpath.contracts.run.journal import Ended, Noticed
from towpath.contracts.run.state_view import state_of
from towpath.contracts.run.workspace import Member, snapshot_of
from towpath.contracts.state import Delivery
from towpath.contracts.temporal.activity_stubs import Settled, StepCall
from towpath.contracts.text import counted


async def settle(worker: WorkerContext, call: StepCall) -> Settled:
    run = await RunContext.load(worker, call.head)
    definition = run.definition
    run_id = run.id
    workspace = run.position.frames[""].workspace
    change = await deliverable(run.snapshots, snapshot_of(workspace), await archive_of(run))
    await run.save_diff(workspace, change, final=True)
    notices = list(change.notices)
    unheard = run.position.steering.accepted - run.position.steering.consumed
    if unheard:
        notices.append(f"no agent ran after the last {counted(unheard, 'message')}, so none heard it")
    deliveries = [
        one for member in definition.source.parts if (one := await _deliver(run, member, change.tree))
    ]
    ended = Ended(status="succeeded", summary="no changes, so no branch was made")
    then = None
    if deliveries:
        await worker.store.deliveries.save(run_id, "settled", "", DecisionResult(deliveries=deliveries))
        steps = f"{len(definition.execution.jobs)} steps on " if definition.execution else ""
        ended = Ended(
            status="succeeded",
            summary=f"{steps}{deliveries[0].branch}: {change.diffstat}",
            deliveries=deliveries,
        )
        mode = run.position.origin.mode
        published = run.published()
        late = published is not None and published.commit != deliveries[0].commit
        if late:
            notices.append(
                "the files changed after they were published, so the forge's checks saw other ones"
            )
        if published:
            then = DeliveryRequest(run=run_id, action="observe", request_id="policy")
        held = await _held(run, change, late) if mode in ("auto", "dry-run") else None
        if held:
            notices.append(f"the merge policy holds it for a person: {held}")
        elif mode != "manual":
            then = DeliveryRequest(
                run=run_id,
                action="pr" if mode == "pr" else "merge",
                request_id="policy",
                dry_run=mode == "dry-run",
            )
    return Settled(notices=[Noticed(text=text) for text in notices], ended=ended, then=then)


async def _deliver(run: RunContext, member: Member, whole: str) -> Delivery | None:
    worker = run.worker
    definition = run.definition
    run_id = run.id
    git = run.snapshots.git
    part = await git.run("rev-parse", "--verify", "--quiet", f"{whole}:{member.folder}")
    tree = part.stdout.decode().strip() or EMPTY_TREE
    receipt = await worker.store.facts.receipt(run_id, member.repo, Receipt)
    if receipt:
        if receipt.tree != tree:
            raise Refused(
                f"{receipt.delivery.branch} was already delivered with other files; fork the run to deliver these",
                "already_delivered",
            )
        return receipt.delivery
    delivery = await delivery_of(run, member, tree)
    if delivery is None:
        refuse_if_published(run)
        return None
    if run.published():
        forge = await forge_for(worker.settings, member.repo)
        delivery = await publish(run, forge, run.position.frames[""].workspace) or delivery
    old = member.base if definition.follows else None
    await refs.move(pusher(run), member.repo, f"refs/heads/{delivery.branch}", old, delivery.commit)
    receipt = Receipt(
        run=run_id,
        definition=definition.hash,
        base=member.base,
        tree=tree,
        delivery=delivery,
        skills=definition.skills,
        evidence=run.evidence(run.position.frames[""].workspace),
        models=await worker.store.spending.models(run_id),
        usage=await worker.store.spending.usage(run_id),
    )
    return (await worker.store.facts.save_receipt(run_id, member.repo, receipt)).delivery


async def _held(run: RunContext, change: Deliverable, late: bool) -> str | None:
    """Say why the merge policy holds the change for a person, if it does. The model only supplies scores."""
    merge_policy = run.definition.merge
    patterns = catalog.table("delivery")["classes"]
    paths = [
        item.path for item in await trees.changes(run.snapshots.git, run.definition.source.base, change.tree)
    ]
    classes = [
        next((name for name, pattern in patterns.items() if re.search(pattern, path)), "source")
        for path in paths
    ]
    if late:
        return "the forge has not checked these files"
    review = state_of(run.position, Usage()).review
    if review and review.void:
        return "the files changed after their review"
    if change.notices:
        return "some changes were left out, so the checks saw other files than these"
    if any(entry.result.waived for entry in run.journal.results()):
        return "it went past a loop's cap"
    if not any(one.kind == "check" and one.passed for one in run.evidence(run.position.frames[""].workspace)):
        return "no check has passed on these files"
    scores = (await run.scopes.names(""))["steps"][SCORE_STEP]["output"]
    return why_not_auto_merged(scores, merge_policy.ceilings, classes, merge_policy.rules.model_dump())
