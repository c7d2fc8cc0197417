"""The kinds of step in a pipeline file."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from towpath.contracts import limits
from towpath.contracts.roles import Access, Name, OnInterrupt, Timers, Tuning

SUCCESSES = ("ok", "true", "skipped")
"""Outcomes that go on to the next step unless `next` says otherwise."""


def _runnable(command: str) -> str:
    if not command.strip() or "\0" in command or len(command.encode()) > limits.COMMAND_BYTES:
        raise ValueError(f"a command must have text, no NUL, and at most {limits.COMMAND_BYTES:,} bytes")
    return command


def _as_text(value: object) -> object:
    """YAML reads a bare `true` as a boolean, also where it is a command or an expression."""
    return str(value).lower() if isinstance(value, bool) else value


Command = Annotated[str, BeforeValidator(_as_text), AfterValidator(_runnable)]
Expression = Annotated[str, BeforeValidator(_as_text)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]
Label = Annotated[str, Field(min_length=1, max_length=limits.NAME)]


class BaseStep(Timers):
    gives: ClassVar[tuple[str, ...]] = ("ok",)
    """The outcomes that every step of the kind can have, besides `error` and `skipped`."""

    id: Name
    description: str | None = None
    enabled: bool = True
    when: Expression | None = Field(default=None, description="The step is skipped unless this holds.")
    next: Name | dict[Name, Name] = Field(
        default={}, description="The step after a success, or a step for each outcome. `end` finishes."
    )
    retries: int | None = Field(default=None, ge=0, le=20, description="Tries after an error or a failure.")
    max_visits: int = Field(default=50, ge=1, le=limits.TRANSITIONS)
    max_rounds: int | None = Field(
        default=None, ge=0, le=1000, description="How often it may send work back before a person decides."
    )

    @property
    def routes(self) -> dict[str, str]:
        return {self.gives[0]: self.next} if isinstance(self.next, str) else self.next


class AgentStep(BaseStep, Tuning):
    gives = ("ok", "blocked")

    kind: Literal["agent"]
    role: Name
    prompt: str = "{{ task }}"
    output: dict[str, JsonValue] | None = Field(default=None, description="Replaces the role's schema.")
    outcomes: dict[Name, Expression] = Field(
        default={}, description="Conditions on `output`. The first that holds names the outcome."
    )
    feedback: str | None = Field(default=None, description="For the next agent, after one of `outcomes`.")
    verdict: bool = Field(default=False, description="Record the outcome as a review of the snapshot.")


class VerifyStep(BaseStep):
    gives = ("ok", "fail")

    kind: Literal["verify"]
    commands: list[Command] | None = Field(
        default=None, min_length=1, max_length=100, description="The project's checks if left out."
    )
    expect: Literal["pass", "fail"] = Field(default="pass", description="`fail` proves a new test bites.")
    network: bool = False


class ShellStep(BaseStep):
    gives = ("ok", "fail")

    kind: Literal["shell"]
    command: Command
    access: Access = "write"
    artifacts: Access = "read"
    network: bool = False
    on_interrupt: OnInterrupt | None = None


class ConditionStep(BaseStep):
    gives = ("true", "false")

    kind: Literal["condition"]
    test: Expression = Field(alias="if")


class SetStep(BaseStep):
    kind: Literal["set"]
    values: dict[Variable, JsonValue] = Field(min_length=1)


class ApprovalStep(BaseStep):
    gives = ("ok", "changes", "rejected")

    kind: Literal["approval"]
    prompt: str = "Approve this change?"
    approvers: list[Label] = Field(default=[], max_length=100, description="Anyone, if left out.")
    quorum: int = Field(default=1, ge=1, le=10)


class QuestionStep(BaseStep):
    kind: Literal["question"]
    prompt: str
    options: list[Label] = Field(default=[], max_length=20, description="The only answers, if given.")


class EndStep(BaseStep):
    gives = ()

    kind: Literal["end"]
    outcome: Name = "ok"
    message: str = ""

    @property
    def routes(self) -> dict[str, str]:
        return {"ok": self.next} if isinstance(self.next, str) else self.next


class ComponentStep(BaseStep):
    kind: Literal["component"]
    use: Name
    inputs: dict[Variable, JsonValue] = Field(default={}, alias="with")


class MapStep(BaseStep):
    gives = ("ok", "fail", "conflict")

    kind: Literal["map"]
    over: Expression | list[JsonValue]
    item: Variable = Field(default="item", alias="as")
    steps: "list[Step]" = Field(min_length=1)
    concurrency: int = Field(default=4, ge=1, le=32)
    join: Literal["all_ok", "any_ok", "collect"] = "all_ok"


Step = Annotated[
    AgentStep
    | VerifyStep
    | ShellStep
    | ConditionStep
    | SetStep
    | ApprovalStep
    | QuestionStep
    | EndStep
    | ComponentStep
    | MapStep,
    Field(discriminator="kind"),
]

MapStep.model_rebuild()
