"""Giving a program its prompt, and reading what it does."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from towpath.activities.agent.engines import Engine
from towpath.contracts.money import Tokens

Tell = Callable[[Literal["model", "call", "result", "event"], str], Awaitable[None]]


@dataclass
class ProgramSession:
    engine: Engine
    prompt: str
    folder: str
    """The workspace, as the program sees it."""
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    tell: Tell


@dataclass
class Ending:
    failure: str | None = None
    tokens: Tokens | None = None
    """The tokens used, as the program reports them."""


async def _events(session: ProgramSession) -> AsyncIterator[dict[str, Any]]:
    session.writer.write(session.prompt.encode(errors="replace"))
    session.writer.write_eof()
    while True:
        # A line that is too long, or is no JSON, is some tool's noise.
        with contextlib.suppress(ValueError):
            line = await session.reader.readline()
            if not line:
                return
            event = json.loads(line)
            if isinstance(event, dict):
                yield event


async def claude_code(session: ProgramSession) -> Ending | None:
    """Follow Claude Code's JSON stream. The result is None if the program never said how it ended."""
    ending = None
    async for event in _events(session):
        if event.get("type") == "result":
            said = event.get("result") or "; ".join(event.get("errors") or []) or event.get("subtype")
            ending = Ending(str(said) if event.get("is_error") else None)
        content = event["message"].get("content") if event.get("type") in ("assistant", "user") else None
        for block in content if isinstance(content, list) else ():
            if block["type"] == "text" and event["type"] == "assistant":
                await session.tell("event" if event.get("parent_tool_use_id") else "model", block["text"])
            elif block["type"] == "tool_use":
                await session.tell(
                    "call", f"{block['name']} {json.dumps(block['input'], ensure_ascii=False)}"
                )
            elif block["type"] == "tool_result":
                parts = block.get("content") or ""
                await session.tell(
                    "result",
                    parts if isinstance(parts, str) else "\n".join(one.get("text", "") for one in parts),
                )
    return ending


async def codex(session: ProgramSession) -> Ending | None:
    ending = None
    async for event in _events(session):
        item = event.get("item") or {}
        match event.get("type"), item.get("type"):
            case "turn.completed", _:
                ending = Ending()
            case "turn.failed", _:
                ending = Ending(str(event["error"].get("message")))
            case "item.started", "command_execution":
                await session.tell("call", item["command"])
            case "item.completed", "command_execution":
                await session.tell(
                    "result", f"{item['aggregated_output']}[exit code {item.get('exit_code')}]"
                )
            case "item.completed", "agent_message":
                await session.tell("model", item["text"])
            case "item.completed", "error":
                await session.tell("event", item["message"])
            case "item.completed", kind if kind != "reasoning":
                await session.tell("call", json.dumps(item, ensure_ascii=False))
    return ending
