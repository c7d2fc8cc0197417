"""The list of built-in tools, and which of them an agent is offered.

They are not the provider's own `bash` and editor tools, whose schemas are fixed. Those promise one lasting shell, which
a crash or a fork cannot keep, and have no place for a timeout or a background job. These also serve every protocol.
"""

from collections.abc import Iterable
from typing import Any

from towpath.activities.agent.tools.ask_user import AskUser
from towpath.activities.agent.tools.bash import Bash
from towpath.activities.agent.tools.browser import Browse
from towpath.activities.agent.tools.delegate import Delegate
from towpath.activities.agent.tools.edit_file import EditFile
from towpath.activities.agent.tools.jobs import ReadJob, StopJob
from towpath.activities.agent.tools.list_files import ListFiles
from towpath.activities.agent.tools.read_file import ReadFile
from towpath.activities.agent.tools.read_tool_output import ReadToolOutput
from towpath.activities.agent.tools.report_blocker import ReportBlocker
from towpath.activities.agent.tools.search import Search
from towpath.activities.agent.tools.submit import Submit
from towpath.activities.agent.tools.tool import Tool
from towpath.activities.agent.tools.write_file import WriteFile
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import PendingCall
from towpath.contracts.text import preview
from towpath.store.facts import Message

_IN_ORDER: tuple[type[Tool], ...] = (
    ReadFile, WriteFile, EditFile, ListFiles, Search, Bash, ReadJob, StopJob, ReadToolOutput, AskUser,
    ReportBlocker, Delegate, Browse, Submit,
)  # fmt: skip
TOOLS = {tool.name: tool for tool in _IN_ORDER}


def tools_for(agent: Agent, is_helper: bool = False) -> list[dict[str, Any]]:
    return declare([tool for tool in _IN_ORDER if tool.is_offered(agent, is_helper)], agent)


def declare(tools: Iterable[type[Tool]], agent: Agent) -> list[dict[str, Any]]:
    """Describe these tools to the agent's model, and after them the outside tools that its role names."""
    outside = [tool.model_dump(include={"name", "description", "input_schema"}) for tool in agent.outside]
    return [tool.declared(agent) for tool in tools] + outside


def pending_call(call: Message) -> PendingCall:
    """Describe a call for the cursor. That goes into history, so it is cut to one short line."""
    subject = next(
        (
            call["input"][key]
            for key in ("command", "pattern", "path", "job", "role", "url")
            if key in call["input"]
        ),
        "",
    )
    return PendingCall.parse(preview(str(PendingCall(call["name"], str(subject))), 60) or "a tool")
