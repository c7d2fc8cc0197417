"""The check runner. Verify steps, merges, `bisect`, `eval` and `init` all judge a commit through `clone_of`.

Nothing is reused that could change a result: the directory is made from the commit, and `setup` runs in it from
nothing. Only the download caches and the project's own `cache` carry over from an earlier round.
"""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from dataclasses import replace

from towpath.activities.checks.reporting import EVERY_TEST, run_reported
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.sandbox.command import CommandOutcome, Ran
from towpath.activities.workspace.setup import Setup, describe_failure
from towpath.contracts.roles import Network, Permissions
from towpath.contracts.run.commands import CheckCommand, CheckSet
from towpath.contracts.run.tests import joined
from towpath.contracts.run.workspace import Snapshot

_MORE_TRIES = 2
_MOST_FLAKY = 10
"""More failures than this are no matter of chance."""


class Clone:
    """A commit that is checked out and set up. Checks run in it one after another, as they would in a person's."""

    def __init__(self, checkout: Checkout, setup: list[Ran]) -> None:
        self.checkout = checkout
        self.setup = setup
        """The setup commands, as far as the first that failed."""

    async def check(
        self, check: CheckCommand, network: Network, timeouts: Timeouts, known: Collection[str] | None = None
    ) -> Ran:
        """Run one check. What it changes in the commit's files is undone, and fails it.

        `known` are the tests that may fail, if they are not the project's.
        """
        obstacle = await self._obstacle(network)
        if obstacle:
            return obstacle
        known = self.checkout.environment.known_failures if known is None else known
        permissions = Permissions(access="write", network=network)
        ran = await run_reported(self.checkout, check, permissions, timeouts, known)
        edited = await self.checkout.directory.worktree.edited()
        if edited:
            await self.checkout.undo()
        return replace(ran, edited=edited)

    async def check_all(self, checks: CheckSet, timeouts: Timeouts, to_the_end: bool = False) -> Ran:
        """Give the first check that fails. If all pass, give the last one's outcome under the names of all.

        Either way it has the tests of all that ran. With `to_the_end` no failure stops them, of a test or of a check.
        """
        results = []
        for check in checks.commands:
            results.append(
                await self.check(check, checks.network, timeouts, [EVERY_TEST] if to_the_end else None)
            )
            if results[-1].before_checks or not (results[-1].passed or to_the_end):
                break
        outcome = results[-1].outcome if results else CommandOutcome("exited", 0, "")
        whole = Ran("; ".join(check.command for check in checks.commands), outcome)
        return replace(
            next((one for one in results if not one.passed), whole),
            report=joined(one.report for one in results),
            may_have_tests=any(one.may_have_tests for one in results),
        )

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
        if checkout.environment.needs_preparing:
            worktree = checkout.directory.worktree
            setup = await Setup(checkout, checkout.log).from_nothing()
            # What `setup` made or changed stays, as it would in a person's clone, and is not the checks' doing.
            await worktree.adopt_as_cache([])
            checkout.directory.state.snapshot = await worktree.accept_edits(files)
        yield Clone(checkout, setup)


async def past_flaky_tests(check_on_a_new_clone: Callable[[], Awaitable[Ran]], known: Collection[str]) -> Ran:
    """Check again if a few tests have failed. A new clone keeps a test from passing on what its first try left."""
    ran = await check_on_a_new_clone()
    flaky: list[str] = []
    for _ in range(_MORE_TRIES):
        failed = unexcused(ran, known)
        if ran.passed or ran.outcome.ending != "exited" or not 0 < len(failed) <= _MOST_FLAKY:
            break
        again = await check_on_a_new_clone()
        outcomes = again.report.outcomes if again.report else {}
        flaky += [test for test in failed if outcomes.get(test) == "passed"]
        if not set(failed).issubset(flaky):
            break
        ran = again
    return replace(ran, flaky=flaky)


def unexcused(ran: Ran, known: Collection[str]) -> list[str]:
    return [test for test in ran.report.having("failed") if test not in known] if ran.report else []
