"""The shell step: run one command, and keep what it changes."""

import asyncio

from towpath import catalog
from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.run.steps.commands import (
    FEEDBACK_LENGTH,
    command_result,
    effect_key,
    last_line,
    run_once,
)
from towpath.activities.runtime.interruption import interruption, is_contained
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.checkout import Checkout
from towpath.contracts import limits
from towpath.contracts.names import OUT_FOLDER
from towpath.contracts.pipeline.steps import ShellStep
from towpath.contracts.roles import Permissions
from towpath.contracts.run.commands import CommandResult, describe_ending
from towpath.contracts.run.journal import Detail, WaitOpened
from towpath.contracts.text import clip, preview
from towpath.language.templates import render_command
from towpath.store.facts import Effect
from towpath.store.spending import Start


async def shell(context: StepContext, step: ShellStep) -> NextEntry:
    command, variables = await asyncio.to_thread(render_command, step.command, await context.values())
    store = await context.file_store(step)
    permissions = Permissions(
        access=step.access, artifacts="write" if store else step.artifacts, network=step.network
    )
    spending = context.worker.store.spending
    key = effect_key(context)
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
        return command_result(context, checkout, command, outcome.output).but(
            ending=outcome.ending, exit_code=outcome.exit_code, notes=notes, files=files
        )

    if mode:
        # If the earlier try did finish, its stored result wins over this one.
        cut = CommandResult(command=command, ending="interrupted", workspace=context.workspace)
        await context.worker.store.facts.commit(
            Effect(key, context.run.id, context.attempt.id, 0), context.facts, cut
        )
    done = await run_once(context, run)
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
        feedback="" if done.passed else catalog.note("check_failed", result=clip(str(done), FEEDBACK_LENGTH)),
        files=done.files,
    )
    return context.result(
        "ok" if done.passed else "fail", f"{ending}: {last_line(done)}".rstrip(": "), detail, binding=True
    )
