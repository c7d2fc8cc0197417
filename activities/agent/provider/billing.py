"""What a model call costs: the most that it could is reserved before it, and the real amount is billed after."""

import random
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from temporalio import activity

from towpath.activities.agent.provider import models
from towpath.activities.agent.provider.errors import ProviderError
from towpath.activities.context import WorkerContext
from towpath.activities.runtime.ownership import await_ownership_if_late
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.telemetry import count
from towpath.contracts.base import digest
from towpath.contracts.errors import Refused
from towpath.contracts.money import Budget, Charge, Tokens, affordable_output, dollars, shortfall
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import AgentInput, Stop
from towpath.contracts.tenants import CAP_REACHED, Tenant
from towpath.contracts.text import preview
from towpath.store.spending import Bill, KeyRests, Start, TenantShort

FRAMING_TOKENS = 1000
"""What the provider adds to a request, such as its own instructions on tools."""
SHORTEST_REPLY = 4096
"""With less room than this, a model that thinks would be cut off before it had said anything."""


LONGEST_RETRY_AFTER = 900
_SECOND_LOOK = 1.0


@dataclass
class NotYet(Exception):
    """A model call may start only after so many seconds. `call_model` then ends, and Temporal runs it again."""

    seconds: float
    reason: str
    """What the run's progress says meanwhile, if the wait is worth telling of."""
    code: str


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


def unpriced_for_tenant(model: str, tenant: str) -> Refused:
    return Refused(
        f'the model "{preview(model)}" has no known price, so the cap of tenant {tenant} cannot hold; '
        "name another, or give its price in the worker's TOWPATH_MODELS",
        "unpriced_model",
    )


def paying_key(url: object, key: str | None) -> str:
    """Name a key without keeping it. Where there is no key, as on Bedrock, the host stands for the account."""
    return digest(urlsplit(str(url)).netloc, key)


def key_of(client: Any) -> str:
    return paying_key(
        client.base_url, getattr(client, "api_key", None) or getattr(client, "auth_token", None)
    )


async def reserve(
    worker: WorkerContext,
    request: AgentInput,
    key: str,
    connection: str,
    model: str,
    most: Tokens,
    paid_with: str,
) -> tuple[Start, int] | Stop:
    """Record that a call starts, and give its limit on output: that of `most`, or as much as the caps leave.

    It raises `NotYet` while the key must rest, and while the tenant's other calls have reserved all of its room.
    """

    def charge(output: int) -> Charge:
        tokens = most.but(output=output)
        return Charge(
            cost=models.cost_of(worker.settings, connection, model, tokens) or 0, tokens=tokens.total
        )

    attempt = request.ticket
    budget = await worker.store.journals.budget(attempt.run, request.budget, request.budget_at)
    is_priced = models.cost_of(worker.settings, connection, model, most) is not None
    if budget.cost_cap is not None and not is_priced:
        raise _unpriced(model)
    start = Start(
        key, attempt.run, activity.info().workflow_id or "", worker.process_queue, model, attempt.attempt
    )
    output = most.output
    least = min(output, SHORTEST_REPLY)
    while True:
        await await_ownership_if_late()
        obstacle = await worker.store.spending.reserve(start, budget, charge(output), is_priced, paid_with)
        if obstacle is None:
            return start, output
        if isinstance(obstacle, KeyRests):
            raise _rest(obstacle.seconds)
        output_cost = charge(output).cost - charge(0).cost
        if isinstance(obstacle, TenantShort):
            tenant = await _tenant_of(worker, attempt.run)
            if not is_priced:
                raise unpriced_for_tenant(model, tenant.name)
            if await worker.store.tenants.has_other_calls_under_way(tenant.name, attempt.run):
                raise NotYet(random.uniform(0.5, 1) * _SECOND_LOOK, "", "tenant_reserved")
            if output == least or charge(least).cost > obstacle.room:
                return _at_the_tenants_cap(tenant, charge(least).cost)
            fitting = affordable_output(
                Budget(max_cost=obstacle.room), Charge(), charge(output), output, output_cost
            )
        else:
            reason = shortfall(budget, obstacle, charge(least))
            if reason or output == least:
                return Stop(kind="budget", text=reason or "the cost cap is reached")
            fitting = affordable_output(budget, obstacle, charge(output), output, output_cost)
        output = max(min(fitting, output - 1), least)


async def check_key_is_rested(worker: WorkerContext, paid_with: str) -> None:
    seconds = await worker.store.spending.rest_of(paid_with)
    if seconds:
        raise _rest(seconds)


def _rest(seconds: float) -> NotYet:
    # Runs wake a little apart, or they would all be refused again together.
    return NotYet(
        seconds * random.uniform(1, 1.2),
        "the provider has asked every run on this key to slow down",
        "key_rests",
    )


async def _tenant_of(worker: WorkerContext, run: str) -> Tenant:
    return await worker.store.tenants.get((await worker.store.tenants.marks(run)).tenant or "")


def _at_the_tenants_cap(tenant: Tenant, cost: float) -> Stop:
    text = (
        f"tenant {tenant.name} has used {dollars(tenant.spent)} of its {dollars(tenant.max_cost or 0)} a {tenant.per}, "
        f"and the next call could cost {dollars(cost)}; the run goes on by itself when there is room"
    )
    return Stop(kind="budget", code=CAP_REACHED, text=text, needs=cost)


def bill_for(
    settings: WorkerSettings, connection: str, start: Start, ending: Tokens | ProviderError | None
) -> Bill:
    if isinstance(ending, ProviderError):
        count("provider_retries" if ending.remedy == "retry" else "provider_refusals", code=ending.code)
        if ending.free:
            return Bill(start.id, Tokens(), 0, ending.code)
        return Bill(start.id, None, None, ending.code)
    model = start.model or ""
    cost = models.cost_of(settings, connection, model, ending) if ending else None
    for kind, amount in ending or ():
        count("tokens", amount, model=model, kind=kind)
    if cost is None:
        count("unpriced_calls", model=model)
    else:
        count("cost_microdollars", round(cost * 1e6), model=model)
    saved = 0.0
    if ending and cost is not None and (ending.cache_read or ending.cache_write):
        # A call for no output only keeps the cache, and would not have been made without one.
        plain = (
            Tokens(input=ending.total - ending.output, output=ending.output) if ending.output else Tokens()
        )
        saved = (models.cost_of(settings, connection, model, plain) or 0) - cost
    return Bill(start.id, ending, cost, saved=saved)


async def share_slowdown(worker: WorkerContext, paid_with: str, fault: ProviderError) -> None:
    """Hold back every call on a key whose rate limit was reached. A very long rest is for a person to see to."""
    seconds = fault.retry_after or worker.settings.provider_backoff
    if fault.rate_limited and 0 < seconds <= LONGEST_RETRY_AFTER:
        await worker.store.spending.slow_down(paid_with, seconds)
