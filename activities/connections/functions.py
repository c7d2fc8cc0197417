"""Python functions that a service gives to roles as tools."""

import asyncio
import functools
import inspect
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

import structlog
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from towpath.activities.connections.mcp_sessions import Unanswered
from towpath.activities.connections.tool_result import ToolError, ToolResult
from towpath.activities.runtime.settings import WorkerSettings
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput, TowpathError, explain
from towpath.contracts.roles import Agent, McpTool
from towpath.contracts.text import clip

log = structlog.get_logger()


@dataclass(frozen=True)
class ToolContext:
    """Who makes a call. A function gets this in any parameter that has it as its type."""

    run: str
    attempt: str
    tenant: str | None
    labels: dict[str, str]
    key: str
    """The same for every try of one call, and for no other call."""


@dataclass(frozen=True)
class Tool:
    """A function with settings. Its name, docstring and parameters' types are what the model is shown."""

    function: Callable[..., Any]
    repeatable: bool = False
    """The function only reads, or heeds `ToolContext.key`, so a call that a crash cut off is simply made again."""
    timeout: float = 300


class FunctionTool:
    def __init__(self, given: Tool | Callable[..., Any]) -> None:
        self.tool = given if isinstance(given, Tool) else Tool(given)
        function = self.tool.function
        self.name: str = getattr(function, "__name__", "")
        self.description = inspect.getdoc(function) or ""
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", self.name):
            raise InvalidInput(f'a tool cannot have the name "{self.name}"; give a function with another')
        if not self.description:
            raise InvalidInput(
                f"the tool {self.name} needs a docstring, which tells the model when to call it"
            )
        try:
            self._takes_context, self._arguments = _parameters(self.name, function)
            self.schema = self._arguments.model_json_schema()
        except (NameError, PydanticUserError) as error:
            raise InvalidInput(f"the tool {self.name} has a type that JSON cannot carry: {error}") from None

    def frozen(self, agent: Agent) -> McpTool:
        return McpTool(
            name=self.name,
            server="",
            tool=self.name,
            description=clip(self.description, 8000),
            input_schema=self.schema,
            read_only=False,
            approval=self.name in agent.approve,
        )

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            parsed = self._arguments.model_validate(arguments)
        except ValidationError as invalid:
            raise ToolError(f"Bad arguments for {self.name}: {explain(invalid)}") from None
        return {name.removeprefix("given_"): value for name, value in parsed}

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        call = functools.partial(
            self.tool.function, **arguments, **dict.fromkeys(self._takes_context, context)
        )
        deadline = asyncio.timeout(self.tool.timeout)
        try:
            async with deadline:
                value = await (
                    call() if inspect.iscoroutinefunction(self.tool.function) else asyncio.to_thread(call)
                )
            text = value if isinstance(value, str) else to_json(value).decode()
        except TowpathError as refusal:
            return ToolResult(refusal.message, failed=True)
        except Exception as error:
            if deadline.expired():
                raise Unanswered(f"none within {self.tool.timeout:g} s") from None
            # The text of an unforeseen exception may hold a secret, so the model gets only its type.
            log.exception("a tool failed", tool=self.name, run=context.run)
            return ToolResult(f"The tool failed ({type(error).__name__}).", failed=True)
        return ToolResult(clip(text, limits.STORED_OUTPUT))


def _parameters(tool: str, function: Callable[..., Any]) -> tuple[list[str], type[BaseModel]]:
    """Give the parameters that take the context, and a model of the others."""
    types = get_type_hints(function, include_extras=True)
    contexts = []
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if name not in types or not is_named:
            raise InvalidInput(
                f"the parameter {name} of the tool {tool} needs a type, and must be one that has a name"
            )
        if types[name] is ToolContext:
            contexts.append(name)
        else:
            default = ... if parameter.default is parameter.empty else parameter.default
            # Under an alias, since pydantic keeps names such as `schema` and `json` for itself.
            fields[f"given_{name}"] = (Annotated[types[name], Field(alias=name)], default)
    return contexts, create_model(tool, __config__=ConfigDict(extra="forbid"), **fields)


def by_name(
    tools: Sequence[Tool | Callable[..., Any]], settings: WorkerSettings, built_in: Collection[str]
) -> dict[str, FunctionTool]:
    found: dict[str, FunctionTool] = {}
    for tool in map(FunctionTool, tools):
        if tool.name in built_in:
            raise InvalidInput(f'a tool cannot have the name "{tool.name}"; give a function with another')
        if tool.name in found or tool.name in settings.mcp_servers:
            raise InvalidInput(f'two tools, or a tool and an MCP server, have the name "{tool.name}"')
        found[tool.name] = tool
    return found
