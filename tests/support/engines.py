"""The engines, as a script sees them."""

import json
from dataclasses import dataclass

from towpath.testing import call, say


@dataclass
class Engine:
    name: str
    model: str
    tool: str = "bash"
    argument: str = "command"
    program: str | None = None

    def shell(self, command):
        return call(self.tool, **{self.argument: command})

    def result(self, value):
        return say(json.dumps(value)) if self.program else call("submit", output=value)

    def pipeline(self, world, role="access: write"):
        return world.role(f"engine: {self.name}, model: {self.model}, {role}")


CLAUDE_CODE = Engine("claude-code", "claude-sonnet-5-6", "Bash", program="claude")
CODEX = Engine("codex", "priced", "exec_command", "cmd", program="codex")


def everything(request):
    return json.dumps([request.system, request.body["messages"]])
