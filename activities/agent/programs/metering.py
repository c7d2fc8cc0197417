"""Reading a program's model calls as they pass: what each may cost, and what it did."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import httpx2

from towpath.activities.agent.provider.errors import ProviderError, refusal
from towpath.activities.agent.provider.openai_chat import usage_in
from towpath.activities.agent.provider.reply import ModelReply
from towpath.activities.runtime.settings import Connection
from towpath.contracts.money import Tokens

_PAID = {
    "anthropic": r"/v1/messages",
    "openai": r"/responses|/chat/completions",
    "gemini": r"/v1(?:beta)?/models/([\w.-]+):(?:streamG|g)enerateContent",
}
_FREE = r"/v1/messages/count_tokens|/v1(?:beta)?/models/[\w.-]+:countTokens"
_OWN_TOOLS = re.compile(
    "custom|function|namespace|local_shell|apply_patch|tool_search|(bash|text_editor|memory)_\\d+"
)
_ENDINGS = re.compile(rb'message_stop|response\.(in)?complete|"finish_?[rR]eason": ?"')


def is_free(path: str) -> bool:
    return re.fullmatch(_FREE, path) is not None


def model_of(connection: Connection, path: str, body: dict[str, Any]) -> str | None:
    """Name the model of a model call. Any other request gives None, and is never sent with the real key."""
    found = re.fullmatch(_PAID[connection.protocol], path)
    model = found and (found[1] if found.groups() else body.get("model"))
    return model if isinstance(model, str) and re.fullmatch("[!-~]{1,200}", model) else None


def bounded(connection: Connection, path: str, body: dict[str, Any], most: int) -> dict[str, Any]:
    """Limit a request to one reply of `most` tokens, and remove the tools that the provider would run and bill."""
    body = {
        key: value for key, value in body.items() if key not in ("mcp_servers", "n", "web_search_options")
    }
    tools = body.get("tools")
    if isinstance(tools, list) and connection.protocol == "gemini":
        body["tools"] = [{key: tool[key]} for tool in tools for key in tool if key.startswith("function")]
    elif isinstance(tools, list):
        body["tools"] = [tool for tool in tools if _OWN_TOOLS.fullmatch(tool.get("type") or "custom")]
    if connection.protocol == "gemini":
        config = (body.get("generationConfig") or {}) | {"candidateCount": 1}
        return body | {
            "generationConfig": config | {"maxOutputTokens": min(config.get("maxOutputTokens") or most, most)}
        }
    asked = [body.pop(key, None) for key in ("max_tokens", "max_completion_tokens", "max_output_tokens")]
    field = {"/responses": "max_output_tokens", "/chat/completions": connection.max_tokens_field}.get(
        path, "max_tokens"
    )
    if path == "/chat/completions" and body.get("stream"):
        body["stream_options"] = {"include_usage": True}
    return body | {field: min(filter(None, (*asked, most)))}


def fault_in(answer: bytes, key: str) -> ProviderError | None:
    """Find an error, or an early end, in a stream that began with status 200."""
    for event in _events(answer):
        failed = event.get("response", event)
        if failed.get("error"):
            return refusal(200, failed, httpx2.Headers(), [key])
    broken = re.search(rb"(?m)^data:", answer) and not _ENDINGS.search(answer)
    if broken or not answer:
        return ProviderError("retry", "broken_stream", "the reply ended early")
    return None


def tokens_in(connection: Connection, answer: bytes) -> Tokens | None:
    """Count a reply's tokens. The result is None if the reply is incomplete or reports no usage."""
    usage: dict[str, Any] = {}
    for event in _events(answer):
        counts = event.get("usageMetadata")
        if counts:
            cached = counts.get("cachedContentTokenCount", 0)
            written = counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0)
            read = counts.get("promptTokenCount", 0) - cached
            usage = {"input_tokens": read, "cache_read_input_tokens": cached, "output_tokens": written}
        elif connection.protocol == "openai":
            usage = usage_in(event.get("response", event).get("usage") or {}) or usage
        elif event.get("type") == "message_start":
            usage = {
                key: count
                for key, count in event["message"].get("usage", {}).items()
                if key != "output_tokens"
            }
        else:
            usage |= {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
    return ModelReply(usage=usage).tokens


def _events(answer: bytes) -> Iterator[dict[str, Any]]:
    for text in re.findall(rb"(?m)^data:(.*)", answer) or [answer]:
        with contextlib.suppress(ValueError):
            found = json.loads(text)
            yield from (
                one for one in (found if isinstance(found, list) else [found]) if isinstance(one, dict)
            )
