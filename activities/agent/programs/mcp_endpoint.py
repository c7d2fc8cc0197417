"""The gateway as an MCP server. It offers a program the role's tools, and makes each call as the loop would."""

import json
from typing import Any

from towpath.activities.agent.programs.turns import ProgramTurns
from towpath.activities.agent.tools import results
from towpath.activities.agent.tools.outside_call import call_outside_tool
from towpath.activities.connections.tool_result import ToolError, ToolResult
from towpath.contracts.base import digest
from towpath.contracts.run.agent import Stop
from towpath.store.facts import Facts

Json = dict[str, Any]
_NO_SUCH_METHOD = -32601
_VERSION = "2025-06-18"


async def answer(turns: ProgramTurns, request: Json) -> Json | Stop | None:
    """Give the answer to a JSON-RPC request, or why the program must wait. A notification has none."""
    if "id" not in request:
        return None
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    result: Json | Stop
    match request["method"]:
        case "initialize":
            server = {"name": "towpath", "version": "1"}
            result = {"protocolVersion": _VERSION, "capabilities": {"tools": {}}, "serverInfo": server}
        case "ping":
            result = {}
        case "tools/list":
            tools = [
                {"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema}
                for tool in turns.effect.config.agent.outside
            ]
            result = {"tools": tools}
        case "tools/call":
            result = await _call(turns, request["params"]["name"], request["params"].get("arguments") or {})
        case _:
            return reply | {"error": {"code": _NO_SUCH_METHOD, "message": "Method not found"}}
    return result if isinstance(result, Stop) else reply | {"result": result}


async def _call(turns: ProgramTurns, name: str, arguments: Json) -> Json | Stop:
    """A program that resumes makes its last turn's calls again, and gets the recorded results."""
    effect = turns.effect
    tool = {tool.name: tool for tool in effect.config.agent.outside}[name]
    call = digest(name, arguments)
    key = turns.key_of(call)
    recorded = await turns.recorded(key)
    if recorded:
        return dict(json.loads(recorded))
    # What a person allowed or refused holds for that one call.
    cursor = turns.cursor if turns.cursor.echo == call else turns.cursor.but(answer=None)
    try:
        given = await call_outside_tool(effect, digest(key, cursor.answer), key, cursor, tool, arguments)
    except ToolError as mistake:
        given = ToolResult(str(mistake), failed=True)
    if isinstance(given, Stop):
        turns.cursor = turns.cursor.but(echo=call)
        return given
    if turns.cursor.echo == call:
        turns.cursor = turns.cursor.but(echo="")
    images, sizes = await results.images_to_show(given.images, [], effect.model_facts.reads_images)
    content = [{"type": "text", "text": "\n".join([given.text, *sizes])}]
    content += [
        {"type": "image", "data": one["source"]["data"], "mimeType": one["source"]["media_type"]}
        for one in images
    ]
    result = {"content": content, "isError": given.failed}
    await turns.record(key, json.dumps(result).encode(), Facts(effect.facts.family))
    return result
