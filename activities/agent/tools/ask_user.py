"""The `ask_user` tool."""

from pydantic import Field

from towpath.activities.agent.tools.tool import Answer, Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.contracts.pipeline.base_step import Label
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import Stop


class AskUser(Tool):
    name = "ask_user"
    description = (
        "Ask a person, and get their answer. The run stands still until they reply, perhaps for hours, so ask "
        "only when the repository cannot tell you and a wrong guess would waste the work. Offer options when "
        "you can."
    )

    question: str = Field(pattern=r"\S", max_length=4000)
    options: list[Label] = Field(default=[], max_length=10)

    @classmethod
    def is_offered(cls, agent: Agent, is_helper: bool) -> bool:
        return not (agent.only_bash or is_helper)

    async def run(self, use: ToolUse) -> Answer:
        """The call is made twice: first it stops the agent, and then the cursor has the answer."""
        return use.cursor.answer or Stop(kind="question", text=self.question, options=self.options)
