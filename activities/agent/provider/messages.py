"""A stored conversation, as a request and as plain text."""

import base64
import json
from collections.abc import Sequence
from typing import Any

from towpath.contracts.text import clip, encodable
from towpath.store.facts import Message, Stored, result_text

_CACHE = {"cache_control": {"type": "ephemeral"}}
_IMAGE_AS_BYTES = 5000
"""An image that has been scaled costs fewer tokens than this."""
_OPENINGS = {role: b'{"role":"%b","content":[' % role.encode() for role in ("user", "assistant")}


def user(text: str, images: Sequence[Message] = ()) -> Message:
    return {"role": "user", "content": [{"type": "text", "text": encodable(text)}, *images]}


def tool_result(call: Message, text: str, error: bool, images: Sequence[Message] = ()) -> Message:
    text = encodable(text) or "(no output)"
    content = [{"type": "text", "text": text}, *images] if images else text
    block = {"type": "tool_result", "tool_use_id": call["id"], "content": content}
    return {"role": "user", "content": [block | {"is_error": True} if error else block]}


def media_type(jpeg_or_png: bytes) -> str:
    return "image/png" if jpeg_or_png.startswith(b"\x89PNG") else "image/jpeg"


def image(jpeg_or_png: bytes) -> Message:
    data = base64.b64encode(jpeg_or_png).decode()
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": media_type(jpeg_or_png), "data": data},
    }


def images_in(message: Message) -> list[Message]:
    """List a message's images, with those of its tool results."""
    found = []
    for block in message.get("content", []):
        if block["type"] == "image":
            found.append(block)
        elif block["type"] == "tool_result" and isinstance(block["content"], list):
            found += images_in(block)
    return found


def data_url(image: Message) -> str:
    return f"data:{image['source']['media_type']};base64,{image['source']['data']}"


def calls_in(message: Message) -> list[Message]:
    return [block for block in message["content"] if block["type"] == "tool_use"]


def text_in(message: Message) -> str:
    return "\n".join(block["text"] for block in message["content"] if block["type"] == "text").strip()


def last_reply(conversation: Sequence[Message]) -> int:
    """The index of the model's latest message, or 0."""
    return next((i for i in range(len(conversation) - 1, 0, -1) if conversation[i]["role"] == "assistant"), 0)


def merged(stored: Sequence[Message]) -> list[Message]:
    """Join neighbouring messages of one role, so that the roles take turns."""
    messages = list[Message]()
    for message in stored:
        if messages and messages[-1]["role"] == message["role"]:
            messages[-1] = {"role": message["role"], "content": messages[-1]["content"] + message["content"]}
        else:
            messages.append(message)
    return messages


def body_of(conversation: Sequence[Message]) -> dict[str, Any]:
    """Build a request's body. Cache markers, three of the four allowed, go on this copy and are never stored."""
    root = conversation[0]
    messages = merged(conversation[1:])
    # The one before last is where the previous request wrote the cache, however many blocks came since.
    for index in [
        i for i in range(max(len(messages) - 3, 0), len(messages)) if messages[i]["role"] == "user"
    ]:
        *before, last = messages[index]["content"]
        messages[index] = {"role": "user", "content": [*before, last | _CACHE]}
    body = {"system": [{"type": "text", "text": root["system"]} | _CACHE], "messages": messages}
    return body | {"tools": root["tools"]} if root["tools"] else body


def serialised(conversation: Sequence[Message], settings: dict[str, Any]) -> bytes:
    """`body_of` as JSON. All but the last few messages, which get cache markers, were serialised turns ago."""
    cut = len(conversation)
    changes = 0
    while cut > 1 and changes < 3:
        cut -= 1
        changes += cut == 1 or conversation[cut]["role"] != conversation[cut - 1]["role"]
    body = body_of([conversation[0], *conversation[cut:]])
    parts = [b'{"messages":[']
    role = None
    for message in conversation[1:cut]:
        parts += (
            b"," if message["role"] == role else (b"]}," if role else b"") + _OPENINGS[message["role"]],
            _blocks(message),
        )
        role = message["role"]
    recent = _json(body.pop("messages"))
    return b"".join([*parts, b"]}," if role else b"", recent[1:], b",", _json(body | settings)[1:]])


def _blocks(message: Message) -> bytes:
    if not isinstance(message, Stored):
        return _json(message["content"])[1:-1]
    message.sent = message.sent or _json(message["content"])[1:-1]
    return message.sent


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def unsent_bytes(conversation: Sequence[Message]) -> int:
    """The size of what the model has not yet counted: no token is shorter than a byte."""
    start = last_reply(conversation)
    unsent = conversation[start + 1 if start else 0 :]
    images = [one for message in unsent for one in images_in(message)]
    size = len(json.dumps(unsent, ensure_ascii=False).encode(errors="replace"))
    return size + sum(_IMAGE_AS_BYTES - len(one["source"]["data"]) for one in images)


def transcript(messages: Sequence[Message], most: int) -> str:
    """Write messages as plain text, for a conversation in which their thinking blocks would not be valid."""
    lines = []
    for message in messages:
        for block in message["content"]:
            if block["type"] == "text":
                lines.append(f"[{message['role']}]\n{block['text']}")
            elif block["type"] == "tool_use":
                lines.append(
                    f"[call {block['name']}]\n{clip(json.dumps(block['input'], ensure_ascii=False), 8000)}"
                )
            elif block["type"] == "tool_result":
                lines.append(f"[result]\n{clip(result_text(block), 4000)}")
    return clip("\n\n".join(lines), most)
