"""The pipeline file."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field, JsonValue

from towpath.contracts import limits
from towpath.contracts.base import Input
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.base_step import Expression, Variable
from towpath.contracts.pipeline.steps import ComponentStep, MapStep, Step
from towpath.contracts.roles import Listed, Name, Role, Timers
from towpath.contracts.run.attempt_ids import around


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
            if self.inner_steps(step):
                yield from self.walk(inner)

    def runs_commands_beside(self, path: str) -> bool:
        """Tell whether a verify or shell step is in the same branch of a map as the step at `path`."""
        branch = self._innermost_map(path)
        steps = (other for other, step in self.walk(branch) if step.enabled and step.runs_commands)
        return any(self._innermost_map(other) == branch for other in steps)

    def _innermost_map(self, path: str) -> str:
        return next((outer for outer in around(path) if isinstance(self.step(outer), MapStep)), "")

    def component_of(self, step: Step) -> Component | None:
        """Give the component that the step uses, if it uses one that exists."""
        return self.components.get(step.use) if isinstance(step, ComponentStep) else None

    def outcomes(self, step: Step) -> list[str]:
        """List every outcome that the step can have."""
        component = self.component_of(step)
        outcomes = [*step.own_outcomes, *(component.outcomes if component else []), "error"]
        if step.when or step.applies or step.releases or not step.enabled or (component and component.when):
            outcomes.append("skipped")
        return list(dict.fromkeys(outcomes))

    def output_fields(self, step: Step, roles: Mapping[str, Role]) -> list[str] | None:
        """Name the fields of the step's output. None means that the output may have any."""
        component = self.component_of(step)
        return list(component.outputs) if component else step.output_fields(roles)
