"""The `decide_delivery` and `recall_delivery` activities. The workflow's id keeps other decisions out meanwhile."""

from towpath.activities.delivery.forge.connect import forge_for
from towpath.activities.delivery.merge import Merger
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.workspace.git import lfs, refs
from towpath.activities.workspace.git.filters import LFS
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.secret_scan import SecretScan
from towpath.contracts.base import digest
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.state import Delivery
from towpath.contracts.text import listing


async def decide_delivery(worker: WorkerContext, request: DeliveryRequest) -> DecisionResult:
    store = worker.store.deliveries
    key = digest(request.request_id)
    definition = await _definition_of(worker, request.run)
    deliveries = (await store.of([request.run])).get(request.run)
    if not deliveries:
        raise Refused(f"run {request.run} has delivered nothing", "no_delivery")
    earlier = await store.earlier(request.run, key, request.fingerprint())
    if earlier:
        return earlier.but(deliveries=deliveries, repeat=True)
    if request.commit and not any(delivery.commit.startswith(request.commit) for delivery in deliveries):
        raise Refused(f"run {request.run} did not deliver {request.commit}", "stale_delivery")
    decision = _Decision(worker, definition, request, deliveries)
    act = {"merge": decision.merge, "pr": decision.pull, "discard": decision.discard}.get(
        request.action, decision.observe
    )
    result = await act()
    if any(delivery.pull_request and delivery.pull_request.state == "open" for delivery in result.deliveries):
        result = result.but(poll=worker.settings.pull_poll)
    # A follower only looks; what it finds is recorded by a decision of its own.
    if request.action != "follow" and not request.dry_run and not result.resolver:
        await store.save(request.run, key, request.fingerprint(), result)
    if request.action == "follow":
        return result.but(repeat=result.deliveries == deliveries)
    return result


async def _definition_of(worker: WorkerContext, run_id: str) -> Definition:
    return (await RunContext.load(worker, await worker.store.journals.last_head(run_id))).definition


