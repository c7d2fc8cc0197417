"""The tools' arguments, and which tools an agent is offered."""

import functools
from typing import Any, Literal, get_args

from pydantic import Field

from towpath import catalog
from towpath.contracts import limits
from towpath.contracts.base import Input
from towpath.contracts.pipeline.base_step import Command, Label
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import PendingCall
from towpath.contracts.text import preview
from towpath.store.facts import Message


class ToolError(Exception):
    """A mistake that the model is told of, and can put right."""


class FileCall(Input):
    path: str
    encoding: str | None = Field(default=None, max_length=40, description="Only if a result asks for it.")


class ReadFile(FileCall):
    offset: int = Field(default=1, ge=0, description="The first line, counted from 1.")
    limit: int = Field(default=2000, ge=1, description="How many lines.")
    column: int = Field(
        default=0, ge=0, description="To read on in one long line, the character to start at."
    )


class WriteFile(FileCall):
    content: str


class EditFile(FileCall):
    old: str = Field(min_length=1)
    new: str
    replace_all: bool = False


class ListFiles(Input):
    path: str = "."
    glob: str | None = Field(default=None, max_length=1000, pattern=r"^[^\x00]*$")


class Search(ListFiles):
    pattern: str = Field(min_length=1, max_length=10_000, pattern=r"^[^\x00]*$")
    ignore_case: bool = False
    context: int = Field(default=0, ge=0, le=20, description="Lines to show around each match.")


class Bash(Input):
    command: Command
    timeout: float = Field(default=600, gt=0, le=7200, description="In seconds.")
    background: bool = Field(default=False, description="Keep it running, with no timeout, and go on.")


class StopJob(Input):
    job: str = Field(max_length=100)


class ReadJob(StopJob):
    wait: float = Field(default=0, ge=0, le=3600, description="The most seconds to wait for its end.")


class ReadToolOutput(Input):
    ref: str = Field(pattern="^[0-9a-f]{32}$")
    offset: int = Field(default=0, ge=0, description="The first character, counted from 0.")
    search: str | None = Field(default=None, min_length=1, description="Show the lines that hold this text.")


class AskUser(Input):
    question: str = Field(pattern=r"\S", max_length=4000)
    options: list[Label] = Field(default=[], max_length=10)


class ReportBlocker(Input):
    reason: str = Field(pattern=r"\S", max_length=4000)


class Delegate(Input):
    role: str
    task: str = Field(pattern=r"\S", max_length=limits.MESSAGE, description="All that it needs to know.")


class BrowserStep(Input):
    do: Literal["click", "fill", "select", "press", "hover", "wait_for", "goto", "evaluate", "screenshot"]
    target: str = Field(default="", description='A Playwright selector, such as role=button[name="Save"].')
    value: str = Field(default="", description="The text, option, key, URL or JavaScript.")


class Browse(Input):
    url: str = Field(pattern="^https?://", max_length=4000)
    steps: list[BrowserStep] = Field(default=[], max_length=50)
    width: int = Field(default=1280, ge=200, le=4000)


ARGUMENTS: dict[str, type[Input]] = {
    "read_file": ReadFile,
    "write_file": WriteFile,
    "edit_file": EditFile,
    "list_files": ListFiles,
    "search": Search,
    "bash": Bash,
    "read_job": ReadJob,
    "stop_job": StopJob,
    "read_tool_output": ReadToolOutput,
    "ask_user": AskUser,
    "report_blocker": ReportBlocker,
    "delegate": Delegate,
    "browser": Browse,
}


def tools_for(agent: Agent, is_helper: bool = False) -> list[dict[str, Any]]:
    writes = "write" in (agent.permissions.access, agent.permissions.artifacts)
    offered = {
        WriteFile: writes,
        EditFile: writes,
        AskUser: not is_helper,
        Delegate: bool(agent.delegates),
        Browse: agent.browser,
    }
    schemas = {name: schema_of(kind) for name, kind in ARGUMENTS.items() if offered.get(kind, True)}
    if agent.only_bash:
        schemas = {name: schema for name, schema in schemas.items() if name in ("bash", "delegate", "browse")}
    if agent.delegates:
        roles = "\n".join(f"{name}: {helper.purpose}" for name, helper in agent.delegates.items())
        role = {"type": "string", "enum": list(agent.delegates), "description": roles}
        schemas["delegate"] = schemas["delegate"] | {
            "properties": schemas["delegate"]["properties"] | {"role": role}
        }
    if agent.output is not None:
        # References in the role's schema start from the top, so what they name moves there.
        shared: dict[str, Any] = {
            key: agent.output[key] for key in ("$defs", "definitions") if key in agent.output
        }
        own = {key: value for key, value in agent.output.items() if key not in (*shared, "$schema", "$id")}
        schemas["submit"] = {
            "type": "object",
            "properties": {"output": own},
            "required": ["output"],
            **shared,
        }
    return declared(schemas, agent)


def declared(schemas: dict[str, dict[str, Any]], agent: Agent) -> list[dict[str, Any]]:
    described = catalog.table("tools")
    own = [
        {"name": name, "description": described[name], "input_schema": schema}
        for name, schema in schemas.items()
    ]
    return own + [tool.model_dump(include={"name", "description", "input_schema"}) for tool in agent.outside]


@functools.cache
def schema_of(kind: type[Input]) -> dict[str, Any]:
    schema = kind.model_json_schema()
    properties = {}
    for name, field in schema["properties"].items():
        field = field | field.get("anyOf", [{}])[0]
        if "$ref" in field.get("items", {}):
            field["items"] = schema_of(get_args(kind.model_fields[name].annotation)[0])
        properties[name] = {
            key: field[key]
            for key in ("type", "enum", "items", "description", "default")
            if field.get(key) is not None
        }
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}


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
