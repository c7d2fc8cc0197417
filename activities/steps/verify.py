"""The verify step: run checks, and record their result as evidence."""

from towpath import catalog
from towpath.activities.checks.comparison import Comparison
from towpath.activities.checks.of_run import Purpose, run_checks
from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.steps.check_feedback import describe_failure, fault_of_the_machine
from towpath.activities.steps.commands import FEEDBACK_LENGTH, as_effect, last_line, run_once
from towpath.activities.steps.missing_files import hints_on_missing_files
from towpath.activities.steps.proof import flaw_in_proof
from towpath.activities.steps.tested import Tested
from towpath.contracts.base import digest
from towpath.contracts.pipeline.steps import VerifyStep
from towpath.contracts.run import failure_signatures
from towpath.contracts.run.commands import CheckCommand, CheckSet, CommandResult, describe_ending
from towpath.contracts.run.journal import Detail, Result, WaitOpened
from towpath.contracts.run.tests import Report
from towpath.contracts.run.workspace import snapshot_of, workspace_of
from towpath.contracts.state import TestResults
from towpath.contracts.text import clip, counted, listing, preview
from towpath.language.templates import render_command


async def verify(context: StepContext, step: VerifyStep) -> NextEntry:
    wait = context.attempt.wait
    decision = context.attempt.decision
    held = context.attempt.held
    if wait and decision and decision.action == "request-changes":
        said = catalog.note("changes_requested", by=decision.by or "someone", text=decision.text)
        result = _checked(context, False, wait.summary, Detail(feedback=f"{wait.summary}\n\n{said}"))
        # These files have been sent back once already, which the guard against loops would hold against the agent.
        return result.but(evidence=None) if held else result
    if held and decision:
        context.notices.append(f"{decision.by or 'a person'} accepted that tests were lost")
        return held
    checks = await _checks_of(context, step)
    purpose: Purpose = "judge" if step.expect == "pass" else "fail"
    done = await run_once(
        context,
        lambda: run_checks(
            context.run, context.attempt.id, context.workspace, checks, context.facts, purpose=purpose
        ),
    )
    return (
        done if isinstance(done, WaitOpened) else await _verdict(await Tested.of(context, step, checks, done))
    )


async def _checks_of(context: StepContext, step: VerifyStep) -> CheckSet:
    commands = [CheckCommand(command=command) for command in context.definition.checks_in(context.scope)]
    if step.commands:
        values = await context.values()
        rendered = [await context.run.template(render_command, command, values) for command in step.commands]
        commands = [CheckCommand(command=command, variables=variables) for command, variables in rendered]
    return CheckSet(commands=commands, network=step.network, archive=await context.run.archive_so_far())


async def _verdict(tested: Tested) -> NextEntry:
    context = tested.context
    step = tested.step
    done = tested.done
    shown = clip(str(done), FEEDBACK_LENGTH)
    output = Detail(
        output={
            "command": done.command,
            "exit_code": done.exit_code,
            "output": clip(done.output, FEEDBACK_LENGTH),
        },
        report=done.report,
    )
    if done.edited and not done.setup:
        feedback = catalog.note("check_edited", command=done.command, files=listing(done.edited))
        summary = f"it changed {listing(done.edited)}, so it certifies nothing: {done.command}"
        return _checked(
            context, False, summary, output.but(feedback=f"{feedback}\n\n{shown}"), digest(done.edited)
        )
    if step.expect == "fail" and done.passed:
        feedback = catalog.note("check_passed_unexpectedly", result=shown)
        return _checked(
            context, False, f"passed, but was meant to fail: {done.command}", output.but(feedback=feedback)
        )
    base = await tested.on_the_base() if done.passed or (tested.failures and step.expect == "pass") else None
    # A command may hide its runner's exit code. That is the project's choice only for what fails on the base too.
    is_broken = any(base is not None and base.outcomes.get(test) == "passed" for test in tested.failures)
    if done.passed and not is_broken:
        return await _passed(tested, base, output.but(checks=tested.checks, on_clone=True))
    fault = _operators_fault(context, done) or fault_of_the_machine(tested, base)
    if fault:
        return await context.wait(
            "operator", f"`{preview(done.command)}` cannot run here: {fault}", ["resume", "request-changes"]
        )
    if step.expect == "fail" and done.ending == "exited" and not done.setup:
        summary = (
            f"failed as it was meant to ({describe_ending(done.ending, done.exit_code)}): {done.command}"
        )
        if tested.failures:
            assert isinstance(output.output, dict)
            output = output.but(output=output.output | {"output": await describe_failure(tested, None)})
        return _checked(context, True, summary, output, tests=tested.results())
    return await _failed(tested, base, output)


