"""Running a run's checks on a clone of the commit that it would deliver."""

import asyncio
from dataclasses import replace
from typing import Literal

from towpath.activities.checks.known_failures import known_failures
from towpath.activities.checks.runner import Clone, clone_of, past_flaky_tests
from towpath.activities.run.commands import command_result, timeouts_at
from towpath.activities.run.commit import trial_commit
from towpath.activities.run.context import RunContext, StepContext
from towpath.activities.run.servers import revive_servers
from towpath.activities.workspace import ignored_files
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.git.deliverable import as_cloned, deliverable
from towpath.activities.workspace.sandbox.command import Ran
from towpath.contracts.base import digest
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.pipeline.steps import ShellStep
from towpath.contracts.run.attempt_ids import branch_in, path_of, without_visit
from towpath.contracts.run.commands import CheckCommand, CheckSet, CommandResult
from towpath.contracts.run.journal import Detail, Finished
from towpath.contracts.run.workspace import Workspace, snapshot_of
from towpath.language import templates
from towpath.store.facts import Facts

_EDITED_FILES = 50

Purpose = Literal["judge", "fail", "survey"]
"""To judge the files; to see them fail, which needs no second try; or to learn every test's result."""


async def run_checks(
    run: RunContext,
    attempt: str,
    workspace: Workspace,
    checks: CheckSet,
    facts: Facts,
    other: str = "",
    purpose: Purpose = "judge",
) -> CommandResult:
    """Run the commands until one fails. `other` says which files `workspace` has, if they are not the run's own."""
    snapshot = snapshot_of(workspace)
    change = await deliverable(run.snapshots, snapshot, checks.archive)
    steps = await _steps_that_built(run, attempt)
    rebuilt = _to_build_again(steps, snapshot.tree, other)
    # A pipeline may check its own spec, which no clone has.
    reads_spec = any(
        SPEC_FOLDER in one.model_dump_json() for some in (checks, *rebuilt.values()) for one in some.commands
    )
    files = await as_cloned(run.snapshots, snapshot, change, reads_spec)
    commit = await trial_commit(run, change.tree) if change.diffstat else run.definition.source.base
    await revive_servers(run, attempt)
    directories = run.directories(attempt)
    if files.tree != run.definition.source.origin.tree:
        await directories.learn_from_the_base()
    known = known_failures(run, attempt)
    directories = replace(directories, environment=directories.environment.but(known_failures=known))

    async def check() -> Ran:
        async with clone_of(directories, files, Head(run.definition.branch_of(run.id), commit)) as clone:
            if not other:
                await _copy_built_files(
                    directories, clone, [one for one, _ in steps if one.attempt not in rebuilt]
                )
            for step, build in rebuilt.items():
                await clone.build(build, timeouts_at(run, step))
            return await clone.check_all(checks, timeouts_at(run, attempt), to_the_end=purpose == "survey")

    ran = await (past_flaky_tests(check, known) if purpose == "judge" and not other else check())
    return command_result(facts, workspace, ran.command, ran.outcome).but(
        edited=ran.edited[:_EDITED_FILES],
        setup=ran.before_checks,
        on=other,
        report=facts.blob(ran.report) if ran.report else None,
        may_have_tests=ran.may_have_tests,
        flaky=ran.flaky,
    )


async def files_that_a_clone_makes(context: StepContext, workspace: Workspace) -> list[str]:
    """List the ignored files that a clone has once its setup and every check have run, whether or not they pass."""
    run = context.run
    attempt = context.attempt.id
    snapshot = snapshot_of(workspace)
    change = await deliverable(run.snapshots, snapshot)
    files = await as_cloned(run.snapshots, snapshot, change, with_spec=False)
    head = Head(run.definition.branch_of(run.id), await trial_commit(run, change.tree))
    async with clone_of(context.directories, files, head) as clone:
        for command in dict.fromkeys(run.definition.all_checks):
            if not templates.is_template(command):
                await clone.check(CheckCommand(command=command), False, timeouts_at(run, attempt))
        return await ignored_files.outside_caches(clone.checkout)


def built_by(attempt: str) -> str:
    """Name the list of the ignored files that a shell step has built, over all of its visits."""
    return f"built-{digest(without_visit(attempt))[:12]}"


async def _steps_that_built(run: RunContext, attempt: str) -> list[tuple[Finished, Detail]]:
    """List the latest visit to each shell step that has worked in the attempt's branch."""
    latest = {
        without_visit(entry.attempt): entry
        for entry in run.journal.results()
        if branch_in(entry.attempt) == branch_in(attempt)
        and entry.result.outcome != "skipped"
        and isinstance(run.definition.pipeline.step(path_of(entry.attempt)), ShellStep)
    }
    return [(entry, await run.scopes.detail(entry.result.detail)) for entry in latest.values()]


def _to_build_again(steps: list[tuple[Finished, Detail]], tree: str, other: str) -> dict[str, CheckSet]:
    """Choose the builds that run again in the clone, so that no output of an earlier round can pass a check.

    A step that ran on earlier files may be there to record them, as `./program > before.txt` is. To run it again
    would make the check compare the new files with themselves, so its output is copied instead.
    """
    return {
        entry.attempt: detail.build
        for entry, detail in steps
        if detail.build and detail.only_builds and (other or snapshot_of(entry.result.workspace).tree == tree)
    }


async def _copy_built_files(directories: Directories, clone: Clone, steps: list[Finished]) -> None:
    if not any(directories.has_list("shell", built_by(entry.attempt)) for entry in steps):
        return
    async with directories.open("shell", steps[-1].result.workspace) as shell:
        paths = [path for entry in steps for path in shell.directory.read_paths(built_by(entry.attempt))]
        await asyncio.to_thread(
            ignored_files.copy_files, shell.directory.worktree, clone.checkout.directory.worktree, paths
        )
