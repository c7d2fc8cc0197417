"""The shell step: run one command, and keep what it changes."""

import asyncio
import re
from dataclasses import replace

from towpath import catalog
from towpath.activities.checks.of_run import built_by
from towpath.activities.run.commands import command_result, effect_key, timeouts_at
from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.run.interruption import interruption, is_contained, policy_for, record_start
from towpath.activities.run.servers import revive_servers
from towpath.activities.steps.agent_result import texts_of
from towpath.activities.steps.commands import FEEDBACK_LENGTH, last_line, run_once
from towpath.activities.steps.must_store import missing_kinds
from towpath.activities.workspace import ignored_files
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.git.trees import is_under
from towpath.activities.workspace.kept import Kept
from towpath.activities.workspace.patterns import matcher
from towpath.activities.workspace.sandbox.command import CommandOutcome
from towpath.contracts import limits
from towpath.contracts.names import OUT_FOLDER, SPEC_FOLDER
from towpath.contracts.pipeline.steps import ShellStep
from towpath.contracts.roles import Permissions
from towpath.contracts.run.attempt_ids import around
from towpath.contracts.run.commands import CheckCommand, CheckSet, CommandResult, describe_ending
from towpath.contracts.run.journal import Detail, WaitOpened
from towpath.contracts.run.workspace import Workspace
from towpath.contracts.text import clip, preview
from towpath.language.templates import render_command
from towpath.store.facts import Effect, Facts


async def shell(context: StepContext, step: ShellStep) -> NextEntry:
    command, variables = await context.run.template(render_command, step.command, await context.values())
    store = await context.file_store(step)
    permissions = Permissions(
        access=step.access, artifacts="write" if store else step.artifacts, network=step.network
    )
    kinds = await texts_of(context.run, context.scope, step.must_store)
    key = effect_key(context)
    contained = is_contained(context.worker, step.network)
    policy = policy_for(step.on_interrupt, contained=contained, default="ask")
    mode = await interruption(context.worker, key, policy)

    async def run() -> CommandResult:
        if not _releases(context):
            await revive_servers(context.run, context.attempt.id)
        async with context.directories.open("shell", context.workspace) as checkout:
            failure = await checkout.set_up()
            # A step with all of the network is about the outside, unless it is a deployment that may be local.
            needs_processes = (step.serve and _may_be_local(context)) or (
                step.network is not True and not _releases(context)
            )
            if not needs_processes:
                checkout = replace(checkout, environment=checkout.environment.but(processes={}))
            failure = failure or (await checkout.start_processes(step.network))[1]
            # A release is tried regardless: what it leaves behind may cost more than a failed command.
            if failure and not _releases(context):
                return _setup_failure(context.facts, context.workspace, failure)
            ignored = await _ignored_versions(checkout)
            await record_start(context.worker, key, context.run.id, policy)
            script = f"mkdir -p {OUT_FOLDER}; {command}" if store else command
            outcome = await checkout.run(
                script, permissions, timeouts_at(context.run, context.attempt.id), variables, serve=step.serve
            )
            files = await store.collect(context.run.id, checkout.directory.worktree.folder) if store else []
            lacks = await missing_kinds(checkout.directory.worktree.folder, kinds) if outcome.passed else []
            if lacks:
                outcome = replace(outcome, exit_code=1, output="\n".join([outcome.output, *lacks]))
            if step.drops_changes:
                await checkout.undo()
                kept = Kept()
            else:
                kept = await checkout.keep(permissions, context.facts)
            made = [
                path
                for path, version in (await _ignored_versions(checkout)).items()
                if ignored.get(path) != version
            ]
            is_private = matcher(catalog.table("delivery")["private"])
            private = [path for path in made if is_private(path) and not is_under(path, SPEC_FOLDER)]
            built = await _share_built_files(
                context, checkout, [path for path in made if not is_private(path)]
            )
            done = command_result(context.facts, checkout.workspace, command, outcome)
            serving = bool(checkout.occupant and checkout.occupant.serves)
            return done.but(
                notes=kept.undone_notes,
                undone=kept.loss,
                files=files,
                built=built,
                serving=serving,
                private=[] if step.drops_changes else [preview(path) for path in private[:50]],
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
    changed_files = done.workspace != context.workspace
    context.workspace = done.workspace
    context.notices += [f"{context.attempt.id}: {note.strip('[]')}" for note in done.notes]
    ending = "the project's setup failed" if done.setup else describe_ending(done.ending, done.exit_code)
    if done.ending in ("timeout", "idle"):
        return context.failure("timeout", f"the command was {ending}")
    text = (await context.worker.store.facts.blob(done.full)).decode() if done.full else done.output
    if done.undone:
        reason = f"its changes were undone, because {done.undone}"
        failed = Detail(
            output={"exit_code": done.exit_code, "output": clip(text, FEEDBACK_LENGTH)}, feedback=reason
        )
        return context.result("fail", reason, failed, binding=True)
    detail = Detail(
        output={"exit_code": done.exit_code, "output": clip(text, limits.RENDERED // 2).rstrip("\n")},
        feedback="" if done.passed else catalog.note("check_failed", result=clip(str(done), FEEDBACK_LENGTH)),
        files=done.files,
        dropped=done.private,
    )
    again = CheckSet(commands=[CheckCommand(command=command, variables=variables)], network=step.network)
    if done.built and done.passed:
        detail = detail.but(build=again, only_builds=contained and not (changed_files or done.serving))
    if done.serving or (step.awaits_server and done.passed):
        detail = detail.but(server=again, awaits_server=not done.serving)
    return context.result(
        "ok" if done.passed else "fail", f"{ending}: {last_line(done)}".rstrip(": "), detail, binding=True
    )


def _releases(context: StepContext) -> bool:
    return any(
        context.definition.pipeline.step(path).releases for path in (*around(context.path), context.path)
    )


async def _ignored_versions(checkout: Checkout) -> dict[str, tuple[int, int]]:
    worktree = checkout.directory.worktree
    return await asyncio.to_thread(ignored_files.versions, worktree, await worktree.ignored())


async def _share_built_files(context: StepContext, checkout: Checkout, built: list[str]) -> bool:
    """Tell whether the step built ignored files. They are for later checks and for agents alike."""
    if not built:
        return False
    directory = checkout.directory
    directory.state.built = True
    name = built_by(context.attempt.id)
    directory.write_paths(name, {*directory.read_paths(name), *built})
    if context.definition.agents and not _releases(context):
        await context.directories.share_with_agents(checkout, built)
    return True


def _may_be_local(context: StepContext) -> bool:
    url = context.definition.recipe.url if context.definition.recipe else None
    return not url or re.search(r"localhost|127\.0\.0\.1|\[::1\]|0\.0\.0\.0", url) is not None


def _setup_failure(facts: Facts, workspace: Workspace, output: str) -> CommandResult:
    return command_result(facts, workspace, "setup", CommandOutcome("exited", 1, output)).but(setup=True)
