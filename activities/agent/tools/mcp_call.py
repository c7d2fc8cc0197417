"""A call to a tool of an MCP server. Unless the tool only reads, it is an effect that no crash can undo."""

import json
from typing import Any

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.tools.declarations import ToolError
from towpath.activities.agent.tools.mcp_sessions import Unanswered
from towpath.activities.agent.tools.results import ToolResult
from towpath.activities.runtime.interruption import interruption, policy_for, record_start
from towpath.contracts import limits
from towpath.contracts.errors import Refused
from towpath.contracts.roles import McpTool
from towpath.contracts.run.agent import Cursor, Stop


async def call_mcp_tool(
    effect: EffectBuilder, key: str, cursor: Cursor, tool: McpTool, arguments: dict[str, Any]
) -> ToolResult | Stop:
    """`key` names the call's start, and `cursor` has what a person has said of the call."""
    worker = effect.worker
    run = effect.input.ticket.run
    shown = f"{tool.server}/{tool.tool} {json.dumps(arguments, indent=1, ensure_ascii=False)}"
    if tool.approval and cursor.answer is None:
        if len(shown) > limits.MESSAGE - 100:
            raise ToolError(
                "A person must read and allow this call, and it is too long for that. Shorten it."
            )
        return Stop(kind="approval", text=f"Allow this call?\n{shown}")
    if cursor.refusal is not None:
        raise ToolError(cursor.refusal)
    # A tool that only reads is always safe to call again, whatever the role says.
    policy = "rerun" if tool.read_only else policy_for(effect.config.agent.on_interrupt, contained=False)
    match await interruption(worker, key, policy):
        case "report":
            raise ToolError(catalog.note("call_interrupted"))
        case "ask":
            return Stop(kind="interrupted", text=shown[:500])
    try:
        await worker.mcp.connect(run, tool.server)
        await record_start(worker, key, run, policy)
        return await worker.mcp.call(run, tool, arguments)
    except Refused as refusal:
        raise ToolError(f"The call was not made: {refusal.message}") from None
    except Unanswered as silence:
        doubt = "" if tool.read_only else " It may or may not have had its effect."
        raise ToolError(f"The server gave no answer ({silence}).{doubt}") from None
