"""A model call with its money: reserved before, billed after, and tried again through Temporal."""

import random
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from towpath import catalog
from towpath.activities.agent.progress import pulse
from towpath.activities.agent.provider import anthropic, messages, openai, prices
from towpath.activities.agent.provider.anthropic import Reply
from towpath.activities.agent.provider.connections import connection_of
from towpath.activities.agent.provider.errors import Fault
from towpath.activities.runtime.context import Host
from towpath.activities.runtime.settings import Policy
from towpath.activities.runtime.telemetry import count
from towpath.activities.runtime.timeouts import Watch
from towpath.contracts.errors import Refused
from towpath.contracts.money import Budget, Charge, Tokens
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import Stop, Turn
from towpath.contracts.text import counted, preview
from towpath.store.facts import Facts, Message
from towpath.store.spending import Bill, Start

_LONGEST_BACKOFF = 60
_LONGEST_RETRY_AFTER = 900
FRAMING_TOKENS = 1000
"""What the provider adds to a request, such as its own instructions on tools."""


def check_priced(policy: Policy, agent: Agent, budget: Budget) -> None:
    for model in filter(None, (agent.model, agent.escalate_to)):
        if budget.cost_cap is not None and prices.cost_of(policy, agent.connection, model, Tokens()) is None:
            raise _unpriced(model)


def _unpriced(model: str) -> Refused:
    return Refused(
        f'the model "{preview(model)}" has no known price, so a cost cap cannot hold; name one such as '
        f"{' or '.join(catalog.table('models'))}, give its price in the worker's TOWPATH_MODELS, "
        'or set max_cost to "unlimited"',
        "unpriced_model",
    )


async def reserve(
    host: Host, turn: Turn, key: str, connection: str, model: str, most: Tokens
) -> Start | Stop:
    """Record that a call starts, if the budget covers the most that it could take."""
    cost = prices.cost_of(host.policy, connection, model, most)
    if cost is None and turn.budget.cost_cap is not None:
        raise _unpriced(model)
    start = Start(key, turn.ticket.run, activity.info().workflow_id or "", model, turn.ticket.attempt)
    reason = await host.store.spending.reserve(start, turn.budget, Charge(cost=cost or 0, tokens=most.total))
    return Stop(kind="budget", text=reason) if reason else start


def bill_for(policy: Policy, connection: str, start: Start, ending: Tokens | Fault | None) -> Bill:
    if isinstance(ending, Fault):
        count("provider_retries" if ending.remedy == "retry" else "provider_refusals", code=ending.code)
        return (
            Bill(start.id, Tokens(), 0, ending.code)
            if ending.free
            else Bill(start.id, None, None, ending.code)
        )
    cost = prices.cost_of(policy, connection, model := start.model or "", ending) if ending else None
    for kind, amount in ending or ():
        count("tokens", amount, model=model, kind=kind)
    count(*(("unpriced_calls", 1) if cost is None else ("cost_microdollars", round(cost * 1e6))), model=model)
    return Bill(start.id, ending, cost)


async def consult(
    host: Host,
    turn: Turn,
    agent: Agent,
    conversation: Sequence[Message],
    known: int,
    facts: Facts,
    watch: Watch,
) -> Reply | Fault | Stop:
    """Call the model, of whose input `known` tokens have been counted. A reply's bill is left in `facts`."""
    try:
        client = await host.clients.paid_by(agent.connection, turn.ticket.credential)
    except Refused as refusal:
        return Stop(kind="provider", code=refusal.code, text=refusal.message)
    most = Tokens(
        cache_write=known + messages.unsent_bytes(conversation) + FRAMING_TOKENS,
        output=agent.max_output_tokens,
    )
    start = await reserve(
        host, turn, turn.cursor.key(turn.ticket), agent.connection, conversation[0]["model"], most
    )
    if isinstance(start, Stop):
        return start
    connection, coming = connection_of(host.policy, agent.connection), Reply()
    listening = (
        openai.listen(client, connection, conversation, agent, coming, watch)
        if connection.protocol == "openai"
        else anthropic.listen(client, conversation, agent, coming, watch)
    )
    reply = await anthropic.heard(listening, coming, client, watch)
    if isinstance(reply, Reply):
        facts.bill = bill_for(host.policy, agent.connection, start, reply.tokens)
        return reply
    await host.store.facts.save(
        Facts(facts.family, bill=bill_for(host.policy, agent.connection, start, reply))
    )
    if reply.remedy == "retry":
        return await _try_again(host, turn, reply, await host.store.spending.failures(start.key, start.round))
    if reply.remedy == "compact":
        return reply
    return Stop(kind="provider" if reply.remedy == "wait" else "failed", code=reply.code, text=reply.text)


async def _try_again(host: Host, turn: Turn, fault: Fault, failures: int) -> Stop:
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
    trouble = f"the provider has failed {counted(failures, 'time')}: {fault.text}"
    await host.store.notes.add(turn.ticket.run, turn.ticket.attempt, turn.cursor.turn + 1, "event", trouble)
    await pulse(host, turn, trouble, datetime.now(UTC) + delay)
    raise ApplicationError(
        fault.text, type=fault.code, next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN
    )
