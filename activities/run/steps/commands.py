"""What verify and shell steps share: running commands once, as one effect."""

from collections.abc import Awaitable, Callable

from towpath.activities.run.context import StepContext
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.checkout import Checkout
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.money import out_of_time
from towpath.contracts.roles import Timers
from towpath.contracts.run.attempt_ids import around
from towpath.contracts.run.commands import CommandResult
from towpath.contracts.run.journal import WaitOpened
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import clip
from towpath.language.roles import timers_for
from towpath.store.facts import Effect

_DEFAULT_TIMERS = Timers(timeout=3600, idle_timeout=900)
FEEDBACK_LENGTH = 20_000


def _releases(context: StepContext) -> bool:
    return any(
        context.definition.pipeline.step(path).releases for path in (*around(context.path), context.path)
    )


def last_line(done: CommandResult) -> str:
    return done.output.rstrip().rpartition("\n")[2]


def effect_key(context: StepContext) -> str:
    """Give the key of the attempt's effect. It counts the waits, so that commands run again after one."""
    return digest(
        context.run.id, context.attempt.id, snapshot_of(context.workspace).commit, context.attempt.waits
    )


def command_result(context: StepContext, checkout: Checkout, command: str, output: str) -> CommandResult:
    full = context.facts.blob(output.encode()) if len(output) > limits.TOOL_RESULT else None
    return CommandResult(
        command=command,
        ending="exited",
        output=clip(output, limits.TOOL_RESULT),
        full=full,
        workspace=checkout.workspace,
    )


async def run_once(
    context: StepContext, work: Callable[[Checkout, Timeouts], Awaitable[CommandResult]]
) -> CommandResult | WaitOpened:
    worker = context.worker
    key = effect_key(context)
    stored = await worker.store.facts.effect(key, CommandResult)
    if stored:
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
    timers = timers_for(context.definition.pipeline, context.path, _DEFAULT_TIMERS)
    began = worker.clock.now()
    async with context.open_checkout() as checkout:
        # A release is tried regardless: what it leaves behind may cost more than a failed command.
        failure = await checkout.set_up()
        if failure and not _releases(context):
            done = command_result(context, checkout, "setup", failure).but(exit_code=1, setup=True)
        else:
            done = await work(checkout, Timeouts(worker.clock, timers.timeout or 0, timers.idle_timeout or 0))
    return await worker.store.facts.commit(
        Effect(key, context.run.id, context.attempt.id, worker.clock.now() - began), context.facts, done
    )
