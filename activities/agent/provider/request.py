"""Requesting a reply: its cost is reserved before the call and billed after, and Temporal retries failures."""

import random
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from towpath import catalog
from towpath.activities.agent.progress import report_progress
from towpath.activities.agent.provider import anthropic, messages, openai, prices
from towpath.activities.agent.provider.anthropic import ModelReply
from towpath.activities.agent.provider.connections import connection_of
from towpath.activities.agent.provider.errors import ProviderError
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.interruption import defer_to_starter
from towpath.activities.runtime.ownership import await_ownership_if_late, work_lost
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.telemetry import count
from towpath.activities.runtime.timeouts import Timeouts
from towpath.contracts.errors import Refused
from towpath.contracts.money import Budget, Charge, Tokens
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import AgentInput, AgentResult, Stop
from towpath.contracts.text import counted, preview
from towpath.store.facts import Facts, Message
from towpath.store.spending import Bill, Start

_LONGEST_BACKOFF = 60
_LONGEST_RETRY_AFTER = 900
FRAMING_TOKENS = 1000
"""What the provider adds to a request, such as its own instructions on tools."""


def check_priced(settings: WorkerSettings, agent: Agent, budget: Budget) -> None:
    for model in filter(None, (agent.model, agent.escalate_to)):
        if (
            budget.cost_cap is not None
            and prices.cost_of(settings, agent.connection, model, Tokens()) is None
        ):
            raise _unpriced(model)


def _unpriced(model: str) -> Refused:
    return Refused(
        f'the model "{preview(model)}" has no known price, so a cost cap cannot hold; name one such as '
        f"{' or '.join(catalog.table('models'))}, give its price in the worker's TOWPATH_MODELS, "
        'or set max_cost to "unlimited"',
        "unpriced_model",
    )


async def reserve(
    worker: WorkerContext, request: AgentInput, key: str, connection: str, model: str, most: Tokens
) -> Start | Stop:
    """Record that a call starts, if the budget covers the most that it could take."""
    cost = prices.cost_of(worker.settings, connection, model, most)
    attempt = request.ticket
    budget = await worker.store.journals.budget(attempt.run, request.budget, request.budget_at)
    if cost is None and budget.cost_cap is not None:
        raise _unpriced(model)
    await await_ownership_if_late()
    start = Start(
        key, attempt.run, activity.info().workflow_id or "", worker.process_queue, model, attempt.attempt
    )
    reason = await worker.store.spending.reserve(start, budget, Charge(cost=cost or 0, tokens=most.total))
    return Stop(kind="budget", text=reason) if reason else start


def bill_for(
    settings: WorkerSettings, connection: str, start: Start, ending: Tokens | ProviderError | None
) -> Bill:
    if isinstance(ending, ProviderError):
        count("provider_retries" if ending.remedy == "retry" else "provider_refusals", code=ending.code)
        if ending.free:
            return Bill(start.id, Tokens(), 0, ending.code)
        return Bill(start.id, None, None, ending.code)
    cost = prices.cost_of(settings, connection, model := start.model or "", ending) if ending else None
    for kind, amount in ending or ():
        count("tokens", amount, model=model, kind=kind)
    count(*(("unpriced_calls", 1) if cost is None else ("cost_microdollars", round(cost * 1e6))), model=model)
    return Bill(start.id, ending, cost)


async def request_reply(
    worker: WorkerContext,
    request: AgentInput,
    agent: Agent,
    conversation: Sequence[Message],
    known: int,
    facts: Facts,
    timeouts: Timeouts,
) -> ModelReply | ProviderError | Stop:
    """Call the model, and leave the bill in `facts`. `known` is how many tokens of the input were counted before."""
    try:
        client = await worker.clients.paid_by(agent.connection, request.ticket.credential)
    except Refused as refusal:
        return Stop(kind="provider", code=refusal.code, text=refusal.message)
    most = Tokens(
        cache_write=known + messages.unsent_bytes(conversation) + FRAMING_TOKENS,
        output=agent.max_output_tokens,
    )
    key = request.cursor.key(request.ticket)
    if await worker.store.spending.began(key):
        await defer_to_starter(worker, key)
        if await worker.store.facts.effect(key, AgentResult):
            # The other worker has stored its reply just now, and the next try finds that.
            raise work_lost()
    with timeouts.paused():
        start = await reserve(worker, request, key, agent.connection, conversation[0]["model"], most)
    if isinstance(start, Stop):
        return start
    connection = connection_of(worker.settings, agent.connection)
    coming = ModelReply()
    if connection.protocol == "openai":
        reading = openai.read_stream(client, connection, conversation, agent, coming, timeouts)
    else:
        reading = anthropic.read_stream(client, conversation, agent, coming, timeouts)
    reply = await anthropic.await_reply(reading, coming, client, timeouts)
    if isinstance(reply, ModelReply):
        facts.bill = bill_for(worker.settings, agent.connection, start, reply.tokens)
        return reply
    await worker.store.facts.save(
        Facts(facts.family, bill=bill_for(worker.settings, agent.connection, start, reply))
    )
    if reply.remedy == "retry":
        return await _try_again(
            worker, request, reply, await worker.store.spending.failures(start.key, start.round)
        )
    if reply.remedy == "compact":
        return reply
    return Stop(kind="provider" if reply.remedy == "wait" else "failed", code=reply.code, text=reply.text)


async def _try_again(worker: WorkerContext, request: AgentInput, fault: ProviderError, failures: int) -> Stop:
    asked = fault.retry_after or 0
    if failures > worker.settings.provider_retries or not asked <= _LONGEST_RETRY_AFTER:
        later = f", and asks for {asked:.0f} s of rest" if asked > 0 else ""
        return Stop(
            kind="provider",
            code=fault.code,
            text=f"the provider failed {failures} times{later}: {fault.text}",
        )
    backoff = min(
        worker.settings.provider_backoff * 2 ** min(failures - 1, 20), _LONGEST_BACKOFF
    ) * random.uniform(0.75, 1)
    delay = timedelta(seconds=max(backoff, asked))
    trouble = f"the provider has failed {counted(failures, 'time')}: {fault.text}"
    await worker.store.notes.add(
        request.ticket.run, request.ticket.attempt, request.cursor.turn + 1, "event", trouble
    )
    await report_progress(worker, request, trouble, datetime.now(UTC) + delay)
    raise ApplicationError(
        fault.text, type=fault.code, next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN
    )
