"""Requesting a reply, in the connection's protocol. Temporal retries what fails."""

import random
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.progress import report_progress
from towpath.activities.agent.provider import anthropic, messages, models, openai_chat, openai_responses
from towpath.activities.agent.provider.billing import (
    FRAMING_TOKENS,
    LONGEST_RETRY_AFTER,
    bill_for,
    key_of,
    reserve,
    share_slowdown,
)
from towpath.activities.agent.provider.errors import ProviderError
from towpath.activities.agent.provider.reply import ModelCall, ModelReply, await_reply
from towpath.activities.connections.clients import Client
from towpath.activities.connections.keys import connection_of
from towpath.activities.context import WorkerContext
from towpath.activities.run.interruption import defer_to_starter
from towpath.activities.runtime.outages import try_again_in
from towpath.activities.runtime.ownership import work_lost
from towpath.activities.runtime.settings import Connection
from towpath.activities.runtime.telemetry import describe_span
from towpath.contracts.errors import Refused
from towpath.contracts.money import Tokens
from towpath.contracts.run.agent import AgentInput, AgentResult, Cursor, Stop
from towpath.contracts.text import counted
from towpath.store.facts import Facts, Message

_LONGEST_BACKOFF = 60
_TURNS_BETWEEN_REFUSALS = 4
_CACHE_LASTS = 300
_WORTH_NAMING = 4000


def call_for(effect: EffectBuilder, conversation: list[Message], max_tokens: int) -> ModelCall:
    settings, agent = effect.worker.settings, effect.config.agent
    model = conversation[0]["model"]
    return ModelCall(
        conversation,
        models.name_at(settings, agent.connection, model),
        models.facts_of(settings, agent.connection, model),
        max_tokens,
        agent.effort,
    )


async def request_reply(
    effect: EffectBuilder, call: ModelCall, known: int
) -> ModelReply | ProviderError | Stop:
    """Call the model, and leave the bill in the effect. `known` is how many tokens of the input were counted before.

    An error is given back only if a changed request could mend it.
    """
    worker, request, connection = effect.worker, effect.input, effect.config.agent.connection
    timeouts = effect.timeouts()
    try:
        client = await worker.clients.paid_by(connection, request.ticket.credential)
    except Refused as refusal:
        return Stop(kind="provider", code=refusal.code, text=refusal.message)
    most = Tokens(
        cache_write=known + messages.unsent_bytes(call.conversation) + FRAMING_TOKENS, output=call.max_tokens
    )
    if await worker.store.spending.began(effect.key):
        await defer_to_starter(worker, effect.key)
        if await worker.store.facts.effect(effect.key, AgentResult):
            # The other worker has stored its reply just now, and the next try finds that.
            raise work_lost()
    with timeouts.paused():
        reserved = await reserve(worker, request, effect.key, connection, call.model, most, key_of(client))
    if isinstance(reserved, Stop):
        return reserved
    start, max_tokens = reserved
    coming = ModelReply()
    reading = _read(
        client, connection_of(worker.settings, connection), replace(call, max_tokens=max_tokens), coming
    )
    reply = await await_reply(reading, coming, client, timeouts)
    if isinstance(reply, ModelReply):
        bill = bill_for(worker.settings, connection, start, reply.tokens)
        effect.facts.bill = replace(bill, miss=_why_missed(request.cursor, known, reply.tokens))
        _describe_call(effect, call, reply)
        return reply
    await worker.store.facts.save(
        Facts(effect.facts.family, bill=bill_for(worker.settings, connection, start, reply))
    )
    await share_slowdown(worker, key_of(client), reply)
    if reply.remedy == "retry":
        return await _try_again(
            worker, request, reply, await worker.store.spending.failures(start.key, start.round)
        )
    if reply.remedy in ("compact", "correct") or 0 < (reply.longest_reply or 0) < max_tokens:
        return reply
    if reply.suspects_conversation and _may_begin_again(effect):
        return reply
    return Stop(kind="provider" if reply.remedy == "wait" else "failed", code=reply.code, text=reply.text)


def _may_begin_again(effect: EffectBuilder) -> bool:
    """An earlier request of this conversation was taken. If beginning again did not help last time, it will not now."""
    cursor = effect.input.cursor
    is_recent = (
        0 < cursor.turn - cursor.refused_at < _TURNS_BETWEEN_REFUSALS and cursor.refused_at > cursor.floor
    )
    return bool(messages.last_reply(effect.conversation)) and not is_recent and cursor.lapses < 3


def _why_missed(cursor: Cursor, known: int, tokens: Tokens | None) -> str | None:
    """A provider that reports no writes to its cache may have none, so only a rewrite counts as a miss."""
    if (
        not (tokens and cursor.cached_at and known)
        or known < _WORTH_NAMING
        or tokens.cache_write * 2 < known
        or tokens.cache_read * 2 > known
    ):
        return None
    idle = time.time() - cursor.cached_at
    if idle > _CACHE_LASTS:
        return f"the conversation had been idle for {idle / 60:.0f} minutes"
    return "the provider no longer had the conversation"


def _describe_call(effect: EffectBuilder, call: ModelCall, reply: ModelReply) -> None:
    protocol = connection_of(effect.worker.settings, effect.config.agent.connection).protocol
    described: dict[str, str | int | list[str]] = {
        "operation.name": "chat",
        "provider.name": {"bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai"}.get(protocol, protocol),
        "request.model": call.model,
        "request.max_tokens": call.max_tokens,
        "conversation.id": f"{effect.input.ticket.run}/{effect.input.ticket.attempt}",
        "response.finish_reasons": [reply.stop_reason or "unknown"],
    }
    if reply.tokens:
        described |= {
            "usage.input_tokens": reply.tokens.total - reply.tokens.output,
            "usage.output_tokens": reply.tokens.output,
            "usage.cache_read.input_tokens": reply.tokens.cache_read,
            "usage.cache_creation.input_tokens": reply.tokens.cache_write,
        }
    describe_span(described)


async def _read(client: Client, connection: Connection, call: ModelCall, reply: ModelReply) -> None:
    if connection.protocol != "openai":
        return await anthropic.read_stream(client, call, reply)
    if connection.api == "responses":
        return await openai_responses.read_stream(client, call, reply)
    return await openai_chat.read_stream(client, connection, call, reply)


async def _try_again(worker: WorkerContext, request: AgentInput, fault: ProviderError, failures: int) -> Stop:
    asked = fault.retry_after or 0
    if failures > worker.settings.provider_retries or not asked <= LONGEST_RETRY_AFTER:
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
    raise try_again_in(delay.total_seconds(), fault.text, fault.code)
