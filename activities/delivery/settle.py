"""The `settle` activity: one reproducible commit, branch and receipt for each repository. It is safe to repeat."""

import shlex
from typing import Literal

from towpath.activities.context import WorkerContext
from towpath.activities.delivery import gate
from towpath.activities.delivery.merge_policy import why_held
from towpath.activities.delivery.publish import (
    delivery_of,
    has_same_files,
    publish,
    push,
    pusher,
    refuse_if_published,
    refuse_secrets,
)
from towpath.activities.forge.connect import forge_for
from towpath.activities.run.context import RunContext
from towpath.activities.run.lessons import unlearned
from towpath.activities.workspace.git import refs
from towpath.activities.workspace.git.deliverable import Deliverable, deliverable
from towpath.activities.workspace.git.user_repo import EMPTY_TREE
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import Refused
from towpath.contracts.run.commands import Receipt
from towpath.contracts.run.journal import Ended, Forked, Noticed, Reopened
from towpath.contracts.run.workspace import Member, snapshot_of
from towpath.contracts.state import Delivery
from towpath.contracts.temporal.activity_stubs import Settled, StepCall

_ENOUGH_TO_LEARN = 5


async def settle(worker: WorkerContext, call: StepCall) -> Settled:
    run = await RunContext.load(worker, call.head)
    workspace = run.position.frames[""].workspace
    archive = await run.archive()
    change = await deliverable(run.snapshots, snapshot_of(workspace), archive)
    await run.save_diff(workspace, change)
    obstacle = await gate.obstacle_to(run, change, archive)
    if isinstance(obstacle, Reopened):
        notice = f"{obstacle.why}, so the run went back to {obstacle.step}"
        return Settled(notices=[Noticed(text=notice)], ended=obstacle)
    warnings = await run.test_warnings("", workspace) if change.diffstat else []
    notices = await gate.not_delivered(run, change)
    notices = [*notices, *(f"check this before you merge: {warning}" for warning in warnings)]
    if obstacle:
        return Settled(notices=[Noticed(text=text) for text in notices], ended=obstacle)
    if run.kind.why_no_branch:
        summary = f"{run.kind.why_no_branch}, so no branch was made: {change.diffstat or 'no changes'}"
        ended = Ended(status="succeeded", summary=summary)
        return Settled(notices=[Noticed(text=text) for text in notices], ended=ended)
    await refuse_secrets(run, change)
    made = [await _deliver(run, member, change.tree) for member in run.definition.source.parts]
    deliveries = [delivery for delivery in made if delivery]
    ended = Ended(status="succeeded", summary="no changes, so no branch was made")
    then = None
    if deliveries:
        await worker.store.deliveries.save(run.id, "settled", "", DecisionResult(deliveries=deliveries))
        await _mark_taken_over(run)
        execution = run.definition.execution
        steps = f"{len(execution.jobs)} steps on " if execution else ""
        ended = ended.but(summary=f"{steps}{deliveries[0].branch}: {change.diffstat}", deliveries=deliveries)
        then = await _next_decision(run, change, deliveries[0], warnings, notices)
    notices += await _advice_to_learn(run)
    return Settled(notices=[Noticed(text=text) for text in notices], ended=ended, then=then)


async def _advice_to_learn(run: RunContext) -> list[str]:
    """Only a run to which something was said can have brought the count up."""
    if run.definition.lessons or not run.statements():
        return []
    tenant = run.position.origin.marks.tenant
    repo = run.definition.source.repo
    new = await unlearned(run.worker.store, repo, tenant)
    if new.count < _ENOUGH_TO_LEARN or len(new.lessons.runs) < 2:
        return []
    command = shlex.join(["towpath", "learn", "--repo", repo, *(["--tenant", tenant] if tenant else [])])
    return [
        f"people have corrected this repository's runs {new.count} times; `{command}` proposes rules from that"
    ]


async def _mark_taken_over(run: RunContext) -> None:
    taken = run.definition.takes_over
    store = run.worker.store.deliveries
    earlier = (
        [entry.parent.run for entry in run.journal.entries if isinstance(entry, Forked)] if taken else []
    )
    for source, deliveries in (await store.of(earlier)).items():
        if taken and deliveries[0].commit == taken.commit:
            await store.save(
                source, "replaced", "", DecisionResult(deliveries=[deliveries[0].but(replaced=True)])
            )


async def _next_decision(
    run: RunContext, change: Deliverable, delivery: Delivery, warnings: list[str], notices: list[str]
) -> DeliveryRequest | None:
    """Say what the run's delivery mode asks for now. What people should know of that is added to `notices`."""
    mode = run.position.origin.mode
    published = run.published()
    late = False
    if published and published != run.definition.takes_over:
        late = not has_same_files(published, delivery)
    if late:
        notices.append("the files changed after they were published, so the forge's checks saw other ones")
    held = await why_held(run, change, late, warnings) if mode in ("auto", "dry-run") else None
    if held:
        notices.append(f"the merge policy holds it for a person: {held}")
    elif mode != "manual":
        action: Literal["pr", "merge"] = "pr" if mode == "pr" else "merge"
        return DeliveryRequest(
            run=run.id,
            action=action,
            request_id="policy",
            commit=delivery.commit,
            dry_run=mode == "dry-run",
            when_ready=mode == "auto",
        )
    return DeliveryRequest(run=run.id, action="observe", request_id="policy") if published else None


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
        forge = await forge_for(worker.settings, member.repo, definition.commit.pull.upstream)
        delivery = await publish(run, forge, run.position.frames[""].workspace) or delivery
    old = member.base if definition.follows else None
    if definition.takes_over and await refs.tip_of(member.repo, delivery.branch):
        old = definition.takes_over.commit
    await push(run, pusher(run), member.repo, delivery, old)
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
