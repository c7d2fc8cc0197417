"""Running the checks that a run passed again, on the files that its merge would give."""

import itertools
import shlex
from dataclasses import dataclass, replace

from towpath.activities.checks.known_failures import known_failures
from towpath.activities.checks.runner import Clone, clone_of, past_flaky_tests, unexcused
from towpath.activities.run.commands import timeouts_at
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.git.first_snapshot import first_snapshot
from towpath.activities.workspace.git.multi_repo import compose
from towpath.activities.workspace.sandbox.command import CommandOutcome, Ran
from towpath.activities.workspace.setup import describe_failure
from towpath.contracts.errors import Refused
from towpath.contracts.merges import MergeCandidate
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.pipeline.steps import VerifyStep
from towpath.contracts.roles import Network
from towpath.contracts.run.attempt_ids import path_of, scope_of, top_level_attempt, without_visit
from towpath.contracts.run.commands import CheckCommand, CheckSet
from towpath.contracts.run.tests import Report, joined
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import listing, preview
from towpath.language import templates
from towpath.store.facts import Facts


@dataclass(frozen=True)
class PassedCheck:
    run: RunContext
    attempt: str
    command: CheckCommand
    network: Network
    certain: bool
    """Whether it is known to pass on the delivered files alone. One that passed on earlier files may not."""
    builds: bool = False
    """It is a shell step's command, and is run only for the ignored files that it makes."""
    on_clone: bool = True
    """False if it passed under an earlier release, in a directory that could hold leftovers."""


async def passed_checks(run: RunContext) -> list[PassedCheck]:
    """List the commands of the verify steps whose last result was a pass, and the builds before them."""
    delivered = snapshot_of(run.position.frames[""].workspace).tree
    latest = {without_visit(entry.attempt): entry for entry in run.journal.results()}
    found: list[PassedCheck] = []
    lacks_a_build = False
    for entry in latest.values():
        step = run.definition.pipeline.step(path_of(entry.attempt))
        detail = await run.scopes.detail(entry.result.detail)
        if detail.build and (detail.build.network is True or not run.worker.sandbox.confined):
            # It may have effects outside, so it must not run again.
            lacks_a_build = True
        elif detail.build:
            found.append(
                PassedCheck(
                    run, entry.attempt, detail.build.commands[0], detail.build.network, False, builds=True
                )
            )
        if not (isinstance(step, VerifyStep) and step.expect == "pass" and entry.result.outcome == "ok"):
            continue
        checks = detail.checks or await as_written(run, entry.attempt, step)
        # A deployment and the spec folder are gone by the time of a merge.
        certain = snapshot_of(entry.result.workspace).tree == delivered and not (step.needs or lacks_a_build)
        for command in checks.commands:
            reads_spec = SPEC_FOLDER in command.model_dump_json()
            is_certain = certain and not reads_spec
            found.append(
                PassedCheck(run, entry.attempt, command, checks.network, is_certain, on_clone=detail.on_clone)
            )
    # The gate has run those of the project's checks that no step ran.
    listed = {one.command.command for one in found}
    last = top_level_attempt(run.position.attempts[-1].id)
    for required in run.definition.required_checks:
        if required not in listed:
            found.append(PassedCheck(run, last, CheckCommand(command=required), False, certain=False))
    while found and found[-1].builds:
        found.pop()
    return found


async def as_written(run: RunContext, attempt: str, step: VerifyStep) -> CheckSet:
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


def without_repeats(passed: list[PassedCheck], beneath: list[PassedCheck]) -> list[PassedCheck]:
    """Join a run's checks and those of the runs beneath it, whose files it may have changed since."""
    unique: dict[str, PassedCheck] = {}
    for one in [*passed, *(replace(other, certain=False) for other in beneath)]:
        key = f"{one.network} {one.builds} {one.command.model_dump_json()}"
        if key not in unique or one.certain:
            unique[key] = one
    return list(unique.values())


