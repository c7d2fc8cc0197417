"""The check runner. Verify steps, merges, `bisect`, `eval` and `init` all judge a commit through `clone_of`.

Nothing is reused that could change a result: the directory is made from the commit, and `setup` runs in it from
nothing. Only the download caches and the project's own `cache` carry over from an earlier round.
"""

import contextlib
from collections.abc import AsyncIterator

from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.sandbox.command import CommandOutcome, Ran
from towpath.activities.workspace.setup import Setup, describe_failure
from towpath.contracts.roles import Network, Permissions
from towpath.contracts.run.commands import CheckCommand, CheckSet
from towpath.contracts.run.workspace import Snapshot


class Clone:
    """A commit that is checked out and set up. Checks run in it one after another, as they would in a person's."""

    def __init__(self, checkout: Checkout, setup: list[Ran]) -> None:
        self.checkout = checkout
        self.setup = setup
        """The setup commands, as far as the first that failed."""

    async def check(self, check: CheckCommand, network: Network, timeouts: Timeouts) -> Ran:
        """Run one check. What it changes in the commit's files is undone, and fails it."""
        obstacle = await self._obstacle(network)
        if obstacle:
            return obstacle
        permissions = Permissions(access="write", network=network)
        outcome = await self.checkout.run(check.command, permissions, timeouts, check.variables, scoped=True)
        edited = await self.checkout.directory.worktree.edited()
        if edited:
            await self.checkout.undo()
        return Ran(check.command, outcome, edited=edited)

    async def check_all(self, checks: CheckSet, timeouts: Timeouts) -> Ran:
        """Give the first check that fails. If all pass, give the last one's outcome under the names of all."""
        outcome = CommandOutcome("exited", 0, "")
        for check in checks.commands:
            ran = await self.check(check, checks.network, timeouts)
            if not ran.passed:
                return ran
            outcome = ran.outcome
        return Ran("; ".join(check.command for check in checks.commands), outcome)

    async def build(self, step: CheckSet, timeouts: Timeouts) -> None:
        """Run a shell step's command again, for the ignored files that it makes. The checks will show if it failed."""
        if not await self._obstacle(step.network):
            (build,) = step.commands
            permissions = Permissions(access="write", network=step.network)
            await self.checkout.run(build.command, permissions, timeouts, build.variables)
            await self.checkout.undo()

    async def _obstacle(self, network: Network) -> Ran | None:
        """Start the project's processes, and give the failure that keeps any command from running."""
        failure = describe_failure(self.setup)
        if failure:
            return Ran("setup", CommandOutcome("exited", 1, failure), before_checks=True)
        _, failure = await self.checkout.start_processes(network)
        if failure:
            return Ran("the project's processes", CommandOutcome("exited", 1, failure), before_checks=True)
        return None


@contextlib.asynccontextmanager
async def clone_of(directories: Directories, files: Snapshot, head: Head) -> AsyncIterator[Clone]:
    """Make a clone at `head`. `files` is that commit as a checkout has it, after line-ending rules and filters."""
    async with directories.open_clone(files, head) as checkout:
        setup = []
        if checkout.environment.setup or checkout.environment.image:
            worktree = checkout.directory.worktree
            setup = await Setup(checkout, checkout.log).from_nothing()
            # What `setup` made or changed stays, as it would in a person's clone, and is not the checks' doing.
            await worktree.adopt_as_cache([])
            checkout.directory.state.snapshot = await worktree.accept_edits(files)
        yield Clone(checkout, setup)
