"""Running checks on the delivery: on the files that would be committed, with a `.git` like a clone's."""

import asyncio
import contextlib
import posixpath
import re
from collections.abc import AsyncIterator

from towpath import catalog
from towpath.activities.delivery.publish import trial_commit
from towpath.activities.run.context import RunContext, StepContext
from towpath.activities.run.servers import revive_servers
from towpath.activities.run.steps.commands import command_result, setup_failure, timeouts_at
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.directory_cache import Purpose
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.git.deliverable import as_cloned, deliverable
from towpath.activities.workspace.git.user_repo import signed
from towpath.activities.workspace.patterns import matcher
from towpath.activities.workspace.sandbox.command import CommandOutcome
from towpath.contracts.errors import Refused
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.roles import Permissions
from towpath.contracts.run.commands import CheckCommand, CheckSet, CommandResult
from towpath.contracts.run.workspace import Snapshot, Workspace, snapshot_of, workspace_of
from towpath.contracts.text import listing
from towpath.store.facts import Facts

_EDITED_FILES = 50
_PROCESSES = "the project's processes"
_HINTED_FILES = 20
_APART_TIMEOUT = 900


class SetupFailed(Refused):
    """This says nothing of the files, unless the same setup works on others."""

    codes = ("step_failed",)


async def run_checks(
    run: RunContext,
    attempt: str,
    workspace: Workspace,
    checks: CheckSet,
    facts: Facts,
    purpose: Purpose = "checks",
) -> CommandResult:
    """Run the commands until one fails, or edits a file that it is checking."""
    snapshot = snapshot_of(workspace)
    change = await deliverable(run.snapshots, snapshot, checks.archive)
    # A pipeline may check its own spec, which no clone has.
    reads_spec = any(SPEC_FOLDER in check.model_dump_json() for check in checks.commands)
    files = await as_cloned(run.snapshots, snapshot, change, reads_spec)
    commit = await trial_commit(run, change.tree) if change.diffstat else None
    await revive_servers(run, attempt)
    head = Head(run.definition.branch_of(run.id), commit or run.definition.source.base)
    async with run.directories(attempt).open(purpose, workspace_of(files)) as checkout:
        failure = await _set_up_as_a_clone(checkout, head)
        if failure:
            return setup_failure(facts, workspace, failure)
        async with _noting_leftovers(checkout):
            name, outcome, edited = await run_commands(checkout, checks, timeouts_at(run, attempt))
    return command_result(facts, workspace, name, outcome).but(
        edited=edited[:_EDITED_FILES], setup=name == _PROCESSES
    )


async def check_apart(
    directories: Directories, snapshot: Snapshot, commands: list[str]
) -> list[CommandOutcome]:
    """Run each command on a snapshot's delivery, outside any attempt. Nothing is recorded."""
    worker, source = directories.worker, directories.source
    snapshots = worker.snapshots(source)
    change = await deliverable(snapshots, snapshot)
    files = await as_cloned(snapshots, snapshot, change, with_spec=False)
    commit = source.base
    if change.diffstat:
        commit = await signed(snapshots.git).text("commit-tree", "-p", commit, "-m", "Work", change.tree)
    outcomes = []
    async with directories.open("checks", workspace_of(files)) as checkout:
        failure = await _set_up_as_a_clone(checkout, Head("work", commit))
        if failure:
            raise SetupFailed(f"the project's setup fails: {failure[-2000:]}")
        async with _noting_leftovers(checkout):
            for command in commands:
                check = CheckSet(commands=[CheckCommand(command=command)])
                _, outcome, _ = await run_commands(checkout, check, Timeouts(worker.clock, _APART_TIMEOUT, 0))
                outcomes.append(outcome)
    return outcomes


async def _set_up_as_a_clone(checkout: Checkout, head: Head) -> str | None:
    """Give what `setup` printed if it fails."""
    await checkout.drop_leftovers()
    await checkout.write_dot_git(head)
    return await checkout.set_up()


async def run_commands(
    checkout: Checkout, checks: CheckSet, timeouts: Timeouts
) -> tuple[str, CommandOutcome, list[str]]:
    """Give the command that failed, or else all of them; the last one's outcome; and the files that it edited."""
    permissions = Permissions(access="write", network=checks.network)
    _, failure = await checkout.start_processes(checks.network)
    if failure:
        return _PROCESSES, CommandOutcome("exited", 1, failure), []
    name = "; ".join(check.command for check in checks.commands)
    for check in checks.commands:
        outcome = await checkout.run(check.command, permissions, timeouts, check.variables, scoped=True)
        edited = await checkout.directory.worktree.edited()
        if edited or not outcome.passed:
            name = check.command
            break
    await checkout.undo()
    return name, outcome, edited


async def check_other_files(
    context: StepContext, other: Workspace, checks: CheckSet, name: str
) -> CommandResult:
    """Run checks on other files than the run's, in a spare directory if what was built would not suit them."""
    async with context.directories.open("checks", context.workspace) as checkout:
        purpose: Purpose = "checks" if await checkout.suits(snapshot_of(other)) else "spare"
    result = await run_checks(context.run, context.attempt.id, other, checks, context.facts, purpose)
    return result.but(on=name)


@contextlib.asynccontextmanager
async def _noting_leftovers(checkout: Checkout) -> AsyncIterator[None]:
    """Record the ignored files that the checks created. The project's `cache` is meant to last, and stays."""
    directory = checkout.directory
    before = await directory.worktree.ignored()
    yield
    is_cache = matcher(checkout.environment.cache)
    created = [path for path in set(await directory.worktree.ignored()) - set(before) if not is_cache(path)]
    if checkout.environment.processes:
        # A database in a folder that `setup` made would be ruined by the loss of only its new files.
        created = [path for path in created if not path.startswith(tuple(directory.state.made))]
    directory.write_paths("leftovers", [*directory.read_paths("leftovers"), *created])
    directory.state.checked_tree = directory.state.snapshot.tree


async def hints_on_missing_files(context: StepContext, checks: CheckSet, output: str) -> list[str]:
    """Tell the agent which files it has and the failed check did not, those that the output names first."""
    change = await deliverable(context.run.snapshots, snapshot_of(context.workspace), checks.archive)
    hints = [
        catalog.note("check_lacked", reason=reason, paths=listing(_by_mention(paths, output)))
        for reason, paths in change.left_out.items()
    ]
    ignored = _by_mention(await _only_in_the_agents_directory(context), output)
    if ignored:
        hints.append(catalog.note("check_lacked_ignored", paths=listing(ignored, _HINTED_FILES)))
    if checks.archive and checks.archive in output:
        hints.append(catalog.note("check_saw_archive", archive=checks.archive, folder=SPEC_FOLDER))
    return hints


async def _only_in_the_agents_directory(context: StepContext) -> list[str]:
    directories = context.directories
    if not (directories.exists("agent") and directories.exists("checks")):
        return []
    async with directories.open("agent", context.workspace) as agents:
        ignored = await agents.directory.worktree.ignored()
    is_cache = matcher(catalog.table("cache")["patterns"])
    return await asyncio.to_thread(directories.absent_for_checks, ignored, is_cache)


def _by_mention(paths: list[str], output: str) -> list[str]:
    words = set(re.findall(r"\w+", output))

    def mentions(path: str) -> int:
        return len(words.intersection(re.findall(r"\w+", posixpath.splitext(path)[0])))

    return sorted(paths, key=mentions, reverse=True)