async def check_candidates(
    run: RunContext, passed: list[PassedCheck], candidates: list[MergeCandidate]
) -> list[str]:
    """Refuse if the merge breaks a check, and otherwise give warnings."""
    merged = {one.delivery.repo: one.commit for one in candidates}
    delivered = {one.delivery.repo: one.delivery.commit for one in candidates}
    failures = await _failures(run, passed, merged, candidates[0].tip)
    excused = []
    if failures and not any(one.certain for one, _ in failures):
        failing_anyway = [one for one, _ in await _failures(run, passed, delivered, None)]
        excused = [one for one, _ in failures if one in failing_anyway]
    for one, failure in reversed(failures):
        if one not in excused:
            raise Refused(
                f"the merged files fail a check: {preview(failure, 800)}",
                "check_failed",
            )
    return [
        f"`{preview(one.command.command)}` of {one.attempt} says nothing here: it fails on the delivered files too"
        for one in excused
    ]


async def _failures(
    run: RunContext, passed: list[PassedCheck], commits: dict[str, str], tip: str | None
) -> list[tuple[PassedCheck, str]]:
    """Run checks on these commits, up to the first failure of a certain one."""
    if not passed:
        return []
    await run.snapshots.ensure()
    worker = run.worker
    source = run.definition.source
    members = [member.but(base=commits.get(member.repo, member.base)) for member in source.members]
    base = await compose(run.snapshots.mirror, members) if members else commits[source.repo]
    # Agents wrote some of these files, so they give `setup` and the image no more rights than the run had.
    source = source.but(members=members, base=base, trusted_base=source.environment_base)
    source = source.but(origin=await first_snapshot(worker.snapshots(source), Facts(source.family), []))
    # The merge is the base here, but the checks must see its target's branch where it is now.
    target = None if members else tip or run.definition.source.base
    head = Head(run.definition.branch_of(run.id), base, target=target)
    directories = Directories(worker.machine, f"{run.id}/{base}", "", source, run.definition.environment)
    known = known_failures(run, "")
    failures: list[tuple[PassedCheck, Ran]] = []

    async def check() -> Ran:
        async with clone_of(directories, source.origin, head) as clone:
            failures[:], report = await _failures_in(clone, passed, known)
        return replace(
            failures[-1][1] if failures else Ran("", CommandOutcome("exited", 0, "")), report=report
        )

    with directories.thrown_away():
        await past_flaky_tests(check, known)
    return [(one, _describe(ran, known)) for one, ran in failures]


def _describe(ran: Ran, known: list[str]) -> str:
    cause = listing(unexcused(ran, known)) or ran.outcome.output[-400:]
    return f"`{preview(ran.command, 300)}`: {ran.ending}: {cause}"


async def _failures_in(
    clone: Clone, passed: list[PassedCheck], known: list[str]
) -> tuple[list[tuple[PassedCheck, Ran]], Report | None]:
    setup_failure = describe_failure(clone.setup)
    if setup_failure:
        raise Refused(
            f"the project's setup fails for the merge: {preview(setup_failure, 800)}", "check_failed"
        )
    failures = []
    reports = []
    for one in passed:
        timeouts = timeouts_at(one.run, one.attempt)
        if one.builds:
            await clone.build(CheckSet(commands=[one.command], network=one.network), timeouts)
            continue
        ran = await clone.check(one.command, one.network, timeouts, known)
        reports.append(ran.report)
        if not ran.passed:
            failures.append((one, ran))
            if one.certain:
                break
    return failures, joined(reports)


def for_a_resolver(passed: list[PassedCheck]) -> list[str]:
    """Give the checks as plain commands. Those that need more than the files wait for the merge that follows."""
    commands = []
    for one in itertools.takewhile(lambda one: not one.builds, passed):
        if one.certain and not one.network:
            exports = [
                f"export {name}={shlex.quote(value)}\n" for name, value in one.command.variables.items()
            ]
            commands.append("".join([*exports, one.command.command]))
    return list(dict.fromkeys(commands))
