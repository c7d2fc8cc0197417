"""Opening a run's pull requests, and looking at how its deliveries stand."""

from dataclasses import replace

from towpath.activities.delivery.amendments import take_as_it_stands
from towpath.activities.delivery.commit_message import message_of
from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.forge.connect import forge_for
from towpath.activities.delivery.own_change import is_ancestor
from towpath.activities.delivery.pull_text import pull_text
from towpath.activities.workspace.git import lfs, refs
from towpath.activities.workspace.git.filters import LFS
from towpath.contracts.commit_messages import without_trailers
from towpath.contracts.delivery import DecisionResult
from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.project import PullSettings
from towpath.contracts.state import Delivery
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
        forge = await forge_for(decision.worker.settings, delivery.repo)
        into = decision.request.into or delivery.into
        if into is None:
            raise Refused("the run did not start from a branch, so name the one that the pull request is for")
        if await refs.tip_of(delivery.repo, delivery.branch) != delivery.commit:
            raise Refused(f"{delivery.branch} is gone", "stale_delivery")
        await decision.mirror.fetch(delivery.commit, delivery.repo)
        if LFS in decision.definition.source.filters:
            await lfs.fetch(decision.mirror, delivery.repo, delivery.commit)
            await lfs.push(
                forge.authenticated(decision.mirror.remote),
                decision.mirror,
                forge.remote,
                delivery.base,
                delivery.commit,
            )
        there = await forge.branch_tip(delivery.branch)
        behind = there if there and await is_ancestor(decision.mirror.git, there, delivery.commit) else None
        await refs.move(
            forge.authenticated(decision.mirror.remote),
            forge.remote,
            f"refs/heads/{delivery.branch}",
            behind,
            delivery.commit,
        )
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
        pull = await forge.open_pull_request(delivery.but(into=into), text, refresh=not is_inherited)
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


async def observe(decision: DeliveryDecision) -> DecisionResult:
    """Bring the deliveries up to date with what git and the forge say."""
    seen = []
    for delivery in decision.deliveries:
        if delivery.pull_request and delivery.pull_request.state == "open":
            pull = await (await forge_for(decision.worker.settings, delivery.repo)).pull_request(
                delivery.pull_request.number
            )
            state = {"open": delivery.state, "merged": "merged", "closed": "pr_closed"}[pull.state]
            delivery = delivery.but(
                pull_request=pull,
                state=delivery.state if delivery.state in ("merged", "discarded") else state,
            )
            if pull.state == "merged":
                delivery = delivery.but(merged_into=delivery.into, landed=pull.merge_commit)
        into = decision.request.into or delivery.into
        if decision.request.action != "follow" and into and delivery.merged_into != into:
            tip = await refs.tip_of(delivery.repo, into)
            if tip and await decision.merger.contains(tip, delivery):
                delivery = delivery.but(state="merged", merged_into=into)
            elif decision.request.landed:
                delivery = delivery.but(state="merged", merged_into=into, landed=decision.request.landed)
        seen.append(delivery)
    return DecisionResult(deliveries=seen)
