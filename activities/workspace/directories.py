"""The directories in which a run's commands work.

Agents share one. Shell steps share another, and each round of checks has a new clone, so nothing that an agent leaves
outside the snapshot can reach a step. A read-only agent that runs commands gets a copy of the agents' directory.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from towpath.activities.workspace import ignored_files
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.directory_cache import Purpose
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.machine import Machine
from towpath.activities.workspace.own_git import OwnGit
from towpath.activities.workspace.setup import Setup
from towpath.contracts.base import digest
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.run.workspace import Snapshot, Source, Workspace, snapshot_of, workspace_of


@dataclass(frozen=True)
class Directories:
    machine: Machine
    run: str
    attempt: str
    source: Source
    environment: Environment
    parent: str = ""
    """For a helper, the attempt that it works for."""
    on_output: Callable[[str], None] = lambda _: None
    """Gets what the run's log gets of a command's output."""

    def exists(self, purpose: Purpose) -> bool:
        """Tell whether this worker has that directory already."""
        return any(self._slot(purpose).glob("*/released"))

    def has_list(self, purpose: Purpose, name: str) -> bool:
        """Tell whether that directory has such a list of paths. This takes no lock."""
        return any(self._slot(purpose).glob(f"*/{name}"))

    @contextlib.asynccontextmanager
    async def open(self, purpose: Purpose, workspace: Workspace) -> AsyncIterator[Checkout]:
        # Taking a directory that is still being prepared would fail, and start a second from nothing.
        await self.machine.in_flight.wait_for(str(self._slot(purpose)))
        async with self._hold(purpose, workspace) as checkout:
            if purpose == "copy" and checkout.directory.is_new and self.exists("agent"):
                # The members of a panel begin together, and only one can hold the agents' directory.
                async with self.machine.directories.copying(self._slot("agent")):
                    await self._fill_copy(checkout, workspace)
            yield checkout

    @contextlib.asynccontextmanager
    async def open_clone(self, files: Snapshot, head: Head) -> AsyncIterator[Checkout]:
        """Check the files out from nothing, with a `.git` whose HEAD is their commit."""
        await self.machine.in_flight.wait_for(str(self._slot("shell")))
        async with self._hold("clone", workspace_of(files), head) as checkout:
            yield checkout

    @contextlib.contextmanager
    def thrown_away(self) -> Iterator[Self]:
        """Free the directories afterwards. This is for those that belong to no run, whose end would free them."""
        try:
            yield self
        finally:
            self.machine.directories.drop(self.run)

    def warm_caches(self, workspace: Workspace) -> None:
        """Run `setup` for the steps in the background, while an agent works.

        That fills the download caches which the checks will use, and shows which hosts the base's own setup needs.
        """

        async def prepare() -> None:
            async with self._hold("shell", workspace) as checkout:
                await checkout.set_up()

        if self.environment.needs_preparing and not self._slot("shell").exists():
            self.machine.in_flight.aside(str(self._slot("shell")), prepare, self.run)

    async def learn_from_the_base(self) -> None:
        """Have `setup` run on people's files before it is confined, since that shows which registries it needs."""
        store = self.machine.store
        if not (store and self.environment.setup) or self.environment.granted is True:
            return
        base = workspace_of(self.source.origin)
        self.warm_caches(base)
        await self.machine.in_flight.wait_for(str(self._slot("shell")))
        setup_id = digest(self.source.base, self.environment.setup)
        if self.source.trusted_base is None and await store.setup_hosts.of(setup_id) is None:
            # The directory that was set up had an agent's files already, as it has after `fork --reload`.
            with replace(self, run=f"{self.run}/base").thrown_away() as apart:
                async with apart._hold("clone", base) as checkout:
                    await Setup(checkout, self._log).learn_hosts()

    async def share_with_agents(self, built: Checkout, paths: list[str]) -> None:
        """Give agents the ignored files that a shell step built."""
        async with self.open("agent", built.workspace) as agents:
            await agents.set_up()
            await asyncio.to_thread(
                ignored_files.copy_files, built.directory.worktree, agents.directory.worktree, paths
            )
            ignored_files.account_for(agents.directory, paths)

    def absent_for_checks(self, paths: list[str], is_cache: Callable[[str], bool]) -> list[str]:
        """Pick the paths that the last clone does not have, apart from caches. This takes no lock."""
        folders = list(self._slot("clone").glob("*/tree"))
        absent = (path for path in paths if not any(os.path.lexists(folder / path) for folder in folders))
        return [path for path in absent if not is_cache(path)]

    def _slot(self, purpose: Purpose) -> Path:
        cache = self.machine.directories
        if self.parent and purpose == "copy":
            return cache.helper_slot(self.run, self.parent, self.attempt)
        return cache.slot(self.run, self.attempt, purpose)

    async def _log(self, text: str) -> None:
        self.on_output(text)
        # A merge's checks belong to no attempt.
        if self.attempt and self.machine.store:
            await self.machine.store.notes.add(self.run, self.attempt, 0, "command", text)

    @contextlib.asynccontextmanager
    async def _hold(
        self, purpose: Purpose, workspace: Workspace, head: Head | None = None
    ) -> AsyncIterator[Checkout]:
        snapshots = self.machine.snapshots(self.source)
        holding = self.machine.directories.hold(
            self._slot(purpose),
            self.attempt,
            snapshots,
            snapshot_of(workspace),
            self.environment.cache,
            anew=purpose == "clone",
        )
        async with holding as directory:
            checkout = Checkout(
                self.machine,
                self.run,
                self.attempt,
                directory,
                self.source,
                self.environment,
                purpose,
                self._log,
            )
            if directory.is_new:
                await checkout.write_dot_git(head)
            if purpose in ("agent", "shell"):
                await OwnGit(directory).note_arrivals()
            yield checkout

    async def _fill_copy(self, copy: Checkout, workspace: Workspace) -> None:
        """Copy what `setup` built for the agents, which is quicker than running it again."""
        # Under any other name, holding that directory would end the jobs of the attempt that has it.
        async with replace(self, attempt=self.parent or self.attempt)._hold("agent", workspace) as agents:
            original = agents.directory
            built = await original.worktree.untracked("--ignored", "--directory")
            await asyncio.to_thread(
                ignored_files.copy_files, original.worktree, copy.directory.worktree, built
            )
            copy.directory.worktree.take_excludes(original.worktree)
            copy.directory.state.setup = original.state.setup
            copy.directory.state.made = original.state.made
            copy.directory.state.used = True
