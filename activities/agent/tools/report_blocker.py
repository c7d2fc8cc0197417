"""The `report_blocker` tool."""

from pydantic import Field

from towpath import catalog
from towpath.activities.agent.tools.tool import Tool
from towpath.activities.agent.tools.tool_use import ToolUse


class ReportBlocker(Tool):
    name = "report_blocker"
    description = (
        "Stop, because the task cannot be done as things stand: something is missing or contradictory that "
        "you cannot fix from here. Say what you tried and what a person must do."
    )

    reason: str = Field(pattern=r"\S", max_length=4000)

    async def run(self, use: ToolUse) -> str:
        """The agent stops only once the reply's other calls have their results too."""
        return catalog.note("blocker_recorded")
