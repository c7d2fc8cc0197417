"""Steps that run commands. Each run of them is one effect."""

import asyncio
from collections.abc import Awaitable, Callable

from towpath import catalog
from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.runtime.interruption import interruption, is_contained
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.checkout import Checkout
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.money import out_of_time
from towpath.contracts.names import OUT_FOLDER
from towpath.contracts.pipeline.steps import ShellStep, VerifyStep
from towpath.contracts.roles import Permissions, Timers
from towpath.contracts.run import failure_signatures
from towpath.contracts.run.attempt_ids import around
from towpath.contracts.run.commands import CommandResult, describe_ending
from towpath.contracts.run.journal import Detail, Result, WaitOpened
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import clip, listing, preview
from towpath.language.roles import timers_for
from towpath.language.templates import render_command
from towpath.store.facts import Effect
from towpath.store.spending import Start

_DEFAULT_TIMERS = Timers(timeout=3600, idle_timeout=900)
_FEEDBACK = 20_000


async def verify(context: StepContext, step: VerifyStep) -> NextEntry:
    wait, decision = context.attempt.wait, context.attempt.decision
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
        return _recorded(context, checkout, name, outcome.output).but(
            ending=outcome.ending, exit_code=outcome.exit_code, edited=edited[:50]
        )

    done = await _once(context, check)
    return done if isinstance(done, WaitOpened) else await _verdict(context, step, done)


async def _verdict(context: StepContext, step: VerifyStep, done: CommandResult) -> NextEntry:
    ending, shown = describe_ending(done.ending, done.exit_code), clip(str(done), _FEEDBACK)
    output = Detail(
        output={"command": done.command, "exit_code": done.exit_code, "output": clip(done.output, _FEEDBACK)}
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
        f"{ending}: {preview(done.command, 80)}: {_last_line(done)}".rstrip(": "),
        output.but(feedback=feedback),
        failure_signatures.fingerprint(str(done)),
    )


def _operators_fault(context: StepContext, done: CommandResult) -> str | None:
    if done.setup and snapshot_of(context.workspace).tree == context.definition.source.origin.tree:
        return f"it fails on the base itself:\n{clip(done.output, 3000)}"
    if done.exit_code == 127 and _last_line(done).endswith("command not found"):
        return _last_line(done)
    return failure_signatures.environment_fault(done.output)


def _checked(
    context: StepContext, passed: bool, summary: str, detail: Detail, fingerprint: str = ""
) -> Result:
    evidence = context.evidence("check", passed, summary)
    return context.result(
        "ok" if passed else "fail", summary, detail, evidence=evidence, fingerprint=fingerprint, binding=True
    )


async def shell(context: StepContext, step: ShellStep) -> NextEntry:
    command, variables = await asyncio.to_thread(render_command, step.command, await context.values())
    store = await context.file_store(step)
    permissions = Permissions(
        access=step.access, artifacts="write" if store else step.artifacts, network=step.network
    )
    spending, key = context.worker.store.spending, _key(context)
    contained = is_contained(context.worker, step.network)
    mode = await interruption(context.worker, key, step.on_interrupt, contained=contained, default="ask")

    async def run(checkout: Checkout, timeouts: Timeouts) -> CommandResult:
        await spending.begin(Start(key, context.run.id, ""))
        outcome = await checkout.run(
            f"mkdir -p {OUT_FOLDER}; {command}" if store else command, permissions, timeouts, variables
        )
        files = await store.collect(context.run.id, checkout.directory.worktree.folder) if store else []
        if step.drops_changes:
            await checkout.undo()
        notes = [] if step.drops_changes else await checkout.keep(permissions, context.facts)
        return _recorded(context, checkout, command, outcome.output).but(
            ending=outcome.ending, exit_code=outcome.exit_code, notes=notes, files=files
        )

    if mode:
        # If the earlier try did finish, its stored result wins over this one.
        cut = CommandResult(command=command, ending="interrupted", workspace=context.workspace)
        await context.worker.store.facts.commit(
            Effect(key, context.run.id, context.attempt.id, 0), context.facts, cut
        )
    done = await _once(context, run)
    if isinstance(done, WaitOpened):
        return done
    if done.ending == "interrupted" and mode == "ask":
        summary = f"this command was cut off, and may have had effects: {preview(step.command, 500)}"
        return await context.wait("interrupted", summary, ["resume"])
    context.workspace = done.workspace
    context.notices += [f"{context.attempt.id}: {note.strip('[]')}" for note in done.notes]
    ending = "the project's setup failed" if done.setup else describe_ending(done.ending, done.exit_code)
    if done.ending in ("timeout", "idle"):
        return context.failure("timeout", f"the command was {ending}")
    text = (await context.worker.store.facts.blob(done.full)).decode() if done.full else done.output
    detail = Detail(
        output={"exit_code": done.exit_code, "output": clip(text, limits.RENDERED // 2).rstrip("\n")},
        feedback="" if done.passed else catalog.note("check_failed", result=clip(str(done), _FEEDBACK)),
        files=done.files,
    )
    return context.result(
        "ok" if done.passed else "fail", f"{ending}: {_last_line(done)}".rstrip(": "), detail, binding=True
    )


def _releases(context: StepContext) -> bool:
    return any(
        context.definition.pipeline.step(path).releases for path in (*around(context.path), context.path)
    )


def _last_line(done: CommandResult) -> str:
    return done.output.rstrip().rpartition("\n")[2]


def _key(context: StepContext) -> str:
    """After a wait the commands are run again, as a new effect."""
    return digest(
        context.run.id, context.attempt.id, snapshot_of(context.workspace).commit, context.attempt.waits
    )


def _recorded(context: StepContext, checkout: Checkout, command: str, output: str) -> CommandResult:
    full = context.facts.blob(output.encode()) if len(output) > limits.TOOL_RESULT else None
    return CommandResult(
        command=command,
        ending="exited",
        output=clip(output, limits.TOOL_RESULT),
        full=full,
        workspace=checkout.workspace,
    )


async def _once(
    context: StepContext, work: Callable[[Checkout, Timeouts], Awaitable[CommandResult]]
) -> CommandResult | WaitOpened:
    worker, key = context.worker, _key(context)
    if stored := await worker.store.facts.effect(key, CommandResult):
        return stored
    budget = context.run.position.budget
    if (
        budget.max_time
        and not context.run.position.unwinding(context.scope)
        and (
            reason := out_of_time(budget, (await worker.store.spending.usage(context.run.id)).active_seconds)
        )
    ):
        return await context.wait("budget", reason, ["resume"])
    timers, began = timers_for(context.definition.pipeline, context.path, _DEFAULT_TIMERS), worker.clock.now()
    async with context.open_checkout() as checkout:
        # A release is tried regardless: what it leaves behind may cost more than a failed command.
        if (failure := await checkout.set_up()) and not _releases(context):
            done = _recorded(context, checkout, "setup", failure).but(exit_code=1, setup=True)
        else:
            done = await work(checkout, Timeouts(worker.clock, timers.timeout or 0, timers.idle_timeout or 0))
    return await worker.store.facts.commit(
        Effect(key, context.run.id, context.attempt.id, worker.clock.now() - began), context.facts, done
    )
