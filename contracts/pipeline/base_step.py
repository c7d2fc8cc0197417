"""What every kind of step has, and the questions that routing and validation ask of a step.

`BaseStep` gives the usual answer to each question. A kind in `steps.py` overrides those that differ for it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from towpath.contracts import limits
from towpath.contracts.pipeline.applicability import Gate
from towpath.contracts.roles import Name, Network, Role, Timers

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
Pattern = Annotated[str, Field(pattern=r"^[^\x00\n\r]{1,500}$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]
Label = Annotated[str, Field(min_length=1, max_length=limits.NAME)]


Where = tuple[str | int, ...]
"""A place in a file, as the keys and indexes that lead to it."""


@dataclass(frozen=True)
class StepTemplate:
    """One template among a step's settings."""

    where: Where
    text: str
    is_expression: bool = False
    """Whether it is a single expression, which may be written without braces."""
    own_names: tuple[str, ...] = ()
    """The names that only this template can read."""


def strings_in(value: JsonValue, where: Where) -> Iterator[tuple[Where, str]]:
    if isinstance(value, str):
        yield where, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from strings_in(inner, (*where, key))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from strings_in(inner, (*where, index))


def templates_in(value: JsonValue, key: str) -> Iterator[StepTemplate]:
    """Give every string in the setting `key` as a template."""
    for where, text in strings_in(value, (key,)):
        yield StepTemplate(where, text)


class BaseStep(Timers):
    gives: ClassVar[tuple[str, ...]] = ("ok",)
    """The outcomes that every step of the kind can have, besides `error` and `skipped`."""
    retried_outcomes: ClassVar[tuple[str, ...]] = ("error",)
    """The outcomes after which `retries` runs the step again."""
    takes_default_retries: ClassVar[bool] = False
    """Whether the pipeline's `defaults.retries` applies to the step."""
    default_rounds: ClassVar[int | None] = None
    """How often the step may send work back if it has no `max_rounds`. None leaves that to `max_visits`."""
    rounds_are_chosen: ClassVar[bool] = False
    """Whether a person chooses each round, so that the step's loop has no cap unless it is given one."""
    failure_code: ClassVar[str] = "step_failed"
    """The run's error code when the step fails with no route for that."""
    ends_scope: ClassVar[bool] = False
    """Whether the step ends its scope, and gives the scope its own outcome."""
    takes_feedback: ClassVar[bool] = False
    """Whether the step runs agents, which use up the feedback of a step that sent work back."""
    runs_commands: ClassVar[bool] = False
    """Whether the step runs its own commands, which it does in the checks' directory."""
    allowed_in_release: ClassVar[bool] = False
    """Whether the step can run while its run is being cancelled, with no model and no person."""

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

    @property
    def own_outcomes(self) -> list[str]:
        """The outcomes of the kind, and those that this step's settings add."""
        return list(self.gives)

    @property
    def does_the_work(self) -> bool:
        """Whether an approval's request for changes may go back to this step by default."""
        return False

    @property
    def protected(self) -> list[str] | str:
        """What agents at or inside this step cannot change: patterns, or an expression that lists paths."""
        return []

    @property
    def uses_network(self) -> Network:
        return False

    @property
    def file_store(self) -> str | None:
        """The template that names the store for the step's files, if it stores any."""
        return None

    @property
    def assigned_variables(self) -> list[str]:
        return []

    def certifies(self, outcome: str) -> bool:
        """Tell whether this outcome means that the files have passed a check."""
        return False

    def writes_source(self, roles: Mapping[str, Role]) -> bool:
        """Tell whether the step itself can change the source. Steps inside it are not counted."""
        return False

    def why_essential(self, roles: Mapping[str, Role]) -> str | None:
        """Say why no estimate may skip the step, if none may."""
        return "writes the source" if self.writes_source(roles) else None

    def output_fields(self, roles: Mapping[str, Role]) -> list[str] | None:
        """Name the fields of the step's output. None means that the output may have any."""
        return None

    def templates(self) -> Iterator[StepTemplate]:
        """Give the templates of the kind's own settings."""
        yield from ()

    def idle_settings(self, roles: Mapping[str, Role]) -> Iterator[tuple[str, str]]:
        """Give each setting that can have no effect on this kind of step, with the reason."""
        yield from ()
