"""OpenAI's chat protocol. A conversation is stored in one form, and translated on its way out and in."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from towpath.activities.agent.provider import messages
from towpath.activities.agent.provider.anthropic import ModelReply
from towpath.activities.agent.provider.clients import Client
from towpath.activities.runtime.settings import Connection
from towpath.activities.runtime.timeouts import Timeouts
from towpath.contracts.roles import Agent
from towpath.store.facts import Message

_STOPS = {"length": "max_tokens", "content_filter": "refusal"}
_REASONING, _TEXT, _FIRST_CALL = range(3)


async def read_stream(
    client: Client,
    connection: Connection,
    conversation: Sequence[Message],
    agent: Agent,
    reply: ModelReply,
    timeouts: Timeouts,
) -> None:
    root = conversation[0]
    body: dict[str, Any] = {
        "messages": [{"role": "system", "content": root["system"]}, *_messages(conversation[1:])],
        connection.max_tokens_field: agent.max_output_tokens,
        "stream_options": {"include_usage": True},
    }
    if root["tools"]:
        body |= {"tools": [_function(tool) for tool in root["tools"]]}
    if agent.effort:
        body |= {"reasoning_effort": agent.effort}
    stream = await client.chat.completions.create(
        model=root["model"], messages=[], stream=True, extra_body=body
    )
    async with stream:
        async for chunk in stream:
            timeouts.touch()
            _take(reply, chunk.to_dict(warnings=False), len(conversation))


def usage_in(usage: dict[str, Any]) -> dict[str, int]:
    """Translate OpenAI's usage to the Messages API's, whose input count leaves out cached tokens."""
    read, written = (
        usage.get(f"{new}_tokens", usage.get(f"{old}_tokens"))
        for new, old in (("input", "prompt"), ("output", "completion"))
    )
    if not isinstance(read, int) or not isinstance(written, int):
        return {}
    cached = (usage.get("input_tokens_details") or usage.get("prompt_tokens_details") or {}).get(
        "cached_tokens"
    ) or 0
    return {
        "input_tokens": max(read - cached, 0),
        "cache_read_input_tokens": cached,
        "output_tokens": written,
    }


def _function(tool: Message) -> Message:
    declared = {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
    return {"type": "function", "function": declared}


def _messages(stored: Sequence[Message]) -> Iterator[Message]:
    for message in messages.merged(stored):
        blocks = message["content"]
        text = messages.text_in(message)
        if message["role"] == "user":
            results = (block for block in blocks if block["type"] == "tool_result")
            yield from (
                {"role": "tool", "tool_call_id": one["tool_use_id"], "content": one["content"]}
                for one in results
            )
            yield from [{"role": "user", "content": text}] if text else []
            continue
        calls = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["input"])},
            }
            | call.get("extra", {})
            for call in messages.calls_in(message)
        ]
        # Some servers refuse a tool call that comes back without the reasoning that led to it.
        reasoning = {"reasoning_content": blocks[0]["text"]} if blocks[0]["type"] == "reasoning" else {}
        yield {"role": "assistant", "content": text} | reasoning | ({"tool_calls": calls} if calls else {})


def _take(reply: ModelReply, chunk: dict[str, Any], place: int) -> None:
    reply.usage = usage_in(chunk.get("usage") or {}) or reply.usage
    for choice in (chunk.get("choices") or [])[:1]:
        delta = choice.get("delta") or {}
        for index, kind, key in (
            (_REASONING, "reasoning", "reasoning_content"),
            (_TEXT, "text", "content"),
            (_TEXT, "text", "refusal"),
        ):
            if delta.get(key):
                reply.blocks.setdefault(index, {"type": kind, "text": ""})["text"] += delta[key]
        reply.stop_reason = "refusal" if delta.get("refusal") else reply.stop_reason
        for call in delta.get("tool_calls") or []:
            _take_call(reply, call, place)
        finish = choice.get("finish_reason")
        if finish:
            reply.stop_reason = reply.stop_reason or _STOPS.get(finish, "end_turn")
            reply.complete = finish != "error"


def _take_call(reply: ModelReply, call: dict[str, Any], place: int) -> None:
    """Add a piece of a tool call to the reply. Not every server numbers its calls, or gives them ids."""
    function = call.get("function") or {}
    last = max([_TEXT, *reply.blocks])
    index = last + bool(function.get("name")) if call.get("index") is None else _FIRST_CALL + call["index"]
    made: Message = {
        "type": "tool_use",
        "id": call.get("id") or f"call_{place}_{index}",
        "name": "",
        "input": {},
    }
    block = reply.blocks.setdefault(index, made)
    block["name"] = block["name"] or function.get("name") or ""
    if "extra_content" in call:
        block["extra"] = {"extra_content": call["extra_content"]}
    arguments = function.get("arguments") or ""
    reply.inputs.setdefault(index, []).append(
        arguments if isinstance(arguments, str) else json.dumps(arguments)
    )
