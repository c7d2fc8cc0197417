"""The `delegate` tool. `helpers.py` says how a helper is run."""

import copy
from typing import Any

from pydantic import Field

from towpath import catalog
from towpath.activities.agent.helpers import input_for_helper, text_of_helper
from towpath.activities.agent.tools.tool import Answer, Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolError, ToolResult
from towpath.contracts import limits
from towpath.contracts.planner.rules import PLANNER_ROLE
from towpath.contracts.roles import Agent
from towpath.contracts.text import preview, suggest


class Delegate(Tool):
    name = "delegate"
    description = (
        "Have another agent look into something, and get its answer. It sees the files as they are now and "
        "can run commands, but changes nothing and has none of this conversation. It costs about as much as "
        "doing the work, so use it when the search would be long and only the conclusion matters."
    )

    role: str
    task: str = Field(pattern=r"\S", max_length=limits.MESSAGE, description="All that it needs to know.")

    @classmethod
    def is_offered(cls, agent: Agent, is_helper: bool) -> bool:
        return bool(agent.delegates)

    @classmethod
    def declared(cls, agent: Agent) -> dict[str, Any]:
        declared = copy.deepcopy(super().declared(agent))
        roles = "\n".join(f"{name}: {helper.purpose}" for name, helper in agent.delegates.items())
        role = {"type": "string", "enum": list(agent.delegates), "description": roles}
        declared["input_schema"]["properties"]["role"] = role
        return declared

    async def run(self, use: ToolUse) -> Answer:
        effect = use.effect
        if self.role not in use.agent.delegates:
            raise ToolError(
                f'You cannot ask "{preview(self.role)}"; {suggest(self.role, use.agent.delegates)}'
            )
        if effect.input.helped:
            text, succeeded = await text_of_helper(effect, effect.input.helped[0])
            return ToolResult(text, failed=not succeeded)
        prompts = effect.config.helpers
        background = f"{prompts.background}\n\n{await effect.pinned_text(use.cursor)}".strip()
        return await input_for_helper(
            effect,
            name=f"{self.role}-{use.index + 1}" if use.index else self.role,
            helper=use.agent.delegates[self.role],
            system=prompts.delegates[self.role],
            prompt=catalog.note("delegated", task=self.task, background=background),
            plans=self.role == PLANNER_ROLE,
        )
