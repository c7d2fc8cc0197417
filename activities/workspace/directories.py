"""The directories in which a run's commands work.

Agents share one. Verify and shell steps share another, so that nothing which an agent leaves outside the snapshot
can reach a check. A read-only agent that runs commands gets a copy of the first, for that one attempt.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from towpath.activities.runtime.context import WorkerContext
from towpath.activities.workspace import ignored_files
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.directory_cache import Purpose
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.run.workspace import Source, Workspace, snapshot_of


@dataclass(frozen=True)
class Directories:
    worker: WorkerContext
    run: str
    attempt: str
    source: Source
    environment: Environment
    parent: str = ""
    """For a helper, the attempt that it works for."""

    def exists(self, purpose: Purpose) -> bool:
        """Tell whether this worker has that directory already."""
        return any(self._slot(purpose).glob("*/released"))

    @contextlib.asynccontextmanager
    async def open(self, purpose: Purpose, workspace: Workspace) -> AsyncIterator[Checkout]:
        # Taking a directory that is still being prepared would fail, and start a second from nothing.
        await self.worker.in_flight.wait_for(str(self._slot(purpose)))
        async with self._hold(purpose, workspace) as checkout:
            if purpose == "copy" and checkout.directory.is_new and self.exists("agent"):
                # The members of a panel begin together, and only one can hold the agents' directory.
                async with self.worker.directories.copying(self._slot("agent")):
                    await self._fill_copy(checkout, workspace)
            yield checkout

    def prepare_for_checks(self, workspace: Workspace) -> None:
        """Check out and set up the checks' directory in the background, while an agent works."""

        async def prepare() -> None:
            async with self._hold("checks", workspace) as checkout:
                await checkout.set_up()

        if not self._slot("checks").exists():
            self.worker.in_flight.aside(str(self._slot("checks")), prepare, self.run)

    async def share_with_agents(self, built: Checkout, paths: list[str]) -> None:
        """Give agents the ignored files that a shell step built."""
        async with self.open("agent", built.workspace) as agents:
            await agents.set_up()
            await asyncio.to_thread(
                ignored_files.copy_files, built.directory.worktree, agents.directory.worktree, paths
            )

    def absent_for_checks(self, paths: list[str], is_cache: Callable[[str], bool]) -> list[str]:
        """Pick the paths that the checks' directory does not have, apart from caches. This takes no lock."""
        folders = list(self._slot("checks").glob("*/tree"))
        absent = (path for path in paths if not any(os.path.lexists(folder / path) for folder in folders))
        return [path for path in absent if not is_cache(path)]

    def _slot(self, purpose: Purpose) -> Path:
        cache = self.worker.directories
        if self.parent and purpose == "copy":
            return cache.helper_slot(self.run, self.parent, self.attempt)
        return cache.slot(self.run, self.attempt, purpose)

    async def _log(self, text: str) -> None:
        # A merge's checks belong to no attempt.
        if self.attempt:
            await self.worker.store.notes.add(self.run, self.attempt, 0, "command", text)

    @contextlib.asynccontextmanager
    async def _hold(self, purpose: Purpose, workspace: Workspace) -> AsyncIterator[Checkout]:
        snapshots = self.worker.snapshots(self.source)
        holding = self.worker.directories.hold(
            self._slot(purpose), self.attempt, snapshots, snapshot_of(workspace), self.environment.cache
        )
        async with holding as directory:
            checkout = Checkout(
                self.worker,
                self.run,
                self.attempt,
                directory,
                self.source,
                self.environment,
                purpose,
                self._log,
            )
            if directory.is_new:
                await checkout.write_dot_git()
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
