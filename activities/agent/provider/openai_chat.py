"""OpenAI's chat protocol, which compatible servers speak. Messages are translated on their way out and in."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from towpath.activities.agent.provider import messages
from towpath.activities.agent.provider.reply import ModelCall, ModelReply
from towpath.activities.connections.clients import Client
from towpath.activities.runtime.settings import Connection
from towpath.store.facts import Message, result_text

_STOPS = {"length": "max_tokens", "content_filter": "refusal"}
_REASONING, _TEXT, _FIRST_CALL = range(3)


async def read_stream(client: Client, connection: Connection, call: ModelCall, reply: ModelReply) -> None:
    root = call.conversation[0]
    body: dict[str, Any] = {
        "messages": [{"role": "system", "content": root["system"]}, *_messages(call.conversation[1:])],
        connection.max_tokens_field: call.max_tokens,
        "stream_options": {"include_usage": True},
    }
    if root["tools"]:
        body |= {"tools": [{"type": "function", "function": function_of(tool)} for tool in root["tools"]]}
    if call.effort:
        body |= {"reasoning_effort": call.effort}
    stream = await client.chat.completions.create(model=call.model, messages=[], stream=True, extra_body=body)
    reply.response = stream.response
    async with stream:
        async for chunk in stream:
            _take(reply, chunk.to_dict(warnings=False), len(call.conversation))


def usage_in(usage: dict[str, Any]) -> dict[str, int]:
    """Translate OpenAI's usage to the Messages API's, whose input count leaves out cached tokens."""
    read, written = (
        usage.get(f"{new}_tokens", usage.get(f"{old}_tokens"))
        for new, old in (("input", "prompt"), ("output", "completion"))
    )
    if not isinstance(read, int) or not isinstance(written, int):
        return {}
    details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details") or {}
    cache_read = details.get("cached_tokens") or 0
    cache_write = details.get("cache_write_tokens") or 0
    return {
        "input_tokens": max(read - cache_read - cache_write, 0),
        "cache_read_input_tokens": cache_read,
        "cache_creation_input_tokens": cache_write,
        "output_tokens": written,
    }


def function_of(tool: Message) -> Message:
    return {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}


def _messages(stored: Sequence[Message]) -> Iterator[Message]:
    for message in messages.merged(stored):
        if message["role"] == "user":
            yield from _from_user(message)
        else:
            yield _from_model(message)


def _from_user(message: Message) -> Iterator[Message]:
    for block in message["content"]:
        if block["type"] == "tool_result":
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result_text(block)}
    text = messages.text_in(message)
    # A tool's message takes no image here, so those follow as the user's.
    images = [
        {"type": "image_url", "image_url": {"url": messages.data_url(image)}}
        for image in messages.images_in(message)
    ]
    if images:
        yield {"role": "user", "content": [*([{"type": "text", "text": text}] if text else []), *images]}
    elif text:
        yield {"role": "user", "content": text}


def _from_model(message: Message) -> Message:
    sent: Message = {"role": "assistant", "content": messages.text_in(message)}
    for block in message["content"]:
        # Some servers refuse a tool call that comes back without the reasoning that led to it.
        if block["type"] == "reasoning" and "item" not in block and not block.get("shown_only"):
            sent |= block.get("fields") or {"reasoning_content": block["text"]}
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            call = {"id": block["id"], "type": "function", "function": function} | block.get("extra", {})
            sent.setdefault("tool_calls", []).append(call)
    return sent


def _take(reply: ModelReply, chunk: dict[str, Any], place: int) -> None:
    usage = usage_in(chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or {})
    reply.usage = usage or reply.usage
    if usage and reply.blocks and not (chunk.get("choices") or reply.stop_reason):
        # Some servers give no reason for finishing. A chunk that has only the usage is always the last.
        reply.stop_reason, reply.complete = "end_turn", True
    for choice in (chunk.get("choices") or [])[:1]:
        delta = choice.get("delta") or {}
        _take_reasoning(reply, delta)
        for text in filter(None, (_text_of(reply, delta.get("content")), delta.get("refusal"))):
            reply.blocks.setdefault(_TEXT, {"type": "text", "text": ""})["text"] += text
        reply.stop_reason = "refusal" if delta.get("refusal") else reply.stop_reason
        for call in delta.get("tool_calls") or []:
            _take_call(reply, call, place)
        finish = choice.get("finish_reason")
        if finish:
            reply.stop_reason = reply.stop_reason or _STOPS.get(finish, "end_turn")
            reply.complete = finish != "error"


def _text_of(reply: ModelReply, content: str | list[dict[str, Any]] | None) -> str | None:
    """Mistral sends a list of parts, with its reasoning among them. That is shown, and need not go back."""
    if not isinstance(content, list):
        return content
    for part in content:
        if part.get("type") == "thinking":
            block = reply.blocks.setdefault(_REASONING, {"type": "reasoning", "text": "", "shown_only": True})
            block["text"] += _text_of(reply, part.get("thinking")) or ""
    return "".join(part.get("text") or "" for part in content)


def _take_reasoning(reply: ModelReply, delta: dict[str, Any]) -> None:
    """Servers name their reasoning in three ways, and each wants it back under the name that it came with."""
    for name in ("reasoning_content", "reasoning", "reasoning_details"):
        if not delta.get(name):
            continue
        block = reply.blocks.setdefault(_REASONING, {"type": "reasoning", "text": "", "fields": {}})
        if name == "reasoning_details":
            for piece in delta[name]:
                _add_detail(block["fields"].setdefault(name, []), piece)
        else:
            block["text"] = block["fields"][name] = block["fields"].get(name, "") + delta[name]


def _add_detail(details: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """The text of one detail comes in pieces, and its signature with the last."""
    growing = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    last = details[-1] if details else {}
    if (
        growing
        and all(last.get(key) == piece.get(key) for key in ("type", "index"))
        and not last.get("signature")
    ):
        text = (last.get(growing) or "") + (piece.get(growing) or "")
        last |= {key: value for key, value in piece.items() if value is not None} | {growing: text}
    else:
        details.append(piece)


def _take_call(reply: ModelReply, call: dict[str, Any], place: int) -> None:
    """Add a piece of a tool call to the reply. Not every server numbers its calls, or gives them ids."""
    function = call.get("function") or {}
    last = max([_TEXT, *reply.blocks])
    index = last + bool(function.get("name")) if call.get("index") is None else _FIRST_CALL + call["index"]
    ids = {block["id"] for block in reply.blocks.values() if block["type"] == "tool_use"}
    if function.get("name") and index in reply.blocks and call.get("id") and call["id"] not in ids:
        # Some servers give every call the number 0.
        reply.renumbered[index] = last + 1
    index = reply.renumbered.get(index, index)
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