async def _passed(tested: Tested, base: Report | None, detail: Detail) -> NextEntry:
    context = tested.context
    comparison = await tested.beside(base) if base else Comparison(lost=[], new=[])
    told, accepted = await _lost_before(context)
    lost = [test for test in comparison.lost if test not in accepted]
    about_lost = f"{counted(len(lost), 'test')} that should pass did not run: {listing(lost, 20)}"
    can_go_back = "fail" in tested.step.routes and not told.issuperset(lost)
    if lost and (can_go_back or context.definition.unattended):
        failed = detail.but(feedback=catalog.note("tests_lost", lost=about_lost), lost=lost, checks=None)
        return _checked(context, False, about_lost, failed, tests=tested.results(comparison))
    proving = await tested.proving(comparison.new)
    flaw = await flaw_in_proof(tested, proving) if tested.step.proves else None
    if flaw:
        return _checked(
            context, False, flaw, detail.but(feedback=catalog.note("proof_lost", flaw=flaw), checks=None)
        )
    tests = tested.results(comparison, proving)
    for heading, names in tests.named.items() if tests else ():
        if names is not (tests and tests.proving):
            context.notices.append(f"{heading.lower()}: {listing(names, 20)}")
    result = _checked(
        context, True, f"passed: {tested.done.command}", detail.but(lost=comparison.lost), tests=tests
    )
    if not lost:
        return result
    summary = f'{about_lost}\n"accept" goes on without them, if removing them is part of the task. Or request changes.'
    return await context.wait(
        "question", summary, ["answer", "request-changes"], result, options=["accept"], only_options=True
    )


async def _lost_before(context: StepContext) -> tuple[set[str], set[str]]:
    """Give the lost tests of which an agent has been told, and those that a person has accepted."""
    told: set[str] = set()
    accepted: set[str] = set()
    for entry in context.run.journal.results_on_this_base():
        if entry.result.evidence and entry.result.evidence.tests:
            lost = (await context.run.scopes.detail(entry.result.detail)).lost
            (accepted if entry.result.outcome == "ok" else told).update(lost)
    return told, accepted


async def _failed(tested: Tested, base: Report | None, detail: Detail) -> Result:
    context = tested.context
    done = tested.done
    failures = tested.failures
    cause = listing(failures, 3) if failures else last_line(done)
    summary = f"{describe_ending(done.ending, done.exit_code)}: {preview(done.command, 80)}: {cause}".rstrip(
        ": "
    )
    feedback = [catalog.note("check_failed", result=await describe_failure(tested, base))]
    feedback += await hints_on_missing_files(context, tested.checks, done.output)
    if failures:
        fails_on_base = base is not None and all(base.outcomes.get(test) == "failed" for test in failures)
    else:
        fails_on_base = await _fails_alike_on_the_base(context, tested.checks, done)
        feedback += [catalog.note("fails_on_base")] if fails_on_base else []
    if fails_on_base:
        context.notices.append(
            f"`{preview(done.command)}` fails in the same way on the base, before any change"
        )
    detail = detail.but(feedback="\n\n".join(feedback))
    return _checked(
        context, False, summary, detail, failure_signatures.fingerprint(str(done)), tested.results()
    )


async def _fails_alike_on_the_base(context: StepContext, checks: CheckSet, done: CommandResult) -> bool:
    """Run the failed check on the base. That is an effect of the whole run, so it happens once for each check."""
    origin = context.definition.source.origin
    failed = [index for index, check in enumerate(checks.commands) if check.command == done.command]
    if not failed or done.setup:
        return False
    if snapshot_of(context.workspace).tree == origin.tree:
        return True
    # The commands before it run too, since it may need what they build.
    checks = checks.but(commands=checks.commands[: failed[0] + 1], archive="")
    if await _passed_on(context, origin.tree, checks):
        return False
    key = digest(context.run.id, "base", checks.model_dump(mode="json"))
    base = await as_effect(
        context,
        key,
        lambda: run_checks(
            context.run, context.attempt.id, workspace_of(origin), checks, context.facts, "the base"
        ),
    )
    alike = base.command == done.command and (base.ending, base.exit_code) == (done.ending, done.exit_code)
    return alike and failure_signatures.fails_alike(base.output, done.output)


async def _passed_on(context: StepContext, tree: str, checks: CheckSet) -> bool:
    for entry in context.run.journal.results():
        if snapshot_of(entry.result.workspace).tree == tree:
            passed = (await context.run.scopes.detail(entry.result.detail)).checks
            if passed and checks.commands[-1] in passed.commands:
                return True
    return False


def _operators_fault(context: StepContext, done: CommandResult) -> str | None:
    if done.setup and snapshot_of(context.workspace).tree == context.definition.source.origin.tree:
        return f"it fails on the base itself:\n{clip(done.output, 3000)}"
    if done.exit_code == 127 and last_line(done).endswith("command not found"):
        return last_line(done)
    return None


def _checked(
    context: StepContext,
    passed: bool,
    summary: str,
    detail: Detail,
    fingerprint: str = "",
    tests: TestResults | None = None,
) -> Result:
    evidence = context.evidence("check", passed, summary).but(tests=tests)
    if passed or tests:
        evidence = evidence.but(
            summary=f"{evidence.summary} ({tests or 'no test report, so the exit code decided'})"
        )
    return context.result(
        "ok" if passed else "fail", summary, detail, evidence=evidence, fingerprint=fingerprint, binding=True
    )
