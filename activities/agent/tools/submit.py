"""The `submit` tool, with which an agent hands in a result in its role's schema."""

import json
from typing import Any

from pydantic import ConfigDict, JsonValue

from towpath import catalog
from towpath.activities.agent import structured_output
from towpath.activities.agent.tools.ask_user import AskUser
from towpath.activities.agent.tools.report_blocker import ReportBlocker
from towpath.activities.agent.tools.tool import Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolError
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import Stop
from towpath.store.facts import Message


class Submit(Tool):
    name = "submit"
    description = "Hand in your result, which ends your work. Call it once, after everything else."
    is_quick = True

    # The role's schema judges the arguments, so that the model is told of every issue at once.
    model_config = ConfigDict(extra="ignore")

    @classmethod
    def is_offered(cls, agent: Agent, is_helper: bool) -> bool:
        return agent.output is not None

    @classmethod
    def declared(cls, agent: Agent) -> dict[str, Any]:
        schema = agent.output or {}
        # References in the role's schema start from the top, so what they name moves there.
        shared: dict[str, Any] = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
        own = {key: value for key, value in schema.items() if key not in (*shared, "$schema", "$id")}
        wrapped = {"type": "object", "properties": {"output": own}, "required": ["output"], **shared}
        return super().declared(agent) | {"input_schema": wrapped}

    async def run(self, use: ToolUse) -> str:
        if _is_outranked(use):
            raise ToolError(catalog.note("submit_outranked"))
        _, issues = _judged(use, use.call)
        if issues:
            raise ToolError(
                catalog.note("submit_invalid", issues=json.dumps(issues, indent=1, ensure_ascii=False))
            )
        return catalog.note("submitted")


def conclude_submissions(use: ToolUse) -> Stop | None:
    """End the attempt with the reply's last valid result, if it has one. Otherwise count one repair."""
    submissions = [call for call in use.calls if call["name"] == Submit.name]
    if use.agent.output is None or not submissions or _is_outranked(use):
        return None
    judged = [_judged(use, call) for call in submissions]
    valid = [value for value, issues in judged if not issues]
    if valid:
        return structured_output.done(valid[-1], use.effect.facts)
    use.cursor, stop = structured_output.repair(use.cursor, judged[-1][1])
    return stop


def _judged(use: ToolUse, call: Message) -> tuple[JsonValue, list[structured_output.Issue]]:
    return structured_output.accept(structured_output.submitted(call["input"]), use.agent.output or {})


def _is_outranked(use: ToolUse) -> bool:
    return any(call["name"] in (ReportBlocker.name, AskUser.name) for call in use.calls)
