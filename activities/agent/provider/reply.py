"""A model call, and its reply as that streams in."""

import asyncio
import json
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx2

from towpath.activities.agent.provider.errors import ProviderError, classify
from towpath.activities.connections.clients import Client
from towpath.activities.runtime.settings import ModelFacts
from towpath.activities.runtime.timeouts import Timeouts
from towpath.contracts.money import Tokens
from towpath.contracts.roles import Effort
from towpath.store.facts import Message

_GROWING = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


@dataclass(frozen=True)
class ModelCall:
    """One request, whatever the protocol."""

    conversation: Sequence[Message]
    model: str
    facts: ModelFacts
    max_tokens: int
    effort: Effort | None = None


@dataclass
class ModelReply:
    """A reply in the Messages API's form, as far as it has come."""

    blocks: dict[int, dict[str, Any]] = field(default_factory=dict)
    inputs: dict[int, list[str]] = field(default_factory=dict)
    renumbered: dict[int, int] = field(default_factory=dict)
    """Where the pieces of a call go, if the server has used its number for an earlier one."""
    usage: dict[str, Any] = field(default_factory=dict)
    stop_reason: str = ""
    refusal: str = ""
    """The reason that the provider gave for a refusal."""
    complete: bool = False
    response: httpx2.Response | None = None
    """The stream that it is read from."""

    def take(self, event: dict[str, Any]) -> None:
        """Add an event of the Messages API's stream."""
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
                details = event["delta"].get("stop_details") or {}
                self.refusal = ": ".join(filter(None, map(details.get, ("category", "explanation"))))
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


async def await_reply(
    stream: Coroutine[Any, Any, None], reply: ModelReply, client: Client, timeouts: Timeouts
) -> ModelReply | ProviderError:
    reading = asyncio.create_task(stream)
    try:
        # A model that thinks may send only pings for minutes. The SDKs hide those, so it is the bytes that count.
        timer = await timeouts.until(reading, lambda: reply.response and reply.response.num_bytes_downloaded)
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
