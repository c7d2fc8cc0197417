"""Merging through the forge, so that its branch protection, required reviews and merge method hold."""

from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.merger import Merger
from towpath.activities.delivery.own_change import is_ancestor
from towpath.activities.delivery.pull_requests import (
    open_pull_requests,
    push_to_forge,
    restack_above,
    seen_as,
    seen_on_forge,
)
from towpath.activities.delivery.signing import make_commit
from towpath.activities.forge.connect import fetch_tip, forge_for, forge_of
from towpath.activities.forge.protocol import Behind, Forge
from towpath.activities.run.commit_message import finished
from towpath.activities.workspace.git import checked_out, refs, trees
from towpath.contracts.delivery import DecisionResult
from towpath.contracts.errors import ForgeUnavailable, Refused, TowpathError
from towpath.contracts.merges import MergeCandidate
from towpath.contracts.names import is_url
from towpath.contracts.state import Delivery


async def goes_through_forge(decision: DeliveryDecision) -> bool:
    """A delivery does if its pull request is open, or if the branch that would be pushed to is protected."""
    for delivery in decision.deliveries:
        into = decision.merger.target_of(delivery)
        if delivery.state == "pr_open" and into == delivery.into:
            return True
        if is_url(delivery.repo) and delivery.state != "merged":
            try:
                forge = await forge_for(decision.worker.settings, delivery.repo)
            except Refused:
                continue
            if await forge.is_protected(into):
                return True
    return False


