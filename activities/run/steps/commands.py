"""Steps that run commands. Each run of them is one effect."""

import asyncio
from collections.abc import Awaitable, Callable

from towpath import catalog
from towpath.activities.run.context import Next, Visit
from towpath.activities.runtime.timeouts import Watch
from towpath.activities.workspace.checkout import Bench
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.money import out_of_time
from towpath.contracts.names import OUT_FOLDER
from towpath.contracts.pipeline.steps import ShellStep, VerifyStep
from towpath.contracts.roles import Permissions, Timers
from towpath.contracts.run import failure_signatures
from towpath.contracts.run.attempt_ids import around
from towpath.contracts.run.commands import CommandResult, describe_ending
from towpath.contracts.run.journal import Detail, Raised, Result
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import clip, listing, preview
from towpath.language.roles import timers_for
from towpath.language.templates import render_command
from towpath.store.facts import Effect
from towpath.store.spending import Start

_DEFAULT_TIMERS = Timers(timeout=3600, idle_timeout=900)
_FEEDBACK = 20_000


async def verify(visit: Visit, step: VerifyStep) -> Next:
    wait, decision = visit.attempt.wait, visit.attempt.decision
    if wait and decision and decision.action == "request-changes":
        said = catalog.note("changes_requested", by=decision.by or "someone", text=decision.text)
        return _checked(visit, False, wait.summary, Detail(feedback=f"{wait.summary}\n\n{said}"))
    values = await visit.values()
    own = [await asyncio.to_thread(render_command, command, values) for command in step.commands or []]
    commands = own or [(command, {}) for command in visit.definition.checks_in(visit.scope)]

    async def check(bench: Bench, watch: Watch) -> CommandResult:
        for command, variables in commands:
            ran = await bench.run(
                command, Permissions(access="write", network=step.network), watch, variables, scoped=True
            )
            edited = await bench.directory.worktree.edited()
            if edited or not ran.passed:
                break
        await bench.undo()
        name = command if edited or not ran.passed else "; ".join(command for command, _ in commands)
        return _recorded(visit, bench, name, ran.output).but(
            ending=ran.ending, exit_code=ran.exit_code, edited=edited[:50]
        )

    done = await _once(visit, check)
    return done if isinstance(done, Raised) else await _verdict(visit, step, done)


async def _verdict(visit: Visit, step: VerifyStep, done: CommandResult) -> Next:
    ending, shown = describe_ending(done.ending, done.exit_code), clip(str(done), _FEEDBACK)
    output = Detail(
        output={"command": done.command, "exit_code": done.exit_code, "output": clip(done.output, _FEEDBACK)}
    )
    if not done.passed and (fault := _operators_fault(visit, done)):
        return await visit.wait(
            "operator", f"`{preview(done.command)}` cannot run here: {fault}", ["resume", "request-changes"]
        )
    if done.edited:
        feedback = catalog.note("check_edited", command=done.command, files=listing(done.edited))
        summary = f"it changed {listing(done.edited)}, so it certifies nothing: {done.command}"
        return _checked(
            visit, False, summary, output.but(feedback=f"{feedback}\n\n{shown}"), digest(done.edited)
        )
    if step.expect == "fail" and done.passed:
        feedback = catalog.note("check_passed_unexpectedly", result=shown)
        return _checked(
            visit, False, f"passed, but was meant to fail: {done.command}", output.but(feedback=feedback)
        )
    if step.expect == "fail" and done.ending == "exited" and not done.setup:
        return _checked(visit, True, f"failed as it was meant to ({ending}): {done.command}", output)
    if done.passed:
        return _checked(visit, True, f"passed: {done.command}", output)
    feedback = catalog.note("check_failed", result=shown)
    return _checked(
        visit,
        False,
        f"{ending}: {preview(done.command, 80)}: {_last_line(done)}".rstrip(": "),
        output.but(feedback=feedback),
        failure_signatures.fingerprint(str(done)),
    )


def _operators_fault(visit: Visit, done: CommandResult) -> str | None:
    if done.setup and snapshot_of(visit.workspace).tree == visit.definition.source.origin.tree:
        return f"it fails on the base itself:\n{clip(done.output, 3000)}"
    if done.exit_code == 127 and _last_line(done).endswith("command not found"):
        return _last_line(done)
    return failure_signatures.environment_fault(done.output)


def _checked(visit: Visit, passed: bool, summary: str, detail: Detail, fingerprint: str = "") -> Result:
    evidence = visit.evidence("check", passed, summary)
    return visit.result(
        "ok" if passed else "fail", summary, detail, evidence=evidence, fingerprint=fingerprint, binding=True
    )


