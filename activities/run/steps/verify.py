"""The verify step: run checks, and record their result as evidence."""

import asyncio

from towpath import catalog
from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.run.steps.commands import FEEDBACK_LENGTH, command_result, last_line, run_once
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.checkout import Checkout
from towpath.contracts.base import digest
from towpath.contracts.pipeline.steps import VerifyStep
from towpath.contracts.roles import Permissions
from towpath.contracts.run import failure_signatures
from towpath.contracts.run.commands import CommandResult, describe_ending
from towpath.contracts.run.journal import Detail, Result, WaitOpened
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import clip, listing, preview
from towpath.language.templates import render_command


async def verify(context: StepContext, step: VerifyStep) -> NextEntry:
    wait = context.attempt.wait
    decision = context.attempt.decision
    if wait and decision and decision.action == "request-changes":
        said = catalog.note("changes_requested", by=decision.by or "someone", text=decision.text)
        return _checked(context, False, wait.summary, Detail(feedback=f"{wait.summary}\n\n{said}"))
    values = await context.values()
    own = [await asyncio.to_thread(render_command, command, values) for command in step.commands or []]
    commands = own or [(command, {}) for command in context.definition.checks_in(context.scope)]

    async def check(checkout: Checkout, timeouts: Timeouts) -> CommandResult:
        for command, variables in commands:
            outcome = await checkout.run(
                command, Permissions(access="write", network=step.network), timeouts, variables, scoped=True
            )
            edited = await checkout.directory.worktree.edited()
            if edited or not outcome.passed:
                break
        await checkout.undo()
        name = command if edited or not outcome.passed else "; ".join(command for command, _ in commands)
        return command_result(context, checkout, name, outcome.output).but(
            ending=outcome.ending, exit_code=outcome.exit_code, edited=edited[:50]
        )

    done = await run_once(context, check)
    return done if isinstance(done, WaitOpened) else await _verdict(context, step, done)


async def _verdict(context: StepContext, step: VerifyStep, done: CommandResult) -> NextEntry:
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
        return _checked(context, True, f"passed: {done.command}", output)
    feedback = catalog.note("check_failed", result=shown)
    return _checked(
        context,
        False,
        f"{ending}: {preview(done.command, 80)}: {last_line(done)}".rstrip(": "),
        output.but(feedback=feedback),
        failure_signatures.fingerprint(str(done)),
    )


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
