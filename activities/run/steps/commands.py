"""What verify and shell steps share: running commands once, as one effect."""

from collections.abc import Awaitable, Callable

from towpath.activities.run.context import RunContext, StepContext
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.sandbox.command import CommandOutcome
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.money import out_of_time
from towpath.contracts.roles import Timers
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.commands import CommandResult
from towpath.contracts.run.journal import WaitOpened
from towpath.contracts.run.workspace import Workspace, snapshot_of
from towpath.contracts.text import clip
from towpath.language.roles import timers_for
from towpath.store.facts import Effect, Facts

_DEFAULT_TIMERS = Timers(timeout=3600, idle_timeout=900)
FEEDBACK_LENGTH = 20_000


def last_line(done: CommandResult) -> str:
    return done.output.rstrip().rpartition("\n")[2]


def effect_key(context: StepContext) -> str:
    """Give the key of the attempt's effect. It counts the waits, so that commands run again after one."""
    return digest(
        context.run.id, context.attempt.id, snapshot_of(context.workspace).commit, context.attempt.waits
    )


def command_result(
    facts: Facts, workspace: Workspace, command: str, outcome: CommandOutcome
) -> CommandResult:
    output = outcome.output
    return CommandResult(
        command=command,
        ending=outcome.ending,
        exit_code=outcome.exit_code,
        output=clip(output, limits.TOOL_RESULT),
        full=facts.blob(output.encode()) if len(output) > limits.TOOL_RESULT else None,
        workspace=workspace,
    )


def setup_failure(facts: Facts, workspace: Workspace, output: str) -> CommandResult:
    return command_result(facts, workspace, "setup", CommandOutcome("exited", 1, output)).but(setup=True)


def timeouts_at(run: RunContext, attempt: str) -> Timeouts:
    timers = timers_for(run.definition.pipeline, path_of(attempt), _DEFAULT_TIMERS)
    return Timeouts(run.worker.clock, timers.timeout or 0, timers.idle_timeout or 0)


async def run_once(
    context: StepContext, work: Callable[[], Awaitable[CommandResult]]
) -> CommandResult | WaitOpened:
    """Give the attempt's stored result, or do the work if the run has time left for it."""
    worker = context.worker
    key = effect_key(context)
    budget = context.run.position.budget
    if budget.max_time and not context.run.position.unwinding(context.scope):
        reason = out_of_time(budget, (await worker.store.spending.usage(context.run.id)).active_seconds)
        if reason and not await worker.store.facts.effect(key, CommandResult):
            return await context.wait("budget", reason, ["resume"])
    return await as_effect(context, key, work)


async def as_effect(
    context: StepContext, key: str, work: Callable[[], Awaitable[CommandResult]]
) -> CommandResult:
    worker = context.worker
    stored = await worker.store.facts.effect(key, CommandResult)
    if stored:
        return stored
    began = worker.clock.now()
    done = await work()
    effect = Effect(key, context.run.id, context.attempt.id, worker.clock.now() - began)
    return await worker.store.facts.commit(effect, context.facts, done)
