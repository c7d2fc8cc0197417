"""Roles: who an agent is, and what it may do."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue

from towpath.contracts.base import Input, Model
from towpath.contracts.durations import Seconds

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
ModelName = Annotated[str, Field(pattern=r"^[!-~]{1,200}$")]
Access = Literal["read", "write"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
OnInterrupt = Literal["rerun", "report", "ask"]
Provider = Literal["anthropic", "bedrock", "vertex"]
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
    provider: Provider | None = None
    effort: Effort | None = None
    max_output_tokens: int | None = Field(default=None, ge=1, le=1_000_000)
    max_turns: int | None = Field(default=None, ge=1, le=100_000)
    max_repeats: int | None = Field(default=None, ge=0, description="Equal calls in a row; 0 is no limit.")


class Role(Tuning, Listed):
    """A role as a file gives it. With no `prompt`, it adjusts the role of the same name below it."""

    extends: Name | None = Field(default=None, description="The role that this is a variant of.")
    prompt: str | None = Field(default=None, min_length=1)
    append: str | None = Field(default=None, description="Added to the prompt that it would otherwise have.")
    skills: Skills = []
    access: Access | None = Field(default=None, description="To the source. `read` if left out.")
    artifacts: Access | None = Field(default=None, description="To the spec folder. `read` if left out.")
    network: bool | None = None
    on_interrupt: OnInterrupt | None = None
    output: dict[str, JsonValue] | None = Field(default=None, description="A JSON Schema for its result.")
    escalate_to: ModelName | None = Field(default=None, description="The model that repairs a bad result.")
    model_from: Name | None = Field(default=None, description="The role whose model is this one's default.")

    def over(self, lower: Self) -> Self:
        added = [None if self.prompt else lower.append, self.append]
        given = {name: value for name, value in self if value is not None and value != []}
        return lower.but(**given | {"append": "\n\n".join(filter(None, added)) or None})


class Skill(Model):
    """A SKILL.md folder, as admission read it."""

    name: str
    folder: str
    commit: str
    """The last that changed it."""


class Permissions(Model):
    access: Access = "read"
    artifacts: Access = "read"
    network: bool = False


class Agent(Model):
    """A step's role with every setting decided."""

    prompt: str
    skills: list[str] = []
    model: str = "claude-sonnet-5-6"
    model_template: str | None = None
    """Names another model, if it gives any text."""
    provider: Provider = "anthropic"
    effort: Effort | None = None
    max_output_tokens: int = 16_000
    max_turns: int = 200
    max_repeats: int = 5
    timeout: float = 0
    idle_timeout: float = 600
    permissions: Permissions = Permissions()
    on_interrupt: OnInterrupt | None = None
    output: dict[str, JsonValue] | None = None
    escalate_to: str | None = None
