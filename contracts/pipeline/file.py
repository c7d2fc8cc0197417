"""The pipeline file."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field, JsonValue

from towpath.contracts import limits
from towpath.contracts.base import Input
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.steps import (
    AgentStep,
    ChoiceStep,
    ComponentStep,
    EndStep,
    Expression,
    MapStep,
    Step,
    Variable,
)
from towpath.contracts.roles import Listed, Name, Role, Timers


class UseDefaults(Input):
    """Settings for the steps that use a component, unless they give their own."""

    max_rounds: int | None = Field(default=None, ge=0, le=1000)
    provides: Variable | None = None
    acquires: Variable | None = None
    releases: Variable | None = None


class Component(Input):
    """Steps that can be used in several places. They see `task`, their inputs and their own variables."""

    description: str | None = None
    inputs: list[Variable] = Field(default=[], description="Each use must give these.")
    variables: dict[Variable, JsonValue] = Field(default={}, description="A use may override these.")
    accepts: dict[Variable, dict[str, JsonValue]] = Field(default={}, description="A JSON Schema for each.")
    verbatim: list[Variable] = Field(default=[], description="Inputs that are never read as templates.")
    when: Expression | None = Field(default=None, description="On its inputs: otherwise a use is skipped.")
    defaults: UseDefaults = UseDefaults()
    tells: str = Field(default="", description="For every later agent, while its output is provided.")
    outcomes: list[Name] = Field(default=[], description="What its `end` steps may give, besides `ok`.")
    must_route: list[Name] = Field(default=[], description="Outcomes that each use must give a `next`.")
    outputs: dict[Variable, JsonValue] = Field(default={}, description="Templates for the step's output.")
    steps: list[Step] = Field(min_length=1)


class StepDefaults(Timers):
    retries: int | None = Field(default=None, ge=0, le=20)


class Pipeline(Listed):
    version: Literal[1]
    id: Name
    variables: dict[Variable, JsonValue] = Field(default={}, description="A run may override these.")
    roles: dict[Name, Role] = {}
    components: dict[Name, Component] = {}
    defaults: StepDefaults = StepDefaults()
    budget: Budget = Budget()
    max_transitions: int = Field(default=500, ge=1, le=limits.TRANSITIONS)
    unverified: bool = Field(default=False, description="Allow a success whose changes no check has seen.")
    review: str | None = Field(default=None, description="The step whose verdict is the run's review.")
    archive: str | None = Field(
        default=None, description="A template for where the spec folder is delivered. Empty means nowhere."
    )
    steps: list[Step] = Field(min_length=1)

    def inner_steps(self, step: Step) -> list[Step]:
        if isinstance(step, ComponentStep):
            return self.components[step.use].steps
        return step.steps if isinstance(step, MapStep) else []

    def block(self, path: str) -> list[Step]:
        """The steps inside the step at `path`; the empty path gives the top level."""
        return self.inner_steps(self.step(path)) if path else self.steps

    def step(self, path: str) -> Step:
        parent, _, name = path.rpartition("/")
        return next(step for step in self.block(parent) if step.id == name)

    def walk(self, path: str = "") -> Iterator[tuple[str, Step]]:
        """Every step with its path, components unfolded."""
        for step in self.block(path):
            inner = f"{path}/{step.id}".removeprefix("/")
            yield inner, step
            if isinstance(step, ComponentStep | MapStep):
                yield from self.walk(inner)

    def outcomes(self, step: Step) -> list[str]:
        own = list(step.gives)
        used = self.components.get(step.use) if isinstance(step, ComponentStep) else None
        if isinstance(step, AgentStep):
            own += step.outcomes
        elif used:
            own += used.outcomes
        elif isinstance(step, ChoiceStep):
            own += step.replies
        elif isinstance(step, EndStep):
            own = [step.outcome]
        skippable = any((step.when, step.applies, step.releases, used and used.when, not step.enabled))
        return list(dict.fromkeys([*own, "error", *(["skipped"] if skippable else [])]))
