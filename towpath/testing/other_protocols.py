"""The scripted model as OpenAI's chat and responses APIs, and as Gemini's.

Each request is put in the form of the Messages API, so that one script serves them all.
"""

import json
from collections.abc import Iterator
from typing import Any

from towpath.testing.protocol import Malformed
from towpath.testing.script import Block, Reply

Json = dict[str, Any]
_CHAT_FIELDS = {
    "model", "messages", "tools", "tool_choice", "stream", "stream_options", "max_tokens", "max_completion_tokens",
    "reasoning_effort", "temperature", "top_p", "parallel_tool_calls", "prompt_cache_key",
}  # fmt: skip


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "") for part in content or [])


def _said(text: str) -> Block:
    return {"type": "text", "text": text}


def _result(call: str, text: str) -> Block:
    return {"type": "tool_result", "tool_use_id": call, "content": text}


def _body(model: str, tools: list[str], parts: list[tuple[str, Block]]) -> Json:
    """Build a Messages API body. Like the three real APIs, refuse a tool call that its result does not follow."""
    system = []
    messages = list[Json]()
    owed = set[str]()
    for role, block in parts:
        if block["type"] == "tool_result":
            if block["tool_use_id"] not in owed:
                raise Malformed("a tool's result must answer a call before it")
            owed.remove(block["tool_use_id"])
        elif owed and (role != "assistant" or messages[-1]["role"] != "assistant"):
            raise Malformed("each tool call must be followed by its result")
        if block["type"] == "tool_use":
            owed |= {block["id"]}
        if role in ("system", "developer"):
            system.append(block)
        elif messages and messages[-1]["role"] == role:
            messages[-1]["content"].append(block)
        else:
            messages.append({"role": role, "content": [block]})
    if owed or not messages:
        raise Malformed("there must be a message, and each tool call must have its result")
    return {
        "model": model,
        "system": system,
        "messages": messages,
        "tools": [{"name": name} for name in tools],
    }


def _use(call: str, name: str, arguments: Any) -> Block:
    return {"type": "tool_use", "id": call, "name": name, "input": arguments}


def from_chat(body: Json) -> Json:
    unknown = body.keys() - _CHAT_FIELDS
    if unknown:
        raise Malformed(f"Unrecognized request argument supplied: {sorted(unknown)[0]}")
    parts = []
    for message in body["messages"]:
        if message["role"] == "tool":
            parts.append(("user", _result(message["tool_call_id"], _text(message["content"]))))
        elif text := _text(message.get("content")):
            parts.append((message["role"], _said(text)))
        for call in message.get("tool_calls") or []:
            parts.append(
                (
                    "assistant",
                    _use(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])),
                )
            )
    return _body(body["model"], [tool["function"]["name"] for tool in body.get("tools", [])], parts)


def from_responses(body: Json) -> Json:
    parts = []
    for item in body["input"]:
        if item["type"] == "message":
            parts.append((item["role"], _said(_text(item["content"]))))
        elif item["type"] == "function_call":
            parts.append(("assistant", _use(item["call_id"], item["name"], json.loads(item["arguments"]))))
        elif item["type"] == "function_call_output":
            parts.append(("user", _result(item["call_id"], _text(item["output"]))))
    return _body(body["model"], [tool.get("name", tool["type"]) for tool in body.get("tools", [])], parts)


def from_gemini(body: Json) -> Json:
    parts = [("system", _said(_text(body.get("systemInstruction", {}).get("parts"))))]
    for role, part in ((one["role"], part) for one in body["contents"] for part in one["parts"]):
        call = part.get("functionCall")
        if call:
            parts.append(("assistant", _use(call.get("id", call["name"]), call["name"], call["args"])))
        elif answer := part.get("functionResponse"):
            parts.append(("user", _result(answer.get("id", answer["name"]), json.dumps(answer["response"]))))
        elif part.get("text"):
            parts.append(("assistant" if role == "model" else "user", _said(part["text"])))
    tools = [one["name"] for tool in body.get("tools", []) for one in tool.get("functionDeclarations", [])]
    return _body(body["model"], tools, parts)


def chat_events(reply: Reply, name: str, read: int, written: int) -> Iterator[Json]:
    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {
            "id": name,
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        }

    yield chunk({"role": "assistant", "content": ""})
    calls = [block for block in reply.blocks if block["type"] == "tool_use"]
    yield from (chunk({"content": block["text"]}) for block in reply.blocks if block["type"] == "text")
    for index, call in enumerate(calls):
        opening = {"index": index, "id": f"call_{name}{index}", "type": "function"}
        yield chunk({"tool_calls": [opening | {"function": {"name": call["name"], "arguments": ""}}]})
        text = json.dumps(call["input"])
        for piece in (text[: len(text) // 2], text[len(text) // 2 :]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    usual = "tool_calls" if calls else "stop"
    yield chunk({}, {"max_tokens": "length", "refusal": "content_filter"}.get(reply.stop_reason or "", usual))
    yield chunk({}) | {"choices": [], "usage": {"prompt_tokens": read, "completion_tokens": written}}


def responses_events(reply: Reply, name: str, read: int, written: int) -> Iterator[Json]:
    yield {"type": "response.created", "response": {"id": name}}
    for index, block in enumerate(reply.blocks):
        if block["type"] == "text":
            item = {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": block["text"]}],
            }
        else:
            item = {"type": "function_call", "call_id": f"call_{name}{index}", "name": block["name"]}
            item["arguments"] = json.dumps(block["input"])
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    yield {"type": "response.completed", "response": {"id": name, "usage": usage}}


def gemini_events(reply: Reply, name: str, read: int, written: int) -> Iterator[Json]:
    parts = [
        {"text": block["text"]}
        if block["type"] == "text"
        else {"functionCall": {"name": block["name"], "args": block["input"]}}
        for block in reply.blocks
    ]
    yield {
        "responseId": name,
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": read,
            "candidatesTokenCount": written,
            "totalTokenCount": read + written,
        },
    }


PROTOCOLS = {
    r"/v1/chat/completions": (from_chat, chat_events),
    r"/v1/responses": (from_responses, responses_events),
    r"/v1beta/models/(.+):streamGenerateContent": (from_gemini, gemini_events),
}
