"""Plans, and requests to make and to run them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from towpath.contracts import limits
from towpath.contracts.base import Input, Model, added_field, digest
from towpath.contracts.durations import Seconds
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.base_step import Command, Label
from towpath.contracts.requests import Base, Repo, RunRequest, Task
from towpath.contracts.roles import ModelName
from towpath.contracts.run.statements import Statement

Text = Annotated[str, Field(pattern=r"\S")]
Title = Annotated[str, Field(pattern=r"\S", max_length=300)]
Background = Annotated[list[Annotated[str, Field(max_length=limits.MESSAGE)]], Field(max_length=20)]
SubjectKind = Literal["repository", "data", "idea"]


class Resources(Input):
    cpu: float = Field(default=0, ge=0, description="Cores.")
    memory_gb: float = Field(default=0, ge=0)
    gpu: int = Field(default=0, ge=0)

    def above(self, ceiling: "Resources") -> list[str]:
        return [name for name in Resources.model_fields if getattr(self, name) > getattr(ceiling, name)]

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(
            cpu=self.cpu + other.cpu, memory_gb=self.memory_gb + other.memory_gb, gpu=self.gpu + other.gpu
        )


class PlanStep(Input):
    id: str = Field(description="Letters, digits, - and _.")
    title: Title
    goal: Text = Field(description="All that the engineer needs: they see no other step.")
    depends_on: list[str] = []
    acceptance_criteria: list[Text] = Field(min_length=1)
    checks: list[Command] = Field(
        default=[], max_length=20, description="Commands that pass once it is done."
    )
    role: str | None = Field(default=None, description="One of the roles; the template's own if left out.")
    template: str | None = Field(default=None, description="One of the templates.")
    claims: list[str] = Field(default=[], description="What it rests on, as read_file and lookup gave it.")
    packages: list[Label] = []
    resources: Resources = Resources()


class Blueprint(Input):
    product: Text
    stack: list[Text] = Field(min_length=1)
    assumptions: list[Text] = []
    milestones: list[Title] = Field(min_length=1, description="Their titles. The plan's steps are the first.")
    setup: list[Command] = Field(
        default=[], max_length=20, description="Must also pass before the scaffold exists."
    )
    checks: list[Command] = Field(min_length=1, max_length=20)


class Plan(Input):
    title: Title
    summary: Text
    steps: list[PlanStep]
    blueprint: Blueprint | None = Field(default=None, description="Only for a new product.")


class Issue(Model):
    """One thing wrong with a plan."""

    path: str
    code: str
    message: str
    hint: str


class StoredPlan(Model):
    id: str
    location: str
    subject: SubjectKind
    snapshot: str
    """The commit, or the data's digest, that it was made against."""
    parent: str | None
    run: str
    goal: str
    at: datetime
    plan: Plan
    statements: list[Statement] = added_field([])
    """The constraints and notes that the planner was given, and what people told it as it worked."""


def plan_id(location: str, run: str) -> str:
    return f"pln-{digest(location, run)[:20]}"


class PlanRequest(RunRequest):
    """The input of the planner workflow. It has no place for facts about the subject: the host reads those."""

    goal: Task
    location: Repo
    subject: SubjectKind = "repository"
    base: Base | None = None
    notes: Background = []
    constraints: Background = []
    results: Background = []
    parent: Label | None = None
    model: ModelName | None = None
    budget: Budget = Budget()
    timeout: Annotated[Seconds, Field(gt=0)] = 1800
    max_turns: int = Field(default=300, ge=1, le=300)


class PlanRunRequest(RunRequest):
    plan: Label
    repo: Repo | None = None
    base: Base | None = None
    template: Label = "fix"
    """The pipeline for the steps that name none."""
    checks: list[Command] | None = Field(default=None, max_length=100)
    setup: list[Command] | None = Field(default=None, max_length=100)
    concurrency: int = Field(default=4, ge=1, le=32)
    budget: Budget = Budget()
    unattended: bool = False
    deliver: Literal["manual", "pr"] = added_field("manual")
