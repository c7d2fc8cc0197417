"""OpenAI's Responses API. Nothing is stored at OpenAI, so each of a reply's items is kept and sent back as it came."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from towpath.activities.agent.provider import messages
from towpath.activities.agent.provider.errors import StreamError
from towpath.activities.agent.provider.openai_chat import function_of, usage_in
from towpath.activities.agent.provider.reply import ModelCall, ModelReply
from towpath.activities.connections.clients import Client
from towpath.contracts.base import digest
from towpath.store.facts import Message


async def read_stream(client: Client, call: ModelCall, reply: ModelReply) -> None:
    root = call.conversation[0]
    body: dict[str, Any] = {
        "instructions": root["system"],
        "input": list(_items(call.conversation[1:])),
        # Strict is the default here, and it would make every optional argument a required one.
        "tools": [{"type": "function", **function_of(tool), "strict": False} for tool in root["tools"]],
        "max_output_tokens": call.max_tokens,
        "store": False,
        "prompt_cache_key": digest(root),
    }
    if call.facts.always_thinks is not False:
        body["include"] = ["reasoning.encrypted_content"]
    if call.effort:
        body["reasoning"] = {"effort": call.effort}
    stream = await client.responses.create(model=call.model, stream=True, extra_body=body)
    reply.response = stream.response
    async with stream:
        async for event in stream:
            _take(reply, event.to_dict(warnings=False))


def _items(stored: Sequence[Message]) -> Iterator[Message]:
    """A block with no `item` of the model's was stored from the chat protocol."""
    for message in stored:
        for block in message["content"]:
            if "item" in block:
                yield block["item"]
            elif block["type"] == "tool_result":
                content = block["content"]
                output = content if isinstance(content, str) else list(map(_part, content))
                yield {"type": "function_call_output", "call_id": block["tool_use_id"], "output": output}
            elif block["type"] == "tool_use":
                call = {
                    "call_id": block["id"],
                    "name": block["name"],
                    "arguments": json.dumps(block["input"]),
                }
                yield {"type": "function_call", **call}
            elif message["role"] == "user":
                yield {"type": "message", "role": "user", "content": [_part(block)]}
            elif block["type"] == "text":
                yield {"type": "message", "role": "assistant", "content": block["text"]}


def _part(block: Message) -> Message:
    if block["type"] == "image":
        return {"type": "input_image", "image_url": messages.data_url(block), "detail": "auto"}
    return {"type": "input_text", "text": block["text"]}


def _take(reply: ModelReply, event: dict[str, Any]) -> None:
    match event.get("type"):
        case "response.output_item.done":
            _take_item(reply, event["item"])
        case "response.completed" | "response.incomplete":
            response = event["response"]
            reason = (response.get("incomplete_details") or {}).get("reason", "")
            reply.usage = usage_in(response.get("usage") or {})
            if reason == "content_filter":
                reply.stop_reason, reply.refusal = "refusal", "the provider's content filter stopped it"
            elif not reply.stop_reason:
                reply.stop_reason = "max_tokens" if event["type"] == "response.incomplete" else "end_turn"
            reply.complete = True
        case "response.failed":
            raise StreamError(event["response"].get("error") or {})
        case "error":
            raise StreamError(event)


def _take_item(reply: ModelReply, item: dict[str, Any]) -> None:
    index = len(reply.blocks)
    parts = item.get("content") or []
    if item["type"] == "function_call":
        block = {"type": "tool_use", "id": item["call_id"], "name": item["name"], "input": {}}
        reply.inputs[index] = [item["arguments"]]
    elif item["type"] == "message":
        block = {
            "type": "text",
            "text": "".join(part.get("text") or part.get("refusal") or "" for part in parts),
        }
        if any(part["type"] == "refusal" for part in parts):
            reply.stop_reason = "refusal"
    else:
        block = {
            "type": "reasoning",
            "text": "\n".join(part["text"] for part in item.get("summary") or parts),
        }
    reply.blocks[index] = block | {"item": item}
