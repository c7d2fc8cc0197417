"""The Messages API's rules for a request, and its stream for a reply."""

import base64
import hashlib
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from towpath.contracts.base import digest
from towpath.testing.script import Block, Reply, blocks_of, images_of

_FIELDS = {
    "model", "max_tokens", "messages", "system", "tools", "tool_choice", "stream", "output_config", "thinking",
    "metadata", "stop_sequences", "anthropic_version",
}  # fmt: skip


_BETA_FIELDS = ("context_management", "diagnostics")
_IMAGE_CHARACTERS = 6400
_LONGEST_REPLIES = {"claude-opus-4-1": 32_000, "claude-haiku-4-5": 64_000}


class Malformed(Exception):
    """What the real API would answer with a 400."""


class Conversation:
    """A request that obeys the rules, with a hash and a token count for each of its prefixes."""

    def __init__(self, body: dict[str, Any], beta: bool = False) -> None:
        if beta:
            body = {key: value for key, value in body.items() if key not in _BETA_FIELDS}
            body["messages"] = [message for message in body["messages"] if message["role"] != "system"]
        self.prefixes: list[tuple[str, int]] = []
        self.marked: list[str] = []
        self._hash = hashlib.sha256()
        self._characters = 0
        _check_settings(body)
        self._absorb(body["model"])
        for part in (*body.get("tools", []), *blocks_of(body.get("system", []))):
            self._absorb(part)
        owed: list[str] = []
        for index, message in enumerate(body["messages"]):
            owed = self._check_message(index, message, owed)
        if owed:
            raise Malformed("the last message has tool_use blocks with no tool_result")
        if len(self.marked) > 4:
            raise Malformed("A maximum of 4 blocks with cache_control may be provided")

    @property
    def signature(self) -> str:
        """Binds a thinking block to all that came before it, key order included."""
        return self._hash.hexdigest()

    @property
    def tokens(self) -> int:
        return self._characters // 4

    def _absorb(self, part: Block | str) -> None:
        bare: Block | str
        if isinstance(part, dict):
            bare = {key: value for key, value in part.items() if key != "cache_control"}
        else:
            bare = part
        text = json.dumps(bare)
        self._hash.update(text.encode())
        images = images_of([bare]) if isinstance(bare, dict) else []
        self._characters += len(text) + sum(_IMAGE_CHARACTERS - len(one["source"]["data"]) for one in images)
        self.prefixes.append((self.signature, self.tokens))
        if bare != part:
            self.marked.append(self.signature)

    def _check_message(self, index: int, message: dict[str, Any], owed: list[str]) -> list[str]:
        blocks = blocks_of(message["content"])
        where = f"messages.{index}"
        if message["role"] not in (("user", "assistant") if index else ("user",)) or not blocks:
            raise Malformed(f"{where}: a message needs a role and content, and the first is the user's")
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(answered) != sorted(owed) or any(
            block["type"] != "tool_result" for block in blocks[: len(owed)]
        ):
            raise Malformed(f"{where}: each tool_use needs one tool_result, at the start of the next message")
        calls = [block for block in blocks if block["type"] == "tool_use"]
        if calls and blocks[0]["type"] != "thinking":
            raise Malformed(f"{where}: a message with tool_use must start with its thinking block")
        if any(not isinstance(call["input"], dict) for call in calls):
            raise Malformed(f"{where}: tool_use.input must be an object")
        for block in blocks:
            if None in block.values() or (block["type"] == "text" and not block["text"].strip()):
                raise Malformed(f"{where}: blocks take no nulls, and text must not be blank")
            if block["type"] == "thinking" and block != thinking_block(block["thinking"], self.signature):
                raise Malformed(f"{where}: Invalid `signature` in `thinking` block")
            self._absorb(block)
        return [call["id"] for call in calls]


