"""The kinds of step in a pipeline file."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from towpath.contracts import limits
from towpath.contracts.base import Input
from towpath.contracts.pipeline.actions import ActionName
from towpath.contracts.pipeline.applicability import Gate
from towpath.contracts.roles import Access, Name, OnInterrupt, Skills, Timers, Tuning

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
    applies: Gate | None = Field(default=None, description="Skips it by the estimate, or the kind of work.")
    provides: Variable | None = Field(default=None, description="Later steps see its output in `provided`.")
    acquires: Variable | None = Field(default=None, description="Like `provides`, and it must be released.")
    retain: bool = Field(default=False, description="What it acquires outlasts the run.")
    releases: Variable | None = Field(default=None, description="It runs on failure and cancellation too.")
    needs: list[Variable] = Field(default=[], description="What must be provided or held when it begins.")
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


class Scratch(Input):
    scratch: bool = Field(default=False, description="Its changes to the files are dropped when it ends.")
    store: str | None = Field(
        default=None, description="Like `scratch`, but what it leaves in `out_folder` goes to this store."
    )

    @property
    def drops_changes(self) -> bool:
        return self.scratch or self.store is not None


class AgentStep(BaseStep, Tuning, Scratch):
    gives = ("ok", "blocked")

    kind: Literal["agent"]
    role: Name
    prompt: str = "{{ task }}"
    model: str | None = Field(
        default=None, pattern=r"^([!-~]{1,200}|\{\{.*\}\})$", description="A name, or a template for one."
    )
    skills: Skills = []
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


class ShellStep(BaseStep, Scratch):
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


class ChoiceStep(BaseStep):
    """`label`, `detail`, `default` and `default_text` are templates of `item`; `unasked` reads `items`."""

    kind: Literal["choice"]
    prompt: str
    items: Expression | list[JsonValue]
    label: str = "{{ item }}"
    detail: str = ""
    verbs: list[Variable] = Field(default=["keep"], min_length=1, max_length=10)
    with_text: list[Variable] = Field(default=[], description="The verbs that need text.")
    replies: list[Variable] = Field(
        default=[], max_length=10, description="Outcomes that a person may give instead, with text."
    )
    default: str = Field(default="", description="An item's verb, unless a person gives another.")
    default_text: str = ""
    least: Annotated[int, Field(ge=0)] | Literal["all"] = 0
    most: Annotated[int, Field(ge=1)] | Expression | None = None
    unasked: Expression | None = Field(default=None, description="If it holds, the defaults are taken.")


class ActionStep(BaseStep):
    gives = ("ok", "fail", "unavailable")
    kind: Literal["action"]
    do: ActionName
    inputs: dict[Variable, JsonValue] = Field(default={}, alias="with")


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
    roles: dict[Name, Name | Literal[""]] = Field(default={}, description="Who plays each of its roles.")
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
    | ChoiceStep
    | ActionStep
    | EndStep
    | ComponentStep
    | MapStep,
    Field(discriminator="kind"),
]

MapStep.model_rebuild()
