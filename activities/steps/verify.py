"""The verify step: run checks, and record their result as evidence."""

from towpath import catalog
from towpath.activities.checks.of_run import run_checks
from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.steps.commands import FEEDBACK_LENGTH, as_effect, last_line, run_once
from towpath.activities.steps.missing_files import hints_on_missing_files
from towpath.activities.steps.proof import flaw_in_proof
from towpath.contracts.base import digest
from towpath.contracts.pipeline.steps import VerifyStep
from towpath.contracts.run import failure_signatures
from towpath.contracts.run.commands import CheckCommand, CheckSet, CommandResult, describe_ending
from towpath.contracts.run.journal import Detail, Result, WaitOpened
from towpath.contracts.run.workspace import snapshot_of, workspace_of
from towpath.contracts.text import clip, listing, preview
from towpath.language.templates import render_command


async def verify(context: StepContext, step: VerifyStep) -> NextEntry:
    wait = context.attempt.wait
    decision = context.attempt.decision
    if wait and decision and decision.action == "request-changes":
        said = catalog.note("changes_requested", by=decision.by or "someone", text=decision.text)
        return _checked(context, False, wait.summary, Detail(feedback=f"{wait.summary}\n\n{said}"))
    checks = await _checks_of(context, step)
    done = await run_once(
        context, lambda: run_checks(context.run, context.attempt.id, context.workspace, checks, context.facts)
    )
    return done if isinstance(done, WaitOpened) else await _verdict(context, step, checks, done)


async def _checks_of(context: StepContext, step: VerifyStep) -> CheckSet:
    commands = [CheckCommand(command=command) for command in context.definition.checks_in(context.scope)]
    if step.commands:
        values = await context.values()
        rendered = [await context.run.template(render_command, command, values) for command in step.commands]
        commands = [CheckCommand(command=command, variables=variables) for command, variables in rendered]
    return CheckSet(commands=commands, network=step.network, archive=await context.run.archive_so_far())


async def _verdict(
    context: StepContext, step: VerifyStep, checks: CheckSet, done: CommandResult
) -> NextEntry:
    ending = describe_ending(done.ending, done.exit_code)
    shown = clip(str(done), FEEDBACK_LENGTH)
    output = Detail(
        output={
            "command": done.command,
            "exit_code": done.exit_code,
            "output": clip(done.output, FEEDBACK_LENGTH),
        }
    )
    if not done.passed and (fault := _operators_fault(context, done)):
        return await context.wait(
            "operator", f"`{preview(done.command)}` cannot run here: {fault}", ["resume", "request-changes"]
        )
    if done.edited:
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
    if step.expect == "fail" and done.ending == "exited" and not done.setup:
        return _checked(context, True, f"failed as it was meant to ({ending}): {done.command}", output)
    if done.passed:
        flaw = await flaw_in_proof(context, step.proves, checks) if step.proves else None
        if flaw:
            return _checked(context, False, flaw, output.but(feedback=catalog.note("proof_lost", flaw=flaw)))
        return _checked(context, True, f"passed: {done.command}", output.but(checks=checks, on_clone=True))
    summary = f"{ending}: {preview(done.command, 80)}: {last_line(done)}".rstrip(": ")
    feedback_parts = [catalog.note("check_failed", result=shown)]
    feedback_parts += await hints_on_missing_files(context, checks, done.output)
    if await _fails_alike_on_the_base(context, checks, done):
        feedback_parts.append(catalog.note("fails_on_base"))
        context.notices.append(
            f"`{preview(done.command)}` fails in the same way on the base, before any change"
        )
    detail = output.but(feedback="\n\n".join(feedback_parts))
    return _checked(context, False, summary, detail, failure_signatures.fingerprint(str(done)))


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
    return failure_signatures.environment_fault(done.output)


def _checked(
    context: StepContext, passed: bool, summary: str, detail: Detail, fingerprint: str = ""
) -> Result:
    evidence = context.evidence("check", passed, summary)
    return context.result(
        "ok" if passed else "fail", summary, detail, evidence=evidence, fingerprint=fingerprint, binding=True
    )
