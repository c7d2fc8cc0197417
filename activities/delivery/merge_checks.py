"""Running the checks that a run passed again, on the files that its merge would give."""

import shlex
from dataclasses import dataclass, replace

from towpath.activities.run.checks import run_commands
from towpath.activities.run.context import RunContext
from towpath.activities.run.steps.commands import timeouts_at
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.git.first_snapshot import first_snapshot
from towpath.activities.workspace.git.multi_repo import compose
from towpath.contracts.errors import Refused
from towpath.contracts.names import SPEC_FOLDER, branch_of
from towpath.contracts.pipeline.steps import VerifyStep
from towpath.contracts.run.attempt_ids import path_of, scope_of, without_visit
from towpath.contracts.run.commands import CheckCommand, CheckSet
from towpath.contracts.run.workspace import snapshot_of, workspace_of
from towpath.contracts.text import preview
from towpath.language import templates
from towpath.store.facts import Facts


@dataclass(frozen=True)
class PassedChecks:
    run: RunContext
    attempt: str
    checks: CheckSet
    certain: bool
    """Whether they are known to pass on the delivered files alone. One that passed on earlier files may not."""


async def passed_checks(run: RunContext) -> list[PassedChecks]:
    """List the verify steps whose last result in the run was a pass, as they were run."""
    delivered = snapshot_of(run.position.frames[""].workspace).tree
    latest = {without_visit(entry.attempt): entry for entry in run.journal.results()}
    found = []
    for entry in latest.values():
        step = run.definition.pipeline.step(path_of(entry.attempt))
        if not (isinstance(step, VerifyStep) and step.expect == "pass" and entry.result.outcome == "ok"):
            continue
        checks = (await run.scopes.detail(entry.result.detail)).checks
        checks = checks or await _as_written(run, entry.attempt, step)
        # A deployment and the spec folder are gone by the time of a merge.
        needs_the_run = bool(step.needs) or SPEC_FOLDER in checks.but(archive="").model_dump_json()
        certain = snapshot_of(entry.result.workspace).tree == delivered and not needs_the_run
        found.append(PassedChecks(run, entry.attempt, checks.but(archive=""), certain))
    return found


async def _as_written(run: RunContext, attempt: str, step: VerifyStep) -> CheckSet:
    """Release 0.1.0 did not record what a check ran, so its commands are filled in again."""
    scope = scope_of(attempt)
    commands = [] if step.commands else [CheckCommand(command=one) for one in run.definition.checks_in(scope)]
    for template in step.commands or ():
        if scope and templates.is_template(template):
            raise Refused(
                f"the base has moved, and {attempt} cannot be run again, since Towpath 0.1.0 did not record its "
                f"values; `towpath fork {run.id} --at {shlex.quote(attempt)} --start` gives a run that can merge"
            )
        command, variables = await run.template(templates.render_command, template, await run.values("", ()))
        commands.append(CheckCommand(command=command, variables=variables))
    return CheckSet(commands=commands, network=step.network)


def without_repeats(passed: list[PassedChecks], beneath: list[PassedChecks]) -> list[PassedChecks]:
    """Join a run's checks and those of the runs beneath it, whose files it may have changed since."""
    unique: dict[str, PassedChecks] = {}
    others = [replace(one, certain=False) for one in beneath]
    for one in sorted([*passed, *others], key=lambda one: not one.certain):
        unique.setdefault(one.checks.model_dump_json(), one)
    return list(unique.values())


async def check_merge(
    run: RunContext, passed: list[PassedChecks], merged: dict[str, str], delivered: dict[str, str], tip: str
) -> list[str]:
    """Refuse if the merge breaks a check, and otherwise give warnings. The commits are given by repository."""
    failures = await _failures(run, passed, merged, tip)
    doubtful = [one for one, _ in failures if not one.certain]
    excused = [one for one, _ in await _failures(run, doubtful, delivered, None)]
    for one, failure in failures:
        if one not in excused:
            raise Refused(
                f"the base has moved, and the merged files fail a check: {preview(failure, 800)}",
                "check_failed",
            )
    return [
        f"{one.attempt} of {one.run.id} says nothing about this merge: it fails on the delivered files too"
        for one in excused
    ]


async def _failures(
    run: RunContext, passed: list[PassedChecks], commits: dict[str, str], tip: str | None
) -> list[tuple[PassedChecks, str]]:
    """Run checks on these commits, up to the first failure of a certain one."""
    if not passed:
        return []
    worker = run.worker
    source = run.definition.source
    members = [member.but(base=commits.get(member.repo, member.base)) for member in source.members]
    base = await compose(run.snapshots.mirror, members) if members else commits[source.repo]
    source = source.but(members=members, base=base)
    source = source.but(origin=await first_snapshot(worker.snapshots(source), Facts(source.family), []))
    slot = f"{run.id}/{base}"
    directories = Directories(worker, slot, "", source, run.definition.environment)
    failures = []
    try:
        async with directories.open("checks", workspace_of(source.origin)) as checkout:
            # The merge is the base here, but the checks must see its target's branch where it is now.
            target = None if members else tip or run.definition.source.base
            await checkout.write_dot_git(Head(branch_of(run.id), base, target=target))
            setup_failure = await checkout.set_up()
            if setup_failure:
                raise Refused(
                    f"the project's setup fails for the merge: {preview(setup_failure, 800)}", "check_failed"
                )
            for one in passed:
                command, outcome, edited = await run_commands(
                    checkout, one.checks, timeouts_at(one.run, one.attempt)
                )
                if edited or not outcome.passed:
                    how = f"it changed {edited[0]}" if edited else outcome.describe()
                    failures.append((one, f"`{preview(command, 300)}`: {how}: {outcome.output[-400:]}"))
                    if one.certain:
                        break
    finally:
        worker.directories.drop(slot)
    return failures


def for_a_resolver(passed: list[PassedChecks]) -> list[str]:
    """Give the checks as plain commands. Those that need the network wait for the merge that follows."""
    commands = []
    for one in passed:
        for check in one.checks.commands if one.certain and not one.checks.network else ():
            exports = [f"export {name}={shlex.quote(value)}\n" for name, value in check.variables.items()]
            commands.append("".join([*exports, check.command]))
    return list(dict.fromkeys(commands))
