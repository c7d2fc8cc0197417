"""What verify and shell steps share: running commands once, as one effect."""

from collections.abc import Awaitable, Callable

from towpath.activities.run.commands import effect_key
from towpath.activities.run.context import StepContext
from towpath.contracts.money import out_of_time
from towpath.contracts.run.commands import CommandResult
from towpath.contracts.run.journal import WaitOpened
from towpath.store.facts import Effect

FEEDBACK_LENGTH = 20_000


def last_line(done: CommandResult) -> str:
    return done.output.rstrip().rpartition("\n")[2]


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
