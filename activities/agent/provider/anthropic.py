"""One streamed call of the Messages API."""

import asyncio
import contextlib
import json
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any

import anthropic
import httpx2

from towpath.activities.agent.provider import messages
from towpath.activities.agent.provider.clients import Client
from towpath.activities.agent.provider.errors import ProviderError, classify
from towpath.activities.runtime.timeouts import Timeouts
from towpath.contracts.money import Tokens
from towpath.contracts.roles import Agent
from towpath.store.facts import Message

_GROWING = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


@dataclass
class ModelReply:
    blocks: dict[int, dict[str, Any]] = field(default_factory=dict)
    inputs: dict[int, list[str]] = field(default_factory=dict)
    usage: dict[str, Any] = field(default_factory=dict)
    stop_reason: str = ""
    complete: bool = False

    def take(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "message_start":
                self.usage = event["message"].get("usage") or {}
            case "content_block_start":
                self.blocks[event["index"]] = event["content_block"]
            case "content_block_delta" if event["delta"]["type"] == "input_json_delta":
                self.inputs.setdefault(event["index"], []).append(event["delta"]["partial_json"])
            case "content_block_delta" if key := _GROWING.get(event["delta"]["type"]):
                block = self.blocks[event["index"]]
                block[key] = block.get(key, "") + event["delta"][key]
            case "message_delta":
                self.stop_reason = event["delta"].get("stop_reason") or ""
                self.usage |= {
                    key: value for key, value in (event.get("usage") or {}).items() if value is not None
                }
            case "message_stop":
                self.complete = True

    @property
    def message(self) -> Message:
        content = []
        for index, block in sorted(self.blocks.items()):
            raw = "".join(self.inputs.get(index, []))
            if raw:
                block = block | {"input": _object(raw)}
            # The API sends blank text blocks, but refuses to take them back.
            if block["type"] != "text" or block["text"].strip():
                content.append(block)
        return {"role": "assistant", "content": content}

    @property
    def tokens(self) -> Tokens | None:
        if "input_tokens" not in self.usage or "output_tokens" not in self.usage:
            return None
        parts = self.usage.get("iterations") or [self.usage]

        def total(name: str) -> int:
            return sum(part.get(f"{name}_tokens") or 0 for part in parts)

        return Tokens(
            input=total("input"),
            output=total("output"),
            cache_read=total("cache_read_input"),
            cache_write=total("cache_creation_input"),
        )


def _object(raw: str) -> dict[str, Any]:
    try:
        value = json.loads(raw, parse_constant=str)
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"invalid_json": raw}


async def read_stream(
    client: Client, conversation: Sequence[Message], agent: Agent, reply: ModelReply, timeouts: Timeouts
) -> None:
    settings: dict[str, Any] = {"output_config": {"effort": agent.effort}} if agent.effort else {}
    if isinstance(client, anthropic.AsyncAnthropic):
        settings |= {"model": conversation[0]["model"], "max_tokens": agent.max_output_tokens, "stream": True}
        return await _read_raw_stream(client, messages.serialised(conversation, settings), reply, timeouts)
    body = messages.body_of(conversation) | settings
    # As `extra_body`, messages skip the SDK's rewriting, which is slow and need not keep their keys' order.
    stream = await client.messages.create(
        model=conversation[0]["model"],
        max_tokens=agent.max_output_tokens,
        messages=[],
        stream=True,
        extra_body=body,
    )
    async with stream:
        async for event in stream:
            timeouts.touch()
            reply.take(event.to_dict(warnings=False))


async def _read_raw_stream(
    client: anthropic.AsyncAnthropic, content: bytes, reply: ModelReply, timeouts: Timeouts
) -> None:
    """Stream through the SDK's transport, but skip its request and event models, which take most of the time."""
    response = await client.post("/v1/messages", cast_to=httpx2.Response, content=content, stream=True)
    async with contextlib.aclosing(response):
        async for event in anthropic.AsyncStream.raw_events(response):
            if event.event == "error":
                raise anthropic.APIStatusError(event.data, response=response, body=event.json())
            if event.event != "ping" and event.data != "[DONE]":
                timeouts.touch()
                reply.take(event.json())


async def await_reply(
    stream: Coroutine[Any, Any, None], reply: ModelReply, client: Client, timeouts: Timeouts
) -> ModelReply | ProviderError:
    reading = asyncio.create_task(stream)
    try:
        timer = await timeouts.until(reading)
    finally:
        reading.cancel()
    if reply.complete:
        return reply
    if timer == "timeout":
        return ProviderError("fail", "timeout", "the attempt passed its timeout during a model call")
    if timer is None and (error := reading.exception()):
        return classify(error, client)
    return ProviderError(
        "retry", "broken_stream", "the reply went silent" if timer else "the reply ended early"
    )
