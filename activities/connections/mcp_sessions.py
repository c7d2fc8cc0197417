"""MCP tool servers. Each run has a session of its own with each, so no state passes between runs."""

import asyncio
import base64
import contextlib
import json
import os
import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import httpx2

from towpath.activities.connections import mcp_schemas
from towpath.activities.connections.tool_result import ToolResult
from towpath.activities.runtime.ownership import await_ownership
from towpath.activities.runtime.settings import McpServer, WorkerSettings
from towpath.activities.workspace.sandbox.output import redact
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.errors import Refused
from towpath.contracts.roles import Agent, McpTool
from towpath.contracts.text import clip, preview, suggest

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

_IDLE = 300
_CONNECT = 60


class Unanswered(Exception):
    """A call was sent, and it is not known what became of it."""


@dataclass
class _Session:
    """The library wants a connection opened and closed by one task, which is `keeper`."""

    ready: "asyncio.Future[Client]"
    keeper: asyncio.Task[None] = field(init=False)
    calls: int = 0
    used: bool = False


class McpSessions:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._sessions: dict[tuple[str, str], _Session] = {}

    async def tools_of(self, wanted: Iterable[str]) -> "dict[str, list[Tool]]":
        """List what each server offers now. A server is named as SERVER or SERVER/TOOL."""
        return {name: await self._list(name) for name in sorted({one.partition("/")[0] for one in wanted})}

    async def connect(self, run: str, name: str) -> "Client":
        server = server_of(self._settings, name)
        session = self._sessions.get((run, name))
        if session is None or session.keeper.done():
            session = self._sessions[run, name] = _Session(asyncio.get_running_loop().create_future())
            session.keeper = asyncio.create_task(self._keep(session, (run, name), server))
        session.used = True
        try:
            return await asyncio.wait_for(asyncio.shield(session.ready), _CONNECT)
        except Exception as error:  # The library's transports share no base class.
            await self.close(run, name)
            raise Refused(
                f'the MCP server "{name}" cannot be reached: {_reason(server, error)}', "mcp_unavailable"
            ) from None

    async def call(self, run: str, tool: McpTool, arguments: dict[str, Any], meta: Any = None) -> ToolResult:
        from mcp import MCPError
        from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

        await await_ownership()
        client = await self.connect(run, tool.server)
        server = server_of(self._settings, tool.server)
        session = self._sessions[run, tool.server]
        session.calls += 1
        try:
            result = await asyncio.wait_for(client.call_tool(tool.tool, arguments, meta=meta), server.timeout)
        except Exception as error:
            if isinstance(error, MCPError) and error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                return ToolResult(_reason(server, error), failed=True)
            await self.close(run, tool.server)
            raise Unanswered(_reason(server, error)) from None
        finally:
            session.calls -= 1
        parts, images = [], []
        for block in result.content:
            content: Any = getattr(block, "resource", block)
            data = getattr(content, "data", None) or getattr(content, "blob", None)
            if data and str(content.mime_type).startswith("image/"):
                images.append(base64.b64decode(data + "=="))
            elif hasattr(content, "text"):
                parts.append(content.text)
            else:
                parts.append(str(getattr(block, "uri", f"[{block.type} left out]")))
        if not (parts or images):
            parts = [json.dumps(result.structured_content, ensure_ascii=False)]
        text = redact(clip("\n".join(parts), limits.STORED_OUTPUT), _secrets(server))
        return ToolResult(text, images, failed=bool(result.is_error))

    async def close(self, run: str | None = None, name: str | None = None) -> None:
        keys = [key for key in self._sessions if run in (None, key[0]) and name in (None, key[1])]
        keepers = [self._sessions.pop(key).keeper for key in keys]
        for keeper in keepers:
            keeper.cancel()
        await asyncio.gather(*keepers, return_exceptions=True)

    async def _keep(self, session: _Session, key: tuple[str, str], server: McpServer) -> None:
        try:
            async with _client(server) as client:
                session.ready.set_result(client)
                while session.used or session.calls:
                    session.used = False
                    await asyncio.sleep(_IDLE)
                del self._sessions[key]
        except Exception as error:
            if not session.ready.done():
                session.ready.set_exception(error)

    async def _list(self, name: str) -> "list[Tool]":
        own = os.urandom(8).hex()
        client = await self.connect(own, name)
        tools = list["Tool"]()
        cursor = None
        try:
            async with asyncio.timeout(_CONNECT):
                while True:
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    cursor = page.next_cursor
                    if not cursor:
                        return tools
        except Exception as error:
            reason = _reason(server_of(self._settings, name), error)
            raise Refused(f'the MCP server "{name}" lists no tools: {reason}', "mcp_unavailable") from None
        finally:
            await self.close(own)

    def chosen(self, agent: Agent, listed: "dict[str, list[Tool]]") -> list[McpTool]:
        # A name that is mistyped, or that the server has dropped, would let a call through unapproved.
        guarded = [
            f"{name}/{tool}"
            for name in listed
            for tool in server_of(self._settings, name).approve
            if tool != "*"
        ]
        for wanted in (*agent.tools, *agent.approve, *guarded) if agent.tools else ():
            server, _, tool = wanted.partition("/")
            known = [one.name for one in listed.get(server, [])]
            if tool and tool not in known:
                raise Refused(
                    f'the MCP server "{server}" has no tool "{tool}"; {suggest(tool, known)}',
                    "unknown_server",
                )
        chosen = [
            _frozen(name, server_of(self._settings, name), tool, agent)
            for name, tools in listed.items()
            for tool in tools
            if {name, f"{name}/{tool.name}"} & set(agent.tools)
        ]
        if len(chosen) > limits.OUTSIDE_TOOLS:
            raise Refused(
                f"a role may have {limits.OUTSIDE_TOOLS} MCP tools; name those that it needs as SERVER/TOOL"
            )
        return chosen


