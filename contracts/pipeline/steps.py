"""The kinds of step in a pipeline file."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from towpath.contracts.base import Input, added_field
from towpath.contracts.files import FileKind
from towpath.contracts.pipeline.actions import ActionName
from towpath.contracts.pipeline.base_step import (
    BaseStep,
    Command,
    Expression,
    Label,
    Pattern,
    StepTemplate,
    Variable,
    templates_in,
)
from towpath.contracts.roles import Access, Name, Network, OnInterrupt, Role, Skills, Tuning

DEFAULT_ROUNDS = 5
EXPIRED = "expired"
NameOrTemplate = Annotated[str, Field(pattern=r"^([A-Za-z][A-Za-z0-9_-]{0,63}|\{\{.*\}\})$")]


class Scratch(Input):
    scratch: bool = Field(default=False, description="Its changes to the files are dropped when it ends.")
    store: str | None = Field(
        default=None, description="Like `scratch`, but what it leaves in `out_folder` goes to this store."
    )
    must_store: list[FileKind] | Expression = added_field(
        [], description="It must leave a file of each of these kinds there: `image`, `image/png` or `.svg`."
    )

    @property
    def drops_changes(self) -> bool:
        return self.scratch or self.store is not None


class InstantStep(BaseStep):
    """A step that only computes."""

    allowed_in_release = True

    def idle_settings(self, roles: Mapping[str, Role]) -> Iterator[tuple[str, str]]:
        for key in ("timeout", "idle_timeout", "retries"):
            if getattr(self, key):
                yield key, "the step is instant, and gives the same result every time"


class PersonStep(BaseStep):
    """A step that waits for a person."""

    @property
    def own_outcomes(self) -> list[str]:
        return [*self.gives, *self.expiry]

    @property
    def expiry(self) -> list[str]:
        """The outcome `expired`, if the step routes it. Otherwise a wait that runs out is an `error`."""
        return [EXPIRED] if EXPIRED in self.routes else []

    def idle_settings(self, roles: Mapping[str, Role]) -> Iterator[tuple[str, str]]:
        if self.idle_timeout:
            yield "idle_timeout", "a wait has no output; `timeout` limits it"
        if EXPIRED in self.routes and EXPIRED not in getattr(self, "replies", ()) and not self.timeout:
            yield "next", "it routes `expired`, and with no `timeout` the wait never expires"


class AgentStep(BaseStep, Tuning, Scratch):
    gives = ("ok", "blocked")

    takes_default_retries = True
    default_rounds = DEFAULT_ROUNDS
    takes_feedback = True
    kind: Literal["agent"]
    role: Name
    prompt: str = "{{ task }}"
    model: str | None = Field(
        default=None, pattern=r"^([!-~]{1,200}|\{\{.*\}\})$", description="A name, or a template for one."
    )
    engine: NameOrTemplate | None = None
    connection: NameOrTemplate | None = None
    skills: Skills = []
    output: dict[str, JsonValue] | None = Field(default=None, description="Replaces the role's schema.")
    outcomes: dict[Name, Expression] = Field(
        default={}, description="Conditions on `output`. The first that holds names the outcome."
    )
    feedback: str | None = Field(default=None, description="For the next agent, after one of `outcomes`.")
    verdict: bool = Field(default=False, description="Record the outcome as a review of the snapshot.")
    protect: list[Pattern] | Expression = added_field(
        [], description="Ignore patterns for what the agent cannot change, or an expression that lists paths."
    )
    conversation: Literal["new", "continue"] = added_field(
        "new", description="`continue` goes on with the role's last conversation, if it has had one."
    )
    criteria: list[str] | Expression = added_field(
        [], description="Acceptance criteria, each of which needs an item in `output.criteria`."
    )
    must_write: list[str] = added_field(
        [], max_length=20, description="Files that must not be empty when it ends."
    )

    @property
    def own_outcomes(self) -> list[str]:
        return [*self.gives, *self.outcomes]

    @property
    def does_the_work(self) -> bool:
        return not self.verdict

    @property
    def protected(self) -> list[str] | str:
        return self.protect

    @property
    def file_store(self) -> str | None:
        return self.store

    def writes_source(self, roles: Mapping[str, Role]) -> bool:
        return not self.drops_changes and roles.get(self.role, Role()).access == "write"

    def output_fields(self, roles: Mapping[str, Role]) -> list[str] | None:
        schema = self.output or roles.get(self.role, Role()).output or {}
        properties = schema.get("properties")
        if schema.get("additionalProperties") is False and isinstance(properties, dict):
            return list(properties)
        return None

    def templates(self) -> Iterator[StepTemplate]:
        yield StepTemplate(("store",), self.store or "")
        for key in ("model", "engine", "connection"):
            yield StepTemplate((key,), getattr(self, key) or "")
        yield from _expressions(must_store=self.must_store)
        yield StepTemplate(("prompt",), self.prompt)
        yield from _expressions(protect=self.protect, criteria=self.criteria)
        yield from templates_in(list(self.must_write), "must_write")
        yield StepTemplate(("feedback",), self.feedback or "", own_names=("output",))
        for name, test in self.outcomes.items():
            yield StepTemplate(("outcomes", name), test, is_expression=True, own_names=("output",))

    def idle_settings(self, roles: Mapping[str, Role]) -> Iterator[tuple[str, str]]:
        role = roles.get(self.role)
        if role is None:
            return
        if self.feedback and not self.outcomes:
            yield "feedback", "it is given only after one of `outcomes`"
        if self.verdict and not self.outcomes:
            yield "verdict", "with no `outcomes` it could never reject"
        properties = (self.output or role.output or {}).get("properties")
        if self.criteria and not (isinstance(properties, dict) and "criteria" in properties):
            yield "criteria", "the `output` schema has no `criteria` for the verdicts"
        if role.escalate_to and not (self.output or role.output):
            yield "role", "its `escalate_to` repairs an output, and there is no `output` schema"


class VerifyStep(BaseStep):
    gives = ("ok", "fail")

    retried_outcomes = ("error", "fail")
    takes_default_retries = True
    default_rounds = DEFAULT_ROUNDS
    failure_code = "check_failed"
    runs_commands = True
    kind: Literal["verify"]
    commands: list[Command] | None = Field(
        default=None, min_length=1, max_length=100, description="The project's checks if left out."
    )
    expect: Literal["pass", "fail"] = Field(default="pass", description="`fail` proves a new test bites.")
    network: Network = False
    proves: Name | None = added_field(
        None, description="The `expect: fail` step whose failure must come back when the fix is taken out."
    )

    @property
    def uses_network(self) -> Network:
        return self.network

    def certifies(self, outcome: str) -> bool:
        return outcome == "ok" and self.expect == "pass"

    def why_essential(self, roles: Mapping[str, Role]) -> str | None:
        return "is a check"

    def output_fields(self, roles: Mapping[str, Role]) -> list[str] | None:
        return ["command", "exit_code", "output"]

    def templates(self) -> Iterator[StepTemplate]:
        yield from templates_in(list(self.commands or []), "commands")


class ShellStep(BaseStep, Scratch):
    gives = ("ok", "fail")

    retried_outcomes = ("error", "fail")
    takes_default_retries = True
    allowed_in_release = True
    runs_commands = True
    kind: Literal["shell"]
    command: Command
    access: Access = "write"
    artifacts: Access = "read"
    network: Network = False
    on_interrupt: OnInterrupt | None = None
    serve: bool = added_field(
        False, description="What it leaves running stays up while the resource that it acquires is held."
    )
    awaits_server: bool = added_field(
        False, description="It waits for what a `serve` step left running, and runs again whenever that does."
    )

    @property
    def uses_network(self) -> Network:
        return self.network

    @property
    def file_store(self) -> str | None:
        return self.store

    def writes_source(self, roles: Mapping[str, Role]) -> bool:
        return not self.drops_changes and self.access == "write"

    def output_fields(self, roles: Mapping[str, Role]) -> list[str] | None:
        return ["exit_code", "output"]

    def templates(self) -> Iterator[StepTemplate]:
        yield StepTemplate(("store",), self.store or "")
        yield StepTemplate(("command",), self.command)
        yield from _expressions(must_store=self.must_store)


class ConditionStep(InstantStep):
    gives = ("true", "false")

    kind: Literal["condition"]
    test: Expression = Field(alias="if")

    def templates(self) -> Iterator[StepTemplate]:
        yield StepTemplate(("if",), self.test, is_expression=True)


class SetStep(InstantStep):
    kind: Literal["set"]
    values: dict[Variable, JsonValue] = Field(min_length=1)

    @property
    def assigned_variables(self) -> list[str]:
        return list(self.values)

    def output_fields(self, roles: Mapping[str, Role]) -> list[str] | None:
        return list(self.values)

    def templates(self) -> Iterator[StepTemplate]:
        yield from templates_in(self.values, "values")


class ApprovalStep(PersonStep):
    gives = ("ok", "changes", "rejected")

    rounds_are_chosen = True
    kind: Literal["approval"]
    prompt: str = "Approve this change?"
    approvers: list[Label] = Field(default=[], max_length=100, description="Anyone, if left out.")
    quorum: int = Field(default=1, ge=1, le=10)

    def why_essential(self, roles: Mapping[str, Role]) -> str | None:
        return "is an approval"

    def output_fields(self, roles: Mapping[str, Role]) -> list[str] | None:
        return ["by", "text"]

    def templates(self) -> Iterator[StepTemplate]:
        yield StepTemplate(("prompt",), self.prompt)


class QuestionStep(PersonStep):
    kind: Literal["question"]
    prompt: str
    options: list[Label] = Field(default=[], max_length=20, description="The only answers, if given.")

    def output_fields(self, roles: Mapping[str, Role]) -> list[str] | None:
        return ["answer", "by"]

    def templates(self) -> Iterator[StepTemplate]:
        yield StepTemplate(("prompt",), self.prompt)


class ChoiceStep(PersonStep):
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
    unattended: Variable | None = added_field(
        None, description="The verb that an unattended run gives the items that have no default."
    )
    least: Annotated[int, Field(ge=0)] | Literal["all"] = 0
    most: Annotated[int, Field(ge=1)] | Expression | None = None
    unasked: Expression | None = Field(default=None, description="If it holds, the defaults are taken.")

    @property
    def own_outcomes(self) -> list[str]:
        return [*self.gives, *self.replies, *self.expiry]

    def output_fields(self, roles: Mapping[str, Role]) -> list[str] | None:
        return ["by", "text", "picks", *self.verbs]

    def templates(self) -> Iterator[StepTemplate]:
        yield StepTemplate(("prompt",), self.prompt, own_names=("items",))
        for key in ("label", "detail", "default", "default_text"):
            yield StepTemplate((key,), getattr(self, key), own_names=("items", "item", "index"))
        yield from _list_templates(self.items, "items")
        for key, test in (("most", self.most), ("unasked", self.unasked)):
            if isinstance(test, str):
                yield StepTemplate((key,), test, is_expression=True, own_names=("items",))

    def idle_settings(self, roles: Mapping[str, Role]) -> Iterator[tuple[str, str]]:
        yield from super().idle_settings(roles)
        if self.unattended not in (None, *self.verbs):
            yield "unattended", "it is none of the `verbs`"
        if set(self.with_text) - set(self.verbs):
            yield "with_text", "it names what is none of the `verbs`"


class ActionStep(BaseStep):
    gives = ("ok", "fail", "unavailable")
    kind: Literal["action"]
    do: ActionName
    inputs: dict[Variable, JsonValue] = Field(default={}, alias="with")

    def why_essential(self, roles: Mapping[str, Role]) -> str | None:
        return "is a check" if self.do == "checks" else None

    def templates(self) -> Iterator[StepTemplate]:
        yield from templates_in(self.inputs, "with")


class ActivityStep(BaseStep):
    gives = ("ok", "fail")
    default_rounds = DEFAULT_ROUNDS
    allowed_in_release = True

    kind: Literal["activity"]
    activity: Label = Field(description="The name of a Temporal activity that the operator allows.")
    task_queue: Label
    inputs: dict[Variable, JsonValue] = Field(default={}, alias="with", description="Its one argument.")
    outcomes: dict[Name, Expression] = Field(
        default={}, description="Conditions on `output`. The first that holds names the outcome."
    )
    feedback: str | None = Field(default=None, description="For the next agent, after one of `outcomes`.")
    tries: int = Field(default=5, ge=1, le=1000, description="How often Temporal tries it, under one key.")

    @property
    def own_outcomes(self) -> list[str]:
        return [*self.gives, *self.outcomes]

    def templates(self) -> Iterator[StepTemplate]:
        yield from templates_in(self.inputs, "with")
        yield StepTemplate(("feedback",), self.feedback or "", own_names=("output",))
        for name, test in self.outcomes.items():
            yield StepTemplate(("outcomes", name), test, is_expression=True, own_names=("output",))


class EndStep(InstantStep):
    gives = ()

    ends_scope = True
    kind: Literal["end"]
    outcome: Name = "ok"
    message: str = ""

    @property
    def routes(self) -> dict[str, str]:
        return {"ok": self.next} if isinstance(self.next, str) else self.next

    @property
    def own_outcomes(self) -> list[str]:
        return [self.outcome]

    def templates(self) -> Iterator[StepTemplate]:
        yield StepTemplate(("message",), self.message)

    def idle_settings(self, roles: Mapping[str, Role]) -> Iterator[tuple[str, str]]:
        yield from super().idle_settings(roles)
        if self.routes.keys() - {"skipped", "error"}:
            yield "next", "nothing follows an end"


class ComponentStep(BaseStep):
    takes_feedback = True
    allowed_in_release = True
    kind: Literal["component"]
    use: Name
    roles: dict[Name, Name | Literal[""]] = Field(default={}, description="Who plays each of its roles.")
    inputs: dict[Variable, JsonValue] = Field(default={}, alias="with")
    protect: list[Pattern] | Expression = added_field(
        [],
        description="Ignore patterns for what its agents cannot change, or an expression that lists paths.",
    )

    @property
    def does_the_work(self) -> bool:
        """A component that sends work back for rework is a reviewer."""
        return "rework" not in self.routes

    @property
    def protected(self) -> list[str] | str:
        return self.protect

    def templates(self) -> Iterator[StepTemplate]:
        yield from templates_in(self.inputs, "with")
        yield from _expressions(protect=self.protect)


class MapStep(BaseStep):
    gives = ("ok", "fail", "conflict")

    takes_feedback = True
    kind: Literal["map"]
    over: Expression | list[JsonValue]
    item: Variable = Field(default="item", alias="as")
    steps: "list[Step]" = Field(min_length=1)
    concurrency: int = Field(default=4, ge=1, le=32)
    join: Literal["all_ok", "any_ok", "collect", "rivals"] = Field(
        default="all_ok", description="`rivals` merges nothing, so that a later step can keep one branch."
    )
    protect: list[Pattern] | Expression = added_field(
        [],
        description="Ignore patterns for what its agents cannot change, or an expression that lists paths.",
    )

    @property
    def does_the_work(self) -> bool:
        return True

    @property
    def protected(self) -> list[str] | str:
        return self.protect

    def templates(self) -> Iterator[StepTemplate]:
        yield from _list_templates(self.over, "over")
        yield from _expressions(protect=self.protect)


def _list_templates(setting: str | list[JsonValue], key: str) -> Iterator[StepTemplate]:
    """Give the templates of a list, which is either written out or given by an expression."""
    if isinstance(setting, str):
        yield StepTemplate((key,), setting, is_expression=True)
    else:
        yield from templates_in(setting, key)


def _expressions(**settings: str | list[str]) -> Iterator[StepTemplate]:
    """Give the settings that are expressions. One that is written out as a list is plain text."""
    for key, setting in settings.items():
        if isinstance(setting, str):
            yield StepTemplate((key,), setting, is_expression=True)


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
    | ActivityStep
    | EndStep
    | ComponentStep
    | MapStep,
    Field(discriminator="kind"),
]
