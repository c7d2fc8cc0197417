"""The `bash` tool."""

from functools import partial
from typing import Any

from pydantic import Field

from towpath.activities.agent.tools.jobs import look_at_job
from towpath.activities.agent.tools.tool import Answer, Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolResult
from towpath.activities.runtime.ownership import await_ownership
from towpath.activities.workspace.checkout import Checkout
from towpath.contracts import limits
from towpath.contracts.pipeline.base_step import Command
from towpath.contracts.roles import Agent
from towpath.contracts.text import listing

_KEPT = "Changes to the repository's files are kept."
_FIRST_LOOK = 1.5
"""How long a new job is watched, so that one which fails at once says so in the same turn."""


class Bash(Tool):
    name = "bash"
    description = (
        "Run a command with bash at the repository's root. It has no stdin. Each call is a new shell: the "
        "working directory, variables and anything started with & do not outlast it. /tmp lasts until you "
        f"finish. {_KEPT} For a server or a watcher, set `background`: the "
        "command then goes on, and later commands reach it on 127.0.0.1, until you stop it or finish. Have "
        "it write logs and data under /tmp."
    )
    uses_sandbox = True

    command: Command
    timeout: float = Field(default=600, gt=0, le=7200, description="In seconds.")
    background: bool = Field(default=False, description="Keep it running, with no timeout, and go on.")

    @classmethod
    def is_offered(cls, agent: Agent, is_helper: bool) -> bool:
        return True

    @classmethod
    def declared(cls, agent: Agent) -> dict[str, Any]:
        declared = super().declared(agent)
        if agent.permissions.access == "write":
            return declared
        return declared | {"description": cls.description.replace(_KEPT, "Changes to the source are undone.")}

    async def run(self, use: ToolUse) -> Answer:
        work = self._start_job if self.background else self._run_to_its_end
        return await use.in_sandbox(self.command, partial(work, use))

    async def _run_to_its_end(self, use: ToolUse, checkout: Checkout) -> ToolResult:
        outcome = await checkout.run(self.command, use.agent.permissions, use.effect.timeouts(self.timeout))
        text = f"{outcome.output.rstrip()}\n[{outcome.describe()}]".lstrip("\n")
        return ToolResult(text, failed=outcome.ending != "exited")

    async def _start_job(self, use: ToolUse, checkout: Checkout) -> ToolResult:
        if not use.worker.settings.background:
            refusal = "This worker allows no background commands. Start a server and test it in one command."
            return ToolResult(refusal, failed=True)
        session = await checkout.session(use.agent.permissions.network)
        if len(session.background) >= limits.BACKGROUND_COMMANDS:
            refusal = (
                f"Too many background commands; first end one of {listing(session.background)} with stop_job."
            )
            return ToolResult(refusal, failed=True)
        await await_ownership()
        name = f"job-{use.position}"
        if name in session.jobs:
            await session.stop_job(name)
        await session.start_job(name, self.command, permissions=checkout.widened(use.agent.permissions))
        return ToolResult(await look_at_job(session, name, _FIRST_LOOK))
