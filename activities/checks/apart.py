"""Checking a snapshot outside any attempt, as `bisect` and `eval` do. Nothing is recorded."""

from towpath.activities.checks.runner import clone_of
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.git.deliverable import as_cloned, deliverable
from towpath.activities.workspace.git.user_repo import signed
from towpath.activities.workspace.sandbox.command import Ran
from towpath.activities.workspace.setup import describe_failure
from towpath.contracts.errors import Refused
from towpath.contracts.run.commands import CheckCommand
from towpath.contracts.run.workspace import Snapshot

_TIMEOUT = 900


class SetupFailed(Refused):
    """Setup failed. The cause may be the machine and not the files, so callers must not count a failed check."""

    codes = ("step_failed",)


async def check_apart(directories: Directories, snapshot: Snapshot, commands: list[str]) -> list[Ran]:
    """Run every command on a clone of what the snapshot would deliver."""
    machine = directories.machine
    snapshots = machine.snapshots(directories.source)
    change = await deliverable(snapshots, snapshot)
    files = await as_cloned(snapshots, snapshot, change, with_spec=False)
    commit = directories.source.base
    if change.diffstat:
        commit = await signed(snapshots.git).text("commit-tree", "-p", commit, "-m", "Work", change.tree)
    async with clone_of(directories, files, Head("work", commit)) as clone:
        failure = describe_failure(clone.setup)
        results = []
        for command in [] if failure else commands:
            results.append(
                await clone.check(CheckCommand(command=command), False, Timeouts(machine.clock, _TIMEOUT, 0))
            )
    if failure:
        raise SetupFailed(f"the project's setup fails: {failure[-2000:]}")
    return results