class _Decision:
    def __init__(
        self,
        worker: WorkerContext,
        definition: Definition,
        request: DeliveryRequest,
        deliveries: list[Delivery],
    ) -> None:
        self.worker = worker
        self.definition = definition
        self.request = request
        self.deliveries = deliveries
        self.mirror = Mirror(worker.settings.home, definition.source.repo)
        self.merger = Merger(worker, definition, request)

    def refuse_if(self, *states: str) -> None:
        for one in (delivery for delivery in self.deliveries if delivery.state in states):
            raise Refused(f"{one.branch} in {one.repo} is already {one.state}", "stale_delivery")

    async def beneath(self) -> dict[str, list[Delivery]]:
        """Give the deliveries that this one is stacked on, nearest first.

        They merge with it, so none may be discarded.
        """
        if self.deliveries[0].replaced:
            raise Refused(
                f"a redo has replaced {self.deliveries[0].branch}; its chain has the new one",
                "stale_delivery",
            )
        runs = await self.worker.store.deliveries.beneath(self.request.run)
        found = await self.worker.store.deliveries.of(runs)
        gone = [run for run in found if any(one.state == "discarded" for one in found[run])]
        if gone:
            raise Refused(
                f"it stands on {listing(gone)}, which was discarded and would come with it", "stale_delivery"
            )
        return {run: found[run] for run in runs if run in found}

    async def merge(self) -> DecisionResult:
        self.refuse_if("discarded")
        request = self.request
        store = self.worker.store.deliveries
        below = await self.beneath()
        under = [one for some in below.values() for one in some]
        candidates = [await self.merger.assemble(delivery, under) for delivery in self.deliveries]
        undecided = [run for run in below if any(one.merged_into != candidates[0].into for one in below[run])]
        for run in undecided if candidates[0].commit != self.deliveries[0].commit else ():
            self.merger.also_check(await _definition_of(self.worker, run))
        for one in (candidate for candidate in candidates if candidate.conflicts):
            if request.resolve and not request.dry_run and not self.definition.source.members:
                return DecisionResult(deliveries=self.deliveries, resolver=await self.merger.resolver(one))
            advice = "" if self.definition.source.members else "; --resolve has an agent resolve it"
            raise Refused(
                f"{one.delivery.branch} conflicts with {one.into} in {listing(one.conflicts, 50)}{advice}",
                "merge_conflict",
            )
        await self.merger.verify(candidates)
        targets = listing(dict.fromkeys(candidate.into for candidate in candidates))
        if request.dry_run:
            return DecisionResult(deliveries=self.deliveries, summary=f"it would merge into {targets}")
        for index, one in enumerate(candidates):
            await self.merger.advance(one)
            self.deliveries = [
                *self.deliveries[:index],
                one.delivery.but(state="merged", merged_into=one.into, landed=one.commit),
                *self.deliveries[index + 1 :],
            ]
            if index + 1 < len(candidates):
                # If a later repository refuses, this one has merged all the same.
                await store.save(
                    request.run, f"part {one.commit}", "", DecisionResult(deliveries=self.deliveries)
                )
        return DecisionResult(
            deliveries=self.deliveries, summary=f"merged into {targets}", ancestors=undecided
        )

    async def pull(self) -> DecisionResult:
        self.refuse_if("discarded", "merged")
        await self.beneath()
        scan = SecretScan(self.worker.settings, self.worker.snapshots(self.definition.source), [])
        task = scan.masked(self.definition.task)
        opened = []
        for delivery in self.deliveries:
            forge = await forge_for(self.worker.settings, delivery.repo)
            into = self.request.into or delivery.into
            if into is None:
                raise Refused(
                    "the run did not start from a branch, so name the delivery that the pull request is for"
                )
            if await refs.tip_of(delivery.repo, delivery.branch) != delivery.commit:
                raise Refused(
                    f"{delivery.branch} is no longer at the commit that was delivered", "stale_delivery"
                )
            await self.mirror.fetch(delivery.commit, delivery.repo)
            if LFS in self.definition.source.filters:
                await lfs.fetch(self.mirror, delivery.repo, delivery.commit)
                await lfs.push(
                    forge.authenticated(self.mirror.remote),
                    self.mirror,
                    forge.remote,
                    delivery.base,
                    delivery.commit,
                )
            there = await forge.branch_tip(delivery.branch)
            behind = there if there and await self.merger.is_ancestor(there, delivery.commit) else None
            await refs.move(
                forge.authenticated(self.mirror.remote),
                forge.remote,
                f"refs/heads/{delivery.branch}",
                behind,
                delivery.commit,
            )
            pull = await forge.open_pull_request(delivery.but(into=into), task, self.request.run)
            opened.append(delivery.but(state="pr_open", into=into, pull_request=pull))
        return DecisionResult(
            deliveries=opened,
            summary=listing(delivery.pull_request.url for delivery in opened if delivery.pull_request),
        )

    async def discard(self) -> DecisionResult:
        self.deliveries = (await self.observe()).deliveries
        self.refuse_if("merged")
        # A follow-up shares its branch, and gives it back as it found it.
        follows = self.definition.follows
        for delivery in self.deliveries:
            if await refs.tip_of(delivery.repo, delivery.branch) not in (
                delivery.base if follows else None,
                delivery.commit,
            ):
                raise Refused(
                    f"{delivery.branch} has moved since it was delivered, so it is not ours to delete",
                    "stale_delivery",
                )
            folder = await refs.checkout_of(delivery.repo, delivery.branch)
            if folder:
                raise Refused(f"{delivery.branch} is checked out in {folder}")
        for delivery in self.deliveries:
            ref = f"refs/heads/{delivery.branch}"
            await self.mirror.fetch(delivery.base, delivery.repo)
            if follows and delivery.pull_request:
                forge = await forge_for(self.worker.settings, delivery.repo)
                await refs.move(
                    forge.authenticated(self.mirror.remote), forge.remote, ref, delivery.commit, delivery.base
                )
            await refs.move(
                self.mirror.remote, delivery.repo, ref, delivery.commit, delivery.base if follows else None
            )
        above = await self.worker.store.deliveries.above(self.request.run)
        if above:
            warnings = [
                f"{listing(above)} stands on it, and its chain cannot go on or merge until you redo this spec"
            ]
        else:
            warnings = []
        warnings += [
            f"{delivery.pull_request.url} was left as it is"
            for delivery in self.deliveries
            if delivery.pull_request and not follows
        ]
        return DecisionResult(
            deliveries=[delivery.but(state="discarded") for delivery in self.deliveries],
            summary="discarded",
            warnings=warnings,
        )

    async def observe(self) -> DecisionResult:
        """Bring the deliveries up to date with what git and the forge say."""
        seen = []
        for delivery in self.deliveries:
            if delivery.pull_request and delivery.pull_request.state == "open":
                pull = await (await forge_for(self.worker.settings, delivery.repo)).pull_request(
                    delivery.pull_request.number
                )
                state = {"open": delivery.state, "merged": "merged", "closed": "pr_closed"}[pull.state]
                delivery = delivery.but(
                    pull_request=pull,
                    state=delivery.state if delivery.state in ("merged", "discarded") else state,
                )
                if pull.state == "merged":
                    delivery = delivery.but(merged_into=delivery.into, landed=pull.merge_commit)
                else:
                    delivery = delivery
            into = self.request.into or delivery.into
            if self.request.action != "follow" and into and delivery.merged_into != into:
                tip = await refs.tip_of(delivery.repo, into)
                if tip and await self.merger.contains(tip, delivery):
                    delivery = delivery.but(state="merged", merged_into=into)
                else:
                    delivery = delivery
            seen.append(delivery)
        return DecisionResult(deliveries=seen)


async def recall_delivery(worker: WorkerContext, request: DeliveryRequest) -> DecisionResult:
    return DecisionResult(deliveries=(await worker.store.deliveries.of([request.run])).get(request.run, []))
