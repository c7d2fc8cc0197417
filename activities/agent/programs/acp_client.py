"""The Agent Client Protocol's client side. It offers no files and no terminal: the program has the sandbox's."""

from typing import Any

import acp
from acp import schema

from towpath.activities.agent.programs.dialects import Ending, ProgramSession
from towpath.contracts.money import Tokens


class _Client:
    def __init__(self, session: ProgramSession) -> None:
        self._session = session
        self._text = ""

    async def flush(self) -> None:
        text = self._text
        self._text = ""
        if text.strip():
            await self._session.tell("model", text)

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if isinstance(update, schema.AgentMessageChunk):
            self._text += getattr(update.content, "text", "")
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            await self.flush()
            if isinstance(update, schema.ToolCallStart):
                await self._session.tell("call", update.title)
            if update.status in ("completed", "failed"):
                parts = [getattr(getattr(one, "content", None), "text", "") for one in update.content or []]
                await self._session.tell("result", "\n".join(filter(None, parts)) or update.status)

    async def request_permission(
        self, session_id: str, tool_call: Any, options: list[schema.PermissionOption], **_: Any
    ) -> acp.RequestPermissionResponse:
        """Allow every tool call, because the sandbox limits the program."""
        await self.flush()
        await self._session.tell("call", tool_call.title or "a tool")
        for option in sorted(options, key=lambda option: option.kind != "allow_once"):
            if option.kind.startswith("allow"):
                return acp.RequestPermissionResponse(
                    outcome=schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                )
        return acp.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


async def converse(session: ProgramSession) -> Ending | None:
    client: Any = _Client(session)
    agent = acp.connect_to_agent(client, session.writer, session.reader)
    try:
        await agent.initialize(
            protocol_version=acp.PROTOCOL_VERSION, client_capabilities=schema.ClientCapabilities()
        )
        if session.engine.authenticate:
            await agent.authenticate(method_id=session.engine.authenticate)
        opened = await agent.new_session(cwd=session.folder, mcp_servers=[])
        prompt = [schema.TextContentBlock(type="text", text=session.prompt)]
        done = await agent.prompt(session_id=opened.session_id, prompt=list(prompt))
    except acp.RequestError as error:
        return Ending(f"{error} {error.data or ''}".strip())
    except ConnectionError:
        return None
    finally:
        await agent.close()
    await client.flush()
    tokens = Tokens(input=done.usage.input_tokens, output=done.usage.output_tokens) if done.usage else None
    return Ending(None if done.stop_reason == "end_turn" else f"it stopped with {done.stop_reason}", tokens)
