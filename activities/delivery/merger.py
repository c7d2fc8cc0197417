"""Merging a run's deliveries: each is assembled in Towpath's own repository, and advanced once it is checked."""

import contextlib
import json
import shlex

from towpath import catalog
from towpath.activities.delivery.conflict_sides import describe_sides, with_named_sides
from towpath.activities.delivery.own_change import OwnChange, apply_change, is_ancestor, own_change
from towpath.activities.delivery.signing import make_commit
from towpath.activities.run.commit_message import finished
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import checked_out, refs, trees
from towpath.activities.workspace.git.user_repo import signed
from towpath.contracts.delivery import DeliveryRequest
from towpath.contracts.errors import Refused
from towpath.contracts.merges import MergeCandidate, NeedsResolver
from towpath.contracts.requests import PipelineFile, StartRequest
from towpath.contracts.state import Delivery, Wait
from towpath.contracts.text import listing, preview

_RESOLVERS_CHECKS = 100


class Merger:
    def __init__(self, run: RunContext, request: DeliveryRequest) -> None:
        self._run = run
        self._request = request
        self._mirror = run.snapshots.mirror
        self.warnings: list[str] = []
        self._git = signed(self._mirror.git, run.definition.author)

    async def contains(self, tip: str, delivery: Delivery) -> bool:
        await self._mirror.fetch(tip, delivery.repo)
        if not await self._mirror.git.has(delivery.commit) and await refs.tip_of(
            delivery.repo, delivery.branch
        ):
            await self._mirror.fetch(delivery.commit, delivery.repo)
        return await is_ancestor(self._git, delivery.commit, tip)

    def target_of(self, delivery: Delivery) -> str:
        into = self._request.into or delivery.into
        if into is None:
            raise Refused("the run did not start from a branch, so name the one to merge into")
        return into

    async def assemble(self, delivery: Delivery, below: dict[str, list[Delivery]]) -> MergeCandidate:
        """Make the commit that lands. `below` has the deliveries that this run is stacked on, nearest first."""
        into = self.target_of(delivery)
        tip = await self._tip_of(delivery, into)
        is_there = await self.contains(tip, delivery)
        unchanged = MergeCandidate(
            delivery=delivery, into=into, tip=tip, commit=tip, tree=await trees.tree_of(self._git, tip)
        )
        if is_there:
            return unchanged
        if await refs.tip_of(delivery.repo, delivery.branch) != delivery.commit:
            raise Refused(f"{delivery.branch} is gone, or has moved meanwhile", "stale_delivery")
        beneath = [one for some in below.values() for one in some if one.repo == delivery.repo]
        # A delivery that was merged and then taken off the target is left out. A whole chain cannot land without it.
        merged = [one for one in beneath if one.merged_into == into]
        if self._request.whole_stack:
            merged = [one for one in merged if one.landed and await is_ancestor(self._git, one.landed, tip)]
        change = await own_change(self._git, tip, delivery, beneath, {one.commit for one in merged})
        carried = [one.commit for one in change.carried]
        if change.in_history and await is_ancestor(self._git, tip, delivery.commit):
            tree = await trees.tree_of(self._git, delivery.commit)
            return unchanged.but(commit=delivery.commit, tree=tree, carried=carried)
        if change.in_history:
            tree, conflicts = await trees.merge(self._git, tip, delivery.commit)
        else:
            tree, conflicts = await apply_change(self._git, change.base, delivery.commit, tip)
        litter: dict[str, str] = {}
        if conflicts and self._request.resolution:
            tree, litter = await self._resolved(delivery, tip)
            conflicts = []
        if conflicts and self._request.resolve:
            tree = await with_named_sides(self._git, tree, conflicts, into, delivery.branch)
        if not conflicts and tree == unchanged.tree:
            return unchanged.but(litter=litter)
        commit = await self._commit(tip, tree, delivery, change)
        return unchanged.but(commit=commit, tree=tree, conflicts=conflicts, carried=carried, litter=litter)

    async def take_up(self, candidate: MergeCandidate, below: dict[str, list[Delivery]]) -> MergeCandidate:
        """Have this worker's mirror hold a candidate that an earlier stage made. Refuse if its target has moved."""
        tip = await self._tip_of(candidate.delivery, candidate.into)
        if tip == candidate.commit:
            # There is nothing to land, or an earlier try has landed it.
            await self.contains(tip, candidate.delivery)
            return candidate.but(tip=tip)
        if tip == candidate.tip and self._mirror.holds(candidate.commit) and self._mirror.holds(tip):
            return candidate
        if (
            tip == candidate.tip
            and (await self.assemble(candidate.delivery, below)).commit == candidate.commit
        ):
            return candidate
        raise Refused(f"{candidate.into} moved while the merge was being checked; try again", "branch_moved")

    async def _tip_of(self, delivery: Delivery, into: str) -> str:
        if not self._request.dry_run:
            await checked_out.undo_cut_off_merge(delivery.repo, into)
        tip = await refs.tip_of(delivery.repo, into)
        if tip:
            return tip
        if not self._request.create:
            raise Refused(
                f"{delivery.repo} has no branch {into}; if it was renamed, give the new name with --into"
            )
        await self._mirror.fetch(delivery.base, delivery.repo)
        await refs.move(self._mirror.remote, delivery.repo, f"refs/heads/{into}", None, delivery.base)
        return delivery.base

    async def _commit(self, tip: str, tree: str, delivery: Delivery, change: OwnChange) -> str:
        message = finished(self._run, f"Merge {delivery.branch}")
        parents = [tip]
        if change.in_history:
            parents.append(delivery.commit)
        elif change.base == delivery.base:
            message = await self._git("log", "-1", "--format=format:%B", delivery.commit)
        commit = await make_commit(self._run, self._mirror.git, tree, parents, message)
        await self._mirror.keep(commit)
        return commit

    async def resolver(
        self, candidate: MergeCandidate, checks: list[str], approval: Wait | None
    ) -> NeedsResolver:
        """Describe a run that resolves the conflict. Its base is the merge commit with the conflict markers in it."""
        definition = self._run.definition
        repo = candidate.delivery.repo
        await refs.move(
            self._mirror.remote, repo, f"refs/towpath/conflicts/{candidate.commit}", None, candidate.commit
        )
        scope = definition.environment.scope
        confined = bool(scope) and all(trees.is_under(path, scope) for path in candidate.conflicts)
        request = StartRequest(
            pipeline=_resolving_pipeline(approval),
            repo=repo,
            base=candidate.commit,
            into=candidate.into,
            task=f"The conflicts are in {listing(candidate.conflicts, 50)}. "
            f"The change being merged: {preview(definition.task, 2000)}\n\n"
            f"{await describe_sides(self._git, candidate)}",
            checks=[
                f"cd {shlex.quote(scope)} || exit\n{command}" if scope and not confined else command
                for command in checks[:_RESOLVERS_CHECKS]
            ]
            or ["true"],
            setup=definition.environment.setup,
            scope=scope if confined else None,
            credential=definition.credential,
            budget=self._request.budget,
            **dict(self._run.position.origin.marks),
        )
        return NeedsResolver(
            run=self._resolver_id(candidate.commit), request=request, needs_approval=bool(approval)
        )

    def _resolver_id(self, conflicted: str) -> str:
        """Name the resolving run after the conflict, so that a second try finds what the first one paid for."""
        return f"{self._request.run[:150]}-resolve-{conflicted[:8]}"

    async def _resolved(self, delivery: Delivery, tip: str) -> tuple[str, dict[str, str]]:
        """Give the resolution's tree, with whatever has landed since the conflict, and the refs that it has left."""
        run = self._request.resolution or ""
        position = (await self._run.worker.store.journals.of(run)).position
        conflicted = position.origin.base
        if (
            run != self._resolver_id(conflicted)
            or position.ended is None
            or position.ended.status != "succeeded"
        ):
            raise Refused(f"run {run} has not succeeded; resume it, and try again", "conflict_unresolved")
        litter = {f"refs/towpath/conflicts/{conflicted}": conflicted}
        # A conflict with no markers, such as a deletion against an edit, may be rightly resolved by no change.
        resolution = conflicted
        for one in position.ended.deliveries:
            resolution = one.commit
            litter[f"refs/heads/{one.branch}"] = one.commit
        await self._mirror.fetch(resolution, delivery.repo)
        tree, conflicts = await apply_change(self._git, f"{conflicted}^", resolution, tip)
        if conflicts:
            raise Refused(
                f"the target has changed {listing(conflicts)} again since; try again", "conflict_unresolved"
            )
        return tree, litter

    async def advance(self, candidate: MergeCandidate) -> Delivery:
        if candidate.commit != candidate.tip:
            await checked_out.advance(
                self._mirror, candidate.delivery.repo, candidate.into, candidate.tip, candidate.commit
            )
        await self._tidy(candidate)
        return candidate.delivery.but(state="merged", merged_into=candidate.into, landed=candidate.commit)

    async def _tidy(self, candidate: MergeCandidate) -> None:
        """Remove the refs that resolving a conflict has left."""
        for ref, commit in candidate.litter.items():
            with contextlib.suppress(Refused):
                await refs.move(self._mirror.remote, candidate.delivery.repo, ref, commit, None)


def _resolving_pipeline(approval: Wait | None) -> PipelineFile:
    """What was approved is what lands, so the people who approved the change approve its resolution too."""
    pipeline = catalog.table("resolve")
    *steps, approve = pipeline["steps"]
    if approval:
        steps.append(approve | {"approvers": approval.approvers, "quorum": approval.quorum})
    return PipelineFile.of("resolve.yaml", json.dumps(pipeline | {"steps": steps}))
