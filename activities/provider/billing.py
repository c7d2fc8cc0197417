"""A model call with its money: reserved before, billed after, and tried again through Temporal."""

import random
from collections.abc import Sequence
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from towpath import catalog
from towpath.activities.clock import Watch
from towpath.activities.host import Host
from towpath.activities.policy import Policy
from towpath.activities.provider import prices, wire
from towpath.activities.provider.faults import Fault
from towpath.activities.provider.stream import Reply, ask
from towpath.contracts.attempt import Stop, Turn
from towpath.contracts.errors import Refused
from towpath.contracts.money import Budget, Charge, Tokens
from towpath.contracts.roles import Agent
from towpath.store.facts import Facts, Message
from towpath.store.spending import Bill, Start

_LONGEST_BACKOFF = 60
_LONGEST_RETRY_AFTER = 900
_FRAMING_TOKENS = 1000
"""What the provider adds to a request, such as its own instructions on tools."""


def check_priced(policy: Policy, agent: Agent, budget: Budget) -> None:
    for model in filter(None, (agent.model, agent.escalate_to)):
        if budget.cost_cap is not None and prices.cost_of(policy, agent.provider, model, Tokens()) is None:
            raise Refused(
                f'the model "{model}" has no known price, so a cost cap cannot hold; name one such as '
                f"{' or '.join(catalog.table('models'))}, give its price in the worker's TOWPATH_MODELS, "
                'or set max_cost to "unlimited"',
                "unpriced_model",
            )


async def consult(
    host: Host,
    turn: Turn,
    agent: Agent,
    conversation: Sequence[Message],
    counted: int,
    facts: Facts,
    watch: Watch,
) -> Reply | Fault | Stop:
    """Call the model, of whose input `counted` tokens are known. A reply's bill is left in `facts`."""
    model, policy = conversation[0]["model"], host.policy
    try:
        client = host.clients.get(agent.provider)
    except Refused as refusal:
        return Stop(kind="provider", code=refusal.code, text=refusal.message)
    check_priced(policy, agent, turn.budget)
    most = Tokens(
        cache_write=counted + wire.unsent_bytes(conversation) + _FRAMING_TOKENS,
        output=agent.max_output_tokens,
    )
    worst = Charge(cost=prices.cost_of(policy, agent.provider, model, most) or 0, tokens=most.total)
    start = Start(turn.cursor.key(turn.ticket), turn.ticket.run, activity.info().workflow_id or "", model)
    if reason := await host.store.spending.reserve(start, turn.budget, worst):
        return Stop(kind="budget", text=reason)
    body = wire.body_of(conversation) | ({"output_config": {"effort": agent.effort}} if agent.effort else {})
    reply = await ask(client, model, agent.max_output_tokens, body, watch)
    if isinstance(reply, Reply):
        cost = prices.cost_of(policy, agent.provider, model, reply.tokens) if reply.tokens else None
        facts.bill = Bill(start.id, reply.tokens, cost)
        return reply
    bill = Bill(start.id, Tokens(), 0, reply.code) if reply.free else Bill(start.id, None, None, reply.code)
    await host.store.facts.save(Facts(facts.family, bill=bill))
    if reply.remedy == "retry":
        return _try_again(host, reply, await host.store.spending.failures(start.key, start.round))
    if reply.remedy == "compact":
        return reply
    return Stop(kind="provider" if reply.remedy == "wait" else "failed", code=reply.code, text=reply.text)


def _try_again(host: Host, fault: Fault, failures: int) -> Stop:
    asked = fault.retry_after or 0
    if failures > host.policy.provider_retries or not asked <= _LONGEST_RETRY_AFTER:
        later = f", and asks for {asked:.0f} s of rest" if asked > 0 else ""
        return Stop(
            kind="provider",
            code=fault.code,
            text=f"the provider failed {failures} times{later}: {fault.text}",
        )
    backoff = min(
        host.policy.provider_backoff * 2 ** min(failures - 1, 20), _LONGEST_BACKOFF
    ) * random.uniform(0.75, 1)
    delay = timedelta(seconds=max(backoff, asked))
    raise ApplicationError(
        fault.text, type=fault.code, next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN
    )
