"""Roles: who an agent is, and what it may do."""

from collections.abc import Callable, Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue

from towpath.contracts import limits
from towpath.contracts.base import Input, Model, added_field
from towpath.contracts.durations import Seconds

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
ModelName = Annotated[str, Field(pattern=r"^[!-~]{1,200}$")]
Access = Literal["read", "write"]
Network = bool | Literal["packages"]
"""All of the network, none of it, or only the package registries."""
Effort = Literal["low", "medium", "high", "xhigh", "max"]
OnInterrupt = Literal["rerun", "report", "ask"]
Ability = Literal[
    "read_only",
    "structured_output",
    "token_cap",
    "cost_cap",
    "steering",
    "turn_forks",
    "tools",
    "delegation",
    "browser",
]
ToolNames = Annotated[
    list[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}(/[!-~]{1,128})?$")]],
    Field(max_length=200),
]
Tier = Literal["basic", "intermediate", "advanced"]
Skills = Annotated[
    list[Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,300}$")]],
    Field(max_length=20, description="Names, or folders of the repository, that hold a SKILL.md."),
]


class Listed(Input):
    """How `towpath pipelines` and `towpath roles` list it."""

    description: str | None = None
    purpose: Name | None = None
    tier: Tier | None = Field(default=None, description="`basic` if left out.")
    internal: bool | None = Field(default=None, description="It runs by name, but is never listed.")


class Timers(Input):
    timeout: Seconds | None = Field(default=None, description="Active time for one attempt; 0 is no limit.")
    idle_timeout: Seconds | None = Field(default=None, description="Time with no output; 0 is no limit.")


class Tuning(Timers):
    """Settings that a step, its role and the project may each give. The nearest one wins."""

    model: ModelName | None = None
    engine: Name | None = Field(default=None, description="anthropic, openai, or an agent program.")
    connection: Name | None = Field(
        default=None, description="One of the worker's; the engine's own if left out."
    )
    effort: Effort | None = None
    max_output_tokens: int | None = Field(default=None, ge=1, le=1_000_000)
    max_turns: int | None = Field(default=None, ge=1, le=100_000)
    max_repeats: int | None = Field(default=None, ge=0, description="Equal calls in a row; 0 is no limit.")
    compact_at: int | None = added_field(
        None,
        ge=4000,
        description="The tokens at which its conversation is compacted; about 150,000 if left out.",
    )


class PanelMember(Input):
    framing: str = Field(min_length=1, max_length=4000, description="The angle from which it looks.")
    model: ModelName | None = None
    engine: Name | None = None
    connection: Name | None = None


class Role(Tuning, Listed):
    """A role as a file gives it. With no `prompt`, it adjusts the role of the same name below it."""

    extends: Name | None = Field(default=None, description="The role that this is a variant of.")
    prompt: str | None = Field(default=None, min_length=1)
    append: str | None = Field(default=None, description="Added to the prompt that it would otherwise have.")
    skills: Skills = []
    tools: ToolNames = Field(
        default=[], description="The worker's MCP servers, as SERVER or SERVER/TOOL, and its functions."
    )
    approve: ToolNames = Field(
        default=[], description="Those of `tools` whose every call a person must allow."
    )
    requires: list[Ability] = Field(default=[], description="Admission refuses an engine that lacks one.")
    access: Access | None = Field(default=None, description="To the source. `read` if left out.")
    artifacts: Access | None = Field(default=None, description="To the spec folder. `read` if left out.")
    network: Network | None = None
    on_interrupt: OnInterrupt | None = None
    output: dict[str, JsonValue] | None = Field(default=None, description="A JSON Schema for its result.")
    escalate_to: ModelName | None = Field(default=None, description="The model that repairs a bad result.")
    model_from: Name | None = Field(default=None, description="The role whose model is this one's default.")
    delegates: list[Name] = added_field(
        [], max_length=limits.HELPERS, description="The read-only roles, or the planner, that it may ask."
    )
    panel: list[PanelMember] = added_field(
        [],
        max_length=limits.HELPERS,
        description="Each does its step first, and it then decides from their results.",
    )
    browser: bool | None = added_field(None, description="Whether it has a browser, on the run's loopback.")

    only_bash: bool | None = added_field(None, description="Of the built-in tools, it has only `bash`.")

    def over(self, lower: Self) -> Self:
        added = [None if self.prompt else lower.append, self.append]
        given = {name: value for name, value in self if value is not None and value != []}
        if self.engine and lower.engine not in (None, self.engine):
            lower = lower.but(model=None, connection=None)
        return lower.but(**given | {"append": "\n\n".join(filter(None, added)) or None})


class Skill(Model):
    """A SKILL.md folder, as admission read it."""

    name: str
    folder: str
    commit: str
    """The last commit that changed the folder."""


class Permissions(Model):
    access: Access = "read"
    artifacts: Access = "read"
    network: Network = False


class McpTool(Model):
    """A tool of an MCP server, as admission found it. One with no `server` is a function of the plugin's."""

    name: str
    """The tool's name as the model sees it."""
    server: str
    tool: str
    description: str
    input_schema: dict[str, JsonValue]
    read_only: bool
    approval: bool


class Agent(Model):
    """A step's role with every setting decided."""

    prompt: str
    skills: list[str] = []
    model: str = ""
    """The model's name. It and `connection` are empty until admission fills in the engine's defaults."""
    model_template: str | None = None
    """A template for the model's name, which replaces `model` if it gives any text."""
    engine_template: str | None = added_field(None)
    connection_template: str | None = added_field(None)
    engine: str = "anthropic"
    connection: str = ""
    requires: list[Ability] = []
    tools: list[str] = []
    approve: list[str] = []
    outside: list[McpTool] = []
    """The MCP tools that admission found for `tools`."""
    effort: Effort | None = None
    max_output_tokens: int = 0
    """0 leaves it to the model's facts."""
    max_turns: int = 200
    max_repeats: int = 5
    compact_at: int | None = added_field(None)
    timeout: float = 0
    idle_timeout: float = 600
    permissions: Permissions = Permissions()
    on_interrupt: OnInterrupt | None = None
    output: dict[str, JsonValue] | None = None
    escalate_to: str | None = None
    browser: bool = added_field(False)
    only_bash: bool = added_field(False)
    delegates: dict[str, "Agent"] = added_field({})
    panel: list["Agent"] = added_field([])
    purpose: str = added_field("")
    """For a delegate, its role's description, and for a member of a panel, its angle."""

    @property
    def helpers(self) -> list["Agent"]:
        """The agents that work for this one, in child attempts."""
        return [*self.delegates.values(), *self.panel]

    def each(self, change: Callable[["Agent"], "Agent"]) -> "Agent":
        """Change this agent and its helpers alike."""
        delegates = {name: change(helper) for name, helper in self.delegates.items()}
        return change(self).but(delegates=delegates, panel=list(map(change, self.panel)))


def with_helpers(agents: Iterable[Agent]) -> list[Agent]:
    return [one for agent in agents for one in (agent, *agent.helpers)]
