"""Calls of the Messages API."""

import contextlib
from typing import Any

import anthropic
import httpx2

from towpath.activities.agent.provider import messages
from towpath.activities.agent.provider.reply import ModelCall, ModelReply
from towpath.activities.connections.clients import Client


async def read_stream(client: Client, call: ModelCall, reply: ModelReply) -> None:
    if isinstance(client, anthropic.AsyncAnthropic):
        return await _read_raw_stream(client, call, reply)
    stream = await _create(client, call, stream=True)
    reply.response = stream.response
    async with stream:
        async for event in stream:
            reply.take(event.to_dict(warnings=False))


async def read_cache(client: Client, call: ModelCall, reply: ModelReply) -> None:
    """Send a request for no tokens, which renews the cache and cannot be streamed."""
    reply.usage = (await _create(client, call, stream=False)).usage.to_dict(warnings=False)
    reply.complete = True


def _settings(call: ModelCall) -> dict[str, Any]:
    settings: dict[str, Any] = {"output_config": {"effort": call.effort}} if call.effort else {}
    if call.facts.always_thinks:
        # Without a summary, what such a model says between its tool calls is empty.
        settings["thinking"] = {"type": "adaptive", "display": "summarized"}
    return settings


async def _create(client: Client, call: ModelCall, stream: bool) -> Any:
    # As `extra_body`, messages skip the SDK's rewriting, which is slow and need not keep their keys' order.
    body = messages.body_of(call.conversation) | _settings(call)
    return await client.messages.create(
        model=call.model, max_tokens=call.max_tokens, messages=[], stream=stream, extra_body=body
    )


async def _read_raw_stream(client: anthropic.AsyncAnthropic, call: ModelCall, reply: ModelReply) -> None:
    """Stream through the SDK's transport, but skip its request and event models, which take most of the time."""
    settings = _settings(call) | {"model": call.model, "max_tokens": call.max_tokens, "stream": True}
    content = messages.serialised(call.conversation, settings)
    response = await client.post("/v1/messages", cast_to=httpx2.Response, content=content, stream=True)
    reply.response = response
    async with contextlib.aclosing(response):
        async for event in anthropic.AsyncStream.raw_events(response):
            if event.event == "error":
                raise anthropic.APIStatusError(event.data, response=response, body=event.json())
            if event.event != "ping" and event.data != "[DONE]":
                reply.take(event.json())
