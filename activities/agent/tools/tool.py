"""What every built-in tool has. A tool is a model of its arguments, with its description and its code."""

import functools
from typing import Any, ClassVar, get_args

from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolResult
from towpath.contracts.base import Input
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import AgentInput, Stop

Answer = str | ToolResult | Stop | AgentInput
"""With a `Stop` the run first waits for a person, and with an `AgentInput` it first runs that helper.

In both cases nothing is stored, and the call is made again afterwards.
"""


class Tool(Input):
    name: ClassVar[str]
    description: ClassVar[str]
    is_quick: ClassVar[bool] = False
    """Whether a call costs less than an activity of its own would, and so is made in that of the model's reply."""
    uses_sandbox: ClassVar[bool] = False
    """Whether a call has the role's network, and output in which times may vary."""

    @classmethod
    def is_offered(cls, agent: Agent, is_helper: bool) -> bool:
        return not agent.only_bash

    @classmethod
    def declared(cls, agent: Agent) -> dict[str, Any]:
        """Describe the tool to the agent's model."""
        return {"name": cls.name, "description": cls.description, "input_schema": _schema_of(cls)}

    async def run(self, use: ToolUse) -> Answer:
        """Make the call. A mistake that the model can put right is raised as a `ToolError`."""
        raise NotImplementedError


@functools.cache
def _schema_of(kind: type[Input]) -> dict[str, Any]:
    """Give the schema without the titles, bounds and nulls that would only cost tokens."""
    schema = kind.model_json_schema()
    properties = {}
    for name, field in schema["properties"].items():
        field = field | field.get("anyOf", [{}])[0]
        if "$ref" in field.get("items", {}):
            field["items"] = _schema_of(get_args(kind.model_fields[name].annotation)[0])
        properties[name] = {
            key: field[key]
            for key in ("type", "enum", "items", "description", "default")
            if field.get(key) is not None
        }
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}
