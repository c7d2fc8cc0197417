"""What a model call costs: the most that it could is reserved before it, and the real amount is billed after."""

from temporalio import activity

from towpath.activities.agent.provider import models
from towpath.activities.agent.provider.errors import ProviderError
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.ownership import await_ownership_if_late
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.telemetry import count
from towpath.contracts.errors import Refused
from towpath.contracts.money import Budget, Charge, Tokens, affordable_output, shortfall
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import AgentInput, Stop
from towpath.contracts.text import preview
from towpath.store.spending import Bill, Start

FRAMING_TOKENS = 1000
"""What the provider adds to a request, such as its own instructions on tools."""
SHORTEST_REPLY = 4096
"""With less room than this, a model that thinks would be cut off before it had said anything."""


def check_priced(settings: WorkerSettings, agent: Agent, budget: Budget) -> None:
    for model in filter(None, (agent.model, agent.escalate_to)):
        if (
            budget.cost_cap is not None
            and models.cost_of(settings, agent.connection, model, Tokens()) is None
        ):
            raise _unpriced(model)


def _unpriced(model: str) -> Refused:
    return Refused(
        f'the model "{preview(model)}" has no known price, so a cost cap cannot hold; '
        "name another, give its price in the worker's TOWPATH_MODELS, "
        'or set max_cost to "unlimited"',
        "unpriced_model",
    )


async def reserve(
    worker: WorkerContext, request: AgentInput, key: str, connection: str, model: str, most: Tokens
) -> tuple[Start, int] | Stop:
    """Record that a call starts, and give its limit on output: that of `most`, or as much as the budget has left."""

    def charge(output: int) -> Charge:
        tokens = most.but(output=output)
        cost = models.cost_of(worker.settings, connection, model, tokens)
        if cost is None and budget.cost_cap is not None:
            raise _unpriced(model)
        return Charge(cost=cost or 0, tokens=tokens.total)

    attempt = request.ticket
    budget = await worker.store.journals.budget(attempt.run, request.budget, request.budget_at)
    await await_ownership_if_late()
    start = Start(
        key, attempt.run, activity.info().workflow_id or "", worker.process_queue, model, attempt.attempt
    )
    output = most.output
    least = min(output, SHORTEST_REPLY)
    while spent := await worker.store.spending.reserve(start, budget, charge(output)):
        reason = shortfall(budget, spent, charge(least))
        if reason or output == least:
            return Stop(kind="budget", text=reason or "the cost cap is reached")
        fitting = affordable_output(
            budget, spent, charge(output), output, charge(output).cost - charge(0).cost
        )
        output = max(min(fitting, output - 1), least)
    return start, output


def bill_for(
    settings: WorkerSettings, connection: str, start: Start, ending: Tokens | ProviderError | None
) -> Bill:
    if isinstance(ending, ProviderError):
        count("provider_retries" if ending.remedy == "retry" else "provider_refusals", code=ending.code)
        if ending.free:
            return Bill(start.id, Tokens(), 0, ending.code)
        return Bill(start.id, None, None, ending.code)
    cost = models.cost_of(settings, connection, model := start.model or "", ending) if ending else None
    for kind, amount in ending or ():
        count("tokens", amount, model=model, kind=kind)
    count(*(("unpriced_calls", 1) if cost is None else ("cost_microdollars", round(cost * 1e6))), model=model)
    return Bill(start.id, ending, cost)