def _check_settings(body: dict[str, Any]) -> None:
    unknown = body.keys() - _FIELDS
    if unknown:
        raise Malformed(f"{sorted(unknown)[0]}: Extra inputs are not permitted")
    if not body["messages"] or body["max_tokens"] < (1 if body.get("stream", True) else 0):
        raise Malformed("messages must not be empty, and a stream needs max_tokens")
    longest = _LONGEST_REPLIES.get(body["model"], 128_000)
    if body["max_tokens"] > longest:
        raise Malformed(
            f"max_tokens: {body['max_tokens']} > {longest}, which is the maximum allowed number of output tokens"
        )
    if body.get("thinking", {}).get("type") == "adaptive" and body["model"] in _LONGEST_REPLIES:
        raise Malformed("adaptive thinking is not supported on this model")
    check_images(images_of(body["messages"]))
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        raise Malformed("Thinking may not be enabled when tool_choice forces tool use")
    names = [tool["name"] for tool in body.get("tools", [])]
    if len(set(names)) != len(names) or not all(re.fullmatch(r"[\w-]{1,128}", name) for name in names):
        raise Malformed("tools: names must be unique and plain")
    for tool in body.get("tools", []):
        check_schema(tool["input_schema"])


def check_schema(schema: dict[str, Any]) -> None:
    if schema.get("type") != "object":
        raise Malformed("tools: input_schema.type must be object")
    if schema.keys() & {"oneOf", "allOf", "anyOf"}:
        raise Malformed("tools: input_schema does not support oneOf, allOf, or anyOf at the top level")


def check_images(images: list[Block]) -> None:
    if len(images) > 100:
        raise Malformed("too many images")
    for source in (image["source"] for image in images):
        from PIL import Image

        if len(source["data"]) > 5 * 2**20:
            raise Malformed("image exceeds 5 MB maximum")
        with Image.open(io.BytesIO(base64.b64decode(source["data"]))) as opened:
            if opened.get_format_mimetype() != source["media_type"]:
                raise Malformed("Image does not match the provided media type")
            if max(opened.size) > (2000 if len(images) > 20 else 8000):
                raise Malformed("At least one of the image dimensions exceed max allowed size")


def thinking_block(text: str, before: str) -> Block:
    """Its signature binds it to its text, and to all that came before it."""
    return {"type": "thinking", "thinking": text, "signature": before + (digest(text) if text else "")}


def events_of(reply: Reply, model: str, signature: str, usage: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Current models always think, and may show none of it."""
    stop = reply.stop_reason or (
        "tool_use" if any(block["type"] == "tool_use" for block in reply.blocks) else "end_turn"
    )
    message = {
        "id": f"msg_{signature[:24]}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
    }
    opening = {key: value for key, value in usage.items() if key != "iterations"} | {"output_tokens": 1}
    yield {
        "type": "message_start",
        "message": message | {"stop_reason": None, "stop_sequence": None, "usage": opening},
    }
    yield {"type": "ping"}
    for index, block in enumerate(({"type": "thinking"}, *reply.blocks)):
        if block["type"] == "thinking":
            start = block | {"thinking": "", "signature": ""}
            kind = "signature_delta"
            key = "signature"
            text = thinking_block(reply.thinking, signature)["signature"]
        elif block["type"] == "text":
            start = block | {"text": ""}
            kind = "text_delta"
            key = "text"
            text = block["text"]
        else:
            start = {
                "type": "tool_use",
                "id": f"toolu_{signature[:20]}{index}",
                "name": block["name"],
                "input": {},
            }
            kind = "input_json_delta"
            key = "partial_json"
            text = json.dumps(block["input"])
            text = text[: len(text) // 2] if stop == "max_tokens" and index == len(reply.blocks) else text
        yield {"type": "content_block_start", "index": index, "content_block": start}
        if key == "signature" and reply.thinking:
            delta = {"type": "thinking_delta", "thinking": reply.thinking}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        half = len(text) if key == "signature" else len(text) // 2
        for piece in filter(None, (text[:half], text[half:])):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}}
        yield {"type": "content_block_stop", "index": index}
    details = {"type": "refusal", **reply.stop_details} if reply.stop_details else None
    ending = {"stop_reason": stop, "stop_sequence": None, "stop_details": details}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}
