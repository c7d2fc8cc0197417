"""Merging a run's deliveries: assembled in Towpath's own repository, checked, and only then advanced."""

from dataclasses import dataclass

from towpath import catalog
from towpath.activities.bench import bench_for
from towpath.activities.clock import Watch
from towpath.activities.git import refs
from towpath.activities.git.command import GitError
from towpath.activities.git.composite import compose
from towpath.activities.git.origin import take_origin
from towpath.activities.git.sources import Mirror, signed
from towpath.activities.host import Host
from towpath.contracts.base import digest
from towpath.contracts.commands import describe_ending
from towpath.contracts.definition import Definition
from towpath.contracts.delivery import DeliveryRequest, Resolver
from towpath.contracts.errors import Refused
from towpath.contracts.names import RUN_TRAILER
from towpath.contracts.requests import PipelineFile, StartRequest
from towpath.contracts.roles import Permissions
from towpath.contracts.state import Delivery
from towpath.contracts.text import listing, preview
from towpath.contracts.workspace import workspace_of
from towpath.store.facts import Facts


@dataclass(frozen=True)
class Assembly:
    delivery: Delivery
    into: str
    tip: str
    commit: str
    conflicts: list[str]


class Merger:
    def __init__(self, host: Host, definition: Definition, request: DeliveryRequest) -> None:
        self._host = host
        self._definition = definition
        self._request = request
        self._mirror = Mirror(host.policy.home, definition.source.repo)
        author = definition.author
        self._git = signed(
            self._mirror.git, author.name, author.email, f"@{int(author.date.timestamp())} +0000"
        )

    async def contains(self, tip: str, delivery: Delivery) -> bool:
        await self._mirror.fetch(tip, delivery.repo)
        if not await self._mirror.git.has(delivery.commit) and await refs.tip_of(
            delivery.repo, delivery.branch
        ):
            await self._mirror.fetch(delivery.commit, delivery.repo)
        return await self._is_ancestor(delivery.commit, tip)

    async def _is_ancestor(self, commit: str, of: str) -> bool:
        return (await self._git.attempt("merge-base", "--is-ancestor", commit, of)).code == 0

    async def assemble(self, delivery: Delivery, beneath: list[Delivery]) -> Assembly:
        """`beneath` are the deliveries that this one stands on."""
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
            return Assembly(delivery, into, tip, tip, [])
        if await refs.tip_of(delivery.repo, delivery.branch) != delivery.commit:
            raise Refused(
                f"{delivery.branch} is no longer at the commit that was delivered", "stale_delivery"
            )
        if await self._is_ancestor(tip, delivery.commit):
            return Assembly(delivery, into, tip, delivery.commit, [])
        base_merged = any(one.merged_into == into for one in beneath)
        ours, parents = tip, ["-p", tip, "-p", delivery.commit]
        if not await self._is_ancestor(delivery.base, tip) and (
            base_merged or await self._holds(tip, delivery.base)
        ):
            # Its base was squashed in. From the older common ancestor, what it deleted would come back.
            ours, parents = (
                await self._git.text("commit-tree", "-p", delivery.base, "-m", "restack", f"{tip}^{{tree}}"),
                ["-p", tip],
            )
        tree, conflicts = await self._merge(ours, delivery.commit)
        if conflicts and self._request.resolution:
            tree, conflicts = await self._resolved(delivery, tip), []
        if tree == await self._git.text("rev-parse", f"{tip}^{{tree}}"):
            return Assembly(delivery, into, tip, tip, [])
        message = f"Merge {delivery.branch}\n\n{RUN_TRAILER}: {self._request.run}\n"
        await self._mirror.keep(
            commit := await self._git.text("commit-tree", *parents, tree, feed=message.encode())
        )
        return Assembly(delivery, into, tip, commit, conflicts)

    async def _merge(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        reply = await self._git.attempt(
            "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs
        )
        if reply.code > 1 or not reply.out:
            raise GitError(f"git merge-tree failed: {reply.complaint}")
        tree, *paths = reply.out.decode(errors="replace").split("\0")
        return tree, [path for path in paths if path]

    async def _holds(self, tip: str, commit: str) -> bool:
        return await self._merge(tip, commit) == (await self._git.text("rev-parse", f"{tip}^{{tree}}"), [])

    async def resolver(self, assembly: Assembly) -> Resolver:
        """An ordinary run, whose base is the merge with its conflict markers."""
        definition, repo = self._definition, assembly.delivery.repo
        await refs.move(
            self._mirror.remote, repo, f"refs/towpath/conflicts/{assembly.commit}", None, assembly.commit
        )
        request = StartRequest(
            pipeline=PipelineFile.of("resolve.yaml", catalog.text("resolve.yaml")),
            repo=repo,
            base=assembly.commit,
            task=f"The conflicts are in {listing(assembly.conflicts, 50)}. "
            f"The change being merged: {preview(definition.task, 2000)}",
            checks=self._checks() or ["true"],
            setup=definition.environment.setup,
        )
        return Resolver(
            run=f"{self._request.run[:150]}-resolve-{digest(assembly.commit, self._request.request_id)[:8]}",
            request=request,
        )

    async def _resolved(self, delivery: Delivery, tip: str) -> str:
        run = self._request.resolution or ""
        found = (await self._host.store.deliveries.of([run])).get(run)
        if found:
            await self._mirror.fetch(found[0].commit, delivery.repo)
        if not found or await self._git.text("rev-parse", f"{found[0].base}^1") != tip:
            raise Refused(
                f"run {run} resolved nothing, or the branch has moved since; try again", "conflict_unresolved"
            )
        for ref, commit in (
            (f"refs/heads/{found[0].branch}", found[0].commit),
            (f"refs/towpath/conflicts/{found[0].base}", found[0].base),
        ):
            await refs.move(self._mirror.remote, delivery.repo, ref, commit, None)
        return await self._git.text("rev-parse", f"{found[0].commit}^{{tree}}")

    def _checks(self) -> list[str]:
        return list(dict.fromkeys([*self._definition.checks, *self._definition.literal_checks]))

    async def verify(self, assemblies: list[Assembly]) -> None:
        """Run the run's checks on the merged files, unless they are the very files that it delivered."""
        if all(one.commit in (one.delivery.commit, one.tip) for one in assemblies):
            return
        definition, host = self._definition, self._host
        merged, source = {one.delivery.repo: one.commit for one in assemblies}, definition.source
        members = [member.but(base=merged.get(member.repo, member.base)) for member in source.members]
        source = source.but(
            members=members, base=await compose(self._mirror, members) if members else merged[source.repo]
        )
        source = source.but(origin=await take_origin(host.snapshots(source), Facts(source.family), []))
        lane = f"{self._request.run}/{source.base}"
        try:
            async with bench_for(
                host, lane, "", source, definition.environment, workspace_of(source.origin)
            ) as bench:
                failure = await bench.set_up()
                for command in [] if failure else self._checks():
                    ran = await bench.run(
                        command, Permissions(access="write"), Watch(host.clock, 3600, 900), scoped=True
                    )
                    if not ran.passed or await bench.directory.worktree.edited():
                        failure = (
                            f"`{command}`: {describe_ending(ran.ending, ran.exit_code)}: {ran.output[-400:]}"
                        )
                        break
        finally:
            host.directories.drop(lane)
        if failure:
            raise Refused(
                f"the base has moved, and the merged files fail a check: {preview(failure, 800)}",
                "check_failed",
            )

    async def advance(self, assembly: Assembly) -> None:
        if assembly.commit != assembly.tip:
            await refs.advance(
                self._mirror, assembly.delivery.repo, assembly.into, assembly.tip, assembly.commit
            )
