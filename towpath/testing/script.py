"""What a scripted model is asked, and what it can answer."""

import base64
import itertools
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

Block = dict[str, Any]

_NEW_START = ("<next-round>", "<hand-over>")
"""These begin the message with which an agent that was sent back goes on, and the one that asks for its notes."""


def blocks_of(content: str | list[Block]) -> list[Block]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(content: str | list[Block]) -> str:
    return "\n".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


def images_of(parts: list[Block]) -> list[Block]:
    """List the images in these messages or blocks, and in what those hold."""
    found = []
    for part in parts:
        if part.get("type") == "image":
            found.append(part)
        elif isinstance(part.get("content"), list):
            found += images_of(part["content"])
    return found


@dataclass
class Request:
    """One request to the model, in the form of the Messages API whatever its protocol.

    When an agent continues its conversation in a later attempt, `prompt`, `turn` and `results` are those of that
    attempt, so one script plays a step whether or not it continues. `body` has the whole conversation.
    """

    body: dict[str, Any]
    at: float = field(default_factory=time.monotonic)
    key: str = field(default="", repr=False)
    beta: bool = False
    answered: bool = False
    """Whether a whole reply was sent."""
    sent: dict[str, Any] = field(default_factory=dict, repr=False)
    """The body as it came, in its own protocol."""

    @property
    def images(self) -> list[bytes]:
        """Every image in the conversation."""
        return [base64.b64decode(one["source"]["data"]) for one in images_of(self.body["messages"])]

    @property
    def system(self) -> str:
        return text_of(self.body.get("system", ""))

    @property
    def _attempt(self) -> list[Block]:
        """The messages of the current attempt."""
        messages = self.body["messages"]
        for index in reversed(range(len(messages))):
            blocks = blocks_of(messages[index]["content"]) if messages[index]["role"] == "user" else []
            for start, block in enumerate(blocks):
                if block["type"] == "text" and block["text"].startswith(_NEW_START):
                    return [{"role": "user", "content": blocks[start:]}, *messages[index + 1 :]]
        return list(messages)

    @property
    def prompt(self) -> str:
        """The first message."""
        return text_of(self._attempt[0]["content"])

    @property
    def turn(self) -> int:
        """The number of this turn, counted from 1."""
        return sum(message["role"] == "assistant" for message in self._attempt) + 1

    @property
    def said(self) -> str:
        """The text of the last message, without its tool results."""
        return text_of(self.body["messages"][-1]["content"])

    @property
    def results(self) -> list[str]:
        """Every tool result so far."""
        blocks = (block for message in self._attempt for block in blocks_of(message["content"]))
        return [text_of(block.get("content", "")) for block in blocks if block["type"] == "tool_result"]


@dataclass(frozen=True)
class Reply:
    """Replies add up: `say("Looking.") + call("read_file", path="a.py")`."""

    blocks: tuple[Block, ...] = ()
    stop_reason: str | None = None
    usage: Mapping[str, Any] = field(default_factory=dict)
    """Overrides the counts, which are otherwise a token for four characters."""
    thinking: str = ""
    """The summary of its thinking, which the Messages API gives only if it is asked to."""
    stop_details: Mapping[str, str] | None = None
    pings: float = 0
    """The seconds for which it first sends only pings."""

    def __add__(self, other: "Reply") -> "Reply":
        return replace(other, blocks=self.blocks + other.blocks)

    def but(self, **changes: Any) -> "Reply":
        return replace(self, **changes)


@dataclass(frozen=True)
class Failure:
    """An API error. With status 200 it comes in mid-stream; with no `type` too, the stream just ends."""

    status: int = 529
    type: str | None = "overloaded_error"
    message: str = "Overloaded"
    headers: Mapping[str, str] = field(default_factory=dict)
    details: Mapping[str, str] | None = None


Line = Reply | Failure | Callable[[Request], "Line"]


def say(text: str) -> Reply:
    return Reply(({"type": "text", "text": text},))


def call(name: str, /, **arguments: Any) -> Reply:
    return Reply(({"type": "tool_use", "name": name, "input": arguments},))


def in_turn(*lines: Line) -> Line:
    """Each time it is reached, the next of these; then the last one for ever."""
    coming = itertools.chain(lines, itertools.repeat(lines[-1]))
    return lambda _: next(coming)