async def shell(visit: Visit, step: ShellStep) -> Next:
    command, variables = await asyncio.to_thread(render_command, step.command, await visit.values())
    store = await visit.store(step)
    permissions = Permissions(
        access=step.access, artifacts="write" if store else step.artifacts, network=step.network
    )
    spending, key = visit.host.store.spending, _key(visit)
    mode = step.on_interrupt or ("rerun" if visit.host.sandbox.confined and not step.network else "ask")

    async def run(bench: Bench, watch: Watch) -> CommandResult:
        await spending.begin(Start(key, visit.run, ""))
        ran = await bench.run(
            f"mkdir -p {OUT_FOLDER}; {command}" if store else command, permissions, watch, variables
        )
        files = await store.collect(visit.run, bench.directory.worktree.folder) if store else []
        if step.drops_changes:
            await bench.undo()
        notes = [] if step.drops_changes else await bench.keep(permissions, visit.facts)
        return _recorded(visit, bench, command, ran.output).but(
            ending=ran.ending, exit_code=ran.exit_code, notes=notes, files=files
        )

    if mode != "rerun" and await spending.began(key):
        # This loses to a result that is already there.
        cut = CommandResult(command=command, ending="interrupted", workspace=visit.workspace)
        await visit.host.store.facts.commit(Effect(key, visit.run, visit.attempt.id, 0), visit.facts, cut)
    done = await _once(visit, run)
    if isinstance(done, Raised):
        return done
    if done.ending == "interrupted" and mode == "ask":
        summary = f"this command was cut off, and may have had effects: {preview(step.command, 500)}"
        return await visit.wait("interrupted", summary, ["resume"])
    visit.workspace = done.workspace
    visit.notices += [f"{visit.attempt.id}: {note.strip('[]')}" for note in done.notes]
    ending = "the project's setup failed" if done.setup else describe_ending(done.ending, done.exit_code)
    if done.ending in ("timeout", "idle"):
        return visit.failure("timeout", f"the command was {ending}")
    text = (await visit.host.store.facts.blob(done.full)).decode() if done.full else done.output
    detail = Detail(
        output={"exit_code": done.exit_code, "output": clip(text, limits.RENDERED // 2).rstrip("\n")},
        feedback="" if done.passed else catalog.note("check_failed", result=clip(str(done), _FEEDBACK)),
        files=done.files,
    )
    return visit.result(
        "ok" if done.passed else "fail", f"{ending}: {_last_line(done)}".rstrip(": "), detail, binding=True
    )


def _releases(visit: Visit) -> bool:
    return any(visit.definition.pipeline.step(path).releases for path in (*around(visit.path), visit.path))


def _last_line(done: CommandResult) -> str:
    return done.output.rstrip().rpartition("\n")[2]


def _key(visit: Visit) -> str:
    """After a wait the commands are run again, as a new effect."""
    return digest(visit.run, visit.attempt.id, snapshot_of(visit.workspace).commit, visit.attempt.waits)


def _recorded(visit: Visit, bench: Bench, command: str, output: str) -> CommandResult:
    full = visit.facts.blob(output.encode()) if len(output) > limits.TOOL_RESULT else None
    return CommandResult(
        command=command,
        ending="exited",
        output=clip(output, limits.TOOL_RESULT),
        full=full,
        workspace=bench.workspace,
    )


async def _once(
    visit: Visit, work: Callable[[Bench, Watch], Awaitable[CommandResult]]
) -> CommandResult | Raised:
    host, key = visit.host, _key(visit)
    if stored := await host.store.facts.effect(key, CommandResult):
        return stored
    budget = visit.sight.position.budget
    if (
        budget.max_time
        and not visit.sight.position.unwinding(visit.scope)
        and (reason := out_of_time(budget, (await host.store.spending.usage(visit.run)).active_seconds))
    ):
        return await visit.wait("budget", reason, ["resume"])
    timers, began = timers_for(visit.definition.pipeline, visit.path, _DEFAULT_TIMERS), host.clock.now()
    async with visit.bench() as bench:
        # A release is tried regardless: what it leaves behind may cost more than a failed command.
        if (failure := await bench.set_up()) and not _releases(visit):
            done = _recorded(visit, bench, "setup", failure).but(exit_code=1, setup=True)
        else:
            done = await work(bench, Watch(host.clock, timers.timeout or 0, timers.idle_timeout or 0))
    return await host.store.facts.commit(
        Effect(key, visit.run, visit.attempt.id, host.clock.now() - began), visit.facts, done
    )
