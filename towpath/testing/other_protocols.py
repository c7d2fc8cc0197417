"""The scripted model as OpenAI's chat and responses APIs, and as Gemini's.

Each request is put in the form of the Messages API, so that one script serves them all.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from towpath.contracts.base import digest
from towpath.testing.protocol import Malformed, check_images, check_schema
from towpath.testing.script import Block, Reply, images_of

Json = dict[str, Any]
_CHAT_FIELDS = {
    "model", "messages", "tools", "tool_choice", "stream", "stream_options", "max_tokens", "max_completion_tokens",
    "reasoning_effort", "temperature", "top_p", "parallel_tool_calls", "prompt_cache_key",
}  # fmt: skip
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_ALWAYS_REASONS = re.compile(r"gpt-(5\.[4-9]|[6-9])")


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "") for part in content or [])


def _said(text: str) -> Block:
    return {"type": "text", "text": text}


def _result(call: str, text: str, images: Sequence[Block] = ()) -> Block:
    return {"type": "tool_result", "tool_use_id": call, "content": [_said(text), *images] if images else text}


def _images(content: str | list[Json] | None) -> list[Block]:
    images = []
    for url in (
        part["image_url"] for part in content or [] if isinstance(part, dict) and "image_url" in part
    ):
        head, _, data = (url["url"] if isinstance(url, dict) else url).partition(";base64,")
        source = {"type": "base64", "media_type": head.removeprefix("data:"), "data": data}
        images.append({"type": "image", "source": source})
    return images


def _seal(call: str) -> str:
    """Stand in for the encrypted reasoning that led to a call."""
    return digest("reasoning", call)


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
    check_images(images_of(messages))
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
    if body.get("tools") and _ALWAYS_REASONS.match(body["model"]):
        raise Malformed(
            "Function tools are not supported for this model in /v1/chat/completions; use /v1/responses"
        )
    for tool in body.get("tools", []):
        check_schema(tool["function"]["parameters"])
    parts = []
    for message in body["messages"]:
        content = message.get("content")
        if message["role"] == "tool":
            if _images(content):
                raise Malformed("Image URLs are only allowed for messages with role 'user'")
            parts.append(("user", _result(message["tool_call_id"], _text(content))))
        elif _text(content).strip():
            parts.append((message["role"], _said(_text(content))))
        parts += [("user", image) for image in _images(content)]
        for call in message.get("tool_calls") or []:
            _check_reasoning(message, call["id"])
            function = call["function"]
            parts.append(("assistant", _use(call["id"], function["name"], json.loads(function["arguments"]))))
    return _body(body["model"], [tool["function"]["name"] for tool in body.get("tools", [])], parts)


def _check_reasoning(message: Json, call: str) -> None:
    """The id of a call that came with reasoning ends in a hash of that."""
    _, marked, expected = call.partition("_r")
    returned = {name: message[name] for name in _REASONING_FIELDS if name in message}
    if marked and digest(returned)[:8] != expected:
        raise Malformed("the reasoning of a tool call must be passed back as it came")


def _reasoning(reply: Reply, model: str) -> Json:
    """A model is taken to be OpenRouter's if its name has a slash, and vLLM's if it begins so."""
    if not reply.thinking:
        return {}
    if "/" in model:
        detail = {
            "type": "reasoning.text",
            "index": 0,
            "text": reply.thinking,
            "signature": digest(reply.thinking),
        }
        return {"reasoning": reply.thinking, "reasoning_details": [detail]}
    return {"reasoning" if model.startswith("vllm") else "reasoning_content": reply.thinking}


def _reasoning_deltas(reasoning: Json) -> Iterator[Json]:
    for name, value in reasoning.items():
        if isinstance(value, str):
            yield from ({name: value[:3]}, {name: value[3:]})
        else:
            (detail,) = value
            yield {name: [detail | {"text": detail["text"][:3], "signature": None}]}
            yield {name: [detail | {"text": detail["text"][3:]}]}


def from_responses(body: Json) -> Json:
    for tool in (tool for tool in body.get("tools", []) if tool["type"] == "function"):
        check_schema(tool["parameters"])
    if body.get("max_output_tokens", 16) < 16:
        raise Malformed("max_output_tokens must be at least 16")
    parts = [("system", _said(body["instructions"]))] if body.get("instructions") else []
    sealed = set()
    for item in body["input"]:
        if item["type"] == "message":
            parts.append((item["role"], _said(_text(item["content"]))))
            parts += [("user", image) for image in _images(item["content"])]
        elif item["type"] == "reasoning":
            if not item.get("encrypted_content"):
                raise Malformed(
                    f"Item with id '{item.get('id')}' not found. Items are not persisted when `store` is false"
                )
            sealed.add(item["encrypted_content"])
        elif item["type"] == "function_call":
            if item["call_id"].startswith("call_s") and _seal(item["call_id"][6:26]) not in sealed:
                raise Malformed("a function_call was provided without its required reasoning item")
            parts.append(("assistant", _use(item["call_id"], item["name"], json.loads(item["arguments"]))))
        elif item["type"] == "function_call_output":
            parts.append(("user", _result(item["call_id"], _text(item["output"]), _images(item["output"]))))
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


def chat_events(reply: Reply, model: str, name: str, read: int, written: int) -> Iterator[Json]:
    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {
            "id": name,
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        }

    yield chunk({"role": "assistant", "content": ""})
    reasoning = _reasoning(reply, model)
    yield from map(chunk, _reasoning_deltas(reasoning))
    mark = f"_r{digest(reasoning)[:8]}" if reasoning else ""
    calls = [block for block in reply.blocks if block["type"] == "tool_use"]
    yield from (chunk({"content": block["text"]}) for block in reply.blocks if block["type"] == "text")
    for index, call in enumerate(calls):
        opening = {"index": index, "id": f"call_{name}{index}{mark}", "type": "function"}
        yield chunk({"tool_calls": [opening | {"function": {"name": call["name"], "arguments": ""}}]})
        text = json.dumps(call["input"])
        for piece in (text[: len(text) // 2], text[len(text) // 2 :]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    usual = "tool_calls" if calls else "stop"
    yield chunk({}, {"max_tokens": "length", "refusal": "content_filter"}.get(reply.stop_reason or "", usual))
    yield chunk({}) | {"choices": [], "usage": {"prompt_tokens": read, "completion_tokens": written}}


def responses_events(reply: Reply, model: str, name: str, read: int, written: int) -> Iterator[Json]:
    yield {"type": "response.created", "response": {"id": name}}
    summary = [{"type": "summary_text", "text": reply.thinking}] if reply.thinking else []
    items: list[Json] = [
        {"type": "reasoning", "id": f"rs_{name}", "summary": summary, "encrypted_content": _seal(name)}
    ]
    for index, block in enumerate(reply.blocks):
        if block["type"] == "text":
            part = {"type": "output_text", "text": block["text"]}
            if reply.stop_reason == "refusal":
                part = {"type": "refusal", "refusal": block["text"]}
            items.append({"type": "message", "role": "assistant", "content": [part]})
        else:
            # A call of NAMESPACE.TOOL is how Codex's model names an MCP tool.
            namespace, _, tool = block["name"].rpartition(".")
            call = {"type": "function_call", "call_id": f"call_s{name}{index}", "name": tool}
            items.append(
                call
                | {"arguments": json.dumps(block["input"])}
                | ({"namespace": namespace} if namespace else {})
            )
    for index, item in enumerate(items):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written, **reply.usage}
    if reply.stop_reason == "max_tokens":
        cut = {"id": name, "usage": usage, "incomplete_details": {"reason": "max_output_tokens"}}
        yield {"type": "response.incomplete", "response": cut}
    else:
        yield {"type": "response.completed", "response": {"id": name, "usage": usage}}


def gemini_events(reply: Reply, model: str, name: str, read: int, written: int) -> Iterator[Json]:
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
