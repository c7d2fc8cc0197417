"""Opening a run's pull requests, and looking at how its deliveries stand."""

from dataclasses import replace

from towpath.activities.delivery.amendments import take_as_it_stands
from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.own_change import is_ancestor
from towpath.activities.delivery.pull_base import branch_beneath, refuse_unpushed
from towpath.activities.delivery.pull_text import pull_text
from towpath.activities.forge.connect import forge_for, forge_of
from towpath.activities.forge.protocol import Forge
from towpath.activities.run.commit_message import message_of
from towpath.activities.workspace.git import lfs, refs
from towpath.activities.workspace.git.filters import LFS
from towpath.contracts.commit_messages import without_trailers
from towpath.contracts.delivery import DecisionResult
from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.project import PullSettings
from towpath.contracts.state import Delivery, PullRequest
from towpath.contracts.text import listing


async def open_pull_requests(decision: DeliveryDecision) -> DecisionResult:
    decision.refuse_if("discarded", "merged")
    below = [one for some in (await decision.beneath()).values() for one in some]
    await take_as_it_stands(decision, will_be_checked=False)
    run = decision.run
    asked = decision.request.pull or PullSettings()
    warnings = []
    opened = []
    for delivery in decision.deliveries:
        upstream = (
            asked.upstream
            or decision.definition.commit.pull.upstream
            or any(one.pull_request and one.pull_request.upstream for one in (delivery, *below))
        )
        forge = await forge_for(decision.worker.settings, delivery.repo, upstream)
        into = decision.request.into or delivery.into
        if into is None:
            raise Refused("the run did not start from a branch, so name the one that the pull request is for")
        if await refs.tip_of(delivery.repo, delivery.branch) != delivery.commit:
            raise Refused(f"{delivery.branch} is gone", "stale_delivery")
        stacked_on = await branch_beneath(run, delivery.but(into=into), upstream)
        if not (stacked_on or delivery.pull_request or decision.definition.pull):
            bottom = [delivery, *(one for one in below if one.repo == delivery.repo)][-1]
            await refuse_unpushed(decision.worker.settings, forge, delivery.repo, bottom.base, into)
        await push_to_forge(decision, forge, delivery)
        earlier = [one for one in below if one.branch == delivery.branch]
        # A pull request that an earlier run opened has its text, reviewers and labels already.
        is_inherited = any(one.pull_request for one in earlier) or bool(
            decision.definition.follows and not earlier
        )
        own = PullSettings() if is_inherited else decision.definition.commit.pull
        message = await _message_of_branch(decision, [*reversed(earlier), delivery])
        text = await pull_text(run, message, run.position.frames[""].workspace, asked.draft)
        if decision.amended:
            text = replace(
                text, body=f"The branch has commits that the checks below did not see.\n\n{text.body}"
            )
        pull = await forge.open_pull_request(delivery, stacked_on or into, text, refresh=not is_inherited)
        warnings += await forge.assign(
            pull.number, [*own.reviewers, *asked.reviewers], [*own.labels, *asked.labels]
        )
        opened.append(delivery.but(state="pr_open", into=into, pull_request=pull))
    return DecisionResult(
        deliveries=opened,
        warnings=warnings,
        summary=listing(delivery.pull_request.url for delivery in opened if delivery.pull_request),
    )


async def _message_of_branch(decision: DeliveryDecision, deliveries: list[Delivery]) -> str:
    """Join the messages of the runs on one branch, so that the first one's subject is the title."""
    git = decision.mirror.git
    messages = []
    for delivery in deliveries:
        if not delivery.amended and await git.has(delivery.commit):
            messages.append(without_trailers(await git.text("log", "-1", "--format=%B", delivery.commit)))
    return "\n\n".join(messages) or await message_of(decision.run)


async def push_to_forge(decision: DeliveryDecision, forge: Forge, delivery: Delivery) -> None:
    """Put the delivery's commit on the forge, unless the branch there has commits that it lacks."""
    mirror = decision.mirror
    there = await forge.branch_tip(delivery.branch)
    if there == delivery.commit:
        return
    await mirror.fetch(delivery.commit, delivery.repo)
    if there and not await is_ancestor(mirror.git, there, delivery.commit):
        raise Refused(
            f"{delivery.branch} has commits on the forge that {delivery.repo} lacks; "
            f"run `git fetch origin {delivery.branch}:{delivery.branch}`, and try again",
            "branch_moved",
        )
    git = forge.authenticated(mirror.remote)
    if LFS in decision.definition.source.filters:
        await lfs.fetch(mirror, delivery.repo, delivery.commit)
        await lfs.push(git, mirror, forge.remote, delivery.base, delivery.commit)
    await refs.move(git, forge.remote, f"refs/heads/{delivery.branch}", there, delivery.commit)


def seen_as(delivery: Delivery, pull: PullRequest) -> Delivery:
    """Give the delivery as it stands once its pull request is known to be so."""
    delivery = delivery.but(pull_request=pull)
    if pull.state == "open":
        return delivery
    if delivery.state not in ("merged", "discarded"):
        delivery = delivery.but(state="merged" if pull.state == "merged" else "pr_closed")
    if pull.state == "merged":
        delivery = delivery.but(merged_into=pull.base, landed=pull.merge_commit)
    return delivery.but(merges_when_ready=None)


async def seen_on_forge(decision: DeliveryDecision, delivery: Delivery) -> Delivery:
    if delivery.pull_request is None or delivery.pull_request.state != "open":
        return delivery
    forge = await forge_of(decision.worker.settings, delivery)
    before = delivery.pull_request
    # The place is read first, or one that merges in between would seem to have been removed.
    place = await forge.queue_place(before.number) if before.queue_place or before.left_queue else None
    pull = await forge.pull_request(before.number)
    if pull.state == "open" and (before.queue_place or before.left_queue):
        pull = pull.but(queue_place=place, left_queue=place is None)
    seen = seen_as(delivery, pull)
    if decision.request.action != "follow" and not decision.request.dry_run:
        await restack_above(decision, seen)
    return seen


async def restack_above(decision: DeliveryDecision, delivery: Delivery) -> None:
    """Once a pull request has merged, those that were for its branch are for the branch that it went into."""
    if not (delivery.pull_request and delivery.pull_request.state == "merged" and delivery.merged_into):
        return
    store = decision.worker.store.deliveries
    for deliveries in (await store.of(await store.above(decision.run.id))).values():
        for above in (one for one in deliveries if one.repo == delivery.repo and one.state == "pr_open"):
            if above.pull_request and above.pull_request.base == delivery.branch:
                forge = await forge_of(decision.worker.settings, above)
                pull = await forge.pull_request(above.pull_request.number)
                if (pull.state, pull.base) == ("open", delivery.branch):
                    await forge.retarget(pull.number, delivery.merged_into)


async def observe(decision: DeliveryDecision) -> DecisionResult:
    """Bring the deliveries up to date with what git and the forge say."""
    seen = []
    for delivery in decision.deliveries:
        delivery = await seen_on_forge(decision, delivery)
        into = decision.request.into or delivery.into
        if decision.request.action != "follow" and into and delivery.merged_into != into:
            tip = await refs.tip_of(delivery.repo, into)
            if tip and await decision.merger.contains(tip, delivery):
                delivery = delivery.but(state="merged", merged_into=into)
            elif decision.request.landed:
                delivery = delivery.but(state="merged", merged_into=into, landed=decision.request.landed)
        seen.append(delivery)
    return DecisionResult(deliveries=seen)