class ForgeMerger(Merger):
    def __init__(self, decision: DeliveryDecision) -> None:
        super().__init__(decision.run, decision.request)
        self._decision = decision
        self._settings = decision.worker.settings
        self._store = decision.worker.store.deliveries

    async def allow_for_our_update(self) -> None:
        """A caller who names the commit that they saw is not refused because we have merged the target into it."""
        decision = self._decision
        for delivery in decision.deliveries:
            if decision.request.commit and await self._is_our_update_of(delivery, decision.request.commit):
                decision.request = decision.request.but(commit=delivery.commit)

    async def _is_our_update_of(self, delivery: Delivery, named: str) -> bool:
        if not await self._store.earlier(self._run.id, f"updated {delivery.commit}", ""):
            return False
        await self._mirror.fetch(delivery.commit, delivery.repo)
        return (await self._git.text("rev-parse", f"{delivery.commit}^")).startswith(named)

    async def ensure_pull_requests(self) -> list[str]:
        """Open or refresh the pull requests, and give any warnings."""
        decision = self._decision
        # A squash takes its message from the pull request, so a new message has to reach that too.
        if decision.request.commit_message or any(one.state != "pr_open" for one in decision.deliveries):
            # The branch has been taken as it stands, and reworded, already.
            asked = decision.request.but(commit_message=None)
            opened = await open_pull_requests(DeliveryDecision(self._run, asked, decision.deliveries))
            decision.deliveries = opened.deliveries
            await decision.note_change()
            return opened.warnings
        return []

    async def take_up(self, candidate: MergeCandidate, below: dict[str, list[Delivery]]) -> MergeCandidate:
        """An earlier try may have updated the delivery's branch, and may have had the forge merge it."""
        delivery = candidate.delivery
        tip = await refs.tip_of(delivery.repo, delivery.branch)
        if tip and tip != delivery.commit and await self._is_update_for(candidate, tip):
            delivery = await self._record_update(delivery, tip)
            candidate = candidate.but(commit=tip)
        delivery = await seen_on_forge(self._decision, delivery)
        self._decision.replace(delivery)
        self._decision.refuse_if("pr_closed")
        candidate = candidate.but(delivery=delivery)
        return candidate if delivery.state == "merged" else await super().take_up(candidate, below)

    async def _is_update_for(self, candidate: MergeCandidate, commit: str) -> bool:
        await self._mirror.fetch(commit, candidate.delivery.repo)
        found = await self._git.text("rev-parse", f"{commit}^@", f"{commit}^{{tree}}")
        return found.split() == [candidate.delivery.commit, candidate.tip, candidate.tree]

    async def advance(self, candidate: MergeCandidate) -> Delivery:
        delivery = candidate.delivery
        if delivery.state == "merged":
            await self._bring_checkout_along(delivery, candidate.into)
            return delivery
        assert delivery.pull_request
        number = delivery.pull_request.number
        forge = await forge_of(self._settings, delivery)
        await push_to_forge(self._decision, forge, delivery)
        if await self._needs_update(candidate):
            delivery = await self._update(forge, candidate)
        await self._tidy(candidate)
        if self._request.action == "update":
            return delivery
        if (await forge.pull_request(number)).base != candidate.into:
            await forge.retarget(number, candidate.into)
        if await forge.target_tip(candidate.into) != candidate.tip:
            raise Refused(
                f"{candidate.into} moved while the merge was being checked; try again", "branch_moved"
            )
        try:
            place = await forge.merge(number, delivery.commit, self._run.definition.commit.pull.merge_method)
        except Behind:
            if not await is_ancestor(self._git, candidate.tip, delivery.commit):
                await self._update(forge, candidate)
            # The next try finds the branch up to date, once the forge has caught up with the push.
            raise ForgeUnavailable("the forge takes the branch to be behind its target") from None
        if place:
            pull = (await forge.pull_request(number)).but(queue_place=place)
            if pull.state == "open":
                return delivery.but(pull_request=pull, merges_when_ready=None)
        merged = seen_as(delivery, await forge.pull_request(number))
        await restack_above(self._decision, merged)
        await self._bring_checkout_along(merged, candidate.into)
        return merged

    async def _tip_of(self, delivery: Delivery, into: str) -> str:
        tip = await fetch_tip(self._settings, await forge_of(self._settings, delivery), delivery.repo, into)
        if tip is None:
            raise Refused(f"the forge has no branch {into}")
        return tip

    async def _needs_update(self, candidate: MergeCandidate) -> bool:
        """The forge merges whole branches, which after a squash or a rewind is not the change that was checked."""
        head = candidate.delivery.commit
        if candidate.commit == candidate.tip and self._request.action == "update":
            return False
        if self._request.action == "update" and not await is_ancestor(self._git, candidate.tip, head):
            return True
        tree, conflicts = await trees.merge(self._git, candidate.tip, head)
        return bool(conflicts) or tree != candidate.tree

    async def _update(self, forge: Forge, candidate: MergeCandidate) -> Delivery:
        """Add a merge of the target to the delivery's branch. It has the files that were checked."""
        delivery = candidate.delivery
        message = finished(self._run, f"Merge {candidate.into} into {delivery.branch}")
        commit = await make_commit(
            self._run, self._mirror.git, candidate.tree, [delivery.commit, candidate.tip], message
        )
        await self._mirror.keep(commit)
        await checked_out.advance(self._mirror, delivery.repo, delivery.branch, delivery.commit, commit)
        updated = await self._record_update(delivery, commit)
        await push_to_forge(self._decision, forge, updated)
        return updated

    async def _record_update(self, delivery: Delivery, commit: str) -> Delivery:
        """The branch has moved, whatever becomes of the rest of the decision."""
        target = await self._git.text("rev-parse", f"{commit}^2")
        diffstat = await trees.diffstat(self._git, target, commit)
        updated = delivery.but(
            commit=commit, base=target, tree=await trees.tree_of(self._git, commit), diffstat=diffstat
        )
        self._decision.replace(updated)
        await self._store.save(
            self._run.id, f"updated {commit}", "", DecisionResult(deliveries=self._decision.deliveries)
        )
        return updated

    async def _bring_checkout_along(self, delivery: Delivery, into: str) -> None:
        old = None if is_url(delivery.repo) else await refs.tip_of(delivery.repo, into)
        if old is None:
            return
        try:
            new = await self._tip_of(delivery, into)
            if not await is_ancestor(self._git, old, new):
                raise Refused("it has commits of its own")
            await checked_out.undo_cut_off_merge(delivery.repo, into)
            await checked_out.advance(self._mirror, delivery.repo, into, old, new)
        except TowpathError as error:
            self.warnings.append(f"{into} in {delivery.repo} needs a `git pull`: {error.message}")
