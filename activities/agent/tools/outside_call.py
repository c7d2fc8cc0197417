"""Tools of MCP servers, and the service's functions. Unless one only reads, no crash can undo its call."""

import dataclasses
import json
from typing import Any

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.connections.functions import FunctionTool, ToolContext
from towpath.activities.connections.mcp_sessions import Unanswered
from towpath.activities.connections.tool_result import ToolError, ToolResult
from towpath.activities.context import WorkerContext
from towpath.activities.run.interruption import interruption, policy_for, record_start
from towpath.activities.runtime.ownership import await_ownership
from towpath.contracts import limits
from towpath.contracts.errors import Refused
from towpath.contracts.roles import Agent, McpTool, with_helpers
from towpath.contracts.run.agent import Cursor, Stop


async def with_outside_tools(worker: WorkerContext, agents: dict[str, Agent]) -> dict[str, Agent]:
    """Give each agent the tools that its role names, as they are now."""
    listed = await worker.mcp.tools_of(
        name
        for agent in with_helpers(agents.values())
        for name in agent.tools
        if name not in worker.functions
    )

    def equipped(agent: Agent) -> Agent:
        functions = [
            worker.functions[name] for name in dict.fromkeys(agent.tools) if name in worker.functions
        ]
        return agent.but(
            outside=[*worker.mcp.chosen(agent, listed), *(one.frozen(agent) for one in functions)]
        )

    return {path: agent.each(equipped) for path, agent in agents.items()}


async def call_outside_tool(
    effect: EffectBuilder,
    key: str,
    lasting_key: str,
    cursor: Cursor,
    tool: McpTool,
    arguments: dict[str, Any],
) -> ToolResult | Stop:
    """`key` names this start of the call, and `lasting_key` the call, whatever a person has said of it in `cursor`."""
    worker = effect.worker
    ticket = effect.input.ticket
    function = None if tool.server else _function(worker, tool)
    parsed = function.parse(arguments) if function else arguments
    shown = f"{tool.server}/{tool.tool} {json.dumps(arguments, indent=1, ensure_ascii=False)}".removeprefix(
        "/"
    )
    if tool.approval and cursor.answer is None:
        if len(shown) > limits.MESSAGE - 100:
            raise ToolError(
                "A person must read and allow this call, and it is too long for that. Shorten it."
            )
        return Stop(kind="approval", text=f"Allow this call?\n{shown}")
    if cursor.refusal is not None:
        raise ToolError(cursor.refusal)
    # A tool that only reads is always safe to call again, whatever the role says.
    is_safe = tool.read_only or (function is not None and function.tool.repeatable)
    policy = "rerun" if is_safe else policy_for(effect.config.agent.on_interrupt, contained=False)
    match await interruption(worker, key, policy):
        case "report":
            raise ToolError(catalog.note("call_interrupted"))
        case "ask":
            return Stop(kind="interrupted", text=shown[:500])
    marks = await worker.store.tenants.marks(ticket.run)
    context = ToolContext(ticket.run, ticket.attempt, marks.tenant, marks.labels, lasting_key)
    try:
        if function:
            await record_start(worker, key, ticket.run, policy)
            await await_ownership()
            return await function.call(parsed, context)
        await worker.mcp.connect(ticket.run, tool.server)
        await record_start(worker, key, ticket.run, policy)
        meta = {f"towpath/{name}": value for name, value in dataclasses.asdict(context).items()}
        return await worker.mcp.call(ticket.run, tool, arguments, meta)
    except Refused as refusal:
        raise ToolError(f"The call was not made: {refusal.message}") from None
    except Unanswered as silence:
        doubt = "" if tool.read_only else " It may or may not have had its effect."
        raise ToolError(
            f"The {'tool' if function else 'server'} gave no answer ({silence}).{doubt}"
        ) from None


def _function(worker: WorkerContext, tool: McpTool) -> FunctionTool:
    if tool.name not in worker.functions:
        raise Refused(
            f"this worker has no tool {tool.name}; give every worker of the task queue the same `Plugin(tools=...)`",
            "unknown_server",
        )
    return worker.functions[tool.name]