def server_of(settings: WorkerSettings, name: str) -> McpServer:
    known = settings.mcp_servers
    if name not in known:
        advice = f"{suggest(name, known)} (its operator lists them in TOWPATH_MCP_SERVERS)"
        raise Refused(
            f'`tools` names "{name}", which is no MCP server of the worker, and no tool of its plugin; {advice}',
            "unknown_server",
        )
    return known[name]


def _frozen(name: str, server: McpServer, tool: "Tool", agent: Agent) -> McpTool:
    known_as = f"{name}__{tool.name}"
    if not re.fullmatch("[A-Za-z0-9_-]{1,64}", known_as):
        known_as = f"{re.sub('[^A-Za-z0-9_-]', '_', known_as)[:55]}_{digest(known_as)[:8]}"
    return McpTool(
        name=known_as,
        server=name,
        tool=tool.name,
        description=clip(tool.description or tool.name, 8000) + mcp_schemas.lost_rules(tool.input_schema),
        input_schema=mcp_schemas.mended(f"{name}/{tool.name}", tool.input_schema),
        read_only=bool(
            {"*", tool.name} & set(server.read_only) or (tool.annotations and tool.annotations.read_only_hint)
        ),
        approval=bool(
            {"*", tool.name} & set(server.approve) or {name, f"{name}/{tool.name}"} & set(agent.approve)
        ),
    )


_SECRET_NAME = re.compile(r"(?i)key|token|secret|pass|auth|credential|cookie|_pat\b")
_HOLDS_A_LOGIN = re.compile(r"://[^/\s]*@")


def _variables(server: McpServer) -> dict[str, str]:
    passed = {
        name: os.environ[name] for name in (*server.pass_env, server.token_env or "") if name in os.environ
    }
    return passed | _expanded(server.env)


def _expanded(values: dict[str, str]) -> dict[str, str]:
    return {name: _filled(value) for name, value in values.items()}


def _filled(text: str) -> str:
    """Fill in $NAME, ${NAME} and ${NAME:-DEFAULT}. A variable that is not set, and has no default, stays as typed."""

    def value_of(found: re.Match[str]) -> str:
        if found["default"] is None:
            return os.path.expandvars(found[0])
        return os.environ.get(found["name"]) or found["default"]

    return re.sub(r"\$\{(?P<name>\w+):-(?P<default>[^}]*)\}|\$\{\w+\}|\$\w+", value_of, text)


def _secrets(server: McpServer) -> dict[str, str]:
    """Give the worker's variables that the server gets, and the written values whose names say that they are secret."""
    written = server.env | server.headers
    used = re.findall(r"\$\{?(\w+)", " ".join(written.values()))
    # An argument's variable is mostly a folder, which the server's answers must be free to name.
    for name in re.findall(r"\$\{?(\w+)", " ".join([*server.command, *server.args, server.url or ""])):
        if _SECRET_NAME.search(name) or _HOLDS_A_LOGIN.search(os.environ.get(name, "")):
            used.append(name)
    passed = {
        name: os.environ[name]
        for name in (*server.pass_env, server.token_env or "", *used)
        if name in os.environ
    }
    # A header's secret is its last word, as in `Bearer TOKEN`.
    return {
        name: value.rpartition(" ")[2]
        for name, value in _expanded(written).items()
        if _SECRET_NAME.search(name) or _HOLDS_A_LOGIN.search(value)
    } | passed


def _reason(server: McpServer, error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return preview(
        redact(str(error), _secrets(server)).replace(server.url or "\0", "its URL") or type(error).__name__,
        300,
    )


@contextlib.asynccontextmanager
async def _client(server: McpServer) -> "AsyncIterator[Client]":
    from mcp import Client, StdioServerParameters
    from mcp.client.streamable_http import streamable_http_client

    if server.url is None:
        command, *arguments = map(_filled, [*server.command, *server.args])
        started = StdioServerParameters(command=command, args=arguments, env=_variables(server))
        async with Client(started) as client:
            yield client
        return
    token = os.environ.get(server.token_env or "")
    headers = _expanded(server.headers) | ({"authorization": f"Bearer {token}"} if token else {})
    async with (
        httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(None, connect=20)) as http,
        Client(streamable_http_client(_filled(server.url), http_client=http)) as client,
    ):
        yield client
