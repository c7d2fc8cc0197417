"""Merging a run's deliveries: assembled in Towpath's own repository, checked, and only then advanced."""

import contextlib
import shlex
from dataclasses import dataclass

from towpath import catalog
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.git import refs, trees
from towpath.activities.workspace.git.first_snapshot import first_snapshot
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.multi_repo import compose
from towpath.activities.workspace.git.user_repo import signed
from towpath.contracts.delivery import DeliveryRequest, Resolver
from towpath.contracts.errors import Refused
from towpath.contracts.names import RUN_TRAILER, branch_of
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.requests import PipelineFile, StartRequest
from towpath.contracts.roles import Permissions
from towpath.contracts.run.workspace import workspace_of
from towpath.contracts.state import Delivery
from towpath.contracts.text import listing, preview
from towpath.store.facts import Facts


@dataclass(frozen=True)
class MergeCandidate:
    delivery: Delivery
    into: str
    tip: str
    commit: str
    conflicts: list[str]


class Merger:
    def __init__(self, worker: WorkerContext, definition: Definition, request: DeliveryRequest) -> None:
        self._worker = worker
        self._definition = definition
        self._request = request
        self._mirror = Mirror(worker.settings.home, definition.source.repo)
        self._checks: list[str] = []
        self._litter: dict[str, str] = {}
        self.also_check(definition)
        self._git = signed(self._mirror.git, definition.author)

    async def contains(self, tip: str, delivery: Delivery) -> bool:
        await self._mirror.fetch(tip, delivery.repo)
        if not await self._mirror.git.has(delivery.commit) and await refs.tip_of(
            delivery.repo, delivery.branch
        ):
            await self._mirror.fetch(delivery.commit, delivery.repo)
        return await self.is_ancestor(delivery.commit, tip)

    async def is_ancestor(self, commit: str, of: str) -> bool:
        return (await self._git.run("merge-base", "--is-ancestor", commit, of)).code == 0

    async def assemble(self, delivery: Delivery, beneath: list[Delivery]) -> MergeCandidate:
        """Make the merge commit. `beneath` are the deliveries that this one is stacked on, nearest first."""
        into = self._request.into or delivery.into
        if into is None:
            raise Refused("the run did not start from a branch, so name the one to merge into")
        tip = await refs.tip_of(delivery.repo, into)
        if tip is None and self._request.create:
            await self._mirror.fetch(delivery.base, delivery.repo)
            await refs.move(
                self._mirror.remote, delivery.repo, f"refs/heads/{into}", None, tip := delivery.base
            )
        if tip is None:
            raise Refused(f"{delivery.repo} has no branch {into} to merge into")
        if await self.contains(tip, delivery):
            return MergeCandidate(delivery, into, tip, tip, [])
        if await refs.tip_of(delivery.repo, delivery.branch) != delivery.commit:
            raise Refused(
                f"{delivery.branch} is no longer at the commit that was delivered", "stale_delivery"
            )
        if await self.is_ancestor(tip, delivery.commit):
            return MergeCandidate(delivery, into, tip, delivery.commit, [])
        ours = tip
        parents = ["-p", tip, "-p", delivery.commit]
        squashed = await self._squashed(tip, delivery, beneath)
        if squashed:
            # From the older common ancestor, whatever was deleted since would come back.
            ours = await self._upon(squashed, tip)
            parents = ["-p", tip]
        tree, conflicts = await trees.merge(self._git, ours, delivery.commit)
        commit = await self._commit(parents, tree, delivery)
        if conflicts and self._request.resolution:
            tree = await self._resolved(delivery, commit)
            conflicts = []
            commit = await self._commit(parents, tree, delivery)
        elif not conflicts and tree == await self._git.text("rev-parse", f"{tip}^{{tree}}"):
            commit = tip
        return MergeCandidate(delivery, into, tip, commit, conflicts)

    async def _squashed(self, tip: str, delivery: Delivery, beneath: list[Delivery]) -> str | None:
        """Find the nearest commit beneath the delivery that was squashed into the tip, if one was."""
        for commit, landed in [(one.commit, one.landed) for one in beneath] or [(delivery.base, None)]:
            if await self.is_ancestor(commit, tip):
                return None
            if await self.is_ancestor(commit, delivery.commit) and (
                (landed and await self.is_ancestor(landed, tip)) or await self._holds(tip, commit)
            ):
                return commit
        return None

    async def _commit(self, parents: list[str], tree: str, delivery: Delivery) -> str:
        message = f"Merge {delivery.branch}\n\n{RUN_TRAILER}: {self._request.run}\n"
        commit = await self._git.text("commit-tree", *parents, tree, stdin=message.encode())
        await self._mirror.keep(commit)
        return commit

    async def _holds(self, tip: str, commit: str) -> bool:
        """Tell whether the tip already has the commit's changes, both its own and those of its ancestors."""
        unchanged = (await self._git.text("rev-parse", f"{tip}^{{tree}}"), list[str]())
        if await trees.merge(self._git, tip, commit) != unchanged:
            return False
        return await trees.merge(self._git, await self._upon(f"{commit}^", tip), commit) == unchanged

    async def _upon(self, parent: str, tip: str) -> str:
        """Commit the tip's files on another parent, because git 2.39 cannot be told a merge's base."""
        return await self._git.text("commit-tree", "-p", parent, "-m", "restack", f"{tip}^{{tree}}")

    async def resolver(self, candidate: MergeCandidate) -> Resolver:
        """Describe a run that resolves the conflict. Its base is the merge commit with the conflict markers in it."""
        definition = self._definition
        repo = candidate.delivery.repo
        await refs.move(
            self._mirror.remote, repo, f"refs/towpath/conflicts/{candidate.commit}", None, candidate.commit
        )
        scope = definition.environment.scope
        confined = bool(scope) and all(trees.is_under(path, scope) for path in candidate.conflicts)
        request = StartRequest(
            pipeline=PipelineFile.of("resolve.yaml", catalog.text("resolve.yaml")),
            repo=repo,
            base=candidate.commit,
            task=f"The conflicts are in {listing(candidate.conflicts, 50)}. "
            f"The change being merged: {preview(definition.task, 2000)}",
            checks=[
                f"cd {shlex.quote(scope)} || exit\n{command}" if scope and not confined else command
                for command in self._checks
            ]
            or ["true"],
            setup=definition.environment.setup,
            scope=scope if confined else None,
            credential=definition.credential,
        )
        return Resolver(run=self._resolver_id(candidate.commit), request=request)

    def _resolver_id(self, conflicted: str) -> str:
        """Name the resolving run after the conflict, so that a second try finds what the first one paid for."""
        return f"{self._request.run[:150]}-resolve-{conflicted[:8]}"

    async def _resolved(self, delivery: Delivery, conflicted: str) -> str:
        journals = self._worker.store.journals
        run = self._request.resolution or ""
        ended = (await journals.load(await journals.last_head(run))).position.ended
        if run != self._resolver_id(conflicted) or ended is None or ended.status != "succeeded":
            raise Refused(
                f"run {run} has not succeeded, or the branch has moved since; try again",
                "conflict_unresolved",
            )
        self._litter = {f"refs/towpath/conflicts/{conflicted}": conflicted}
        # A conflict with no markers, such as a deletion against an edit, may be rightly resolved by no change.
        for one in ended.deliveries:
            conflicted = one.commit
            await self._mirror.fetch(conflicted, delivery.repo)
            self._litter[f"refs/heads/{one.branch}"] = one.commit
        return await self._git.text("rev-parse", f"{conflicted}^{{tree}}")

    def also_check(self, definition: Definition) -> None:
        """Take on the checks of a run whose work merges."""
        self._checks = list(dict.fromkeys([*self._checks, *definition.checks, *definition.literal_checks]))

    async def verify(self, candidates: list[MergeCandidate]) -> None:
        """Run the run's checks on the merged files, unless they are the very files that it delivered."""
        if all(candidate.commit in (candidate.delivery.commit, candidate.tip) for candidate in candidates):
            return
        definition = self._definition
        worker = self._worker
        merged = {candidate.delivery.repo: candidate.commit for candidate in candidates}
        source = definition.source
        members = [member.but(base=merged.get(member.repo, member.base)) for member in source.members]
        source = source.but(
            members=members, base=await compose(self._mirror, members) if members else merged[source.repo]
        )
        source = source.but(origin=await first_snapshot(worker.snapshots(source), Facts(source.family), []))
        target = None if members else candidates[0].tip
        slot = f"{self._request.run}/{source.base}"
        try:
            directories = Directories(worker, slot, "", source, definition.environment)
            async with directories.open("checks", workspace_of(source.origin)) as checkout:
                # The merge is the base here, but the checks must see its target's branch where it is now.
                await checkout.write_dot_git(Head(branch_of(self._request.run), source.base, target=target))
                failure = await checkout.set_up()
                for command in [] if failure else self._checks:
                    outcome = await checkout.run(
                        command, Permissions(access="write"), Timeouts(worker.clock, 3600, 900), scoped=True
                    )
                    if not outcome.passed or await checkout.directory.worktree.edited():
                        failure = f"`{command}`: {outcome.describe()}: {outcome.output[-400:]}"
                        break
        finally:
            worker.directories.drop(slot)
        if failure:
            raise Refused(
                f"the base has moved, and the merged files fail a check: {preview(failure, 800)}",
                "check_failed",
            )

    async def advance(self, candidate: MergeCandidate) -> None:
        if candidate.commit != candidate.tip:
            await refs.advance(
                self._mirror, candidate.delivery.repo, candidate.into, candidate.tip, candidate.commit
            )
        for ref, commit in self._litter.items():
            with contextlib.suppress(Refused):
                await refs.move(self._mirror.remote, candidate.delivery.repo, ref, commit, None)
