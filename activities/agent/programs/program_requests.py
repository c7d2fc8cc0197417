"""Reading and tidying the conversation in a program's request, in the Messages API's form or the Responses API's."""

import json
from typing import Any

from towpath.contracts.base import digest

RESUME_MARK = "<towpath-resume/>"
"""A program resumes its session only with a prompt. This one is taken out again before the model sees it."""
_FILLER = "No response requested."
"""What Claude Code puts between a tool's result and a prompt."""
_INCIDENTAL = ("content", "id", "internal_chat_message_metadata_passthrough")
Json = dict[str, Any]


def latest_result(body: Json) -> str | None:
    """Give the id of the last tool result, if the request is the one that first carries it."""
    for message in reversed(_messages(body)):
        if str(message.get("type")).endswith("_output"):
            return str(message.get("call_id"))
        results = [block["tool_use_id"] for block in _blocks(message) if block.get("type") == "tool_result"]
        if results:
            return str(results[-1])
        if message.get("role") == "assistant":
            break
    return None


def without_resume_marks(body: Json) -> Json:
    """Make the conversation what it would have been with no crash, so that the cache and recorded replies fit it."""
    if not any(RESUME_MARK in _texts(message) for message in _messages(body)):
        return body
    kept: list[Json] = []
    for message in _messages(body):
        marks = [block for block in _blocks(message) if str(block.get("text")).strip() == RESUME_MARK]
        if not marks:
            kept.append(message)
            continue
        if kept and _texts(kept[-1]) == [_FILLER]:
            kept.pop()
        if kept and "cache_control" in marks[0] and isinstance(kept[-1]["content"], list):
            kept[-1]["content"][-1]["cache_control"] = marks[0]["cache_control"]
        others = [block for block in _blocks(message) if block not in marks]
        if others:
            kept.append(message | {"content": others})
    return body | {"messages" if "messages" in body else "input": kept}


def fingerprint(body: Json) -> str:
    """Hash what a reply depends on. Cache markers and the ids of items differ at each start of a program."""
    messages = []
    for message in _messages(body) or [{"whole": body}]:
        blocks = [{key: block[key] for key in block if key != "cache_control"} for block in _blocks(message)]
        own = {key: value for key, value in message.items() if key not in _INCIDENTAL}
        messages.append(json.dumps([own, blocks], sort_keys=True))
    return digest(*map(body.get, ("model", "system", "instructions", "tools", "stream")), messages)


def _messages(body: Json) -> list[Json]:
    found = body.get("messages") or body.get("input")
    return found if isinstance(found, list) else []


def _blocks(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _texts(message: Json) -> list[str]:
    return [str(block.get("text")).strip() for block in _blocks(message)]
